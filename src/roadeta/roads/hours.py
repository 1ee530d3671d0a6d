"""Hours of the week, in the part of OSM's `opening_hours` that has only weekdays and times of day."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY

Hours = int  # bit `i` is the week's `i`th five minutes, from Monday 00:00
SLOT_MIN = SLOT_S // 60
SLOTS_PER_WEEK = 7 * SLOTS_PER_DAY
NEVER, ALL_DAY, ALWAYS = 0, (1 << SLOTS_PER_DAY) - 1, (1 << SLOTS_PER_WEEK) - 1
DAYS = ("mo", "tu", "we", "th", "fr", "sa", "su")

_DAY = "|".join(DAYS)
_DAY_RANGE = rf"(?:{_DAY})(?:-(?:{_DAY}))?|ph|sh"
_TIME = r"(?:[0-3]?\d|4[0-8])(?::[0-5]\d)?"  # up to 48:00, for a night that runs on from its evening
_SPAN = rf"{_TIME}-{_TIME}(?![\d:])"
RULE = re.compile(
    rf"(?P<in_holidays>[ps]h (?={_DAY}))?(?P<days>(?:{_DAY_RANGE})(?:,(?:{_DAY_RANGE}))*)? ?"
    rf"(?P<spans>{_SPAN}(?:,{_SPAN})*)? ?(?P<off>off|closed)?(?P<then>[;, ]|$)"
)


def read_hours(text: str) -> Hours | None:
    """None if the text says more than weekdays and times. Its rules for public and school holidays are left out."""
    text = re.sub(r" ?([-,;]) ?", r"\1", " ".join(text.lower().replace("–", "-").replace("24/7", "mo-su").split()))
    by_day: dict[int, Hours] = defaultdict(int)  # each from its own midnight, and perhaps past the next
    position, days_before, follows = 0, None, ""
    while position < len(text):
        if not (rule := RULE.match(text, position)) or not (rule["days"] or rule["spans"]):
            return None
        days = [] if rule["in_holidays"] else _days(rule["days"] or "mo-su")
        spans = _spans(rule["spans"]) if rule["spans"] else ALL_DAY
        # After a semicolon a rule replaces the earlier ones on its days. Mappers who repeat the days mean to add.
        replaces = follows == ";" and days != days_before
        for day in days:
            if rule["off"]:
                by_day[day] &= ~spans if rule["spans"] else NEVER
            else:
                by_day[day] = spans if replaces else by_day[day] | spans
        position, days_before, follows = rule.end(), days, rule["then"]
    week = union(spans << day * SLOTS_PER_DAY for day, spans in by_day.items())
    return (week | week >> SLOTS_PER_WEEK) & ALWAYS or None


def _days(text: str) -> list[int]:
    ranges = [(DAYS.index(part[:2]), DAYS.index(part[-2:])) for part in text.split(",") if part[:2] in DAYS]
    return [(first + later) % 7 for first, last in ranges for later in range((last - first) % 7 + 1)]


def _spans(text: str) -> Hours:
    """Every five minutes that a span touches. One that ends before it starts runs past midnight."""
    hours = NEVER
    for span in text.split(","):
        start, end = (60 * int(hour) + int(minute or 0) for hour, minute in re.findall(r"(\d+):?(\d*)", span))
        end = end if end > start else end % (24 * 60) + 24 * 60 * (1 + start // (24 * 60))
        hours |= (1 << -(-end // SLOT_MIN)) - (1 << start // SLOT_MIN)
    return hours


def union(parts: Iterable[Hours]) -> Hours:
    hours = NEVER
    for part in parts:
        hours |= part
    return hours


def write_hours(hours: Hours) -> str:
    """Such as `Mo-Fr 07:00-09:00,16:00-18:00; Sa 10:00-12:00`."""
    rules = []
    for slots, alike in groupby(range(7), lambda day: hours >> day * SLOTS_PER_DAY & ALL_DAY):
        names = [DAYS[day].title() for day in alike]
        runs = re.finditer("1+", f"{slots:b}"[::-1])
        spans = ("-".join("{:02}:{:02}".format(*divmod(slot * SLOT_MIN, 60)) for slot in run.span()) for run in runs)
        if slots:
            rules.append(f"{names[0]}{f'-{names[-1]}' if len(names) > 1 else ''} {','.join(spans)}")
    return "; ".join(rules)


def to_rows(schedules: Sequence[Hours]) -> Array:
    """bool [schedules, SLOTS_PER_WEEK]."""
    packed = np.frombuffer(b"".join(hours.to_bytes(SLOTS_PER_WEEK // 8, "little") for hours in schedules), np.uint8)
    return np.unpackbits(packed, bitorder="little").astype(bool).reshape(-1, SLOTS_PER_WEEK)


def from_row(row: Array) -> Hours:
    return int.from_bytes(np.packbits(row, bitorder="little").tobytes(), "little")
