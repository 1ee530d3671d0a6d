import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import roadeta
from roadeta.core.settings import Settings
from roadeta.matching.derived import START_AND_FINISH_S
from roadeta.simulation.town import simulate
from roadeta.training.route_choice import learn_costs
from roadeta.workflows.train import train
from tests.quick import QUICK


def test_a_first_training_is_the_champion_and_a_second_a_challenger(town, caplog, tmp_path):
    caplog.set_level("INFO", "roadeta")
    roadeta.train(map=town.map, trips=town.trips, name="fleet", report=tmp_path / "report.html", **QUICK)
    (logged,) = Path(os.environ["ROADETA_HOME"]).rglob("artifacts/report.html")
    assert ['id="map"' in file.read_text() for file in (tmp_path / "report.html", logged)] == [True, False]
    first = roadeta.score(town.queries, model="fleet")
    roadeta.train(map=town.map, points=town.points, name="fleet", **QUICK)
    assert "roadeta models promote fleet 2" in caplog.text
    assert roadeta.score(town.queries, model="fleet").equals(first)
    second = roadeta.score(town.queries, model="models:/fleet@challenger")
    assert np.median(np.abs(second["eta_s"] / first["eta_s"] - 1)) < 0.1


def test_a_model_that_loses_to_history_is_no_champion_unless_promoted(town, monkeypatch):
    """Its planner is spoilt, which no method of answering can make up for."""

    def perverse_costs(*arguments):
        costs = learn_costs(*arguments)
        return costs._replace(segment=costs.segment * np.random.default_rng(0).lognormal(0, 4, costs.segment.shape[1]))

    monkeypatch.setattr("roadeta.training.stages.learn_costs", perverse_costs)
    settings = Settings(map=town.map, trips=town.trips, name="fleet", training={"effort": 0.02})
    outcome = train(settings)
    assert outcome.needs_attention and "as the challenger" in outcome.notes[-1]
    with pytest.raises(roadeta.InputError, match="champion"):
        roadeta.load("fleet")
    outcome = train(settings.model_copy(update={"promote": True}))
    assert not outcome.needs_attention and "as the champion" in outcome.notes[-1]


def test_rounds_without_parking_give_sound_times_between_two_ends(tmp_path):
    """The stops are cut out of the fixes, so each shift is one long wander."""
    town = simulate(tmp_path, size=9, days=3)
    gap = pl.col("timestamp").dt.epoch("s").diff().over("vehicle_id", pl.col("timestamp").dt.date())
    parked_s = pl.when(gap > 60).then(gap - 20).otherwise(0).cum_sum().over("vehicle_id", pl.col("timestamp").dt.date())
    points = pl.read_parquet(town.points).sort("vehicle_id", "timestamp")
    points = points.with_columns(timestamp=pl.col("timestamp").dt.epoch("s") - parked_s)
    # Three dozen whole wanders validate it, and on those it wins or loses by chance.
    roadeta.train(map=town.map, points=points, name="fleet", promote=True, **QUICK)
    etas = roadeta.score(town.queries, model="fleet")
    driving_s = etas["eta_s"] - START_AND_FINISH_S  # simulated vehicles set off and park in no time
    assert (driving_s / town.truth["duration_s"]).median() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda points: "absent.csv", "absent.csv"),
        (lambda points: points.drop("lon"), "lon"),
        (lambda points: points.clear(), "no rows"),
        (lambda points: points.with_columns(pl.col("lat") + 1), "map"),
        (lambda points: points.head(8), "Too little data"),
    ],
)
def test_unusable_input_is_refused_and_registers_nothing(town, spoil, cause):
    with pytest.raises(roadeta.InputError, match=cause):
        roadeta.train(map=town.map, points=spoil(pl.read_parquet(town.points)), name="fleet")
    assert roadeta.models("list").is_empty()
