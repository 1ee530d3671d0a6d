"""Time as the model sees it.

A **slot** is a five-minute interval, counted from 1970. A **moment** is a slot's place in the local week.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from roadeta.core.arrays import Array

SLOT_S = 300
SLOTS_PER_DAY = 288
# Friday night outlasts Friday, so a day's traffic runs from four in the morning.
DAY_STARTS = timedelta(hours=4)
# Days 0 to 6 are Monday to Sunday as working days, 7 to 13 the same as weekend days, and 14 is a public holiday.
HOLIDAY = 14
MOMENTS = (HOLIDAY + 1) * SLOTS_PER_DAY
BANDS = ("night", "morning peak", "day", "evening peak", "evening")

_day, _slot = np.divmod(np.arange(MOMENTS), SLOTS_PER_DAY)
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
    return np.column_stack([waves, 2 * _off - 1, np.eye(7)[weekday] / 2, _day == HOLIDAY]).astype(np.float32)


MOMENT_FEATURES = _features()  # [moments, features]
# [moments]: the part of the day, into BANDS. A day off starts later and has no peaks.
MOMENT_BAND = np.where(
    _off,
    np.array([0, 2, 4, 0])[np.digitize(_hour, [9.5, 19, 23])],
    np.array([0, 1, 2, 3, 4, 0])[np.digitize(_hour, [7, 10, 15.5, 19, 23])],
)
MOMENT_HOUR = _off * 24 + _slot // 12  # [moments]: 48 hours, of working days and then of days off


@dataclass(frozen=True)
class Calendar:
    """A place's local time, weekends and public holidays."""

    zone: str
    country: str

    def moments(self, slots: Array) -> Array:
        """int16: the moment of each slot."""
        if not len(slots):
            return np.zeros(0, np.int16)
        # Clocks change on quarter hours, so the three slots of one follow each other in local time too.
        quarters, within = np.divmod(slots, 3)
        first, last = int(quarters.min()), int(quarters.max())
        if last - first < len(slots):
            distinct, which = np.arange(first, last + 1), quarters - first
        else:
            distinct, which = np.unique(quarters, return_inverse=True)
        starts = np.array([self._moment_at(quarter * 3 * SLOT_S) for quarter in distinct.tolist()])
        return ((starts[which] + within) % MOMENTS).astype(np.int16)

    def _moment_at(self, seconds: int) -> int:
        local = datetime.fromtimestamp(seconds, ZoneInfo(self.zone)) - DAY_STARTS
        day = local.weekday() + 7 * (local.weekday() in self._holidays.weekend)
        if day < 7 and local.date() in self._holidays:
            day = HOLIDAY
        return day * SLOTS_PER_DAY + (local.hour * 3600 + local.minute * 60) // SLOT_S

    @cached_property
    def _holidays(self) -> Any:
        import holidays

        try:
            return holidays.country_holidays(self.country)
        except NotImplementedError:  # no country, or one that the library does not know
            return holidays.HolidayBase()
