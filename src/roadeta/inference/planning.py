"""The planner that serves: learned costs, frozen for each part of the day."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, pointers
from roadeta.core.calendar import MOMENT_BAND, SLOT_S, Calendar, slot_of
from roadeta.core.paths import Paths
from roadeta.roads.routing.planner import Planner, Routes
from roadeta.roads.routing.router import Router
from roadeta.roads.routing.snap import Starts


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
    _planners: dict[int, Planner] = field(default_factory=dict)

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

    def planner(self, band: int) -> Planner:
        if band not in self._planners:
            self._planners[band] = self.router.planner(self.costs.segment[band], self.costs.turn[band], self.costs.end)
        return self._planners[band]

    def plan(self, depart_at: Array, ends: Array, starts: Starts | None = None, band: Array | None = None) -> Routes:
        """`ends` are [routes, 4], as `ENDS`. The `band` defaults to that of the departure."""
        band = self.bands(depart_at) if band is None else band
        bands = np.flatnonzero(np.bincount(band, minlength=1)).tolist() or [0]
        if len(bands) == 1:
            return self.planner(bands[0]).plan(*ends.T, starts)
        rows = [np.flatnonzero(band == each) for each in bands]
        parts = [self.planner(int(band[own[0]])).plan(*ends[own].T, starts and starts.take(own)) for own in rows]
        back = np.argsort(np.concatenate(rows))
        ptr = pointers(np.concatenate([np.diff(part.paths.ptr) for part in parts]))
        paths = Paths(ptr, *(np.concatenate([part.paths[column] for part in parts]) for column in (1, 2, 3)))
        status, snap_m = (np.concatenate([part[column] for part in parts])[back] for column in (1, 2))
        return Routes(paths.take(back), status, snap_m)
