"""Fills in the columns that follow from others, and drops the rows that cannot be used."""

from collections import Counter

import numpy as np
import polars as pl
import polars.selectors as cs

from roadeta.core.calendar import SLOT_S
from roadeta.core.errors import InputError
from roadeta.tables.kinds import ROUTE_FORMS, UNITS, Kind

_CLOSURES = {"id": pl.String, "geometry": pl.Binary, "link_id": pl.String, "from_node": pl.Int64, "to_node": pl.Int64}
_CLOSURES |= dict.fromkeys(("start_at", "end_at", "speed_kmh"), pl.Float64)
_SHUT_KMH = 0.01  # a road that is slowed to less than this takes four days a kilometre: it is shut
_SOME_LINKS = 50  # by which a feed's interval is judged


def _or(name: str, default: pl.Expr | float | None = None) -> pl.Expr:
    """A column that may be absent, with a default for its gaps."""
    return pl.coalesce(cs.by_name(name, require_all=False), default).alias(name)


def _has(*names: str) -> pl.Expr:
    return pl.all_horizontal(_or(name).is_not_null() for name in names)


def _on_earth(*prefixes: str) -> pl.Expr:
    return pl.all_horizontal((_or(f"{p}lat", 99).abs() <= 90) & (_or(f"{p}lon", 999).abs() <= 180) for p in prefixes)


_TIMED = ~pl.col("bad_time")
_ON_A_LINK = _has("link_id") | _has("from_node", "to_node")
# What must hold for a row, under the name of its lack.
_RULES = {
    "points": {
        "no valid time": _TIMED & _has("timestamp"),
        "no valid coordinates": _on_earth(""),
        "no vehicle": _has("vehicle_id"),
        "marked as invalid": _or("valid", True),
    },
    "trips": {
        "no valid time": _TIMED & _has("depart_at"),
        "no duration": pl.col("duration_s") > 0,
        "no route": pl.any_horizontal(_on_earth("origin_", "dest_"), *map(_has, ROUTE_FORMS)),
    },
    "feed": {
        "no valid time": _TIMED & _has("timestamp"),
        "no link": _ON_A_LINK,
        "no travel time or speed": (_or("travel_time_s", 0) > 0) | (_or("speed_kmh", 0) > 0),
        "no vehicles": _or("vehicles", 1) > 0,
    },
    "stops": {
        "no valid time": _TIMED & _has("arrive_at", "depart_at"),
        "no vehicle": _has("vehicle_id"),
        "departs before it arrives": pl.col("depart_at") >= pl.col("arrive_at"),
    },
    "links": {
        "no id": _has("link_id"),
        "no nodes": pl.all_horizontal(True, cs.ends_with("_node").is_not_null()),
        "no valid coordinates": _on_earth("from_", "to_"),
    },
    "closures": {
        "names no road": _has("geometry") | _ON_A_LINK,
        "does not end after it starts": _or("end_at", np.inf) > _or("start_at", 0),
        "has a negative speed": _or("speed_kmh", 0) >= 0,
    },
}


def complete(frame: pl.DataFrame, kind: Kind, name: str, vehicle: str, interval_s: float | None) -> pl.DataFrame:
    """Convert units, and derive what a table gave in another form. `vehicle` is for points that name none."""
    for given in sorted(UNITS.keys() & frame.columns):
        ours, factor = UNITS[given]
        frame = frame.with_columns(_or(ours, pl.col(given) * factor)).drop(given)
    for end in {"origin", "dest"}.intersection(frame.columns):
        frame = _at(frame, f"{end}_", _point(end)).drop(end)
    if "lat" in kind.columns and ("geometry" in frame or "polyline" in frame):
        frame = _positions(frame, kind, name, interval_s)
    if kind.name == "points" and ("trip_id" in frame or "vehicle_id" not in frame):
        frame = frame.with_columns(_or("vehicle_id", pl.col("trip_id") if "trip_id" in frame else pl.lit(vehicle)))
    elif kind.name == "trips":
        frame = _durations(frame, name, interval_s)
    elif kind.name == "links" and "geometry" in frame:
        frame = _at(_at(frame, "from_", pl.col("geometry").list.first()), "to_", pl.col("geometry").list.last())
    return frame


def drop_unusable(frame: pl.DataFrame, kind: Kind, dropped: Counter[str]) -> pl.DataFrame:
    """The usable rows. The others are added to `dropped`, by the first rule that each breaks."""
    usable = np.ones(frame.height, bool)
    for holds in frame.select(**_RULES[kind.name]):
        if not holds.all(ignore_nulls=False) and (broken := usable & ~holds.fill_null(False).to_numpy()).any():
            dropped[f"{kind.name}: {holds.name}"] += int(broken.sum())
            usable &= ~broken
    frame = frame if usable.all() else frame.filter(usable)
    return frame[[name for name in frame.columns if name not in ("bad_time", "valid")]]


def as_closures(frame: pl.DataFrame, name: str, rows_before: int) -> pl.DataFrame:
    """Every column of a closure. None is ever dropped, since its road would then count as open."""
    frame = pl.concat([pl.DataFrame(schema=_CLOSURES), frame], how="diagonal").select(*_CLOSURES)
    numbers, speed = pl.int_range(pl.len()) + rows_before + 1, pl.col("speed_kmh")
    frame = frame.with_columns(
        _or("id", numbers.cast(pl.String)), pl.when(~speed.is_between(0, _SHUT_KMH, "left")).then(speed)
    )
    for holds in frame.select(**_RULES["closures"]):
        if not holds.all():
            raise InputError(f"{name}: the closure {frame['id'].filter(~holds)[0]!r} {holds.name}. Correct it.")
    return frame


def feed_known_at(frames: list[pl.DataFrame]) -> list[pl.Expr]:
    """The default `known_at` of the feed that starts with these rows, unless that is its stamp.

    An hourly mean that is stamped 08:00 may cover the hour to come, so it is known at 09:00. The interval is among
    the shorter gaps between one link's rows, since missing rows make the others longer.
    """
    link = cs.by_name("link_id", "from_node", "to_node", require_all=False)
    rows = pl.concat(frames, how="diagonal_relaxed").select("timestamp", link=pl.struct(link).hash())
    some = rows["link"].gather_every(rows.height // _SOME_LINKS + 1)
    rows = rows.filter(pl.col("link").is_in(some.implode())).sort("timestamp")
    gaps = rows.select(pl.col("timestamp").diff().over("link")).to_series()
    interval_s = 60 * round((gaps.filter(gaps > 0).quantile(0.1) or 0) / 60)
    return [_or("known_at", pl.col("timestamp") + interval_s)] if interval_s > SLOT_S else []


def _point(name: str) -> pl.Expr:
    return pl.when(pl.col(name).list.len() == 1).then(pl.col(name).list.first())


def _at(frame: pl.DataFrame, prefix: str, position: pl.Expr) -> pl.DataFrame:
    return frame.with_columns(_or(f"{prefix}lon", position.arr.get(0)), _or(f"{prefix}lat", position.arr.get(1)))


def _positions(frame: pl.DataFrame, kind: Kind, name: str, interval_s: float | None) -> pl.DataFrame:
    """`lat` and `lon` from a geometry. A whole trace in one cell becomes a point for each of its positions."""
    if "geometry" not in frame:
        raise InputError(f"{name} has encoded polylines, which have no times for their points. Give it as trips.")
    times, count, position = pl.col("timestamp"), pl.col("geometry").list.len(), _point("geometry")
    has_times = frame.schema.get("timestamp") == pl.List
    if has_times or (kind.name == "points" and frame.select((count > 1).any()).item()):
        if not has_times:
            times += pl.int_ranges(count) * _interval(interval_s, name, "has a whole trace in each row")
        times = pl.when(times.list.len() == count).then(times).otherwise(pl.lit(None, pl.Float64).repeat_by(count))
        frame = frame.with_columns(timestamp=times).explode("geometry", "timestamp", empty_as_null=True)
        frame = frame.with_columns(_or("trip_id", _or("trace_id"))) if "trace_id" in frame else frame
        position = pl.col("geometry")
    frame = frame.with_columns(lon=position.arr.get(0), lat=position.arr.get(1))
    return frame.drop("geometry", "trace_id", "polyline", strict=False)


def _durations(frame: pl.DataFrame, name: str, interval_s: float | None) -> pl.DataFrame:
    if "arrive_at" in frame:
        return frame.with_columns(_or("duration_s", pl.col("arrive_at") - pl.col("depart_at"))).drop("arrive_at")
    if "duration_s" in frame:
        return frame
    lack = "lacks the column duration_s (or arrive_at), which a trips table needs"
    step = _interval(interval_s if "geometry" in frame else None, name, lack)
    return frame.with_columns(duration_s=(pl.col("geometry").list.len().cast(pl.Float64) - 1) * step)


def _interval(interval_s: float | None, name: str, problem: str) -> float:
    if interval_s is None:
        advice = "give the seconds between them, such as --set sample_interval_s=15"
        raise InputError(f"{name} {problem}. If it lists positions that were taken at a fixed rate, {advice}.")
    return interval_s
