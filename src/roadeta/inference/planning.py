"""The planner that serves: learned costs for each part of the day, and ways round timed bans, closures and jams.

These only ever raise costs. So every route is first planned without them, and again only if it meets one.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, pointers, ranges
from roadeta.core.calendar import MOMENT_BAND, SLOT_S, Calendar, slot_of
from roadeta.core.paths import Paths
from roadeta.inference.planners import Hindrances, Planners
from roadeta.inference.slowdowns import Slowdowns
from roadeta.roads.closures import Closures
from roadeta.roads.routing.planner import Planner, Routes
from roadeta.roads.routing.router import Router
from roadeta.roads.routing.snap import Snapper, Starts
from roadeta.roads.timed_bans import TimedBans

MOST_REPLANS = 6
# A route is planned before it is timed. It avoids a closure that it would meet at anything from the first of these
# times its typical time to the second, plus the seconds.
EARLY, LATE, LATE_S = 0.5, 2.0, 300.0


class Costs(NamedTuple):
    """Seconds, bent towards the roads that drivers choose."""

    segment: Array  # float32 [bands, segments]
    turn: Array  # float32 [bands, turns]
    end: Array  # float32 [segments]: for starting or ending on each


class Steered(NamedTuple):
    """The routes that met a jam, and so may have gone round it."""

    rows: Array
    usual: Routes  # what they would be without it


class _Heeded(NamedTuple):
    """[routes, ...]: what each has met so far."""

    bans: Array  # bool [routes, schedules]
    period: Array  # [routes, 2]: the closures in force between these times count
    slowed: Array  # bool


@dataclass(frozen=True, eq=False)
class Planning:
    router: Router
    costs: Costs
    calendar: Calendar
    typical_s: Array  # [segments]: as in the `Timetable`
    closures: Closures | None = None
    snapper: Snapper | None = None  # in place of the router's
    planners: Planners = field(init=False)

    def __post_init__(self) -> None:
        vars(self)["planners"] = Planners(self.router, self.costs)

    def under(self, closures: Closures) -> "Planning":
        """A copy with these closures, which shares the planners."""
        closed = copy(self)
        vars(closed)["closures"] = closures
        return closed

    def snapping(self, snapper: Snapper) -> "Planning":
        """Likewise, a copy whose routes start and end on the roads that this snapper offers."""
        limited = copy(self)
        vars(limited)["snapper"] = snapper
        return limited

    def bands(self, depart_at: Array) -> Array:
        """The part of the day whose costs plan each departure."""
        return MOMENT_BAND[self.calendar.moments(slot_of(depart_at))]

    def neighbours(self, depart_at: Array) -> tuple[Array, Array]:
        """In the slots either side of a change of costs: the other band, and the share of its route in the answer.

        The share is a half at the change itself, so the time does not jump where the route does.
        """
        slot = slot_of(depart_at)
        before, own, after = MOMENT_BAND[self.calendar.moments(slot + np.array([[-1], [0], [1]]))]
        elapsed = depart_at / SLOT_S - slot
        share = ((before != own) * (1 - elapsed) + (after != own) * elapsed) / 2
        return np.where(before != own, before, after), share

    def planner_at(self, at: float, band: int, slowdowns: Slowdowns | None = None) -> Planner:
        """The one for a whole table, under the timed bans and the closures that are in force at this time."""
        closures = self.closures and self.closures.during(at, at)
        planner = self.planners.under(Hindrances(band, closures, self._in_force(np.array([at]))[0], slowdowns))
        return replace(planner, snapper=self.snapper) if self.snapper else planner

    def plan(self, depart_at: Array, ends: Array, starts: Starts | None = None) -> Routes:
        """With no live data. `ends` are [routes, 4], as `ENDS`."""
        return self.steer(depart_at, ends, starts, self.bands(depart_at), None)[0]

    def steer(
        self, depart_at: Array, ends: Array, starts: Starts | None, band: Array, slowdowns: Slowdowns | None
    ) -> tuple[Routes, Steered | None]:
        """Under the costs of `band`."""
        count, snapped = len(ends), (self.snapper or self.router.snapper).both_ends(ends, starts)

        def search(rows: Array, hindrances: Hindrances) -> Routes:
            return self.planners.search(hindrances, *(end if len(rows) == count else end.take(rows) for end in snapped))

        rows = np.arange(count)
        plain = _by_groups(band, rows, lambda own: search(own, Hindrances(int(band[own].max(initial=0)))))
        routes = latest = plain
        if not len(self._bans.turn) and self.closures is None and slowdowns is None:
            return routes, None
        no_period = np.tile([np.inf, -np.inf], (count, 1))
        heeded = _Heeded(np.zeros((count, len(self._bans.hours)), bool), no_period, np.zeros(count, bool))

        def again(own: Array) -> Routes:
            return search(own, self._hindrances(heeded, own[0], band, slowdowns))

        for _ in range(MOST_REPLANS):
            before = self._key(heeded, rows, slowdowns)
            self._meet(heeded, rows, latest.paths, depart_at[rows], slowdowns)
            key = self._key(heeded, rows, slowdowns)
            if not (is_new := (key != before).any(axis=1)).any():
                break
            rows, key = rows[is_new], np.column_stack([band[rows], key])[is_new]
            latest = _by_groups(_distinct(key), rows, again)
            routes = routes.overwritten(rows, latest)
        if not len(rows := np.flatnonzero(heeded.slowed)):
            return routes, None
        if not heeded.bans[rows].any() and np.isposinf(heeded.period[rows, 0]).all():
            return routes, Steered(rows, plain.take(rows))
        return routes, Steered(
            rows, self.steer(depart_at[rows], ends[rows], starts and starts.take(rows), band[rows], None)[0]
        )

    def _meet(self, heeded: _Heeded, rows: Array, paths: Paths, depart_at: Array, slowdowns: Slowdowns | None) -> None:
        """Add what these rows' paths meet to `heeded`. One that meets a ban heeds all those of that moment."""
        if len(step := np.flatnonzero(self._is_entered_timed[paths.segment])):
            step = step[step > paths.ptr[paths.owner_of(step)]]
            schedule = self._schedule[self.router.network.turn_between(paths.segment[step - 1], paths.segment[step])]
            step, schedule = step[schedule >= 0], schedule[schedule >= 0]
            route = paths.owner_of(step)
            in_force = self._in_force(depart_at[route] + self._reached_s(paths, step))
            is_banned = in_force[np.arange(len(step)), schedule]
            np.logical_or.at(heeded.bans, rows[route[is_banned]], in_force[is_banned])
        if self.closures:
            step, stretch, _, _ = self.closures.overlaps(paths)
            route, reached_s = paths.owner_of(step), self._reached_s(paths, step)
            since = depart_at[route] + EARLY * reached_s
            until = depart_at[route] + LATE * (reached_s + self.typical_s[paths.segment[step]]) + LATE_S
            met = self.closures.in_force(stretch, since, until)
            np.minimum.at(heeded.period[:, 0], rows[route[met]], since[met])
            np.maximum.at(heeded.period[:, 1], rows[route[met]], until[met])
        if slowdowns:
            heeded.slowed[rows] |= slowdowns.take(rows).met_by(paths)

    def _key(self, heeded: _Heeded, rows: Array, slowdowns: Slowdowns | None) -> Array:
        """[rows, ...]: equal for routes of one band that can be searched for together."""
        parts = [heeded.bans[rows]]
        parts += [self.closures.phases(*heeded.period[rows].T)] if self.closures else []
        parts += [np.where(heeded.slowed[rows], slowdowns.row[rows], -1)] if slowdowns else []
        return np.column_stack(parts)

    def _hindrances(self, heeded: _Heeded, row: int, band: Array, slowdowns: Slowdowns | None) -> Hindrances:
        own = slowdowns.take(np.array([row])) if slowdowns and heeded.slowed[row] else None
        since, until = heeded.period[row]
        closures = self.closures.during(since, until) if self.closures and since <= until else None
        return Hindrances(int(band[row]), closures, heeded.bans[row], own)

    def _reached_s(self, paths: Paths, step: Array) -> Array:
        """The typical seconds from the start of its path to each of these steps."""
        route = paths.owner_of(step)
        touched, own = np.unique(route, return_inverse=True)
        ptr, steps = ranges(paths.ptr[touched], paths.ptr[touched + 1])
        elapsed_ms = pointers((1000 * self.typical_s[paths.segment[steps]]).astype(np.int64))
        whole_s = (elapsed_ms[ptr[own] + step - paths.ptr[route]] - elapsed_ms[ptr[own]]) / 1000
        return (whole_s - paths.start[route] * self.typical_s[paths.segment[paths.ptr[route]]]).clip(0)

    def _in_force(self, at: Array) -> Array:
        """bool [times, schedules]"""
        return self._bans.hours[:, self.calendar.week_slots(slot_of(at))].T

    @cached_property
    def _bans(self) -> TimedBans:
        return TimedBans.of(self.router.network)

    @cached_property
    def _schedule(self) -> Array:
        """[turns]: that of its timed ban, or -1."""
        schedule = np.full(self.router.network.turn_count, -1, np.int32)
        schedule[self._bans.turn] = self._bans.schedule
        return schedule

    @cached_property
    def _is_entered_timed(self) -> Array:
        """bool [segments]: a turn onto it has a timed ban."""
        network = self.router.network
        return np.bincount(network.turn_to[self._bans.turn], minlength=network.segment_count) > 0


def _by_groups(key: Array, rows: Array, plan: Callable[[Array], Routes]) -> Routes:
    """`plan` is called with the `rows` of each distinct key."""
    if not len(key) or key.min() == key.max():
        return plan(rows)
    order = np.argsort(key, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(key[order])) + 1)
    return Routes.joined([plan(rows[own]) for own in groups]).take(np.argsort(order))


def _distinct(keys: Array) -> Array:
    """A number for each distinct row. For a few rows, this is far quicker than `np.unique` along an axis."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(key.tobytes(), len(numbers)) for key in keys])
