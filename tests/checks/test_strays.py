from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.checks.strays import stray_dates

FIRST, TODAY = date(2024, 6, 3), date(2026, 1, 1)
ROLLOVER = -1024 * 7


def days(numbers, rows, clocks, kind="points"):
    dates = [FIRST + timedelta(days=int(number)) for number in numbers]
    return pl.DataFrame({"kind": kind, "day": dates, "rows": rows, "clocks": clocks})


def strays(*parts, vouched=()):
    found = stray_dates(pl.concat(parts), TODAY, [FIRST + timedelta(days=number) for number in vouched])
    return sorted((day - FIRST).days for day in found)


FLEET = days(range(30), 20_000, 40)


@pytest.mark.parametrize(
    ("numbers", "rows", "clocks"),
    [
        pytest.param([ROLLOVER], 20, 1, id="a few rows rolled over"),
        pytest.param(range(ROLLOVER, ROLLOVER + 30), 30_000, 60, id="most of the fleet rolled over"),
        pytest.param([55], 15, 1, id="a few rows next month"),
        pytest.param([120], 300, 25, id="a few rows of many vehicles"),
        pytest.param(range(100, 130), 500, 1, id="one whole vehicle months ahead"),
        pytest.param(range(100, 130), 30_000, 1, id="one talkative vehicle"),
        pytest.param(range(30, 50), 500, 1, id="a clock ahead by less than the log is long"),
        pytest.param(range(-400, -10, 3), 8, 8, id="rows scattered over a year"),
        pytest.param(range(900, 905), 20_000, 40, id="the future"),
    ],
)
def test_dates_of_a_wrong_clock_are_stray(numbers, rows, clocks):
    assert strays(FLEET, days(numbers, rows, clocks)) == list(numbers)


@pytest.mark.parametrize(
    ("numbers", "rows", "clocks"),
    [
        pytest.param(range(365, 372), 20_000, 40, id="a second campaign"),
        pytest.param(range(365, 372), 600, 8, id="a much smaller second campaign"),
        pytest.param([60], 1500, 20, id="a thin first day after an outage"),
        pytest.param(range(-90, 0), 500, 1, id="a pilot with one van"),
        pytest.param([30, 31], 500, 1, id="one van on a last weekend"),
    ],
)
def test_real_gaps_and_thin_days_are_kept(numbers, rows, clocks):
    assert strays(FLEET, days(numbers, rows, clocks)) == []


def test_a_sparse_log_keeps_its_rows():
    rng = np.random.default_rng(0)
    for count in (20, 60, 300):
        assert strays(days(rng.choice(730, count, replace=False) - 400, rng.geometric(0.3, count), 0)) == []


def test_without_vehicle_ids_the_number_of_rows_decides():
    log = days(range(30), 400, 0, "trips")
    assert strays(log, days(range(100, 130), 10, 0, "trips")) == list(range(100, 130))
    assert strays(log, days([60], 80, 0, "trips")) == []


def test_a_lone_vehicle_may_pause():
    assert strays(days([*range(10), *range(200, 203)], 500, 1)) == []


def test_another_source_or_the_user_can_vouch_for_a_date():
    assert strays(FLEET, days([55], 15, 1), days(range(50, 60), 300, 30, "trips")) == []
    assert strays(FLEET, days([55], 15, 1), vouched=[55]) == []


def test_a_log_that_is_all_in_the_future_is_kept():
    assert strays(days(range(900, 905), 20_000, 40)) == []
