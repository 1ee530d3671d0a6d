from datetime import datetime

import numpy as np
import pytest

from roadeta.traffic.clock import HOLIDAY, MOMENT_FEATURES, SLOTS_PER_DAY, Calendar, features_heeded, slot_of

BERLIN = Calendar("Europe/Berlin", "DE")


def moment(time, calendar=BERLIN):
    return int(calendar.moments(slot_of(np.array([datetime.fromisoformat(time).timestamp()])))[0])


def test_eight_in_the_morning_is_the_same_moment_in_winter_and_summer():
    assert moment("2024-01-16T07:00Z") == moment("2024-07-16T06:00Z") == SLOTS_PER_DAY + 4 * 12


def test_the_hour_that_a_clock_change_repeats_has_the_same_moments():
    assert moment("2024-10-27T02:35+02:00") == moment("2024-10-27T02:35+01:00") == moment("2024-10-27T02:30+01:00") + 1


def test_a_zone_that_is_off_by_three_quarters_of_an_hour_has_its_local_moments():
    assert moment("2024-01-16T08:05+05:45", Calendar("Asia/Kathmandu", "")) == moment("2024-01-16T08:05+01:00")


def test_the_small_hours_belong_to_the_day_before():
    assert moment("2024-06-08T03:55+02:00") == 5 * SLOTS_PER_DAY - 1


@pytest.mark.parametrize(("country", "day"), [("DE", HOLIDAY), ("FR", 3), ("", 3)])
def test_a_public_holiday_is_that_of_the_country(country, day):
    assert moment("2024-10-03T12:00+02:00", Calendar("Europe/Berlin", country)) // SLOTS_PER_DAY == day


@pytest.mark.parametrize(("country", "friday", "eve"), [("DE", 4, 4), ("SA", 7 + 4, 3)])
def test_the_weekend_is_that_of_the_country(country, friday, eve):
    calendar = Calendar("UTC", country)
    assert moment("2024-06-07T12:00Z", calendar) // SLOTS_PER_DAY == friday
    assert calendar.weekend_eves == [eve]


def test_only_heeded_weekdays_differ_from_the_rest_of_their_type():
    noon = (MOMENT_FEATURES * features_heeded([4]))[96::SLOTS_PER_DAY]
    assert [(noon[day] == noon[0]).all() for day in range(5)] == [True, True, True, True, False]
    assert (noon[7 + 5] == noon[7 + 6]).all() and (noon[7 + 5] == noon[HOLIDAY]).all()
    assert (noon[7 + 5] != noon[0]).any()
