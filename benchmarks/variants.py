"""Trains a variant of a real case, and scores the case's test queries with it.

Figures are kept as JSON under `ROADETA_MODELS/figures`, so that topics share trainings and a run can be resumed.
Delete `ROADETA_MODELS` after changing the model.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

import roadeta
from benchmarks.harness import ATTRIBUTES, CASES, model_of, models_folder
from roadeta.core.settings.load import load_settings
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.scoring.predictor import Predictor
from roadeta.training.stages import fit_model
from roadeta.workflows.observe import observe_days

Figures = dict[str, float]


@dataclass(frozen=True)
class Variant:
    case: str
    name: str = "default"
    settings: tuple[str, ...] = ()  # as for --set
    inputs: dict[str, str | None] = field(default_factory=dict)  # in place of the case's own files

    def reseeded(self, seed: int) -> "Variant":
        if seed == 0:
            return self
        return Variant(self.case, f"{self.name}-seed{seed}", (*self.settings, f"seed={seed}"), self.inputs)

    def train(self, data: Path) -> Predictor:
        if self.name == "default":
            return roadeta.load(model_of(self.case))
        files = {name: data / self.case / file for name, file in (CASES[self.case] | self.inputs).items() if file}
        settings = load_settings(None, self.settings, **files, attribute=ATTRIBUTES.get(self.case))
        network = load_network(settings)
        router = Router.build(network, settings.routing)
        return Predictor(fit_model(observe_days(settings, network, router)[0], network, router, settings).model)

    def figures(self, data: Path) -> dict[str, Figures]:
        """By what the model was told: `history` alone, `live` data if the case has any, and that a `day ahead`."""

        def measure() -> dict[str, Figures]:
            predictor, folder = self.train(data), data / self.case
            queries = pl.read_parquet(folder / "queries.parquet")
            ways: dict[str, dict[str, Any]] = {"history": {}}
            for live in folder.glob("live_*"):
                ways["live"] = {"live": live}
                if self.name == "default" and "as_of" not in queries.columns:
                    ways["day ahead"] = {"live": live, "lead": 1440}
            return {way: errors(folder, queries, predictor.score(queries, **told)) for way, told in ways.items()}

        return remembered(f"{self.case}-{self.name}", measure)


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
    return rows.select(**figures).row(0, named=True)
