import sys

import numpy as np
import polars as pl
import pytest

from roadeta.evaluation.baselines import Baselines, fit_baselines
from roadeta.evaluation.cases import as_trips, cases_of, live_of
from roadeta.inference.trained import TrainedModel


@pytest.fixture(scope="module")
def baselines(trained):
    return Baselines.from_arrays(trained, trained.baselines)


@pytest.fixture(scope="module")
def trips(trained, later_days):
    return as_trips(cases_of(later_days[0]).collect(), trained)


def medians(baselines, trips, observations=None):
    evidence = baselines.evidence(observations)
    return {name: each.route_times(trips, evidence).quantile(0.5) for name, each in baselines.estimators.items()}


def test_each_baseline_improves_on_the_simpler_one(assessment):
    error = dict(assessment.summary["method", "mae_s"].iter_rows())
    assert error["speed_limits"] / 2 > error["history"] > max(error["history_live"], error["trees"])


def test_their_ranges_hold_about_four_times_in_five(assessment):
    for name in ("history", "history_live", "trees"):
        assert 70 < assessment.metrics[f"{name}/coverage_pct"] < 90


def test_history_finds_the_true_times_of_routes(baselines, trained, town, trips):
    noon = town.test_start + 12 * 3600
    at_noon = trips._replace(depart_at=np.full_like(trips.depart_at, noon), attributes=0 * trips.attributes)
    true_s = trips.paths.total(town.segment_times(trained.network, noon))
    error = np.log(baselines.history.seconds(at_noon) / true_s)[~trips.planned]
    assert error.std() < 0.6 * np.log(trips.paths.total(trained.network.free_flow_s) / true_s)[~trips.planned].std()


def test_slow_live_data_moves_only_the_baselines_that_use_it(baselines, trips, later_days):
    live = live_of(later_days).collect()
    usual, slow = (medians(baselines, trips, live.with_columns(pl.col("duration_s") * by)) for by in (1, 2))
    moved = {name for name in usual if slow[name].mean() > 1.05 * usual[name].mean()}
    assert moved == {"history_live", "trees"}


def test_a_saved_model_carries_its_baselines(baselines, trained, trips, tmp_path):
    trained.save(tmp_path)
    loaded = TrainedModel.load(tmp_path)
    np.testing.assert_equal(medians(Baselines.from_arrays(loaded, loaded.baselines), trips), medians(baselines, trips))


def test_without_lightgbm_the_other_baselines_remain(trained, observed, trips, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    for found in (fit_baselines(trained, observed[0]), Baselines.from_arrays(trained, trained.baselines)):
        assert list(medians(found, trips)) == ["speed_limits", "history", "history_live"]
