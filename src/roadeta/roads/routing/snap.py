"""The roads on which a route could start or end, for each point. They depend on nothing but the point."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.settings.routing import RoutingSettings
from roadeta.core.status import Status
from roadeta.roads.index import Index, Nearby, build_index, nearby
from roadeta.roads.network import Network
from roadeta.roads.routing.states import States

CANDIDATES = 8  # both directions of the four roads at a crossing
LAST_RESORTS = 2  # both directions of one road
BESIDE_M = 20.0
WALK_M = 250.0  # an end moves this much farther, a few minutes on foot, to reach a road where a vehicle can stop
OFF_COURSE = 70.0  # degrees between a heading and a road: more than half of a turn at a crossing, and less than all
MAINLAND_STATES = 1000  # a part of the network this large is a place of its own, and not an island off another


class Starts(NamedTuple):
    """[points]: how a vehicle is when a route begins."""

    under_way: Array  # bool
    heading: Array  # degrees clockwise from north, or NaN

    @classmethod
    def at_rest(cls, count: int) -> "Starts":
        return cls(np.zeros(count, bool), np.full(count, np.nan))

    def take(self, rows: Array | slice) -> "Starts":
        return Starts(self.under_way[rows], self.heading[rows])


class Candidates(NamedTuple):
    """[points, CANDIDATES] arrays, where a segment of -1 is no candidate, and each point's status."""

    segment: Array
    fraction: Array
    distance_m: Array
    last_resort: Array  # bool: a road for when the others lead nowhere: a farther one, or one against the heading
    status: Array  # uint8 [points]
    under_way: Array  # bool [points]

    def take(self, rows: Array | slice) -> "Candidates":
        return Candidates(*(part[rows] for part in self))


@dataclass(frozen=True, eq=False)
class Snapper:
    """Offers the nearest roads, and the nearest `mainland` road too if none of those is one."""

    network: Network
    mainland: Array  # bool [segments]: can be both reached and left
    settings: RoutingSettings

    def candidates(self, lat: Array, lon: Array, starts: Starts | None = None) -> Candidates:
        under_way, heading = starts or Starts.at_rest(len(lat))
        valid = (np.abs(lat) <= 90) & (np.abs(lon) <= 180)
        x, y = self.network.project(np.where(valid, lat, np.nan), np.where(valid, lon, np.nan))
        segment, fraction, distance_m = found = self._nearest(self._stopping_roads, x, y)
        if len(rows := np.flatnonzero(under_way | (distance_m[:, 0] > WALK_M))):
            anywhere = self._nearest(self._open_roads, x[rows], y[rows])
            wins = under_way[rows] | (distance_m[rows, 0] > anywhere.distance_m[:, 0] + WALK_M)
            for part, other in zip(found, anywhere, strict=True):
                part[rows[wins]] = other[wins]
        segment[distance_m > distance_m[:, :1] + self.settings.snap_window_m] = -1
        on_map = segment[:, 0] >= 0

        last_resort = np.zeros(segment.shape, np.bool_)
        if len(rows := np.flatnonzero(np.isfinite(heading))):
            bearing = self.network.bearings(segment[rows].clip(0), fraction[rows])
            last_resort[rows] = np.cos(bearing - np.radians(heading[rows, None])) < np.cos(np.radians(OFF_COURSE))
        stranded = np.flatnonzero(on_map & ~(self.mainland[segment] & (segment >= 0)).any(axis=1))
        if len(stranded):
            slots = np.s_[stranded, -LAST_RESORTS:]
            farther = nearby(self._mainland_roads, x[stranded], y[stranded], self.settings.max_snap_m, LAST_RESORTS)
            segment[slots], fraction[slots], distance_m[slots] = farther
            last_resort[slots] = True

        status = np.where(on_map, Status.OK, np.where(valid, Status.OFF_MAP, Status.BAD_COORDINATES))
        return Candidates(segment, fraction, distance_m, last_resort, status.astype(np.uint8), under_way)

    def both_ends(self, ends: Array, starts: Starts | None = None) -> tuple[Candidates, Candidates]:
        """Of the origins and of the destinations. `ends` are [routes, 4], as `ENDS`."""
        count, (lat, lon) = len(ends), np.concatenate([ends[:, :2], ends[:, 2:]], dtype=np.float64).T
        found = self.candidates(lat, lon, starts and Starts(*map(np.append, starts, Starts.at_rest(count))))
        return found.take(slice(count)), found.take(slice(count, None))

    def _nearest(self, roads: Index, x: Array, y: Array) -> Nearby:
        """Most points are beside a road, and their whole window lies within a small radius that is quick to search."""
        window_m, max_snap_m = self.settings.snap_window_m, self.settings.max_snap_m
        found = nearby(roads, x, y, min(BESIDE_M + window_m, max_snap_m), CANDIDATES)
        if len(far := np.flatnonzero(found.distance_m[:, 0] > BESIDE_M)):
            for part, wider in zip(found, nearby(roads, x[far], y[far], max_snap_m, CANDIDATES), strict=True):
                part[far] = wider
        return found

    @cached_property
    def _stopping_roads(self) -> Index:
        return build_index(self.network, ~self.network.closed & ~self.network.no_stopping)

    @cached_property
    def _open_roads(self) -> Index:
        return build_index(self.network, ~self.network.closed)

    @cached_property
    def _mainland_roads(self) -> Index:
        return build_index(self.network, self.mainland)


def find_mainland(network: Network, states: States) -> Array:
    """bool [segments]: in the largest strongly connected component, or in another large one."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    graph = csr_array((np.ones(len(states.tail)), (states.tail, states.head)), shape=(len(states.segment),) * 2)
    _, component = connected_components(graph, connection="strong")
    size = np.bincount(component)
    mainland = np.zeros(network.segment_count, np.bool_)
    mainland[states.segment[size[component] >= min(size.max(), MAINLAND_STATES)]] = True
    return mainland & ~network.closed
