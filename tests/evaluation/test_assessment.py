from dataclasses import replace

import polars as pl
import pytest

from roadeta.evaluation.assessment import HORIZONS


def with_history(assessment, eta_s):
    """The model beside one baseline, which answers `eta_s`."""
    return replace(
        assessment,
        answers=pl.concat([assessment.rows, assessment.rows.with_columns(method=pl.lit("history"), eta_s=eta_s)]),
    )


def test_the_slices_of_each_kind_share_out_all_rows(assessment):
    totals = dict(assessment.slices.filter(method="model").group_by("slice").agg(pl.col("rows").sum()).iter_rows())
    assert totals.pop("horizon") == len(HORIZONS) * assessment.rows.height
    names = ["kind", "hour", "distance", "roads", "attribute:vehicle_type"]
    assert totals == dict.fromkeys(names, assessment.rows.height) | {
        "kind": assessment.rows_of("model", with_derived=True).height
    }


def test_metrics_name_the_kind_and_the_baseline(assessment):
    rows = assessment.rows_of("history").filter(kind="gps_trips")
    expected = (rows["eta_s"] - rows["duration_s"]).abs().mean()
    assert assessment.metrics["gps_trips/history/mae_s"] == pytest.approx(expected)
    assert "speed_limits/coverage_pct" not in assessment.metrics


def test_calibration_agrees_with_the_coverage_of_the_range(assessment):
    between = assessment.calibration[0.9] - assessment.calibration[0.1]
    assert 100 * between == pytest.approx(assessment.metrics["coverage_pct"], abs=0.2)


def test_a_baseline_that_wins_is_named(assessment):
    (warning,) = with_history(assessment, pl.col("duration_s").cast(pl.Float64) + 1).warnings
    assert warning.startswith("A baseline wins: the mean error of historical averages is 1.0 s")


def test_a_tie_is_not_passed_off_as_a_gain(assessment):
    (warning,) = with_history(assessment, pl.col("eta_s")).warnings
    assert warning.startswith("No clear gain over historical averages")


def test_a_clear_gain_needs_no_warning(assessment):
    assert with_history(assessment, 2 * pl.col("eta_s")).warnings == []
