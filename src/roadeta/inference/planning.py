"""The planner that serves: learned costs, frozen for each part of the day."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, pointers
from roadeta.core.calendar import MOMENT_BAND, Calendar, slot_of
from roadeta.core.paths import Paths
from roadeta.roads.routing.planner import Planner, Routes
from roadeta.roads.routing.router import Router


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

    def planner(self, band: int) -> Planner:
        if band not in self._planners:
            self._planners[band] = self.router.planner(self.costs.segment[band], self.costs.turn[band], self.costs.end)
        return self._planners[band]

    def plan(self, depart_at: Array, *ends: Array) -> Routes:
        """`ends` are the origins' latitudes and longitudes, then the destinations'."""
        band = self.bands(depart_at)
        bands = np.flatnonzero(np.bincount(band, minlength=1)).tolist() or [0]
        if len(bands) == 1:
            return self.planner(bands[0]).plan(*ends)
        parts = [self.planner(each).plan(*(end[band == each] for end in ends)) for each in bands]
        back = np.argsort(np.argsort(band, kind="stable"))
        ptr = pointers(np.concatenate([np.diff(part.paths.ptr) for part in parts]))
        paths = Paths(ptr, *(np.concatenate([part.paths[column] for part in parts]) for column in (1, 2, 3)))
        status, snap_m = (np.concatenate([part[column] for part in parts])[back] for column in (1, 2))
        return Routes(paths.take(back), status, snap_m)
