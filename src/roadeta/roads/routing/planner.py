"""Plans routes between coordinates, under one set of costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, ranges
from roadeta.core.paths import Paths
from roadeta.core.status import Status
from roadeta.core.threads import map_blocks
from roadeta.roads.routing.customise import DOWN, UP
from roadeta.roads.routing.detour import Moves, Surcharge, find_detours
from roadeta.roads.routing.search import Ends, Found, SearchGraph, find_routes
from roadeta.roads.routing.snap import Candidates, Snapper, Starts

BLOCK_ROUTES = 8192
FAR_OFF_M = 50.0  # for an end farther than this from every road, a few metres more or less soon say nothing
AT_JUNCTION_M = 1.0
LAST_RESORT_MS = 10 * 3_600_000  # more than any route between the near roads would cost


class Routes(NamedTuple):
    """One entry per query. A query whose status is not ok has an empty path, and NaN for `snap_m`."""

    paths: Paths
    status: Array  # uint8: a `Status`
    snap_m: Array  # float32: the greater of the two distances from an end to its road

    @classmethod
    def joined(cls, parts: Sequence["Routes"]) -> "Routes":
        paths, status, snap_m = zip(*parts, strict=True)
        return cls(Paths.joined(paths), np.concatenate(status), np.concatenate(snap_m))

    def take(self, rows: Array) -> "Routes":
        return Routes(self.paths.take(rows), self.status[rows], self.snap_m[rows])

    def overwritten(self, rows: Array, others: "Routes") -> "Routes":
        """With the others in place of these `rows`, which ascend."""
        if len(rows) == len(order := np.arange(len(self.status))):
            return others
        order[rows] = len(order) + np.arange(len(rows))
        return Routes.joined([self, others]).take(order)


class Tolls(NamedTuple):
    """[segments]: a cost spread evenly over one stretch of each, so a route that ends there may be spared it."""

    seconds: Array
    start: Array  # how far along the segment, 0 to 1
    end: Array


@dataclass(frozen=True, eq=False)
class Planner:
    """Made by `Router.planner`. Any number of threads may share one."""

    graph: SearchGraph
    snapper: Snapper
    end_ms: Array  # int32 [segments]
    moves: Moves
    tolls: Tolls | None  # the graph has each on the turns onto its segment

    def plan(
        self,
        origin_lat: Array,
        origin_lon: Array,
        dest_lat: Array,
        dest_lon: Array,
        *,
        starts: Starts | None = None,
        surcharge: Surcharge | None = None,
    ) -> Routes:
        """The cheapest legal route for each pair of ends, counting the cost of getting to and from the road.

        With a `surcharge`, a route that lies far from the usual one is not found.
        """
        ends = np.column_stack([origin_lat, origin_lon, dest_lat, dest_lon])
        return self.between(*self.snapper.both_ends(ends, starts), surcharge)

    def between(self, origins: Candidates, destinations: Candidates, surcharge: Surcharge | None = None) -> Routes:
        """`plan`, for ends that have been snapped."""

        def block(start: int, stop: int) -> Routes:
            return self._search(origins.take(rows := slice(start, stop)), destinations.take(rows), surcharge)

        if len(origins.status) <= BLOCK_ROUTES:
            return self._search(origins, destinations, surcharge)
        return Routes.joined(map_blocks(block, len(origins.status), BLOCK_ROUTES))

    def past_the_junction(self, paths: Paths) -> Paths:
        """A vehicle at the very end of a road has made its turn, so its route starts on the next, without the wait."""
        (rows,) = (paths.ptr[1:] - paths.ptr[:-1] > 1).nonzero()
        rows = rows[(1 - paths.start[rows]) * self.graph.length_m[paths.segment[paths.ptr[rows]]] < AT_JUNCTION_M]
        if not len(rows):
            return paths
        start, ptr = paths.start.copy(), paths.ptr - np.searchsorted(rows, np.arange(len(paths.ptr)))
        start[rows] = 0
        return Paths(ptr, np.delete(paths.segment, paths.ptr[rows]), start, paths.end)

    def ends(self, found: Candidates, side: int) -> Ends:
        """Candidates for origins (`UP`) or destinations, with their costs.

        A vehicle under way is where it is, however few trips start there.
        """
        snap_ms = np.where(found.segment >= 0, found.distance_m, 0) * (1000 * self.snapper.settings.snap_s_per_m)
        snap_ms /= np.minimum(np.maximum(found.distance_m[:, :1] / FAR_OFF_M, 1), 100) ** 2
        cost_ms = snap_ms.astype(np.int32) + self.end_ms[found.segment] * ~found.under_way[:, None]
        cost_ms[found.last_resort] += LAST_RESORT_MS
        if self.tolls:
            seconds, start, end = (part[found.segment] for part in self.tolls)
            ahead_s = seconds * (found.segment >= 0) * ((end - found.fraction) / (end - start).clip(1e-9)).clip(0, 1)
            # A destination is refunded what lies beyond it. To keep costs positive, all its candidates pay that back.
            cost_ms += (1000 * (ahead_s if side == UP else ahead_s.max(1, keepdims=True) - ahead_s)).astype(np.int32)
        return Ends(found.segment, found.fraction, cost_ms)

    def _search(self, first: Candidates, last: Candidates, surcharge: Surcharge | None) -> Routes:
        count, graph, origins, destinations = len(first.status), self.graph, self.ends(first, UP), self.ends(last, DOWN)
        routes = Found(np.empty(count, np.int64), np.empty(count, np.int64), np.empty((2, count), np.int64))
        label = np.zeros((4 if surcharge else 2, len(graph.parent)), np.int64)
        if surcharge:
            dearer = graph._replace(segment_ms=graph.segment_ms + surcharge.segment_ms)
            steps = find_detours(graph, dearer, self.moves, surcharge.turn_ms, origins, destinations, label, routes)
        else:
            # Near segments have near numbers, so in this order a search finds the last one's arcs still in the cache.
            steps = find_routes(graph, origins, destinations, np.argsort(origins.segment[:, 0]), label, routes)
        counts, (ptr, driven), rows = routes.stop - routes.start, ranges(routes.start, routes.stop), np.arange(count)

        left, reached = (rows, routes.slots[0]), (rows, routes.slots[1])
        start, end = first.fraction[left], last.fraction[reached]
        paths = Paths(ptr, steps[driven], start, np.where(counts == 1, np.maximum(start, end), end))
        snap_m = np.where(counts > 0, np.maximum(first.distance_m[left], last.distance_m[reached]), np.nan)
        return Routes(self.past_the_junction(paths), pair_status(first.status, last.status, counts > 0), snap_m)


def pair_status(origin: Array, destination: Array, has_route: Array) -> Array:
    """The status of routes whose ends have these statuses."""
    searched = np.where(has_route, np.uint8(Status.OK), np.uint8(Status.NO_ROUTE))
    return np.where(origin != Status.OK, origin, np.where(destination != Status.OK, destination, searched))
