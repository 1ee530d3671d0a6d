"""Live data that grows, in CPU time, and the checks on its sources.

A stream is `sf`'s live points in order of time, 500 at a time. `add` leaves matching to the first question that needs
it, so that is counted too; the forecast for a new snapshot is not. The thresholds of the checks were set on training
days. A spoiled source is the case's own live data with one change, and its error is set against that with no live
data, on a sample of the test queries: on `sf`, those of the first two days. `town` is the demo's, and simulated.
"""

import os
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl
import psutil

import roadeta
from benchmarks.harness import Row, model_of
from roadeta.core.settings import Settings
from roadeta.scoring.predictor import Predictor
from roadeta.tables.read import read_table

BATCH, BATCHES, HELD_S, QUERIES, DAY_S = 500, 100, 30 * 3600, 4000, 86_400
TIME = pl.col("timestamp")
FACTORS, HOURS = (0.5, 2, 0.621, 1.609), (-7, -2, 2, 7)


def run(data: Path) -> list[Row]:
    predictor, fixes = roadeta.load(model_of("sf")), pl.read_parquet(data / "sf/live_points.parquet").sort("timestamp")
    rows = [*stream_rows(predictor, fixes)]
    for case in ("sf", "aarhus", "la"):
        rows += case_rows(data, case)
    rows += trip_rows(data / "nyc")
    with TemporaryDirectory() as folder, patch.dict(os.environ, ROADETA_HOME=folder, MLFLOW_TRACKING_URI=""):
        roadeta.demo(out=(demo := Path(folder, "demo")))
        rows += town_rows(roadeta.load("roadeta-demo"), demo)
    return rows


def stream_rows(predictor: Predictor, fixes: pl.DataFrame) -> Iterator[Row]:
    """Five days, asked about after every hour; and after 30 hours, a stretch of small batches."""
    live, start, megabytes, left_out = predictor.watch(), fixes["timestamp"][0], [], set()

    def add(rows: pl.DataFrame, ahead_s: float = 0) -> tuple[float, float]:
        began, as_of = time.process_time(), np.array([rows["timestamp"][-1] + ahead_s], float)
        live.add(rows)
        added = time.process_time()
        store = live.store(as_of, as_of)
        matched = time.process_time()
        left_out.update(store.left_out(every := as_of - np.arange(0, 3600, 300), every))
        return 1000 * (added - began), 1000 * (matched - added)

    def add_hours(rows: pl.DataFrame) -> None:
        for hour in rows.with_columns(hour=(TIME - start) // 3600).partition_by("hour", include_key=False):
            add(hour)
            megabytes.append(psutil.Process().memory_info().rss / 2**20)

    held = fixes["timestamp"].search_sorted(start + HELD_S)
    add_hours(fixes[:held])
    batches = list(fixes.slice(held, 2 * BATCH * BATCHES).iter_slices(BATCH))
    now, later = np.array([add(rows) for rows in batches[:BATCHES]]), [add(rows, 300) for rows in batches[BATCHES:]]
    add_hours(fixes[held + 2 * BATCH * BATCHES :])
    yield Row("`add` of 500 fixes, with 30 hours of `sf` held", f"{np.median(now[:, 0]):.1f} ms", note="median")
    note = f"mean; a question that closes a slot waits {np.median(now[now[:, 1] > 1, 1]):.0f} ms"
    yield Row("The same with its matching, asked as of the newest fix", f"{now.sum(1).mean():.1f} ms", note=note)
    yield Row("The same, asked each time about a slot that is still filling", f"{np.sum(later, 1).mean():.1f} ms")
    peaks = ", ".join(f"{day.max():,.0f}" for day in np.array_split(megabytes, 5))
    yield Row("Peak memory on each of five days", f"{peaks} MB")
    yield Row("`sf`, five good days: sources left out", str(len(left_out)))


def case_rows(data: Path, case: str) -> Iterator[Row]:
    queries = pl.read_parquet(data / case / "queries.parquet")
    queries = queries.join(pl.read_parquet(data / case / "truth.parquet").select("id", true_s="duration_s"), "id")
    live = pl.read_parquet(next((data / case).glob("live_*.parquet")))
    if case == "sf":
        live = live.filter(TIME.min() + 2 * DAY_S > TIME).with_columns(pl.from_epoch(TIME).dt.replace_time_zone("UTC"))
        queries = queries.filter(pl.col("depart_at") < live["timestamp"].max())
    hours = HOURS[::3] if case == "sf" else HOURS
    spoiled = {f"{shift:+} h": live.with_columns(TIME + timedelta(hours=shift)) for shift in hours}
    if case != "sf":
        spoiled |= {f"times × {factor}": _slowed(live, factor) for factor in FACTORS}
        spoiled["a made-up snow day, times × 1.4"] = _slowed(live, 1.4)
    yield from _judge(roadeta.load(model_of(case)), case, queries.sample(QUERIES, seed=0), live, spoiled)


def trip_rows(case: Path) -> Iterator[Row]:
    predictor = roadeta.load(model_of("nyc"))
    earlier, live = (
        read_table(case / f"{name}_trips.parquet", "trips", Settings(), predictor.model.zone).frame
        for name in ("train", "live")
    )
    at = earlier["depart_at"].to_numpy()
    left_out = predictor.watch(earlier).store(at, at).left_out(at, at).total()
    yield Row(
        "`nyc`, two years with their real snowstorms: trips at which the source is left out",
        f"{left_out} of {len(at):,}",
    )
    queries = pl.read_parquet(case / "queries.parquet").sample(QUERIES, seed=0)
    queries = queries.join(pl.read_parquet(case / "truth.parquet").select("id", true_s="duration_s"), "id")
    spoiled = {f"{shift:+} h": live.with_columns(pl.col("depart_at") + 3600 * shift) for shift in HOURS[::3]}
    spoiled |= {f"times × {factor}": live.with_columns(pl.col("duration_s") * factor) for factor in FACTORS[:2]}
    yield from _judge(predictor, "nyc", queries, live, spoiled)


def town_rows(predictor: Predictor, folder: Path) -> Iterator[Row]:
    live, trips = pl.read_parquet(folder / "live.parquet"), pl.read_parquet(folder / "test_trips.parquet")
    spoiled = {f"{shift:+} h": live.with_columns(TIME + timedelta(hours=shift)) for shift in HOURS}
    spoiled["one id for all vehicles"] = live.with_columns(vehicle_id=pl.lit("fleet"))
    yield from _judge(predictor, "town", trips.rename({"duration_s": "true_s"}), live, spoiled)


def _slowed(feed: pl.DataFrame, factor: float) -> pl.DataFrame:
    return feed.with_columns(pl.col("^travel_time_s$") * factor, pl.col("^speed_mph$") / factor)


def _judge(
    predictor: Predictor, case: str, queries: pl.DataFrame, live: pl.DataFrame, spoiled: dict[str, pl.DataFrame]
) -> Iterator[Row]:
    def score(rows):
        outcome = predictor.run_score(Settings(queries=queries.drop("true_s"), live=rows))
        return (outcome.frame["eta_s"] - queries["true_s"]).abs().mean(), outcome

    none_s, clear = score([])[0], None
    for name, rows in {"as it is": live, **spoiled}.items():
        error_s, outcome = score(rows)
        clear, verdict = clear or outcome.frame["eta_s"].mean(), "left out" if outcome.needs_attention else "believed"
        if "snow" in name:
            yield Row(f"`{case}`, {name}", f"ETAs {outcome.frame['eta_s'].mean() / clear - 1:+.0%}", note=verdict)
        else:
            against = f"{error_s / none_s - 1:+.1%} against none"
            yield Row(f"`{case}`, {name}", f"MAE {error_s:.1f} s", note=f"{verdict}; {against}")
