"""Time as the model sees it.

A **slot** is a five-minute interval, counted from 1970. A **moment** is a slot's local time and kind of day.
"""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from roadeta.core.arrays import Array

SLOT_S = 300
SLOTS_PER_DAY = 288
# Friday night outlasts Friday, so a day's traffic runs from four in the morning.
DAY_STARTS = timedelta(hours=4)
# Kinds 0 to 6 are Monday to Sunday as working days, 7 to 13 the same as weekend days, and 14 is a public holiday.
HOLIDAY = 14
KINDS = HOLIDAY + 1
# The kinds come twice: before a working day, then before a day off, when people stay out late.
MOMENTS = 2 * KINDS * SLOTS_PER_DAY
WEEKDAY_FEATURES = 8  # the last of a moment's: each weekday, and a holiday
BANDS = ("night", "morning peak", "day", "evening peak", "evening", "day off")

_eve, _day, _slot = np.unravel_index(np.arange(MOMENTS), (2, KINDS, SLOTS_PER_DAY))
_hour = (_slot + 0.5) * 24 / SLOTS_PER_DAY + DAY_STARTS.seconds / 3600
_off = _day >= 7


def slot_of(seconds: Array) -> Array:
    """The slot that each Unix time lies in."""
    return np.floor(seconds / SLOT_S).astype(np.int64)


def first_slot_after(seconds: Array) -> Array:
    """The first slot that starts at or after each time: the first snapshot that may know of it."""
    return np.ceil(seconds / SLOT_S).astype(np.int64)


def _features() -> Array:
    harmonic = np.arange(1, 9)
    angle = 2 * np.pi * _hour[:, None] / 24 * harmonic
    waves = np.hstack([np.sin(angle), np.cos(angle)]) / np.tile(np.sqrt(harmonic), 2)
    # Few logs hold enough holidays to learn them from, so a holiday starts out as a Sunday.
    weekday = np.where(_day == HOLIDAY, 6, _day % 7)
    late = np.exp(-(((_hour - 23) / 4) ** 2))
    return np.column_stack([waves, 2 * _off - 1, _eve, _eve * late, np.eye(7)[weekday] / 2, _day == HOLIDAY]).astype(
        np.float32
    )


# [moments]: the part of the day, into BANDS. A day off starts later, and its daytime is all one.
MOMENT_BAND = np.where(
    _off,
    np.array([0, 5, 4, 0])[np.digitize(_hour, [9.5, 19, 23])],
    np.array([0, 1, 2, 3, 4, 0])[np.digitize(_hour, [7, 10, 15.5, 19, 23])],
)
# [moments, bands]: the same, with each band giving way to the next over an hour and a half
MOMENT_BANDS = np.mean(
    [np.roll(np.eye(len(BANDS))[MOMENT_BAND].reshape(-1, SLOTS_PER_DAY, len(BANDS)), by, 1) for by in range(-9, 10)], 0
).reshape(MOMENTS, -1)
MOMENT_FEATURES = np.hstack([MOMENT_BANDS, _features()]).astype(np.float32)  # [moments, features]
MOMENT_HOUR = _off * 24 + _slot // 12  # [moments]: 48 hours, of working days and then of days off


@dataclass(frozen=True)
class Calendar:
    """A place's local time, weekends and public holidays."""

    zone: str
    country: str

    def kinds(self, slots: Array) -> Array:
        """The kind of day that each slot lies in."""
        return self.moments(slots) // SLOTS_PER_DAY % KINDS

    def moments(self, slots: Array) -> Array:
        """int16: the moment of each slot."""
        if not len(slots):
            return np.zeros(0, np.int16)
        first, last = int(slots.min()), int(slots.max())
        if last - first < len(slots):
            distinct, which = np.arange(first, last + 1), slots - first
        else:
            distinct, which = np.unique(slots, return_inverse=True)
        # Clocks change on quarter hours, so the three slots of one follow each other in local time too.
        return np.array([_quarter_moment(self, slot // 3) + slot % 3 for slot in distinct.tolist()], np.int16)[which]


@lru_cache(100_000)
def _quarter_moment(calendar: Calendar, quarter: int) -> int:
    local = datetime.fromtimestamp(quarter * 3 * SLOT_S, ZoneInfo(calendar.zone)) - DAY_STARTS
    today, tomorrow = (_kind(local.date() + timedelta(days), calendar.country) for days in (0, 1))
    return (today + KINDS * (tomorrow >= 7)) * SLOTS_PER_DAY + (local.hour * 4 + local.minute // 15) * 3


def _kind(day: date, country: str) -> int:
    days_off = _holidays(country)
    if day.weekday() in days_off.weekend:
        return 7 + day.weekday()
    return HOLIDAY if day in days_off else day.weekday()


@cache
def _holidays(country: str) -> Any:
    import holidays

    try:
        return holidays.country_holidays(country)
    except NotImplementedError:  # no country, or one that the library does not know
        return holidays.HolidayBase()
