import shutil
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.evaluation.assess import TRAINED_ON, assess
from roadeta.evaluation.cases import as_trips, cases_of, live_of
from roadeta.roads.routing.planner import Planner
from roadeta.simulation.town import simulate
from roadeta.workflows.observe import observe_days

ANSWERS = ["method", "horizon", "source", "start_at", "eta_s", "p10_s", "p90_s"]


def test_every_method_answers_the_same_rows(assessment):
    for method in assessment.summary["method"]:
        assert assessment.rows_of(method)["start_at", "duration_s"].equals(assessment.rows["start_at", "duration_s"])


def test_no_method_uses_what_became_known_after_it_was_asked(trained, later_days, assessment, town):
    noon = town.test_start + 12 * 3600
    morning_only = assess(trained, later_days, live=live_of(later_days).filter(pl.col("known_at") <= noon))
    full, cut = (found.answers.filter(pl.col("start_at") <= noon)[ANSWERS] for found in (assessment, morning_only))
    assert_frame_equal(full, cut, abs_tol=0.01)
    assert not assessment.rows["eta_s"].equals(morning_only.rows["eta_s"])


def test_a_feed_row_is_asked_about_before_it_is_known(trained, tmp_path):
    feed = pl.read_parquet(simulate(tmp_path, feed=True).live_feed)
    days, _ = observe_days(Settings(feed=feed.tail(2000)), trained.network, trained.router)
    cases = cases_of(days[0]).collect()
    assert (as_trips(cases, trained, lead_s=0).as_of < cases["known_at"].to_numpy()).all()
    rows = assess(trained, days).rows
    assert (set(rows["kind"]), set(rows["lead_s"])) == ({"feed"}, {900})


def test_rows_that_the_model_trained_on_are_left_out_and_counted(trained, observed, later_days, assessment):
    last_training_day = observed[0][-1]
    mixed = assess(trained, [last_training_day, *later_days], quick=True)
    count = cases_of(last_training_day).filter(derived=False).collect().height
    assert mixed.rows.height == assessment.rows.height
    assert f"{count:,} rows {TRAINED_ON}." in mixed.notes


def test_training_data_alone_is_refused_with_the_time_to_start_from(trained, observed):
    with pytest.raises(InputError, match="Give data from after 2024-06-06"):
        assess(trained, observed[0][:1], quick=True)


def test_baselines_do_not_learn_from_validation_rows_that_share_a_day_with_training(trained, observed, tmp_path, town):
    day, noon = observed[0][-1], town.test_start - 12 * 3600
    for table in ("labels", "live", "trips", "derived"):
        slower = pl.when(pl.col("start_at") > noon).then(pl.col("duration_s") * 3).otherwise("duration_s")
        getattr(day, table)().with_columns(duration_s=slower).sink_parquet(tmp_path / f"{table}.parquet")
    shutil.copy(day.folder / "slow.parquet", tmp_path)
    until_noon = replace(trained, seen_until=noon)
    usual, slowed = (assess(until_noon, [d], [d], max_rows=None) for d in (day, replace(day, folder=tmp_path)))
    assert usual.rows_of("history")["eta_s"].equals(slowed.rows_of("history")["eta_s"])


def test_a_sample_has_at_most_max_rows_of_each_source(trained, later_days):
    rows = assess(trained, later_days, max_rows=50, quick=True).rows
    assert rows["source"].value_counts()["count"].to_list() == [50, 50]


def test_the_ways_of_answering_share_their_plans(trained, later_days, monkeypatch):
    planned, plan = [], Planner.between

    def counting(self, origins, *arguments):
        planned.append(len(origins.status))
        return plan(self, origins, *arguments)

    monkeypatch.setattr(Planner, "between", counting)
    assess(trained, later_days, max_rows=50)
    alone = planned.copy()
    assess(trained, later_days, max_rows=50, choose=True)
    assert alone and planned == 2 * alone
