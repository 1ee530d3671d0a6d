"""Cheapest routes after a few costs have risen: A* with contraction-hierarchy potentials (Strasser and Zeitz, 2021).

The hierarchy still holds the old costs. They are exact lower bounds on what is left, so the search leaves the old route
only where it must, and nothing has to be customised.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array
from roadeta.roads.routing.customise import DOWN, INFINITE_MS, LOW_HALF, UNREACHED, UP
from roadeta.roads.routing.hierarchy import with_room
from roadeta.roads.routing.search import Ends, Found, SearchGraph, came_from, search_upwards, stay_on_segment

MOST_SETTLED = 3000  # nodes: about a millisecond. A longer search gives up, and finds no route


class Moves(NamedTuple):
    """The graph before contraction. Those from a node are `ptr[node]:ptr[node + 1]`."""

    ptr: Array
    head: Array
    turn: Array
    first_node: Array  # [segments]: where a route that starts on each begins
    cost_ms: Array


class Surcharge(NamedTuple):
    """int32 milliseconds, none negative, on top of a planner's own."""

    segment_ms: Array
    turn_ms: Array


class _Search(NamedTuple):
    """[nodes]. An entry of `to_go_ms` or `reached` counts only if its `stamp` is the current route's."""

    backward: Array  # labels of the search up from the destination
    stamp: Array
    to_go_ms: Array
    reached: Array  # labels of this search
    stack: Array


@njit(cache=True, nogil=True)
def find_detours(
    graph: SearchGraph,
    dearer: SearchGraph,
    moves: Moves,
    turn_ms: Array,
    origins: Ends,
    destinations: Ends,
    label: Array,
    found: Found,
) -> Array:
    """As `find_routes`, with the `segment_ms` of `dearer`, and `turn_ms` added to the turns. `label` has four rows."""
    nodes = len(graph.parent)
    search, order = (
        _Search(label[0], label[1], label[2], label[3], np.empty(nodes, np.int64)),
        np.empty(nodes, np.uint32),
    )
    steps, size = np.empty(0, np.int32), 0
    for row in range(len(found.start)):
        above = search_upwards(graph, destinations, row, DOWN, search.backward, order)
        direct, first, last = stay_on_segment(dearer, origins, row, destinations, row)
        node, best_ms, last = _a_star(dearer, moves, turn_ms, origins, destinations, row, search, direct >> 32, last)
        steps, start, depth = with_room(steps, size, MOST_SETTLED + 2), size, 0
        while node >= 0:
            search.stack[depth], node, depth = graph.segment[node], came_from(search.reached[node]), depth + 1
        if best_ms < INFINITE_MS:
            first = ~node if depth else first
            steps[size] = origins.segment[row, first]
            for i in range(depth):
                steps[size + depth - i] = search.stack[i]
            size += depth + 1
        found.start[row], found.stop[row], found.slots[0, row], found.slots[1, row] = start, size, first, last
        for each in above:
            search.backward[each] = 0
    return steps[:size]


@njit(cache=True, nogil=True)
def _a_star(
    graph: SearchGraph,
    moves: Moves,
    turn_ms: Array,
    origins: Ends,
    destinations: Ends,
    row: int,
    search: _Search,
    best_ms: int,
    last: int,
) -> tuple[int, int, int]:
    """The last node, cost and destination's slot of a route that beats `best_ms`. The node is -1 if none does."""
    queue, best_node = [UNREACHED], -1
    for slot in range(origins.segment.shape[1]):
        segment = origins.segment[row, slot]
        if segment >= 0:
            rest_ms = int(graph.segment_ms[segment] * (1 - origins.fraction[row, slot]))
            first, left_ms = np.int64(moves.first_node[segment]).item(), origins.cost_ms[row, slot] + rest_ms
            _leave(graph, moves, turn_ms, search, queue, first, left_ms, ~slot, row + 1)
    for _ in range(MOST_SETTLED):
        top = heapq.heappop(queue)
        if top >> 32 >= best_ms:
            return best_node, best_ms, last
        node = top & LOW_HALF
        road, entered_ms = graph.segment[node], search.reached[node] >> 32
        for end in range(destinations.segment.shape[1]):
            if destinations.segment[row, end] == road:
                into_ms = int(graph.segment_ms[road] * destinations.fraction[row, end])
                total_ms = entered_ms + into_ms + destinations.cost_ms[row, end]
                if total_ms < best_ms:
                    best_node, best_ms, last = node, total_ms, end
        _leave(graph, moves, turn_ms, search, queue, node, entered_ms + graph.segment_ms[road], node, row + 1)
    return -1, INFINITE_MS, last


@njit(cache=True, nogil=True)
def _leave(
    graph: SearchGraph,
    moves: Moves,
    turn_ms: Array,
    search: _Search,
    queue: list[int],
    node: int,
    left_ms: int,
    source: int,
    stamp: int,
) -> None:
    """Queue the nodes that follow one, whose end is reached at `left_ms`."""
    for move in range(moves.ptr[node], moves.ptr[node + 1]):
        onto, entered_ms = np.int64(moves.head[move]).item(), left_ms + moves.cost_ms[move] + turn_ms[moves.turn[move]]
        least_ms = entered_ms + _to_go_ms(graph, search, onto, stamp)
        if least_ms < INFINITE_MS and entered_ms < search.reached[onto] >> 32:
            search.reached[onto] = entered_ms << 32 | source & LOW_HALF
            heapq.heappush(queue, least_ms << 32 | onto)


@njit(cache=True, nogil=True)
def _to_go_ms(graph: SearchGraph, search: _Search, node: int, stamp: int) -> int:
    """The old cost from a node to the destination. It follows from those of its ancestors, which are found first."""
    ptr, high, cost_ms, _, _ = graph.shortcuts
    ancestor, depth = node, 0
    while ancestor >= 0 and search.stamp[ancestor] != stamp:
        search.stack[depth], ancestor, depth = ancestor, graph.parent[ancestor], depth + 1
    for i in range(depth - 1, -1, -1):
        lower = search.stack[i]
        least_ms = search.backward[lower] >> 32 if search.backward[lower] else INFINITE_MS
        for arc in range(ptr[2 * lower + UP], ptr[2 * lower + UP + 1]):
            least_ms = min(least_ms, cost_ms[arc] + search.to_go_ms[high[arc]])
        search.stamp[lower], search.to_go_ms[lower], search.reached[lower] = stamp, least_ms, UNREACHED
    return search.to_go_ms[node]
