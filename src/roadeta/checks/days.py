"""Finds the days whose data is broken, by comparing each source with days of the same type."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from roadeta.checks.clock_shift import clock_shift_h
from roadeta.checks.day_profile import SLOTS, SLOTS_PER_HOUR, Profile, UsualSpeeds, profile_of
from roadeta.checks.strays import GAP_DAYS
from roadeta.core.calendar import HOLIDAY, Calendar, slot_of
from roadeta.core.observations import SOURCE, Day
from roadeta.core.settings.nightly import NightlySettings
from roadeta.roads.network import Network
from roadeta.tables.times import parse_time

LIKE_DAYS, KIN_DAYS = 8, 3
FEWEST_ROWS = 10  # a smaller day can be neither judged nor judged by
FEWEST_ROWS_FOR_RHYTHM = 100  # in smaller days, the volume and its timing are mostly chance
MORE_DUPLICATES = 0.25  # than usual, as a share of rows. A doubled file has 0.5
MOST_CUT_OFF = 0.25  # of a usual day, before the first record or after the last
OTHER_TYPE_SPEED = 1.12  # extra leeway where a working day has only days off to go by, or the reverse
WEATHER_SPEED = 2.0  # snow can slow a whole day by up to this factor


class Fault(NamedTuple):
    """What is wrong with one source on one day."""

    check: str  # such as "points volume"
    message: str
    misleads: bool = True  # if not, the day is incomplete or unusual, but the rows that it has may well be right


def check_days(
    days: Sequence[Day],
    trusted: Collection[date],
    network: Network,
    calendar: Calendar,
    settings: NightlySettings,
    *,
    strict: bool = True,
) -> dict[date, list[Fault]]:
    """The faults of each day that has any. Trusted and accepted days are not checked.

    Later days are not compared with a faulty one or, unless `strict`, with one whose fault misleads.
    """
    by_date = {day.date: day for day in days}
    faults: dict[date, list[Fault]] = {}
    for source in SOURCE.categories:
        dates = [day.date for day in days if day.counts.get(f"{source} read")]

        def profile(day: date, source: str = source) -> Profile:
            return profile_of(by_date[day], source, network, calendar.zone)

        for day, (check, message, misleads) in check_source(dates, profile, trusted, calendar, settings, strict):
            faults.setdefault(day, []).append(Fault(f"{source} {check}", f"{source}: {message}", misleads))
    return dict(sorted(faults.items()))


def check_source(
    dates: Sequence[date],
    profile: Callable[[date], Profile],
    trusted: Collection[date],
    calendar: Calendar,
    settings: NightlySettings,
    strict: bool,
) -> Iterator[tuple[date, Fault]]:
    """Each fault of one source, in order of date."""
    noons = np.array([parse_time(day, calendar.zone) + 43_200 for day in dates])
    weekdays = calendar.kinds(slot_of(noons))
    # Working days are 0 to 6 and days off 7 to 13. A holiday goes with the Sundays.
    weekday = dict(zip(dates, np.where(weekdays == HOLIDAY, 13, weekdays).tolist(), strict=True))
    holidays = {day for day, kind in zip(dates, weekdays, strict=True) if kind == HOLIDAY}
    resumed = {day for before, day in pairwise(dates) if (day - before).days > GAP_DAYS}

    @cache
    def seen(day: date) -> Profile:
        found = profile(day)
        return (
            found._replace(from_slot=int(np.argmax(found.counts > 0))) if day == dates[0] or day in resumed else found
        )

    good = list(dates)

    def nearest(day: date, among: list[date]) -> list[date]:
        """The latest earlier days. Later ones, as yet unchecked, help out only if together they outvote a bad one."""
        earlier = [other for other in among if other < day][-LIKE_DAYS:]
        later = [other for other in among if other > day][: max(4 - len(earlier), 0)]
        chosen = earlier + later if len(earlier + later) >= 3 else earlier
        return [other for other in chosen if seen(other).counts.sum() >= FEWEST_ROWS]

    for day in dates:
        if day in trusted or day in settings.accept:
            continue
        like = nearest(day, [other for other in good if (weekday[other] < 7) == (weekday[day] < 7)])
        kin = nearest(day, [other for other in good if weekday[other] == weekday[day]])[-KIN_DAYS:]
        usual = _Usual([*map(seen, like)], [*map(seen, kin)], weekday[day] < 7, day not in holidays)
        if not like:
            found = list(_row_faults(seen(day), [*map(seen, nearest(day, good))], OTHER_TYPE_SPEED, settings))
        elif day in resumed:  # a log may resume at any hour, and with any number of its vehicles
            found = list(_row_faults(seen(day), usual.like, 1.0, settings))
        else:
            found = list(_faults(seen(day), usual, settings))
        # After a day was accepted, such as the first of a larger fleet, a day like the last one is the new normal.
        if found and set(like) & set(settings.accept):
            last = [seen(min(like, key=lambda other: abs(other - day)))]
            found = found if any(_faults(seen(day), _Usual(last, last, True, usual.keeps_hours), settings)) else []
        if any(strict or fault.misleads for fault in found):
            good.remove(day)
        yield from ((day, fault) for fault in found)


class _Usual(NamedTuple):
    like: list[Profile]  # working days, or days off
    kin: list[Profile]  # the same day of the week
    is_working_day: bool
    keeps_hours: bool  # a public holiday has hours of its own, which would look like a wrong clock


def _faults(day: Profile, usual: _Usual, settings: NightlySettings) -> Iterator[Fault]:
    found = list(_row_faults(day, usual.like, 1.0, settings))
    yield from found
    like = [other for other in usual.like if other.rows >= FEWEST_ROWS_FOR_RHYTHM]
    if found or 2 * len(like) <= len(usual.like):
        return
    # Size goes by the same day of the week. Failing that, other working days will do, but a Saturday is no Sunday.
    groups = [group for group in (usual.kin, like if usual.is_working_day else []) if group]
    sizes = [np.median([other.rows for other in group]) for group in groups]
    if sizes and day.from_slot == 0 and day.rows < settings.min_volume * sizes[0]:
        yield Fault("volume", f"{day.rows:,} rows, where {sizes[0]:,.0f} are usual. Is the export truncated?", False)
    elif sizes and day.rows > settings.max_volume * max(*sizes, *(other.rows for other in like)):
        yield Fault("volume", f"{day.rows:,} rows, where {max(sizes):,.0f} are usual. Is a file there twice?", False)
    elif day.counts.sum() >= FEWEST_ROWS and day.from_slot <= min(np.argmax(other.counts > 0) for other in like):
        if usual.keeps_hours and len(like) > 1 and (hours := clock_shift_h(day, like)):
            way = "ahead" if hours > 0 else "behind"
            yield Fault("clock", f"the clock seems {abs(hours)} h {way}. Is the zone right?")
        elif groups:
            yield from _cut_off(day, groups)


def _row_faults(day: Profile, others: list[Profile], leeway: float, settings: NightlySettings) -> Iterator[Fault]:
    """The checks that do not depend on the size of a day."""
    if not others or day.rows < FEWEST_ROWS:
        return
    if day.duplicate_share > np.median([other.duplicate_share for other in others]) + MORE_DUPLICATES:
        yield Fault(
            "duplicates", f"{day.duplicate_share:.0%} of the rows are duplicates. Is a file there twice?", False
        )
    matched = np.median([other.matched_share for other in others])
    if day.matched_share < settings.min_matched * matched - day.rows**-0.5:
        yield Fault("matched", f"{day.matched_share:.0%} of the rows could be used, where {matched:.0%} is usual.")

    limit = np.log(settings.max_speed_change * leeway)
    if day.counts.sum() >= FEWEST_ROWS:
        usual = UsualSpeeds(others)
        excess, error = usual.excess(day)
        if abs(excess) > limit + 2 * error:
            misleads = abs(excess) > np.log(WEATHER_SPEED) or _is_all_day(day, usual, excess)
            yield Fault("speed", f"speeds are {np.exp(excess):.2f} times the usual. Are the units right?", misleads)
    reported = [other.reported_kmh for other in others if other.reported_kmh > 0]
    if reported and abs(np.log(ratio := day.reported_kmh / np.median(reported))) > limit:
        yield Fault("speed column", f"the speed column is {ratio:.2f} times the usual. Are the units right?")


def _is_all_day(day: Profile, usual: UsualSpeeds, excess: float) -> bool:
    """A wrong unit changes each third of a day alike. Weather and jams change one by under half as much."""
    third = np.minimum(3 * np.cumsum(day.counts) // day.counts.sum(), 2)
    parts = (day._replace(counts=day.counts * (third == each)) for each in np.unique(third[day.counts > 0]))
    return all(usual.excess(part)[0] / excess > 0.5 for part in parts)


def _cut_off(day: Profile, groups: list[list[Profile]]) -> Iterator[Fault]:
    """A file in order of time that is cut short loses one end of its day. A few strays do not fill that end."""
    first, last = np.searchsorted(np.cumsum(day.counts), np.array([0.01, 0.99]) * day.counts.sum())
    for missing, words, edge in (
        (slice(last + 1, SLOTS), "stop", last + 1),
        (slice(day.from_slot, first), "start only", first),
    ):
        usual = [np.sum([other.counts for other in group], axis=0) for group in groups]
        if min(counts[missing].sum() / counts.sum() for counts in usual) > MOST_CUT_OFF:
            hour, minute = divmod(edge * 60 // SLOTS_PER_HOUR, 60)
            message = f"the records {words} at about {hour:02}:{minute:02}. Is the export truncated?"
            yield Fault("volume", message, False)
