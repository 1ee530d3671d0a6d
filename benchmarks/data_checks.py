"""The data checks on real training days, with default settings, which were chosen on these same days. First every
day is checked as it is, as by `train` and by `retrain`. Then each of the last seven whole days (of GPS points, two of
them) is spoiled in turn and checked as the latest night. A clock shift moves that day's rows alone. San Francisco's
points have no speed column.
"""

from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from benchmarks.harness import CASES, Row
from roadeta.checks.screen import STRAY
from roadeta.core.outcome import silent
from roadeta.core.settings import Settings
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.workflows.intake import take_in, take_in_all

SOURCES = [("sf", "points"), ("sf", "trips"), ("porto", "trips"), ("aarhus", "feed")]
TIME, SECONDS = pl.col("^(timestamp|depart_at)$"), pl.col("^(duration_s|travel_time_s)$")
SPOILS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "mph": lambda rows: rows.with_columns(SECONDS * 1.609),
    "+1 h": lambda rows: rows.with_columns(TIME + timedelta(hours=1)),
    "−1 h": lambda rows: rows.with_columns(TIME - timedelta(hours=1)),
    "first half in time": lambda rows: rows.sort(TIME).head(len(rows) // 2),
    "two in five rows": lambda rows: rows.sort(rows.columns[0]).head(len(rows) * 2 // 5),
    "doubled": lambda rows: pl.concat([rows, rows]),
}


def run(data: Path) -> list[Row]:
    trained = [as_train(data, case, source) for case, source in (*SOURCES, ("nyc", "trips"), ("la", "feed"))]
    return [*trained, *(row for case, source in SOURCES for row in _check(data, case, source))]


def as_train(data: Path, case: str, source: str) -> Row:
    settings = Settings(**{name: data / case / CASES[case][name] for name in ("map", source)})
    intake = take_in_all(settings, Router.build(load_network(settings), settings.routing), silent)
    days, strays = len(intake.days) + len(intake.faults), intake.tally.dropped[f"{source}: {STRAY}"]
    return Row(
        f"{case} {source}: good days set aside by `train`",
        f"{len(intake.faults)} of {days}",
        note=f"{strays:,} rows stray",
    )


def _check(data: Path, case: str, source: str) -> list[Row]:
    settings = Settings(map=data / case / CASES[case]["map"])
    router = Router.build(load_network(settings), settings.routing)
    rows = pl.read_parquet(data / case / CASES[case][source]).with_columns(SECONDS.cast(pl.Float64))
    if source == "points":
        rows = rows.with_columns(pl.from_epoch("timestamp").dt.replace_time_zone("UTC"))
    dates = rows.select(TIME.dt.convert_time_zone(router.network.timezone).dt.date()).to_series()
    clean = take_in(settings.model_copy(update={source: [rows]}), router, {}, silent)

    def is_caught(day: date, spoil: Callable[[pl.DataFrame], pl.DataFrame]) -> bool:
        night = {source: [rows.filter(dates < day), spoil(rows.filter(dates == day))], "until": day + timedelta(days=1)}
        known = {earlier.date: earlier.fingerprint for earlier in clean.days if earlier.date < day}
        return day in take_in(settings.model_copy(update=night), router, known, silent).faults

    days = [day.date for day in clean.days[-7:]][:: 4 if source == "points" else 1]
    spoils = {name: spoil for name, spoil in SPOILS.items() if (name, source) != ("mph", "points")}
    caught = {name: sum(is_caught(day, spoil) for day in days) for name, spoil in spoils.items()}
    total = len(clean.days) + len(clean.faults)
    return [
        Row(f"{case} {source}: good days set aside by `retrain`", f"{len(clean.faults)} of {total}"),
        Row(
            f"{case} {source}: spoiled days set aside",
            f"{sum(caught.values())} of {len(days) * len(spoils)}",
            note=", ".join(f"{name}: {count} of {len(days)}" for name, count in caught.items() if count < len(days)),
        ),
    ]
