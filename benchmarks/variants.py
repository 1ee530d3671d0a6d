"""Trains a variant of a real case, and scores the case's test queries with it.

Figures are kept as JSON under `ROADETA_MODELS/figures`, so that topics share trainings and a run can be resumed.
Delete `ROADETA_MODELS` after changing the model. Variants train on a GPU if there is one.
"""

import json
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import ATTRIBUTES, CASES, model_of, models_folder
from roadeta.core.settings.load import load_settings
from roadeta.evaluation.baselines import Baselines, fit_baselines
from roadeta.inference.estimator import RouteTimes
from roadeta.inference.trained import TrainedModel
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.scoring.predictor import Predictor
from roadeta.training.loop import train_loop
from roadeta.training.stages import fit_model
from roadeta.training.worker import Worker
from roadeta.workflows.observe import observe_days

Figures = dict[str, float]
METRES_PER_S_IN_MPH = 0.44704
SEEDS = {"la": 2, "sf": 2, "porto": 3, "nyc": 1, "aarhus": 1}


@dataclass(frozen=True)
class Variant:
    case: str
    name: str = "default"
    settings: tuple[str, ...] = ()  # as for --set
    inputs: dict[str, str | None] = field(default_factory=dict)  # in place of the case's own files
    with_live: bool = True
    attribute: bool = True  # the case's own, if it has one

    def reseeded(self, seed: int) -> "Variant":
        if seed == 0:
            return self
        return replace(self, name=f"{self.name}-seed{seed}", settings=(*self.settings, f"seed={seed}"))

    def train(self, data: Path) -> Predictor:
        if not self.settings and not self.inputs:
            return roadeta.load(model_of(self.case))
        files = {name: data / self.case / file for name, file in (CASES[self.case] | self.inputs).items() if file}
        settings = load_settings(
            None, self.settings, **files, attribute=ATTRIBUTES.get(self.case) if self.attribute else None
        )
        network = load_network(settings)
        router = Router.build(network, settings.routing)
        days, loop = observe_days(settings, network, router)[0], partial(train_loop, worker=Worker.here(True, True))
        model = fit_model(days, network, router, settings, run_loop=loop).model
        if self.name in ("default", "base"):
            model.baselines = fit_baselines(model, days).to_arrays()
        return Predictor(model)

    def figures(self, data: Path) -> dict[str, Figures]:
        """By what the model was told: `history` alone, and `live` data if the case has any. And by `regression`."""

        def measure() -> dict[str, Figures]:
            predictor, folder = self.train(data), data / self.case
            queries = pl.read_parquet(folder / "queries.parquet")
            etas = {"history": predictor.score(queries)}
            for live in folder.glob("live_*") if self.with_live else ():
                etas["live"] = predictor.score(queries, live=live)
            if predictor.model.baselines:
                etas["regression"] = regression_alone(predictor.model).score(queries)
            return {way: errors(folder, queries, each) for way, each in etas.items()}

        return remembered(f"{self.case}-{self.name}", measure)

    def over_seeds(self, data: Path, seeds: int, told: str, figure: str) -> list[float]:
        return [self.reseeded(seed).figures(data)[told][figure] for seed in range(seeds)]


def regression_alone(model: TrainedModel) -> Predictor:
    """The `history` baseline in place of the network, on the quickest routes at the speed limits."""
    baselines, stand_in = Baselines.from_arrays(model, model.baselines), copy(model)

    def route_times(trips, store) -> RouteTimes:
        guess = baselines.averages.route_times(trips, baselines.evidence(None))
        return RouteTimes.blank(len(trips.depart_at))._replace(mean_s=guess.mean_s, sum_s=guess.quantile(0.5))

    stand_in.route_times, stand_in.planning = route_times, copy(model.planning)
    vars(stand_in.planning)["steer"] = lambda depart_at, ends, *_: (model.router.free_flow().plan(*ends.T), None)
    return Predictor(stand_in)


def mean_and_range(values: list[float], digits: int, unit: str = "") -> str:
    spread = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{unit}{spread}"


def remembered(name: str, measure: Callable[[], Any]) -> Any:
    file = models_folder() / "figures" / f"{name}.json"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(measure()))
    return json.loads(file.read_text())


def errors(folder: Path, queries: pl.DataFrame, etas: pl.DataFrame) -> Figures:
    """An unanswered query counts as an ETA of zero."""
    answers = etas.select("id", pl.col("eta_s", "mean_s", "p10_s", "p90_s").fill_null(0))
    rows = queries.join(answers, on="id").join(pl.read_parquet(folder / "truth.parquet"), on="id")
    truth, quantiles = pl.col("duration_s"), {0.1: "p10_s", 0.5: "eta_s", 0.9: "p90_s"}
    error = (pl.col("eta_s") - truth).abs()
    pinball = [(truth - pl.col(name)) * (q - (truth < pl.col(name)).cast(float)) for q, name in quantiles.items()]
    figures = {
        "mae": error.mean(),
        "bad": 100 * (error > pl.max_horizontal(120, truth / 4)).mean(),
        "pinball": pl.mean_horizontal(pinball).mean(),
        "coverage": 100 * truth.is_between("p10_s", "p90_s").mean(),
        "bias": 100 * (pl.col("mean_s").sum() / truth.sum() - 1),
        "answered": 100 * (pl.col("eta_s") > 0).mean(),
    }
    if "as_of" in rows.columns:
        ahead = (pl.col("depart_at") - pl.col("as_of")).dt.total_minutes()
        figures |= {f"mae {minutes}": error.filter(ahead == minutes).mean() for minutes in (15, 30, 60)}
        if "length_m" in rows.columns:  # links are judged by speed, as in the literature; routes leave in 5 minutes
            mph = (
                pl.col("length_m") / pl.col("eta_s").clip(1) - pl.col("length_m") / truth
            ).abs() / METRES_PER_S_IN_MPH
            figures |= {f"mph {minutes}": mph.filter(ahead == minutes).mean() for minutes in (15, 30, 60)}
            figures["mae of routes"] = error.filter(ahead == 5).mean()
            figures["coverage of routes"] = 100 * truth.is_between("p10_s", "p90_s").filter(ahead == 5).mean()
    return rows.select(**figures).row(0, named=True)
