"""What a sample of an input says about it, and whether it fits the map."""

import difflib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from roadeta.checks.offset import offset_problem, positions_of
from roadeta.core.arrays import Array
from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings
from roadeta.roads.index import nearby
from roadeta.roads.network import Network
from roadeta.tables.header import plain
from roadeta.tables.kinds import KINDS
from roadeta.tables.sample import Sample
from roadeta.tables.times import local

FEW_DAYS = 7
FEW_ROWS = {"points": 20_000, "trips": 1_000, "feed": 5_000}
MANY_VALUES = 50
MAX_NOTES = 5
MIXED_UP_SHARE = 0.2  # of the steps between fixes, if this many are impossible
_NEAR_M = 200.0


class Finding(NamedTuple):
    """An error stops a training, and a warning does not."""

    input: str
    level: Literal["info", "warning", "error"]
    finding: str


def about_table(sample: Sample, network: Network, settings: Settings, zone: str) -> Iterator[Finding]:
    kind = sample.kind
    columns = [
        ours if plain(ours) == plain(name) else f"{ours} (your {name!r})" for ours, name in sample.columns.items()
    ]
    yield Finding(kind, "info", f"Columns: {', '.join(columns)}.")
    yield from (Finding(kind, "warning", note) for note in sample.notes[:MAX_NOTES])
    total = sample.rows + sample.rows_outside + sample.dropped.total()
    for reason, count in sample.dropped.most_common():
        level: Literal["info", "warning"] = "warning" if count > 0.05 * total else "info"
        yield Finding(kind, level, f"{count:,} of {total:,} rows are dropped: {reason.partition(': ')[2]}.")
    if not sample.rows:
        yield Finding(kind, "warning", f"None of the {sample.rows_outside:,} rows read is between since and until.")
        return
    yield from _about_period(sample, zone)
    if kind == "stops":
        return
    if kind == "points":
        yield from _about_fixes(sample, network, settings)
    elif kind == "trips":
        yield from _about_durations(sample, network, settings)
    yield from _about_place(sample, network, settings)
    yield from _about_clock(sample, network, settings, zone)


def about_renames(settings: Settings) -> Iterator[Finding]:
    """A misspelt name in the `columns` setting would otherwise do nothing, silently."""
    known = sorted({name for kind in KINDS.values() for name in kind.columns} | set(settings.attribute))
    for pair in settings.columns.items() if isinstance(settings.columns, dict) else ():
        if set(pair).isdisjoint(known):
            nearest = difflib.get_close_matches(pair[0], known, n=1, cutoff=0)[0]
            yield Finding("columns", "warning", f"{pair[0]!r} is no column of ours. Did you mean {nearest!r}?")


def about_attributes(samples: Sequence[Sample], names: Sequence[str]) -> Iterator[Finding]:
    for name in names:
        column = attribute_column(name)
        having = [sample.runs[column] for sample in samples if column in sample.runs]
        if not having:
            yield Finding("attribute", "error", f"No input has a column called {name!r}. Check --attribute.")
            continue
        values = pl.concat(having).drop_nulls().alias("value").value_counts().sort("count", "value", descending=True)
        shown = ", ".join(repr(value[:30]) for value in values["value"].head(6)) + ", ..." * (values.height > 6)
        if values.height > MANY_VALUES:
            problem = f"{name} has {values.height:,} values or more. An attribute is a category with a few."
            yield Finding("attribute", "warning", problem)
        else:
            yield Finding("attribute", "info", f"{name} takes the values {shown or 'none'}.")


def too_fast_share(fixes: pl.DataFrame, network: Network, settings: Settings) -> float:
    """Of the steps from each vehicle's fix to its next, the share that no vehicle could have driven."""
    is_too_fast = pl.col("kmh") > settings.matching.max_speed_kmh
    return _steps(fixes, "points", network).select(is_too_fast.mean().fill_null(0)).item()


def _about_period(sample: Sample, zone: str) -> Iterator[Finding]:
    start, end, days = sample.quarters.select(
        pl.min("first"), pl.max("last"), days=local(pl.col("first"), zone).dt.date().n_unique()
    ).row(0)
    first, last = (datetime.fromtimestamp(time, ZoneInfo(zone)) for time in (start, end))
    files = f" in {sample.files:,} files" * (sample.files > 1)
    vehicles = f", {sample.vehicles:,} vehicle{'s' * (sample.vehicles > 1)}" * (sample.vehicles > 0)
    extent = f"{sample.rows:,} rows{files}" if sample.is_whole else f"In a sample of {sample.rows:,} rows{files}"
    period = f"{days:,} day{'s' * (days > 1)}, from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
    yield Finding(sample.kind, "info", f"{extent}{vehicles}: {period}.")
    middle = datetime.fromtimestamp(sample.runs.select(pl.median("time")).item() or start, ZoneInfo(zone))
    if middle.year < 1990 or middle.timestamp() > datetime.now().timestamp() + 86_400:
        yield Finding(sample.kind, "warning", f"The times are around {middle.year}. Is the clock or the unit wrong?")
    enough = FEW_ROWS.get(sample.kind)
    if enough and sample.is_whole and (days < FEW_DAYS or sample.rows < enough):
        advice = f"With under {FEW_DAYS} days or {enough:,} rows, expect wide ranges and a rough weekly pattern."
        yield Finding(sample.kind, "warning", f"This is little data. {advice}")


def _about_fixes(sample: Sample, network: Network, settings: Settings) -> Iterator[Finding]:
    steps = _steps(sample.runs, sample.kind, network)
    if steps.is_empty():
        yield Finding("points", "warning", "No vehicle has two fixes in a row. Is vehicle_id the right column?")
        return
    interval_s, too_fast = steps.select(pl.median("seconds")).item(), too_fast_share(sample.runs, network, settings)
    yield Finding("points", "info", f"A fix every {interval_s:,.3g} s, typically.")
    if interval_s > settings.matching.max_gap_s:
        problem = f"Fixes over matching.max_gap_s ({settings.matching.max_gap_s:g} s) apart are not matched."
        yield Finding("points", "warning", f"{problem} Most of these are.")
    if too_fast > MIXED_UP_SHARE:
        problem = f"{too_fast:.0%} of the steps between fixes are impossibly fast, as if vehicles were mixed up."
        yield Finding("points", "warning", f"{problem} Name their column with --set columns.vehicle_id=YOUR_COLUMN.")


def _about_durations(sample: Sample, network: Network, settings: Settings) -> Iterator[Finding]:
    duration_s = sample.runs.select(pl.median("duration_s")).item()
    yield Finding("trips", "info", f"A trip takes {duration_s / 60:,.1f} minutes, typically.")
    kmh = _steps(sample.runs, sample.kind, network).select(pl.median("kmh")).item()
    if kmh is not None and (kmh > settings.matching.max_speed_kmh or 0 < kmh < 1):
        problem = f"As the crow flies, trips run at {kmh:,.2f} km/h. Is duration_s in seconds?"
        yield Finding("trips", "warning", f"{problem} For minutes, use --set columns.duration_min=YOUR_COLUMN.")


def _about_place(sample: Sample, network: Network, settings: Settings) -> Iterator[Finding]:
    runs, kind = sample.runs, sample.kind
    positions = positions_of(runs)
    if problem := offset_problem(positions, network, settings.matching):
        yield Finding(kind, "error", problem)
        return
    lat, lon = positions["lat"].to_numpy(), positions["lon"].to_numpy()
    radius_m = settings.matching.radius_m if kind == "points" else _NEAR_M
    known = [_near_roads(network, lat, lon, radius_m)] if len(lat) else []
    if "nodes" in runs:
        known.append(np.isin(runs["nodes"].list.first().drop_nulls().to_numpy(), network.shape_node))
    if "from_node" in runs and ("link_id" not in runs or network.link_id.has_nulls()):
        known.append(np.isin(runs["from_node"].drop_nulls().to_numpy(), network.shape_node))
    elif "link_id" in runs or "links" in runs:
        links = runs["link_id"] if "link_id" in runs else runs["links"].list.first()
        known.append(links.drop_nulls().is_in(network.link_id.implode()).to_numpy())
    if not sum(map(len, known)):
        return
    share = float(np.concatenate(known).mean())
    if share >= 0.5:
        yield Finding(kind, "info", f"{share:.1%} are on the map.")
    elif len(lat) and _near_roads(network, lon, lat, radius_m).mean() > max(2 * share, 0.25):
        yield Finding(kind, "error", "Latitude and longitude are swapped. Swap the names with the `columns` setting.")
    elif share == 0:
        where = (
            f"They lie around {np.median(lat):.3f}, {np.median(lon):.3f} (lat, lon), "
            f"and the map around {network.centre[0]:.3f}, {network.centre[1]:.3f}."
            if len(lat)
            else "Their node or link ids are not the map's."
        )
        level: Literal["warning", "error"] = "error" if sample.is_whole else "warning"
        yield Finding(kind, level, f"All the rows checked are off the map. {where} Is it the wrong map?")
    else:
        yield Finding(kind, "warning", f"Only {share:.1%} are on the map, and the rest are not used. Is it too small?")


def _about_clock(sample: Sample, network: Network, settings: Settings, zone: str) -> Iterator[Finding]:
    """Times read in the wrong zone move the day's traffic into the night."""
    hour, speed = pl.col("hour"), pl.col("speed")
    hour_of = local(pl.col("time"), zone).dt.hour().alias("hour")
    speeds = _speeds(sample, network).group_by(hour_of).agg(speed.median(), pl.len()).filter(pl.col("len") >= 30)
    night = speeds.filter(hour < 5).sort("speed")
    by_day = speeds.filter(hour.is_between(7, 19))
    rows = sample.quarters.rename({"first": "time"}).group_by(hour_of).agg(pl.sum("rows"))
    busiest, most = rows.sort("rows", "hour").row(-1)
    if night.height and by_day.height >= 4 and night["speed"][0] < 0.96 * by_day.select(speed.median()).item():
        sign = f"There is a rush hour at {night['hour'][0]:02}:00: traffic is slower then than by day."
    elif rows.height >= 12 and 1 <= busiest <= 4 and most > 1.5 * sample.rows / rows.height:
        sign = f"There is a rush hour at {busiest:02}:00: no other hour has as many rows."
    else:
        return
    advice = f"Times without an offset were read in {settings.timezone or zone}. If that is wrong, set --timezone."
    yield Finding(sample.kind, "warning", f"{sign} {advice}")


def _steps(runs: pl.DataFrame, kind: str, network: Network) -> pl.DataFrame:
    """The `time`, `seconds` and straight-line `kmh` of each trip, or of each step from one fix to the next."""
    if kind == "points":
        runs = runs.sort("vehicle_id", "time")
        ends = {"dest_lat": pl.col("lat").shift(-1), "dest_lon": pl.col("lon").shift(-1)}
        runs = runs.select("time", "vehicle_id", origin_lat="lat", origin_lon="lon", **ends).with_columns(
            duration_s=pl.when(pl.col("vehicle_id") == pl.col("vehicle_id").shift(-1)).then(-pl.col("time").diff(-1))
        )
    if "origin_lat" not in runs or "dest_lat" not in runs:
        return pl.DataFrame(schema=dict.fromkeys(("time", "seconds", "kmh"), pl.Float64))
    (x0, y0), (x1, y1) = (
        network.project(runs[f"{end}_lat"].to_numpy(), runs[f"{end}_lon"].to_numpy()) for end in ("origin", "dest")
    )
    metres = pl.Series(np.hypot(x1 - x0, y1 - y0), nan_to_null=True)
    steps = runs.select("time", seconds="duration_s", kmh=metres * 3.6 / pl.col("duration_s"))
    return steps.filter(pl.col("seconds") > 0).drop_nulls()


def _speeds(sample: Sample, network: Network) -> pl.DataFrame:
    """The `time` of rows in motion, and a `speed` in any unit that lets hours be compared."""
    runs = sample.runs
    if sample.kind == "feed":
        speed = pl.col("speed_kmh") if "speed_kmh" in runs else 1 / pl.col("travel_time_s")
        speed /= speed.median().over(name for name in ("link_id", "from_node", "to_node") if name in runs)
    elif "origin_lat" not in runs and (routes := [name for name in ("nodes", "links") if name in runs]):
        speed = pl.col(routes[0]).list.len() / pl.col("duration_s")
    else:
        return _steps(runs, sample.kind, network).filter(pl.col("kmh") > 5).select("time", speed="kmh")
    return runs.select("time", speed=speed).drop_nulls()


def _near_roads(network: Network, lat: Array, lon: Array, radius_m: float) -> Array:
    return nearby(network.index, *network.project(lat, lon), radius_m, 1).segment[:, 0] >= 0
