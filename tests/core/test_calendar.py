import json
from datetime import date, datetime

import numpy as np
import pytest

from roadeta.core.calendar import HOLIDAY, KINDS, MIDWEEK, SLOTS_PER_DAY, Calendar, slot_of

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


def kind(day, country, region="", **own):
    return moment(f"{day}T12:00Z", Calendar("UTC", country, region, **own)) // SLOTS_PER_DAY % KINDS


def test_england_has_eight_bank_holidays():
    days = np.arange("2025-01-01", "2026-01-01", dtype="datetime64[D]")
    found = [str(day)[5:] for day in days if kind(day, "GB", "ENG") == HOLIDAY]
    assert found == ["01-01", "04-18", "04-21", "05-05", "05-26", "08-25", "12-25", "12-26"]


@pytest.mark.parametrize(
    ("place", "day", "is_off"),
    [
        ("US-CA", "2025-10-13", False),  # Columbus Day
        ("US-NY", "2025-10-13", True),
        ("US-NY", "2025-02-12", False),  # Lincoln's Birthday
        ("US-NY", "2023-11-10", False),  # Veterans Day, observed
        ("US-NY", "2025-11-28", True),
        ("GB-SCT", "2025-12-01", False),
        ("NL-", "2025-04-18", False),
        ("NL-", "2025-05-05", False),
        ("BR-SP", "2025-03-04", True),
        ("BR-SP", "2025-06-19", True),
        ("BR-SP", "2025-10-28", False),  # for public servants
        ("CA-ON", "2025-08-04", True),
        ("DK-", "2025-12-24", True),
        ("HK-", "2025-04-21", True),
        ("JP-", "2025-01-03", True),
        ("SE-", "2025-06-20", True),
        ("DE-XX", "2025-10-03", True),  # a region that the package has dropped
    ],
)
def test_a_holiday_is_a_day_on_which_most_people_are_off(place, day, is_off):
    assert (kind(day, *place.split("-")) == HOLIDAY) == is_off


@pytest.mark.parametrize(("country", "day"), [("CN", "2024-02-04"), ("HU", "2024-12-07"), ("RU", "2024-12-28")])
def test_a_make_up_day_is_a_midweek_day(country, day):
    assert kind(day, country) == MIDWEEK


def test_a_weekend_that_moved_is_that_of_its_date():
    assert [kind(day, "AE") for day in ("2021-06-04", "2021-06-06", "2022-06-03", "2022-06-05")] == [11, 6, 4, 13]


def test_the_users_own_days_overrule_the_countrys():
    off, working = frozenset({date(2024, 2, 4), date(2024, 3, 5)}), frozenset({date(2024, 10, 1), date(2024, 3, 9)})
    days = ("2024-02-04", "2024-03-05", "2024-10-01", "2024-03-09")
    assert [kind(day, "CN") for day in days] == [MIDWEEK, 1, HOLIDAY, 12]
    assert [kind(day, "CN", days_off=off, working_days=working) for day in days] == [13, HOLIDAY, 1, MIDWEEK]


@pytest.mark.parametrize(
    "calendar",
    [
        Calendar("Europe/London", "GB", "SCT", frozenset({date(2031, 1, 7)}), frozenset({date(2031, 1, 4)})),
        Calendar("UTC", "US", as_listed=True),
    ],
)
def test_a_calendar_survives_json(calendar):
    assert Calendar.from_json(json.loads(json.dumps(calendar.to_json()))) == calendar


@pytest.mark.parametrize(("country", "day", "learned"), [("US", "2025-11-11", HOLIDAY), ("CN", "2024-02-04", 13)])
def test_the_calendar_of_an_earlier_model_keeps_the_days_that_it_learned(country, day, learned):
    stored = Calendar.from_json({"zone": "UTC", "country": country})
    assert moment(f"{day}T12:00Z", stored) // SLOTS_PER_DAY % KINDS == learned


def test_the_week_runs_from_monday_midnight_by_the_local_clock():
    times = ["2024-10-21T00:00+02:00", "2024-10-27T02:35+02:00", "2024-10-27T02:35+01:00", "2024-10-27T23:59+01:00"]
    slots = slot_of(np.array([datetime.fromisoformat(time).timestamp() for time in times]))
    assert BERLIN.week_slots(slots).tolist() == [0, 6 * 288 + 31, 6 * 288 + 31, 2015]
    assert BERLIN.week_slots(slots[0] + np.arange(-2, 3)).tolist() == [2014, 2015, 0, 1, 2]
