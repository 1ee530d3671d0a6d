"""Streams every source into local days, and matches the days that are not in the cache yet."""

import json
from collections import Counter, deque
from collections.abc import Iterator
from datetime import date, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from roadeta.checks.screen import Screen, local_day
from roadeta.core.errors import InputError
from roadeta.core.observations import Day
from roadeta.core.outcome import Progress, silent
from roadeta.core.settings import Settings, home
from roadeta.matching.day_cache import is_cached, load_day, save_day, tidy
from roadeta.matching.days import DayObserver, DayRows
from roadeta.matching.disk_partitions import DiskPartitions, Mapper, disk_partitions
from roadeta.matching.drop_counts import Tally, nothing_matched
from roadeta.matching.live_points import PERIOD_S, warm_up_s
from roadeta.matching.matcher import matcher_for
from roadeta.matching.observe import TIME_COLUMN, kinds_in
from roadeta.matching.own_etas import require_own_etas, with_own_etas
from roadeta.registry.locks import digest
from roadeta.roads.network import Network
from roadeta.roads.place import zone_of
from roadeta.roads.routing.router import Router
from roadeta.tables.period import period
from roadeta.tables.read import read_chunks, read_table
from roadeta.tables.times import local, parse_time

FORMAT = 6  # of a cached day. Raise it whenever the same rows would give other observations
FEWEST_ROWS = 100  # a date with fewer rows, none of them usable, is no day


def observe_days(
    settings: Settings,
    network: Network,
    router: Router,
    progress: Progress = silent,
    run: Mapper = map,
    tally: Tally | None = None,
) -> tuple[list[Day], Counter[str]]:
    """The days of `settings.points`, `trips` and `feed`, in order, and the count of all dropped rows by reason."""
    zone, tally = zone_of(network, settings), tally or Tally()
    # Models store fingerprints, so the release and its defaults are left out of those, and only name the cached folder.
    recipe = f"{network.fingerprint} {_shaping(settings, with_defaults=False)}"
    release = FORMAT, version("roadeta"), _shaping(settings, with_defaults=True), settings.compare
    cache = home() / "observations"
    tidy(cache)
    with disk_partitions() as spill:
        dates = _spill_by_day(Screen(network, settings, zone), spill, tally, progress)
        stops = _read_stops(settings, zone, tally)
        folders: list[Path] = []
        missing: deque[Path] = deque()

        def jobs() -> Iterator[DayRows]:
            for day in dates:
                progress("Matching days", len(folders), len(dates))
                rows = _day_rows(day, zone, spill, stops)
                folders.append(cache / f"{day}_{rows.fingerprint(recipe)}_{digest(release, rows.etas_fingerprint())}")
                if not is_cached(folders[-1]):
                    missing.append(folders[-1])
                    yield rows

        observer = DayObserver(network, router, settings.matching, settings.attribute, settings.compare)
        for observed, counts in run(observer, jobs()):
            save_day(missing.popleft(), observed, counts)
    progress("Matching days", len(dates), len(dates))
    matcher_for.cache_clear()  # training needs the memory

    days = [load_day(folder) for folder in folders]
    counts = sum((Counter(day.counts) for day in days), Counter[str]())
    for day in days:
        tally.dropped.update(day.dropped)
    for kind in TIME_COLUMN:
        if counts[f"{kind} read"] and not counts[f"{kind} kept"]:
            raise InputError(nothing_matched(kind, tally.dropped))
    return [day for day in days if not _is_empty(day)], tally.dropped


def screened_rows(screen: Screen, tally: Tally, progress: Progress) -> Iterator[tuple[str, pl.DataFrame]]:
    """Chunks of the rows in the period asked for, each with its kind and its `day`. The screen has seen them."""
    settings, zone = screen.settings, screen.zone
    since, until = period(settings, zone)
    for kind, frame in _read(screen, tally, progress):
        began = pl.col(TIME_COLUMN[kind])
        ended = began + pl.col("duration_s") if kind == "trips" else began
        rows = frame.with_columns(local_day(kind, zone))
        rows = rows.filter(began >= since, ended < until, ~pl.col("day").is_in(settings.exclude))
        tally.dropped += Counter({f"{kind}: outside the period, or on an excluded day": frame.height - rows.height})
        screen.add(kind, rows)
        yield kind, rows


def _read(screen: Screen, tally: Tally, progress: Progress) -> Iterator[tuple[str, pl.DataFrame]]:
    settings, zone, found = screen.settings, screen.settings.timezone or screen.zone, set[str]()
    options: dict[str, Any] = {"centre": screen.network.centre, "set_aside": tally.unreadable}
    for given in TIME_COLUMN:
        source = getattr(settings, given)
        texts = [*settings.attribute, *(settings.compare if given == "trips" else ())]
        for table in read_chunks(source, given, settings, zone, texts, **options) if source else ():
            tally.add(given, table)
            progress(f"Reading {given}", tally.read[given], 0)
            for kind, frame in kinds_in(table.frame, given, settings):
                tally.read[kind] += frame.height * (kind != given)
                frame = with_own_etas(frame, settings, zone, tally.notes) if kind == "trips" else frame
                found.update(frame.columns)
                yield kind, frame
    require_own_etas(settings.compare, found)


def _shaping(settings: Settings, *, with_defaults: bool) -> str:
    """The settings that shape a day's observations."""
    matching = settings.matching.model_dump(exclude={"cache_mb"}, exclude_defaults=not with_defaults)
    routing = settings.routing.model_dump(exclude_defaults=not with_defaults)
    return json.dumps([matching, routing, settings.attribute], sort_keys=True)


def _read_stops(settings: Settings, zone: str, tally: Tally) -> pl.DataFrame | None:
    if settings.stops is None:
        return None
    tally.add("stops", table := read_table(settings.stops, "stops", settings, settings.timezone or zone))
    return table.frame


def _spill_by_day(screen: Screen, spill: DiskPartitions, tally: Tally, progress: Progress) -> list[date]:
    """File the wanted rows under `(kind, date)`, and points near midnight under both dates. Returns the real dates."""
    overlap_s = PERIOD_S + warm_up_s(screen.settings.matching)
    dates: set[date] = set()
    for kind, frame in screened_rows(screen, tally, progress):
        dates.update(frame["day"].unique())
        if kind == "points":
            others = [local(pl.col("timestamp") + shift, screen.zone).dt.date() for shift in (-overlap_s, overlap_s)]
            copies = [frame.filter(day != pl.col("day")).with_columns(day=day) for day in others]
            frame = pl.concat([frame, *copies])
        for (day,), rows in frame.partition_by("day", as_dict=True, include_key=False).items():
            spill.add((kind, day), rows)
    return sorted(dates - screen.verdict(tally))


def _day_rows(day: date, zone: str, spill: DiskPartitions, stops: pl.DataFrame | None) -> DayRows:
    tables = {kind: spill.pop((kind, day)) for kind in TIME_COLUMN if (kind, day) in spill.extents}
    if stops is not None and "points" in tables:
        at = tables["points"]["timestamp"]
        tables["stops"] = stops.filter(pl.col("depart_at") >= at.min(), pl.col("arrive_at") <= at.max())
    tables = {kind: table for kind, table in tables.items() if table.height}
    return DayRows(day, parse_time(day, zone), parse_time(day + timedelta(days=1), zone), tables)


def _is_empty(day: Day) -> bool:
    read, kept = (sum(day.counts.get(f"{kind} {what}", 0) for kind in TIME_COLUMN) for what in ("read", "kept"))
    return kept == 0 and read < FEWEST_ROWS
