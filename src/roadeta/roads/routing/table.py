"""The routes between all origins and all destinations, without listing each.

A route is split at its hub, the highest node on it. A place reaches everywhere through a few dozen hubs, so a million
routes are made of some hundred thousand legs. The hubs are found as in Knopp et al.'s many-to-many search: each origin
leaves its costs in buckets at the nodes above it, and each destination reads the buckets above itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array, compact, pointers, ranges
from roadeta.core.paths import Paths
from roadeta.core.status import Status
from roadeta.roads.routing.customise import DOWN, LOW_HALF, UNREACHED, UP
from roadeta.roads.routing.hierarchy import with_room
from roadeta.roads.routing.planner import Planner, pair_status
from roadeta.roads.routing.search import Ends, SearchGraph, climb, descend, search_upwards, stay_on_segment
from roadeta.roads.routing.snap import Candidates, Starts


class Legs(NamedTuple):
    """Halves of routes: all from origins to hubs, or all from hubs to destinations."""

    paths: Paths
    place: Array  # [legs]: which origin, or which destination
    snap_m: Array  # [legs]

    def take(self, rows: Array) -> "Legs":
        return Legs(self.paths.take(rows), self.place[rows], self.snap_m[rows])

    def followed_by(self, more: "Legs") -> "Legs":
        paths = Paths.joined([self.paths, more.paths])
        return Legs(paths, np.append(self.place, more.place), np.append(self.snap_m, more.snap_m))


class Table(NamedTuple):
    """Each pair's route is the one that `plan` gives. Its first leg ends on the segment where its second starts."""

    first: Legs
    second: Legs
    # [destinations, origins]
    first_leg: Array  # int32; -1 where there is no route
    second_leg: Array
    status: Array  # uint8

    def either_leg(self, holds: Callable[[Paths], Array]) -> Array:
        """bool [destinations, origins], given what is true of some paths."""
        first, second = (np.append(holds(legs.paths), False) for legs in (self.first, self.second))
        return first.take(self.first_leg) | second.take(self.second_leg)

    def only(self, wanted: Array) -> "Table":
        """As if no other pairs had a route, and so without the legs that only they use."""
        pairs, legs, numbers = np.flatnonzero(wanted & (self.first_leg >= 0)), [], []
        for every, leg in (self.first, self.first_leg), (self.second, self.second_leg):
            used, number = compact(leg.take(pairs), len(every.place))
            legs.append(every.take(used))
            numbers.append(np.full_like(leg, -1))
            numbers[-1].put(pairs, number)
        return Table(legs[0], legs[1], numbers[0], numbers[1], np.where(wanted, self.status, np.uint8(Status.NO_ROUTE)))


def plan_table(
    planner: Planner,
    origin_lat: Array,
    origin_lon: Array,
    dest_lat: Array,
    dest_lon: Array,
    *,
    origin_starts: Starts | None = None,
    wanted: Array | None = None,
) -> Table:
    """The routes from every origin to every destination, or at least those `wanted`: bool [destinations, origins]."""
    origins = planner.snapper.candidates(origin_lat, origin_lon, origin_starts)
    destinations = planner.snapper.candidates(dest_lat, dest_lon)
    if wanted is not None:
        origins.segment[~wanted.any(0)], destinations.segment[~wanted.any(1)] = -1, -1
    graph, starts, ends = planner.graph, planner.ends(origins, UP), planner.ends(destinations, DOWN)
    best = _hubs(graph, starts, ends)
    hub = np.where(best < UNREACHED, best.astype(np.int32), np.int32(-1))
    if wanted is not None:
        hub[~wanted] = -1

    # Routes along a single segment have no hub. Each gets a first leg of no length, and a second of its own.
    destination, origin = np.nonzero(_share_a_segment(destinations.segment, origins.segment))
    direct, origin_slot, dest_slot = ways = np.empty((3, len(origin)), np.int64)
    _stay_on_segments(graph, starts, np.ascontiguousarray(origin), ends, np.ascontiguousarray(destination), ways)
    stays = (direct < UNREACHED) & (direct <= best[destination, origin])
    at_origin, at_destination = (origin[stays], origin_slot[stays]), (destination[stays], dest_slot[stays])
    pairs = destination[stays], origin[stays]
    hub[pairs] = -1

    first, leg_by_origin = _legs(graph, origins, starts, UP, np.ascontiguousarray(hub.T))
    first = first._replace(paths=planner.past_the_junction(first.paths))
    second, second_leg = _legs(graph, destinations, ends, DOWN, hub)
    first_leg = np.ascontiguousarray(leg_by_origin.T)
    ptr, start = np.arange(stays.sum() + 1), origins.fraction[at_origin]
    first_leg[pairs], second_leg[pairs] = len(first.place) + ptr[:-1], len(second.place) + ptr[:-1]
    standing = Paths(ptr, origins.segment[at_origin], start, start)
    driving = standing._replace(end=np.maximum(start, destinations.fraction[at_destination]))
    return Table(
        first.followed_by(Legs(standing, origin[stays], origins.distance_m[at_origin])),
        second.followed_by(Legs(driving, destination[stays], destinations.distance_m[at_destination])),
        first_leg,
        second_leg,
        pair_status(origins.status[None], destinations.status[:, None], first_leg >= 0),
    )


def _hubs(graph: SearchGraph, origins: Ends, destinations: Ends) -> Array:
    """[destinations, origins]: labels of each route's cost and highest node."""
    origin_ptr, above_origins = _search_spaces(graph, origins, UP, np.zeros(len(graph.parent), np.int64))
    ptr, above = _search_spaces(graph, destinations, DOWN, np.zeros(len(graph.parent), np.int64))
    node = above_origins & LOW_HALF
    order = np.argsort(node, kind="stable")
    origin = np.repeat(np.arange(len(origins.segment), dtype=np.uint32), np.diff(origin_ptr))
    bucket_ptr = pointers(np.bincount(node, minlength=len(graph.parent))).astype(np.uint32)
    best = np.full((len(destinations.segment), len(origins.segment)), UNREACHED)
    _read_buckets(bucket_ptr, origin[order], above_origins[order], ptr, above, best)
    return best


def _legs(graph: SearchGraph, found: Candidates, ends: Ends, side: int, hub: Array) -> tuple[Legs, Array]:
    """The legs between each place and the hubs in its row of `hub`, and which leg each entry of `hub` stands for."""
    of_pair, label = np.empty_like(hub), np.zeros(len(graph.parent), np.int64)
    segment, facts = _unpack_legs(graph, ends, side, hub, label, of_pair)
    place, slot, stop = facts.reshape(-1, 3).T
    fraction, zero = found.fraction[place, slot], np.zeros(len(place), np.float32)
    paths = Paths(np.append(np.int64(0), stop), segment, *((fraction, zero) if side == UP else (zero, fraction)))
    return Legs(paths, place, found.distance_m[place, slot]), of_pair


def _share_a_segment(rows: Array, columns: Array) -> Array:
    """bool [rows, columns], from two [places, slots] arrays of candidates."""
    (row, row_slot), (column, column_slot) = np.nonzero(rows >= 0), np.nonzero(columns >= 0)
    order = np.argsort(columns[column, column_slot])
    known, wanted = columns[column, column_slot][order], rows[row, row_slot]
    ptr, same = ranges(np.searchsorted(known, wanted), np.searchsorted(known, wanted, "right"))
    share = np.zeros((len(rows), len(columns)), np.bool_)
    share[np.repeat(row, np.diff(ptr)), column[order[same]]] = True
    return share


@njit(cache=True, nogil=True)
def _search_spaces(graph: SearchGraph, ends: Ends, side: int, label: Array) -> tuple[Array, Array]:
    """Each place's possible hubs, as cost and node. One that is cheaper to reach through a higher node cannot be."""
    arc_ptr, high, cost_ms, _, _ = graph.shortcuts
    ptr, order = np.zeros(len(ends.segment) + 1, np.int64), np.empty(len(label), np.uint32)
    hubs, size = np.empty(0, np.int64), 0
    for place in range(len(ends.segment)):
        nodes = search_upwards(graph, ends, place, side, label, order)
        hubs = with_room(hubs, size, len(nodes))
        for i in range(len(nodes) - 1, -1, -1):
            node = nodes[i]
            least = own = label[node] >> 32
            for arc in range(arc_ptr[2 * node + 1 - side], arc_ptr[2 * node + 2 - side]):
                least = min(least, (label[high[arc]] >> 32) + cost_ms[arc])
            label[node] = least << 32 | node
            if least == own and label[node] < UNREACHED:
                hubs[size] = label[node]
                size += 1
        ptr[place + 1] = size
        for node in nodes:
            label[node] = 0
    return ptr, hubs[:size]


@njit(cache=True, nogil=True)
def _read_buckets(bucket_ptr: Array, origin: Array, left: Array, ptr: Array, above: Array, best: Array) -> None:
    for destination in range(len(best)):
        row = best[destination]
        for label in above[ptr[destination] : ptr[destination + 1]]:
            node, onward = label & LOW_HALF, label & ~LOW_HALF
            for entry in range(bucket_ptr[node], bucket_ptr[node + 1]):
                row[origin[entry]] = min(row[origin[entry]], left[entry] + onward)


@njit(cache=True, nogil=True)
def _stay_on_segments(
    graph: SearchGraph, starts: Ends, origin: Array, ends: Ends, destination: Array, ways: Array
) -> None:
    for i in range(len(origin)):
        ways[0, i], ways[1, i], ways[2, i] = stay_on_segment(graph, starts, origin[i], ends, destination[i])


@njit(cache=True, nogil=True)
def _unpack_legs(
    graph: SearchGraph, ends: Ends, side: int, hub: Array, label: Array, of_pair: Array
) -> tuple[Array, Array]:
    """The legs' segments, and for each leg its place, its candidate's slot and where its segments stop."""
    order, stack = np.empty(len(label), np.uint32), np.empty(len(label), np.int32)
    legs_at = np.zeros(len(label), np.int32)  # how many legs there were once this hub last got one
    steps, size, facts, legs = np.empty(0, np.int32), 0, np.empty(0, np.int64), 0
    for place in range(len(hub)):
        nodes, earlier = search_upwards(graph, ends, place, side, label, order), legs
        facts = with_room(facts, 3 * legs, 3 * len(nodes))
        for other in range(hub.shape[1]):
            node = np.int64(hub[place, other]).item()
            if node >= 0 and legs_at[node] <= earlier:
                steps = with_room(steps, size, len(label) + 1)
                if side == UP:
                    size, slot = climb(graph, ends, place, label, node, stack, steps, size)
                else:
                    steps[size] = graph.segment[node]
                    size, slot = descend(graph, label, node, stack, steps, size + 1)
                facts[3 * legs], facts[3 * legs + 1], facts[3 * legs + 2] = place, slot, size
                legs += 1
                legs_at[node] = legs
            of_pair[place, other] = legs_at[node] - 1 if node >= 0 else -1
        for node in nodes:
            label[node] = 0
    return steps[:size], facts[: 3 * legs]
