"""How well the model, with and without messages, guesses the times of roads that it never saw driven.

A random 6% of San Francisco's 200 m squares is hidden: every trip that touches one is taken out of five days of GPS
points. Whole trips go, since the stretches that stop short of a square are the slow ones. The figure is the mean error,
on the next two days, over the stretches with a fare aboard that have 150 m, and a third of their length, on hidden
roads. Models train with `effort` 0.5.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import Row
from benchmarks.variants import remembered
from roadeta.core.arrays import Array, owners
from roadeta.core.observations import Day
from roadeta.core.paths import Paths
from roadeta.core.settings import Settings
from roadeta.core.settings.load import load_settings
from roadeta.inference.observations import timed_observations
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.training.examples import join_spans
from roadeta.training.stages import fit_model
from roadeta.workflows.observe import observe_days

SQUARE_M, HIDDEN_SHARE, LEAST_HIDDEN_M = 200, 0.06, 150


def run(data: Path) -> list[Row]:
    return [Row(f"`{layer}`", f"{error_s(data, layer):.2f} s") for layer in ("gcn", "none")]


def error_s(data: Path, layer: str) -> float:
    inputs = {"map": data / "sf/map.osm.pbf", "points": data / "sf/train_points.parquet", "attribute": "occupied"}
    period = {"since": "2008-05-17", "until": "2008-05-24"}
    settings = load_settings(None, [f"gnn.layer={layer}", "training.effort=0.5"], **inputs, **period)
    return remembered(f"hidden-{layer}", lambda: _measure(settings))


def _measure(settings: Settings) -> float:
    network, rng = load_network(settings), np.random.default_rng(0)
    router = Router.build(network, settings.routing)
    days = observe_days(settings, network, router)[0]
    middle = np.column_stack(network.project(*network.locate(np.arange(network.segment_count), 0.5)))
    square = np.unique(middle // SQUARE_M, axis=0, return_inverse=True)[1]
    hidden = (rng.random(square.max() + 1) < HIDDEN_SHARE)[square]
    with TemporaryDirectory() as scratch:
        seen = [_without(day, hidden, Path(scratch, str(day.date))) for day in days[:-2]]
        model = fit_model(seen, network, router, settings).model
    spans = pl.concat(join_spans(day.labels().collect(), rng) for day in days[-2:])
    drives = timed_observations(
        spans.filter(pl.col("attribute:occupied") == "1"), model.estimator.timetable, model.codes
    )
    hidden_m = drives.total(network.length_m * hidden)
    drives = drives.where(hidden_m > np.maximum(drives.total(network.length_m) / 3, LEAST_HIDDEN_M))
    usual_s = np.bincount(owners(drives.ptr), model.estimator.step_times(drives))
    return float(np.abs(usual_s - drives.duration_s).mean())


def _without(day: Day, hidden: Array, folder: Path) -> Day:
    folder.mkdir()
    for name in ("labels", "live", "trips"):
        rows = getattr(day, name)().collect()
        paths = Paths.from_frame(rows)
        touches = np.bincount(owners(paths.ptr), hidden[paths.segment], len(rows)) > 0
        rows.filter(~pl.col("trip").is_in(rows["trip"].filter(touches).implode())).write_parquet(
            folder / f"{name}.parquet"
        )
    return replace(day, folder=folder)
