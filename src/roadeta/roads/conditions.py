"""Conditional tags, such as `hgv:conditional=no @ (22:00-06:00 AND weight>7.5)`.

They cut the week into periods. In each, the values that hold replace the plain ones, and the ordinary rules apply.
"""

import operator
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from roadeta.core.settings.roads import RoadSettings
from roadeta.roads.hours import ALWAYS, NEVER, Hours, read_hours, union
from roadeta.roads.limits import LIMIT_MODES
from roadeta.roads.vehicles import ACCESS, ALL_MODES, MEASURES, Access, Tags, access_of, size

# `maxweight:destination=none` is an older spelling of `maxweight:conditional=none @ destination`.
ERRANDS = ("destination", "delivery")
SUFFIXES = tuple(f":{suffix}" for suffix in ("conditional", *ERRANDS))
COMPARISONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}


class Period(NamedTuple):
    hours: Hours
    through: Tags  # as they are for traffic that passes through
    visiting: Tags  # and for traffic with an errand there


class Week(NamedTuple):
    periods: list[Period]
    has_unread: bool  # some condition is of a kind that we cannot judge, such as the month or the weather


class Condition(NamedTuple):
    hours: Hours
    needs_errand: bool = False


class Freest(NamedTuple):
    """A road or barrier at the hours when it allows most."""

    tags: Tags
    access: Access
    stricter: Hours  # when it allows less


def week_of(tags: Tags, settings: RoadSettings) -> Week:
    """Of several values whose conditions hold, the last wins."""
    periods, has_unread = [Period(ALWAYS, tags, tags)], False
    for key, value, text in _clauses(tags, settings.vehicle):
        if (condition := _condition(text, settings)) is None:
            has_unread = True
        else:
            periods = [part for period in periods for part in _overlay(period, {key: value}, condition) if part.hours]
    return Week(periods, has_unread)


def freest(week: Week, judge: Callable[[Tags], Access]) -> Freest:
    """`judge` is the ordinary rule. What only an errand allows is for a route's ends."""
    judged = []
    for period in week.periods:
        options = [(judge(period.through), period.through)]
        if period.visiting != period.through:
            options.append((max(judge(period.visiting), Access.END_ONLY), period.visiting))
        judged.append((*min(options, key=operator.itemgetter(0)), period.hours))
    best, tags, _ = min(judged, key=operator.itemgetter(0))
    return Freest(tags, best, union(hours for access, _, hours in judged if access > best))


def split_clauses(text: str) -> list[tuple[str, str]]:
    """The value and the condition of each `value @ condition`. Both may have semicolons of their own."""
    clauses = re.findall(r"([^@]+)@?(.*?)(?:(?<=\))\s*;|;(?=[^;@()]*@)|$)", text.strip("; "), re.DOTALL)
    return [(value.strip(), when.strip()) for value, when in clauses]


def _clauses(tags: Tags, vehicle: str) -> Iterator[tuple[str, str, str]]:
    """The plain key, the value and the condition of each, but for those that address other vehicles."""
    for key in sorted(key for key in tags if key.endswith(SUFFIXES)):
        plain, _, suffix = key.rpartition(":")
        if all(part in LIMIT_MODES[vehicle] for part in plain.split(":") if part in ALL_MODES):
            for value, text in split_clauses(tags[key]) if suffix == "conditional" else [(tags[key], suffix)]:
                yield plain, value, text


def _overlay(period: Period, change: Tags, condition: Condition) -> tuple[Period, Period]:
    """The part of a period that lies outside the condition, and the part within it."""
    through = period.through if condition.needs_errand else {**period.through, **change}
    within = Period(period.hours & condition.hours, through, {**period.visiting, **change})
    return period._replace(hours=period.hours & ~condition.hours), within


def _condition(text: str, settings: RoadSettings) -> Condition | None:
    """None if a term cannot be read, unless the others rule our vehicle out anyway."""
    terms = [_term(term.strip(), settings) for term in re.sub("[()]", " ", text.lower()).split(" and ")]
    hours = ALWAYS
    for term in filter(None, terms):
        hours &= term.hours
    if hours and None in terms:
        return None
    return Condition(hours, any(term.needs_errand for term in filter(None, terms)))


def _term(text: str, settings: RoadSettings) -> Condition | None:
    if (compared := re.fullmatch(r"(?:max)?([a-z]+) ?([<>]=?|=) ?(.+)", text)) and compared[1] in MEASURES:
        measure, sign, number = compared.groups()
        if (bound := MEASURES[measure](number)) is None:
            return None
        return Condition(ALWAYS if COMPARISONS[sign](size(measure, settings), bound) else NEVER)
    if all(word in ACCESS for word in re.split(r" ?[;,|] ?| or ", text)):
        access = access_of(re.sub(r"[,|]| or ", ";", text), settings.vehicle)
        return Condition(NEVER if access == Access.BANNED else ALWAYS, needs_errand=access == Access.END_ONLY)
    hours = read_hours(text)
    return None if hours is None else Condition(hours)
