import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadeta.core.metrics import error_sums, figures, paired_bootstrap, summarise

ROWS = pl.DataFrame(
    {
        "part": ["a", "b", "b"],
        "duration_s": [100.0, 400.0, 1000.0],
        "eta_s": [150.0, 250.0, 870.0],
        "mean_s": [160.0, 290.0, 900.0],
        "p10_s": [110.0, 200.0, 700.0],
        "p90_s": [200.0, 400.0, 1100.0],
    }
)


def test_figures_agree_with_a_calculation_by_hand():
    assert summarise(ROWS).row(0, named=True) == pytest.approx(
        {
            "rows": 3,
            "mae_s": 110,
            "mape_pct": (50 + 37.5 + 13) / 3,
            "bad_pct": 100 / 3,  # the first is off by under two minutes, the last by under a quarter
            "pinball_s": ((9 + 25 + 10) + (20 + 75 + 0) + (30 + 65 + 10)) / 9,
            "coverage_pct": 200 / 3,
            "bias_pct": -10,
        }
    )


def test_the_sums_of_parts_give_the_figures_of_the_whole():
    assert_frame_equal(figures(error_sums(ROWS, "part").drop("part").sum()), summarise(ROWS))


def test_no_rows_give_no_figures_rather_than_zeros():
    assert set(summarise(ROWS.clear()).drop("rows").row(0)) == {None}


def test_answers_without_a_range_have_no_coverage_or_pinball_loss():
    unknown = pl.lit(None, pl.Float64)
    summary = summarise(ROWS.with_columns(p10_s=unknown, p90_s=unknown))
    assert summary.select("mae_s", "coverage_pct", "pinball_s").row(0) == (110, None, None)


def test_pairing_finds_a_small_difference_between_large_losses():
    rng = np.random.default_rng(0)
    loss = rng.exponential(100, 1000)
    difference = paired_bootstrap(loss + rng.normal(1, 2, 1000), loss)
    assert 0.8 < difference.low < difference.mean < difference.high < 1.2


def test_copies_within_a_group_do_not_narrow_the_interval():
    loss = np.random.default_rng(0).normal(size=50)
    copied = paired_bootstrap(loss.repeat(20), np.zeros(1000), groups=np.arange(50).repeat(20))
    assert copied == pytest.approx(paired_bootstrap(loss, np.zeros(50)))
