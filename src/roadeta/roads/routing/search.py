"""Cheapest routes between sets of candidates: a search up the elimination tree from each end, with no priority queue.

A node's cost is the time until its segment is entered. The search from the origin is the `UP` side. The one from the
destination follows `DOWN` arcs backwards. A label holds a cost and the node that it came from, or `~slot` if it came
straight from a candidate. Nodes outside the search have the label 0.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array
from roadeta.roads.routing.customise import DOWN, LOW_HALF, UNREACHED, UP, Shortcuts, find_arc
from roadeta.roads.routing.hierarchy import with_room


class Gates(NamedTuple):
    """Where a search begins. Row `2 * segment + UP` has the nodes after the segment, and `+ DOWN` its own nodes."""

    ptr: Array  # int64 [2 * segments + 1]
    node: Array  # int32
    cost_ms: Array  # int32: of the turn, if there is one


class SearchGraph(NamedTuple):
    """All that a search reads."""

    parent: Array  # int32 [nodes]
    segment: Array  # int32 [nodes]
    shortcuts: Shortcuts
    gates: Gates
    segment_ms: Array  # int32 [segments]
    length_m: Array  # float32 [segments]
    overshoot_m: float  # how far behind the origin a destination on its segment may lie, and be the same place
    overshoot_ms_per_m: float


class Ends(NamedTuple):
    """The candidates for one end of some routes, as [routes, slots] arrays."""

    segment: Array  # int32, or -1
    fraction: Array  # float32
    cost_ms: Array  # int32: of using the candidate at all


class Found(NamedTuple):
    """Where each route's segments lie in the search's result, and which candidates it uses."""

    start: Array  # int64 [routes]
    stop: Array
    slots: Array  # int64 [2, routes]: the origin's, and the destination's


@njit(cache=True, nogil=True)
def find_routes(
    graph: SearchGraph, origins: Ends, destinations: Ends, rows: Array, label: Array, found: Found
) -> Array:
    """Search for each of `rows` in turn, and fill in `found`. Returns the routes' segments, end to end."""
    nodes = len(graph.parent)
    order, stack = np.empty((2, nodes), np.uint32), np.empty(nodes, np.int32)
    steps, size = np.empty(0, np.int32), 0
    forward, backward, forward_order, backward_order = label[UP], label[DOWN], order[UP], order[DOWN]
    for row in rows:
        steps, start = with_room(steps, size, nodes + 1), size
        sources = forward_order[enter(graph, origins, row, UP, forward, forward_order) :]
        targets = backward_order[enter(graph, destinations, row, DOWN, backward, backward_order) :]
        direct, first, last = stay_on_segment(graph, origins, row, destinations, row)
        best = _meet(graph.shortcuts, sources, forward, targets, backward, direct)
        if best < direct:
            size, first = climb(graph, origins, row, forward, best & LOW_HALF, stack, steps, size)
            size, last = descend(graph, backward, best & LOW_HALF, stack, steps, size)
        elif direct < UNREACHED:
            steps[size] = origins.segment[row, first]
            size += 1
        found.start[row], found.stop[row], found.slots[0, row], found.slots[1, row] = start, size, first, last
        for node in sources:
            forward[node] = 0
        for node in targets:
            backward[node] = 0
    return steps[:size]


@njit(cache=True, nogil=True)
def enter(graph: SearchGraph, ends: Ends, row: int, side: int, label: Array, order: Array) -> int:
    """Label a point's gates. List them and their ancestors, children first, at the back of `order`; say from where."""
    gates, parent, top = graph.gates, graph.parent, len(order)
    for slot in range(ends.segment.shape[1]):
        segment, fraction = ends.segment[row, slot], ends.fraction[row, slot]
        if segment < 0:
            continue
        cost = ends.cost_ms[row, slot] + np.int64(graph.segment_ms[segment] * (fraction if side else 1 - fraction))
        for gate in range(gates.ptr[2 * segment + side], gates.ptr[2 * segment + side + 1]):
            node, new = gates.node[gate], 0
            while node >= 0 and label[node] == 0:
                label[node], order[new] = UNREACHED, node
                node, new = parent[node], new + 1
            for i in range(1, new + 1):
                order[top - i] = order[new - i]
            top -= new
            node = gates.node[gate]
            label[node] = min(label[node], (cost + gates.cost_ms[gate]) << 32 | ~slot & LOW_HALF)
    return top


@njit(cache=True, nogil=True)
def stay_on_segment(
    graph: SearchGraph, origins: Ends, origin: int, destinations: Ends, dest: int
) -> tuple[int, int, int]:
    """The label of the cheapest route that makes no turn, and its two slots."""
    best, first, last = UNREACHED, 0, 0
    for i in range(origins.segment.shape[1]):
        segment = origins.segment[origin, i]
        for j in range(destinations.segment.shape[1] if segment >= 0 else 0):
            if destinations.segment[dest, j] != segment:
                continue
            ahead = destinations.fraction[dest, j] - origins.fraction[origin, i]
            behind_m = -ahead * graph.length_m[segment]
            drive = np.int64(max(ahead * graph.segment_ms[segment], behind_m * graph.overshoot_ms_per_m))
            cost = (drive + origins.cost_ms[origin, i] + destinations.cost_ms[dest, j]) << 32
            if behind_m <= graph.overshoot_m and cost < best:
                best, first, last = cost, i, j
    return best, first, last


@njit(cache=True, nogil=True, inline="always")
def relax(shortcuts: Shortcuts, node: int, side: int, label: Array) -> None:
    """Offer a node's cost to its higher neighbours."""
    offer = label[node] & ~LOW_HALF | node
    for arc in range(shortcuts.ptr[2 * node + side], shortcuts.ptr[2 * node + side + 1]):
        higher = shortcuts.high[arc]
        label[higher] = min(label[higher], offer + (np.int64(shortcuts.cost_ms[arc]) << 32))


@njit(cache=True, nogil=True)
def search_upwards(graph: SearchGraph, ends: Ends, place: int, side: int, label: Array, order: Array) -> Array:
    """Label all the nodes above a place, and list them, children first."""
    nodes = order[enter(graph, ends, place, side, label, order) :]
    for node in nodes:
        if label[node] < UNREACHED:
            relax(graph.shortcuts, node, side, label)
    return nodes


@njit(cache=True, nogil=True)
def _meet(shortcuts: Shortcuts, sources: Array, forward: Array, targets: Array, backward: Array, best: int) -> int:
    """Finish both searches. The result is the route's cost and highest node, or `best` if that is less."""
    for node in targets:
        if forward[node] == 0 and backward[node] < best:
            relax(shortcuts, node, DOWN, backward)
    for node in sources:
        if backward[node] != 0:
            best = min(best, (forward[node] >> 32) + (backward[node] >> 32) << 32 | node)
            if backward[node] >> 32 < best >> 32:
                relax(shortcuts, node, DOWN, backward)
        if forward[node] >> 32 < best >> 32:
            relax(shortcuts, node, UP, forward)
    return best


@njit(cache=True, nogil=True)
def climb(
    graph: SearchGraph, origins: Ends, row: int, label: Array, hub: int, stack: Array, steps: Array, size: int
) -> tuple[int, int]:
    """Append the segments from the origin up to and with the hub's. Returns the new size and the origin's slot."""
    ptr, high, _, piece, parts = graph.shortcuts
    node, lower, depth = hub, came_from(label[hub]), 0
    while lower >= 0:
        stack[depth] = piece[find_arc(ptr, high, 2 * lower + UP, node)]
        node, lower, depth = lower, came_from(label[lower]), depth + 1
    steps[size], steps[size + 1] = origins.segment[row, ~lower], graph.segment[node]
    return _unpack(parts, stack, depth, steps, size + 2), ~lower


@njit(cache=True, nogil=True)
def descend(graph: SearchGraph, label: Array, hub: int, stack: Array, steps: Array, size: int) -> tuple[int, int]:
    """Append the segments after the hub's, down to the destination. Returns the new size and the destination's slot."""
    ptr, high, _, piece, parts = graph.shortcuts
    node, lower = hub, came_from(label[hub])
    while lower >= 0:
        stack[0] = piece[find_arc(ptr, high, 2 * lower + DOWN, node)]
        size = _unpack(parts, stack, 1, steps, size)
        node, lower = lower, came_from(label[lower])
    return size, ~lower


@njit(cache=True, nogil=True)
def came_from(label: int) -> int:
    """The low half, with its sign."""
    return label << 32 >> 32


@njit(cache=True, nogil=True, inline="always")
def _unpack(parts: Array, stack: Array, depth: int, steps: Array, size: int) -> int:
    """Append the segments of the pieces on the stack, the top one's first."""
    while depth:
        depth -= 1
        piece = stack[depth]
        while piece >= 0:
            stack[depth], piece = parts[piece, 1], parts[piece, 0]
            depth += 1
        steps[size] = ~piece
        size += 1
    return size
