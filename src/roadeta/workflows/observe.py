"""Streams every source into local days, and matches the days that are not in the cache yet."""

import json
import shutil
import time
from collections import Counter, deque
from collections.abc import Iterator
from datetime import date, timedelta
from importlib.metadata import version
from pathlib import Path

import polars as pl
from filelock import FileLock

from roadeta.core.errors import InputError
from roadeta.core.observations import Day
from roadeta.core.outcome import Progress, silent
from roadeta.core.settings import Settings, home
from roadeta.matching.days import DayObserver, DayRows, Observed
from roadeta.matching.disk_partitions import DiskPartitions, Mapper, disk_partitions
from roadeta.matching.drop_counts import nothing_matched
from roadeta.matching.live_points import PERIOD_S, warm_up_s
from roadeta.matching.matcher import matcher_for
from roadeta.matching.observe import TIME_COLUMN, read_rows
from roadeta.registry.locks import digest
from roadeta.roads.network import Network
from roadeta.roads.place import zone_of
from roadeta.roads.routing.router import Router
from roadeta.tables.period import period
from roadeta.tables.read import read_table
from roadeta.tables.times import local, parse_time
from roadeta.tables.write import atomic_path

FORMAT = 5  # of a cached day. Raise it whenever the same rows would give other observations
UNUSED_DAYS = 30  # a cached day that no run has asked for in this long is deleted
STRAY_ROWS = 100  # a date with fewer rows, none of them usable, comes from a wrong clock and is no day


def observe_days(
    settings: Settings, network: Network, router: Router, progress: Progress = silent, run: Mapper = map
) -> tuple[list[Day], Counter[str]]:
    """The days of `settings.points`, `trips` and `feed`, in order, and the count of all dropped rows by reason."""
    zone = zone_of(network, settings)
    # Models store fingerprints, so the release and its defaults are left out of those, and only name the cached folder.
    recipe = f"{network.fingerprint} {_shaping(settings, with_defaults=False)}"
    release = digest(FORMAT, version("roadeta"), _shaping(settings, with_defaults=True))
    cache = home() / "observations"
    dropped: Counter[str] = Counter()
    with disk_partitions() as spill:
        dates = _spill_by_day(settings, zone, spill, dropped, progress)
        stops = _read_stops(settings, zone, dropped)
        folders: list[Path] = []
        missing: deque[Path] = deque()

        def jobs() -> Iterator[DayRows]:
            for day in dates:
                progress("Matching days", len(folders), len(dates))
                rows = _day_rows(day, zone, spill, stops)
                folders.append(cache / f"{day}_{rows.fingerprint(recipe)}_{release}")
                if not folders[-1].exists():
                    missing.append(folders[-1])
                    yield rows

        for observed, counts in run(DayObserver(network, router, settings.matching, settings.attribute), jobs()):
            _save(missing.popleft(), observed, counts)
    progress("Matching days", len(dates), len(dates))
    matcher_for.cache_clear()  # training needs the memory

    days = [_load(folder) for folder in folders]
    _forget_unused(cache)
    counts = sum((Counter(day.counts) for day in days), Counter[str]())
    dropped = sum((Counter(day.dropped) for day in days), dropped)
    for kind in TIME_COLUMN:
        if counts[f"{kind} read"] and not counts[f"{kind} kept"]:
            raise InputError(nothing_matched(kind, dropped))
    return [day for day in days if not _is_stray(day)], dropped


def _shaping(settings: Settings, *, with_defaults: bool) -> str:
    """The settings that shape a day's observations."""
    matching = settings.matching.model_dump(exclude={"cache_mb"}, exclude_defaults=not with_defaults)
    routing = settings.routing.model_dump(exclude_defaults=not with_defaults)
    return json.dumps([matching, routing, settings.attribute], sort_keys=True)


def _read_stops(settings: Settings, zone: str, dropped: Counter[str]) -> pl.DataFrame | None:
    if settings.stops is None:
        return None
    table = read_table(settings.stops, "stops", settings, settings.timezone or zone)
    dropped.update(table.dropped)
    return table.frame


def _spill_by_day(
    settings: Settings, zone: str, spill: DiskPartitions, dropped: Counter[str], progress: Progress
) -> list[date]:
    """File the wanted rows under `(kind, date)`, and points near midnight under both dates. Returns the dates."""
    since, until = period(settings, zone)
    log_zone = settings.timezone or zone
    overlap_s = PERIOD_S + warm_up_s(settings.matching)
    dates: set[date] = set()
    for given in TIME_COLUMN:
        source, read = getattr(settings, given), 0
        for kind, frame in read_rows(source, given, settings, log_zone, settings.attribute, dropped) if source else ():
            read += frame.height
            progress(f"Reading {given}", read, 0)
            began = pl.col(TIME_COLUMN[kind])
            ended = began + pl.col("duration_s") if kind == "trips" else began
            frame = frame.with_columns(day=local(began.floor(), zone).dt.date())
            frame = frame.filter(began >= since, ended < until, ~pl.col("day").is_in(settings.exclude))
            dates.update(frame["day"].unique())
            if kind == "points":
                others = [local(began + shift, zone).dt.date() for shift in (-overlap_s, overlap_s)]
                copies = [frame.filter(day != pl.col("day")).with_columns(day=day) for day in others]
                frame = pl.concat([frame, *copies])
            for (day,), rows in frame.partition_by("day", as_dict=True, include_key=False).items():
                spill.add((kind, day), rows)
    return sorted(dates)


def _day_rows(day: date, zone: str, spill: DiskPartitions, stops: pl.DataFrame | None) -> DayRows:
    tables = {kind: spill.pop((kind, day)) for kind in TIME_COLUMN if (kind, day) in spill.files}
    if stops is not None and "points" in tables:
        at = tables["points"]["timestamp"]
        tables["stops"] = stops.filter(pl.col("depart_at") >= at.min(), pl.col("arrive_at") <= at.max())
    tables = {kind: table for kind, table in tables.items() if table.height}
    return DayRows(day, parse_time(day, zone), parse_time(day + timedelta(days=1), zone), tables)


def _save(folder: Path, observed: Observed, counts: dict[str, int]) -> None:
    """The folder appears whole or not at all, also when another process is making the same day."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        if folder.exists():
            return
        with atomic_path(folder) as draft:
            draft.mkdir()
            for name in ("labels", "live", "trips", "derived"):
                getattr(observed, name).write_parquet(draft / f"{name}.parquet", compression="lz4", statistics=False)
            (draft / "day.json").write_text(json.dumps({"counts": counts, "dropped": observed.dropped}))


def _load(folder: Path) -> Day:
    (folder / "day.json").touch()
    day, fingerprint, _ = folder.name.split("_")
    return Day(date.fromisoformat(day), fingerprint, folder, **json.loads((folder / "day.json").read_text()))


def _forget_unused(cache: Path) -> None:
    """A day is moved aside before it is deleted, so that an interruption never leaves half of one."""
    if not cache.exists():
        return
    with FileLock(cache / "lock"):
        for facts in list(cache.glob("*/day.json")):
            if time.time() - facts.stat().st_mtime > UNUSED_DAYS * 86_400:
                shutil.rmtree(facts.parent.rename(cache / f".old-{time.time_ns()}"))


def _is_stray(day: Day) -> bool:
    read, kept = (sum(day.counts.get(f"{kind} {what}", 0) for kind in TIME_COLUMN) for what in ("read", "kept"))
    return kept == 0 and read < STRAY_ROWS
