"""A planner for each set of costs that routes have to reckon with, made when it is first needed."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.status import Status
from roadeta.inference.slowdowns import Slowdowns
from roadeta.roads.closures import Closures
from roadeta.roads.routing.detour import Surcharge
from roadeta.roads.routing.planner import Planner, Routes
from roadeta.roads.routing.router import Router, milliseconds
from roadeta.roads.routing.snap import Candidates
from roadeta.roads.timed_bans import TimedBans

if TYPE_CHECKING:
    from roadeta.inference.planning import Costs

BANNED_S = 7200.0  # more than a way round costs, yet an end that has no other way is still reached
KEPT_BYTES = 200_000_000  # of planners, besides those of the bands. Past that, the oldest are dropped
KEPT_FOR_NOW = 8  # surcharges, and planners for jams, which never come again. The questions of one moment meet few


class _Key(NamedTuple):
    """Equal where the costs are. A part that raises none is empty."""

    band: int
    closures: bytes
    bans: bytes
    jams: bytes


class Hindrances(NamedTuple):
    """What one search has to reckon with."""

    band: int
    closures: Closures | None = None
    bans: Array | None = None  # bool [schedules]
    slowdowns: Slowdowns | None = None  # of one route

    @property
    def key(self) -> _Key:
        band, closures, bans, slowdowns = self
        return _Key(
            band,
            closures.key if closures else b"",
            bans.tobytes() if bans is not None and bans.any() else b"",
            slowdowns.excess[slowdowns.row[0]].tobytes() if slowdowns else b"",
        )


@dataclass(frozen=True, eq=False)
class Planners:
    """Threads can share it."""

    router: Router
    costs: "Costs"
    _planners: dict[_Key, Planner] = field(default_factory=dict)
    _surcharges: dict[_Key, Surcharge] = field(default_factory=dict)

    def under(self, hindrances: Hindrances) -> Planner:
        if (planner := self._planners.get(key := hindrances.key)) is None:
            band, closures, costs, surcharge = key.band, hindrances.closures, self.costs, self._surcharge(hindrances)
            tolls = closures.tolls(costs.segment[band]) if closures and key.closures else None
            planner = self.router.planner(costs.segment[band], costs.turn[band], costs.end, tolls, surcharge)
            passing = [each for each in list(self._planners) if any(each[1:])]
            most = 1 + KEPT_BYTES // sum(part.nbytes for part in planner.graph.shortcuts)
            for old in passing[:-most] + [each for each in passing if each.jams][:-KEPT_FOR_NOW]:
                self._planners.pop(old, None)
            self._planners[key] = planner
        return planner

    def search(self, hindrances: Hindrances, origins: Candidates, destinations: Candidates) -> Routes:
        """Bans and jams change too often to customise a planner for each, unless the way round is hard to find."""
        planner = self.under(Hindrances(hindrances.band, hindrances.closures))
        routes = planner.between(origins, destinations, surcharge := self._surcharge(hindrances))
        if surcharge and len(rows := np.flatnonzero(routes.status == Status.NO_ROUTE)):
            return routes.overwritten(rows, self.under(hindrances).between(origins.take(rows), destinations.take(rows)))
        return routes

    def _surcharge(self, hindrances: Hindrances) -> Surcharge | None:
        if not any((key := hindrances.key._replace(closures=b""))[1:]):
            return None
        if (surcharge := self._surcharges.get(key)) is not None:
            return surcharge
        (band, _, bans, slowdowns), network = hindrances, self.router.network
        surcharge = Surcharge(np.zeros(network.segment_count, np.int32), np.zeros(network.turn_count, np.int32))
        if slowdowns:
            excess = slowdowns.excess[slowdowns.row[0]][slowdowns.node]
            segments, turns = np.flatnonzero(excess), np.flatnonzero((excess > 0)[network.turn_to])
            surcharge.segment_ms[segments] = milliseconds(self.costs.segment[band, segments] * excess[segments])
            surcharge.turn_ms[turns] = milliseconds(self.costs.turn[band, turns] * excess[network.turn_to[turns]])
        if bans is not None:
            timed = TimedBans.of(network)
            surcharge.turn_ms[timed.turn[bans[timed.schedule]]] += np.int32(1000 * BANNED_S)
        if len(self._surcharges) >= KEPT_FOR_NOW:
            self._surcharges.clear()
        self._surcharges[key] = surcharge
        return surcharge
