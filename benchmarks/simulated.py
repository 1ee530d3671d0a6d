"""A simulated town, where the true times are known. Every model is trained with default settings.

- **Segment times** are compared with the true means at 03:30, 08:30, 12:30 and 17:30 of the training workdays, waits
  included. The error is the sum of absolute errors over the sum of true times.
- **Vans** stop for one to five minutes at each address and keep sending fixes. The model gets those fixes alone, with
  no table of stops, and is asked about the drives between stops, whose true durations it never sees. On the training
  days, this shows what the stops do; on the next day, that day's own traffic adds to it.
- **Corrupt trips**: in a trip log, one row in twenty has a meter left on, zero seconds, or another row's destination.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import Row
from roadeta.core.metrics import summarise
from roadeta.core.settings import Settings
from roadeta.evaluation.slices import THIN_PASSES
from roadeta.inference.trained import TrainedModel
from roadeta.report.speed_map import MANY_PASSES
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.scoring.predictor import Predictor
from roadeta.scoring.waits import waits_at_ends
from roadeta.simulation.town import FIRST_MIDNIGHT, Town, simulate
from roadeta.training.stages import fit_model
from roadeta.workflows.observe import observe_days

TOWN = {"size": 17, "days": 4, "vehicles": 24}
HOURS = (3.5, 8.5, 12.5, 17.5)
CORRUPT_SHARE = 0.05


def run(data: Path) -> list[Row]:
    with TemporaryDirectory() as folder:
        town = simulate(Path(folder, "town"), **TOWN)
        vans = simulate(Path(folder, "vans"), deliveries=True, **TOWN)
        return [*segment_times(town), *vans_with_stops(vans), corrupt_trips(town)]


def segment_times(town: Town) -> list[Row]:
    model = train(town, points=town.points)
    cars = model.encode_attributes(pl.DataFrame({f"attribute:{town.attribute}": ["car"]}))[0]
    times = FIRST_MIDNIGHT + 3600 * (24 * np.arange(TOWN["days"])[:, None] + HOURS)

    def predicted_s(at: float) -> np.ndarray:
        segment_s, turn_s = model.estimator.road_times(at, at, cars, model.live_store(None))
        return segment_s + waits_at_ends(model, turn_s)

    true_s = np.mean([[town.segment_times(model.network, at) for at in day] for day in times], axis=0)
    model_s = np.mean([[predicted_s(at) for at in day] for day in times], axis=0)
    groups = {
        f"driven {MANY_PASSES} times or more": model.coverage >= MANY_PASSES,
        f"driven under {THIN_PASSES} times": model.coverage < THIN_PASSES,
    }

    def error(seconds: np.ndarray, roads: np.ndarray) -> str:
        return f"{np.abs(seconds - true_s)[:, roads].sum() / true_s[:, roads].sum():.1%}"

    return [
        Row(
            f"Error of segment times, {name}",
            error(model_s, roads),
            f"speed limits {error(model.network.free_flow_s, roads)}",
            f"{roads.sum()} segments",
        )
        for name, roads in groups.items()
    ]


def vans_with_stops(town: Town) -> list[Row]:
    model, drives = train(town, points=town.points), pl.read_parquet(town.trips)
    own_days, next_day = figures(model, drives), figures(model, town.truth, live=town.live)
    slower = town.truth["duration_s"].mean() / drives["duration_s"].mean() - 1
    return [
        Row("Bias of `mean_s` for vans, training days", f"{own_days['bias_pct']:+.1f}%"),
        Row(
            "Bias of `mean_s` for vans, next day, with live data",
            f"{next_day['bias_pct']:+.1f}%",
            note=f"that day's drives took {slower:+.1%} against the training days'",
        ),
    ]


def corrupt_trips(town: Town) -> Row:
    trips, rng = pl.read_parquet(town.trips), np.random.default_rng(0)
    fault = pl.lit(rng.random(len(trips)) // (CORRUPT_SHARE / 3))
    meter_left_on_s = pl.col("duration_s") + rng.uniform(600, 7200, len(trips))
    spoilt = trips.with_columns(
        pl.when(fault == 0).then(meter_left_on_s).when(fault == 1).then(0).otherwise("duration_s").alias("duration_s"),
        *(pl.when(fault == 2).then(pl.col(end).reverse()).otherwise(end) for end in ("dest_lat", "dest_lon")),
    )
    clean_s, spoilt_s = (figures(train(town, trips=log), town.truth)["mae_s"] for log in (trips, spoilt))
    note = f"{spoilt_s:.1f} s against {clean_s:.1f} s"
    return Row(f"Mean error with {CORRUPT_SHARE:.0%} corrupt trips", f"{spoilt_s / clean_s - 1:+.1%}", note=note)


def train(town: Town, **sources: object) -> TrainedModel:
    settings = Settings(map=town.map, attribute=town.attribute, **sources)
    network = load_network(settings)
    router = Router.build(network, settings.routing)
    return fit_model(observe_days(settings, network, router)[0], network, router, settings).model


def figures(model: TrainedModel, trips: pl.DataFrame, live: Path | None = None) -> dict[str, float]:
    etas = Predictor(model).score(trips.drop("duration_s"), live=live)
    return summarise(etas.with_columns(trips["duration_s"])).row(0, named=True)
