from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from roadeta.core.metrics import summarise
from roadeta.core.settings import Settings
from roadeta.evaluation.assessment import MODEL
from roadeta.inference.calibration import Calibration
from roadeta.scoring.predictor import Predictor
from roadeta.scoring.waits import waits_at_ends
from roadeta.training.calibrate import find_spreads
from roadeta.training.dataset import Dataset
from roadeta.training.job import Result
from roadeta.training.loop import Learner
from roadeta.training.stages import fit_model
from roadeta.training.worker import Worker
from tests.quick import QUICK


def fit(observed, warm_start=None, **changes):
    *inputs, settings = observed
    return fit_model(*inputs, Settings(**settings.model_dump() | QUICK | changes), warm_start=warm_start)


def keep(job, validated):
    validated.append(Learner(job, Worker()).validate())
    return Result(job.weights, 0)


def figures(model, town, with_live=True):
    etas = Predictor(model).score(town.queries, live=town.live if with_live else None)
    return summarise(etas.with_columns(town.truth["duration_s"])).row(0, named=True)


def test_the_same_seed_gives_the_same_etas_and_another_does_not(observed, town):
    first, again, other = (Predictor(fit(observed, seed=seed).model).score(town.queries) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_next_day_is_predicted_closely_and_with_honest_ranges(trained, town):
    found = figures(trained, town)
    assert found["mape_pct"] < 16
    assert abs(found["bias_pct"]) < 5
    assert 72 < found["coverage_pct"] < 90


def test_segment_times_are_nearer_the_truth_than_speed_limits_by_half(trained, town):
    at, cars = town.test_start + 12.5 * 3600, trained.codes.default_codes
    segment_s, turn_s = trained.estimator.road_times(at, at, cars, trained.live_store(None))
    true_s = town.segment_times(trained.network, at)
    ours, limits = (
        np.abs(seconds - true_s).mean()
        for seconds in (segment_s + waits_at_ends(trained, turn_s), trained.network.free_flow_s)
    )
    assert ours < limits / 2


def test_the_rush_hour_and_the_slower_trucks_are_learned(trained, town):
    def mean_s(hour, vehicle_type):
        depart_at = pl.col("depart_at").dt.replace(hour=hour)
        queries = pl.read_parquet(town.queries).with_columns(depart_at, vehicle_type=pl.lit(vehicle_type))
        return Predictor(trained).score(queries)["mean_s"].mean()

    assert mean_s(8, "car") > 1.1 * mean_s(12, "car")
    assert mean_s(12, "truck") > 1.05 * mean_s(12, "car")


def test_a_warm_start_keeps_the_supersegments_and_loses_no_accuracy(observed, trained, town):
    model = fit(observed, trained, gnn=trained.settings.gnn).model
    np.testing.assert_array_equal(model.supersegment, trained.supersegment)
    assert figures(model, town)["mae_s"] < 1.05 * figures(trained, town)["mae_s"]


def test_a_warm_start_neither_validates_nor_calibrates_on_days_that_its_parent_learned_from(observed, trained):
    validated = []
    child = fit_model(*observed, warm_start=trained, run_loop=lambda job, *_: keep(job, validated)).model
    assert len(validated) >= 3
    assert not any(validated)
    np.testing.assert_array_equal(child.estimator.calibration.spread, trained.estimator.calibration.spread)


def test_the_network_beats_its_history(assessment):
    mae_s = dict(assessment.summary.select("method", "mae_s").rows())
    assert mae_s[MODEL] < 0.97 * min(mae_s["history"], mae_s["history_live"])


def test_live_data_lowers_the_error(trained, town):
    assert figures(trained, town)["mae_s"] < 0.99 * figures(trained, town, with_live=False)["mae_s"]


@pytest.mark.parametrize("layer", ["gcn", "attention", "none"])
def test_every_layer_trains(observed, town, layer):
    assert figures(fit(observed, gnn={"layer": layer}).model, town)["mape_pct"] < 20


@pytest.mark.parametrize("noise", [0, 0.3])
def test_calibration_makes_the_range_hold_four_times_in_five(observed, trained, noise):
    rng, (days, network, _, settings) = np.random.default_rng(0), observed
    trips, blind = Dataset.of(days, network, settings, None, rng).planned, trained.live_store(None)
    trips = trips._replace(duration_s=trips.duration_s * rng.lognormal(0, noise, trips.size))
    neutral = Calibration.neutral()
    spread = find_spreads(replace(trained.estimator, calibration=neutral), trips, blind, rng)
    times = replace(trained.estimator, calibration=neutral._replace(spread=spread)).drive_times(trips, blind)
    held = (times.quantile(0.1) < trips.duration_s) & (trips.duration_s < times.quantile(0.9))
    assert held.mean() == pytest.approx(0.8, abs=0.015)
