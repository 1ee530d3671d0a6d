"""Whether `sf`'s drivers go round the jams that live data shows, and what planning round them does to the ETAs.

The first rows are of the last six training days, and chose how strongly jams steer. They take each fare whose usual
planned route has a road that is forecast to take so many times its usual time, and give the share whose driver used
that road. The peer is that share on the same roads when they are not slow. The last rows are of the test queries.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import CASES, Row, cpu_time, model_of
from benchmarks.variants import errors
from roadeta.core.arrays import owners
from roadeta.core.observations import ENDS
from roadeta.core.paths import Paths
from roadeta.core.settings import Settings
from roadeta.inference import slowdowns
from roadeta.matching.routes import ends_of_paths
from roadeta.scoring.answers import Questions, answer
from roadeta.workflows.observe import observe_days

DAYS = 6
FACTORS = (1.25, 1.5, 2, 3, np.inf)
STRENGTHS = (0, 0.5, 1)


@contextmanager
def steering(strength: float, marked: float = slowdowns.MARKED) -> Iterator[None]:
    with patch.multiple(slowdowns, STRENGTH=strength, MARKED=marked):
        yield


def run(data: Path) -> list[Row]:
    return [*on_training_days(data), *on_test_days(data)]


def on_training_days(data: Path) -> list[Row]:
    model = roadeta.load(model_of("sf")).model
    settings = Settings(**{name: data / "sf" / file for name, file in CASES["sf"].items()}, attribute="occupied")
    days = observe_days(settings, model.network, model.router)[0][-DAYS:]
    store = model.live_store(pl.concat([day.reports() for day in days], how="diagonal").collect())
    trips = pl.concat(day.trips() for day in days).collect().sort("start_at")
    trips = trips.filter(model.codes.typical(model.encode_attributes(trips)), pl.col("segments").list.len() > 0)
    return [
        *_drivers(model, store, trips.filter(source="points")),
        *_errors(model, store, trips.filter(source="trips")),
    ]


def _drivers(model, store, trips: pl.DataFrame) -> Iterator[Row]:
    driven, at, node = Paths.from_frame(trips), trips["start_at"].to_numpy(), model.estimator.traffic.graph.node
    planned = model.planning.plan(at, ends_of_paths(driven, model.network)).paths
    with steering(1, marked=0):
        factors = slowdowns.find_slowdowns(model.estimator, store, store.snapshots(at), model.codes.default_codes)

    def visits(paths: Paths) -> pl.DataFrame:
        found = pl.DataFrame({"trip": owners(paths.ptr), "node": node[paths.segment]})
        is_outer = (pl.col("node") == pl.first("node").over("trip")) | (pl.col("node") == pl.last("node").over("trip"))
        return found.with_columns(is_outer=is_outer).unique(["trip", "node"])

    met = visits(planned).filter(~pl.col("is_outer")).join(visits(driven), ["trip", "node"], "left")
    met = met.with_columns(used=pl.col("is_outer_right").is_not_null())
    met = met.with_columns(factor=factors.excess[factors.row[met["trip"]], met["node"]])
    met = met.with_columns(usually=pl.col("used").filter(pl.col("factor") < 1.1).mean().over("node"))
    for low, high in pairwise(FACTORS):
        if (own := met.filter(pl.col("factor").is_between(low, high, "left")).drop_nulls("usually")).height:
            measure = f"Drivers who use a road at {low:g} " + (
                f"to {high:g} times" if high < np.inf else "times or more"
            )
            yield Row(measure, f"{own['used'].mean():.0%}", f"{own['usually'].mean():.0%}", f"{own.height:,} cases")


def _errors(model, store, fares: pl.DataFrame) -> Iterator[Row]:
    at, found = fares["start_at"].to_numpy(), {}
    questions = Questions(fares.select(ENDS), at, at, model.encode_attributes(fares))
    for strength in STRENGTHS:
        with steering(strength):
            found[strength] = answer(model, questions, store).times.quantile(0.5)
    moved = np.abs(found[STRENGTHS[-1]] - found[0]) > 0.1
    for strength, eta_s in found.items():
        error_s = np.abs(eta_s - fares["duration_s"].to_numpy())[moved].mean()
        yield Row(
            f"MAE at strength {strength:g}", f"{error_s:.1f} s", note=f"the {moved.sum():,} fares that it can move"
        )


def on_test_days(data: Path) -> list[Row]:
    case, figures = data / "sf", []
    queries = pl.read_parquet(case / "queries.parquet")
    for fade_s in (slowdowns.FADE_S, (-2, -1)):  # the second steers no departure
        predictor = roadeta.load(model_of("sf"))
        with patch.object(slowdowns, "FADE_S", fade_s):
            etas, seconds = cpu_time(lambda p=predictor: p.score(queries, live=case / "live_points.parquet"))
        figures.append((errors(case, queries, etas)["mae"], seconds))
    (mae, seconds), (unsteered_mae, unsteered_s) = figures
    return [
        Row("MAE of the test queries", f"{mae:.2f} s", f"without re-planning {unsteered_mae:.2f} s"),
        Row(
            "Time for them, with five days of live points",
            f"{seconds:.0f} s",
            f"without re-planning {unsteered_s:.0f} s",
        ),
    ]
