"""The planner that serves: learned costs, frozen for each part of the day, and the bans of the hour."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.calendar import BANDS, MOMENT_BAND, SLOT_S, Calendar, slot_of
from roadeta.core.paths import Paths
from roadeta.matching.merge import merge_paths
from roadeta.roads.routing.planner import Planner, Routes
from roadeta.roads.routing.router import Router
from roadeta.roads.routing.snap import Starts
from roadeta.roads.timed_bans import TimedBans

BANNED_S = 7200.0  # more than a way round costs, yet an end that has no other way is still reached
MOST_REPLANS = 3
KEPT_BYTES = 1_000_000_000  # of planners. Past that, those for timed bans are dropped


class Costs(NamedTuple):
    """Seconds, bent towards the roads that drivers choose."""

    segment: Array  # float32 [bands, segments]
    turn: Array  # float32 [bands, turns]
    end: Array  # float32 [segments]: for starting or ending on each


@dataclass(frozen=True, eq=False)
class Planning:
    router: Router
    costs: Costs
    calendar: Calendar
    typical_s: Array  # [segments]: as in the `Timetable`
    _planners: dict[tuple[int, bytes], Planner] = field(default_factory=dict)

    def bands(self, depart_at: Array) -> Array:
        """The part of the day whose costs plan each departure."""
        return MOMENT_BAND[self.calendar.moments(slot_of(depart_at))]

    def neighbours(self, depart_at: Array) -> tuple[Array, Array]:
        """In the slots either side of a change of costs: the other band, and the share of its route in the answer.

        The share is a half at the change itself, so the time does not jump where the route does.
        """
        slot = slot_of(depart_at)
        before, own, after = MOMENT_BAND[self.calendar.moments(np.concatenate([slot - 1, slot, slot + 1]))].reshape(
            3, -1
        )
        elapsed = depart_at / SLOT_S - slot
        share = ((before != own) * (1 - elapsed) + (after != own) * elapsed) / 2
        return np.where(before != own, before, after), share

    def planner_at(self, at: float, band: int) -> Planner:
        """The one for a whole table, under the timed bans that are in force at this time."""
        return self._planner(band, self._in_force(np.array([at]))[0].tobytes())

    def plan(self, depart_at: Array, ends: Array, starts: Starts | None = None, band: Array | None = None) -> Routes:
        """`ends` are [routes, 4], as `ENDS`. The `band` defaults to that of the departure.

        A route that would reach a turn while it is banned is planned again, under all the bans of that moment too.
        """
        band = self.bands(depart_at) if band is None else band
        heeded = np.zeros((len(band), len(self._bans.hours)), bool)
        routes = self._plan_under(heeded, ends, starts, band)
        for _ in range(MOST_REPLANS if len(self._bans.turn) else 0):
            route, at = self._breaches(routes.paths, depart_at)
            met = heeded.copy()
            np.logical_or.at(met, route, self._in_force(at))
            if not len(rows := np.flatnonzero((met != heeded).any(axis=1))):
                break
            again = self._plan_under(met[rows], ends[rows], starts and starts.take(rows), band[rows])
            kept, heeded = np.delete(np.arange(len(band)), rows), met
            routes = _merged([kept, rows], [routes.take(kept), again])
        return routes

    def _plan_under(self, heeded: Array, ends: Array, starts: Starts | None, band: Array) -> Routes:
        """`heeded` is [routes, schedules]: the timed bans to keep to."""
        key = band + len(BANDS) * np.unique(heeded, axis=0, return_inverse=True)[1] if heeded.any() else band
        if not len(key) or key.min() == key.max():
            planner = self._planner(int(band.max(initial=0)), heeded.any(axis=0).tobytes())
            return planner.plan(*ends.T, starts=starts)
        rows = [np.flatnonzero(key == each) for each in np.unique(key)]
        return _merged(
            rows, [self._plan_under(heeded[own], ends[own], starts and starts.take(own), band[own]) for own in rows]
        )

    def _breaches(self, paths: Paths, depart_at: Array) -> tuple[Array, Array]:
        """The routes that take a turn while it is banned, going by typical times, and when they do."""
        steps = np.flatnonzero(self._is_entered_timed[paths.segment])
        route = np.searchsorted(paths.ptr, steps, side="right") - 1
        steps, route = steps[steps > paths.ptr[route]], route[steps > paths.ptr[route]]
        turn = self.router.network.turn_between(paths.segment[steps - 1], paths.segment[steps])
        ban = np.searchsorted(self._bans.turn, turn).clip(max=len(self._bans.turn) - 1)
        steps, route, ban = (values[self._bans.turn[ban] == turn] for values in (steps, route, ban))
        ptr, before = ranges(paths.ptr[route], steps)
        at = depart_at[route] + np.bincount(owners(ptr), self.typical_s[paths.segment[before]], len(route))
        is_banned = self._in_force(at)[np.arange(len(at)), self._bans.schedule[ban]]
        return route[is_banned], at[is_banned]

    def _in_force(self, at: Array) -> Array:
        """bool [times, schedules]"""
        return self._bans.hours[:, self.calendar.week_slots(slot_of(at))].T

    def _planner(self, band: int, heeded: bytes) -> Planner:
        planners = self._planners
        if (planner := planners.get((band, heeded))) is None:
            turn_s = self.costs.turn[band].copy()
            turn_s[self._bans.turn[np.frombuffer(heeded, bool)[self._bans.schedule]]] += BANNED_S
            planner = self.router.planner(self.costs.segment[band], turn_s, self.costs.end)
            if len(planners) * sum(part.nbytes for part in planner.graph.shortcuts) > KEPT_BYTES:
                for key in [key for key in list(planners) if any(key[1])]:
                    planners.pop(key, None)
            planners[band, heeded] = planner
        return planner

    @cached_property
    def _bans(self) -> TimedBans:
        return TimedBans.of(self.router.network)

    @cached_property
    def _is_entered_timed(self) -> Array:
        """bool [segments]: a turn onto it has a timed ban."""
        network = self.router.network
        return np.bincount(network.turn_to[self._bans.turn], minlength=network.segment_count) > 0


def _merged(rows: list[Array], parts: list[Routes]) -> Routes:
    """The parts, each in its rows."""
    back = np.argsort(np.concatenate(rows))
    paths = merge_paths([(own, part.paths) for own, part in zip(rows, parts, strict=True)], len(back))
    status, snap_m = (np.concatenate([part[column] for part in parts])[back] for column in (1, 2))
    return Routes(paths, status, snap_m)
