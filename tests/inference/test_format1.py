from pathlib import Path

import numpy as np
import polars as pl
import pytest

import roadeta
from roadeta.core.settings import Settings
from roadeta.evaluation.baselines import Baselines
from roadeta.evaluation.cases import as_trips, cases_of, live_of
from roadeta.registry.tracking import training_run
from roadeta.simulation.town import simulate
from roadeta.workflows.observe import observe_days
from tests.depot import NAME, Depot, versions

FIXTURE = Path(__file__).parents[1] / "fixtures/format1"
ANSWERS = pl.read_parquet(FIXTURE / "answers.parquet")
TRIPS = ANSWERS.select(pl.exclude("^.*:.*$"))
LIVE = {"none": None, "points": FIXTURE / "live_points.parquet", "feed": FIXTURE / "live_feed.parquet", "trips": TRIPS}
RELEASED_BASELINE_MAE_S = {"speed_limits": 10.427, "history": 5.501, "history_live": 3.199, "trees": 4.163}


@pytest.fixture(scope="module")
def released():
    return roadeta.load(FIXTURE / "model")


@pytest.mark.parametrize("live", LIVE)
def test_it_answers_and_errs_as_it_did_in_the_release(released, live):
    etas = released.score(TRIPS.drop("duration_s"), live=LIVE[live])
    for column in ("eta_s", "mean_s", "p10_s", "p90_s"):
        assert (etas[column] / ANSWERS[f"{live}:{column}"] - 1).abs().mean() < 0.005
    now, before = (
        (seconds - TRIPS["duration_s"]).abs().mean() for seconds in (etas["eta_s"], ANSWERS[f"{live}:eta_s"])
    )
    assert now == pytest.approx(before, rel=0.01)


def test_its_matrices_and_forecasts_use_live_data(released):
    places, at = TRIPS.head(8).select("id", lat="dest_lat", lon="dest_lon"), "2024-06-07 13:00"
    usual, jammed = (released.matrix(places, at=at, live=LIVE[live])["mean_s"] for live in ("none", "feed"))
    assert (jammed - usual).max() > 10
    usual, jammed = (released.forecast(at=at, live=LIVE[live])["travel_time_s"] for live in ("none", "feed"))
    assert (jammed / usual).max() > 1.5


def test_its_baselines_err_as_they_did_in_the_release(released):
    model = released.model
    baselines = Baselines.from_arrays(model, model.baselines)
    settings = Settings(points=LIVE["points"], feed=LIVE["feed"], attribute=list(model.attributes))
    days, _ = observe_days(settings, model.network, model.router)
    cases = pl.concat(map(cases_of, days)).filter(derived=False).collect()
    trips, evidence = as_trips(cases, model), baselines.evidence(live_of(days).collect())
    for name, baseline in baselines.estimators.items():
        error_s = baseline.route_times(trips, evidence).quantile(0.5) - cases["duration_s"].to_numpy()
        assert np.abs(error_s).mean() == pytest.approx(RELEASED_BASELINE_MAE_S[name], rel=0.01)


def test_retrain_carries_on_from_it(tmp_path):
    depot = Depot(tmp_path / "project", simulate(tmp_path / "town", size=9, days=5)).land(0, 1, 2, 3, 4)
    with training_run(depot.settings()) as run:
        run.registry.client.log_artifacts(run.id, str(FIXTURE / "model"), "model")
        run.registry.add(run.id, {"inputs": "of the release"}, promote=True, beats=None, once=False)
    assert depot.night("attribute=vehicle_type").frame.row(0) == ("promoted", 2, 2)
    assert float(versions()[-1].tags["gate.mae_s"]) < 1.15 * float(versions()[-1].tags["gate.champion_mae_s"])
    assert roadeta.load(NAME).score(TRIPS.drop("duration_s"))["eta_s"].is_finite().all()
