"""Time as the model sees it.

A **slot** is a five-minute interval, counted from 1970. A **moment** is a slot's local time and kind of day.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.days_off import national_list, year_in

SLOT_S = 300
SLOTS_PER_DAY = 288
# Friday night outlasts Friday, so a day's traffic runs from four in the morning.
DAY_STARTS = timedelta(hours=4)
# Kinds 0 to 6 are Monday to Sunday as working days, 7 to 13 the same as weekend days, and 14 is a public holiday.
HOLIDAY = 14
KINDS = HOLIDAY + 1
MIDWEEK = 2  # a weekend day that is worked passes for a Wednesday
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
    """A place's local time, weekends and public holidays, and the user's own exceptions."""

    zone: str
    country: str  # ISO 3166 code, or ""
    region: str = ""  # ISO 3166-2 code without the country, or ""
    days_off: frozenset[date] = frozenset()
    working_days: frozenset[date] = frozenset()
    as_listed: bool = False  # as models of release 0.1.0 learned: the national list as it stands, no make-up days

    @classmethod
    def from_json(cls, facts: dict[str, Any]) -> "Calendar":
        if "region" not in facts:
            return cls(facts["zone"], facts["country"], as_listed=True)
        off, working = (frozenset(map(date.fromisoformat, facts[name])) for name in ("days_off", "working_days"))
        return cls(facts["zone"], facts["country"], facts["region"], off, working)

    def to_json(self) -> dict[str, Any]:
        facts = {"zone": self.zone, "country": self.country}
        days = {"days_off": sorted(map(str, self.days_off)), "working_days": sorted(map(str, self.working_days))}
        return facts if self.as_listed else {**facts, "region": self.region, **days}

    def describe(self) -> str:
        place = f"{self.country}-{self.region}" if self.region else self.country
        holidays = f"the public holidays of {place}" if place else "no public holidays"
        own = {"off": len(self.days_off), "of work": len(self.working_days)}
        added = " and ".join(f"{count:,} day{'s' * (count > 1)} {what}" for what, count in own.items() if count)
        return f"Local time is {self.zone}, with {holidays}{f', and {added} of your own' if added else ''}."

    def kinds(self, slots: Array) -> Array:
        """The kind of day that each slot lies in."""
        return self.moments(slots) // SLOTS_PER_DAY % KINDS

    def moments(self, slots: Array) -> Array:
        """int16: the moment of each slot."""
        return _by_quarter(slots, partial(_quarter_moment, self))

    def week_slots(self, slots: Array) -> Array:
        """int16: where each slot lies in the local civil week, from 0 on Monday at 00:00 to 2015."""
        return _by_quarter(slots, partial(_quarter_week_slot, self.zone))


def _by_quarter(slots: Array, first_of: Callable[[int], int]) -> Array:
    """Clocks change on quarter hours, so the three slots of one follow each other in local time too."""
    if not slots.size:
        return np.zeros(slots.shape, np.int16)
    first, last = int(slots.min()) // 3, int(slots.max()) // 3
    if last - first < slots.size:
        firsts = np.array(list(map(first_of, range(first, last + 1))), np.int16)
        return (firsts[:, None] + np.arange(3, dtype=np.int16)).take(slots - 3 * first)
    distinct, which = np.unique(slots // 3, return_inverse=True)
    return np.array(list(map(first_of, distinct.tolist())), np.int16)[which] + (slots % 3).astype(np.int16)


@lru_cache(100_000)
def _quarter_moment(calendar: Calendar, quarter: int) -> int:
    local = datetime.fromtimestamp(quarter * 3 * SLOT_S, ZoneInfo(calendar.zone)) - DAY_STARTS
    today, tomorrow = (_kind(local.date() + timedelta(days), calendar) for days in (0, 1))
    return (today + KINDS * (tomorrow >= 7)) * SLOTS_PER_DAY + (local.hour * 4 + local.minute // 15) * 3


@lru_cache(100_000)
def _quarter_week_slot(zone: str, quarter: int) -> int:
    local = datetime.fromtimestamp(quarter * 3 * SLOT_S, ZoneInfo(zone))
    return local.weekday() * SLOTS_PER_DAY + (local.hour * 4 + local.minute // 15) * 3


def _kind(day: date, calendar: Calendar) -> int:
    if calendar.as_listed:
        listed = national_list(calendar.country)
        is_weekend, is_holiday, is_worked = day.weekday() in listed.weekend, day in listed, False
    else:
        year, is_own = year_in(calendar.country, calendar.region, day.year), day in calendar.days_off
        is_weekend, is_holiday = day in year.weekends, is_own or day in year.holidays
        is_worked = day in calendar.working_days or (is_weekend and day in year.make_up_days and not is_own)
    if is_weekend:
        return MIDWEEK if is_worked else 7 + day.weekday()
    return HOLIDAY if is_holiday and not is_worked else day.weekday()
