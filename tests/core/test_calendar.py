from datetime import datetime

import numpy as np
import pytest

from roadeta.core.calendar import HOLIDAY, KINDS, SLOTS_PER_DAY, Calendar, slot_of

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
    assert moment("2024-06-08T03:55+02:00") == moment("2024-06-07T04:00+02:00") + SLOTS_PER_DAY - 1


@pytest.mark.parametrize(("country", "day"), [("DE", HOLIDAY), ("FR", 3), ("", 3)])
def test_a_public_holiday_is_that_of_the_country(country, day):
    assert moment("2024-10-03T12:00+02:00", Calendar("Europe/Berlin", country)) // SLOTS_PER_DAY == day


@pytest.mark.parametrize(("country", "off", "eves"), [("DE", [3, 5, 6], [2, 4, 5]), ("SA", [4, 5], [3, 4])])
def test_days_off_and_their_eves_are_those_of_the_country(country, off, eves):
    """In the week of 9 May 2024, a Thursday and a holiday in Germany."""
    week = np.array([moment(f"2024-05-{day:02}T12:00Z", Calendar("UTC", country)) for day in range(6, 13)])
    eve, kind = np.divmod(week // SLOTS_PER_DAY, KINDS)
    assert (np.flatnonzero(kind >= 7).tolist(), np.flatnonzero(eve).tolist()) == (off, eves)
