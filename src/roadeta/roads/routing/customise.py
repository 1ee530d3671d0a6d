"""Puts costs on a hierarchy, and keeps only the arcs that lie on cheapest paths.

Costs are whole milliseconds, so sums are exact and ties always fall the same way. A label is a cost in the high half of
an int64 and how it came about in the low half: one `min` then keeps both, with no branch.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array
from roadeta.roads.routing.hierarchy import Hierarchy

INFINITE_MS = 2**30 - 1  # twelve days; the sum of two still fits a label
LOW_HALF = 2**32 - 1
UNREACHED = INFINITE_MS << 32
UP, DOWN = 0, 1
_ORIGINAL = LOW_HALF >> 1  # in place of the edge that a shortcut passes through


class Shortcuts(NamedTuple):
    """The useful arcs. Row `2 * node + UP` has those from `node` to higher nodes, and `+ DOWN` those from them."""

    ptr: Array  # uint32 [2 * nodes + 1]
    high: Array  # uint32 [arcs]
    cost_ms: Array  # int32 [arcs]
    piece: Array  # int32 [arcs]: a shortcut's own number, or `~segment` for an original arc, which enters that segment
    parts: Array  # int32 [arcs, 2]: the two pieces that a shortcut stands for


def customise(hierarchy: Hierarchy, segment: Array, arcs: Array, cost_ms: Array) -> Shortcuts:
    """The search graph when the original `arcs` have these costs, all above zero. `segment` is each node's."""
    label = np.full((len(hierarchy.high), 2), UNREACHED)
    label.ravel()[arcs] = cost_ms.astype(np.int64) << 32 | _ORIGINAL
    _cost_shortcuts(hierarchy, label, np.empty((len(hierarchy.parent), 2), np.int64))
    cost = (label >> 32).astype(np.int32)
    least = cost.copy()
    _tighten(hierarchy, least, np.empty((len(hierarchy.parent), 2), np.int32))
    useful = (cost == least) & (cost < INFINITE_MS)

    count = np.count_nonzero(useful)
    shortcuts = Shortcuts(
        ptr=np.zeros(2 * len(hierarchy.parent) + 1, np.uint32),
        high=np.empty(count, np.uint32),
        cost_ms=np.empty(count, np.int32),
        piece=np.empty(count, np.int32),
        parts=np.zeros((count, 2), np.int32),
    )
    _keep(hierarchy, segment, label, useful, shortcuts)
    return shortcuts


@njit(cache=True, nogil=True)
def _cost_shortcuts(hierarchy: Hierarchy, label: Array, row: Array) -> None:
    """From the bottom up, label each arc with the cheapest path through lower nodes, and its edge to the highest."""
    _, up_ptr, low, high, down_ptr, down_edge = hierarchy
    for node in range(len(up_ptr) - 1):
        for edge in range(up_ptr[node], up_ptr[node + 1]):
            row[high[edge], UP], row[high[edge], DOWN] = label[edge, UP], label[edge, DOWN]
        for i in range(down_ptr[node], down_ptr[node + 1]):
            near = down_edge[i]
            to_lower = label[near, DOWN] & ~LOW_HALF | near
            from_lower = label[near, UP] & ~LOW_HALF | near
            for far in range(np.uint32(near + 1), up_ptr[low[near] + 1]):
                higher = high[far]
                row[higher, UP] = min(row[higher, UP], to_lower + (label[far, UP] & ~LOW_HALF))
                row[higher, DOWN] = min(row[higher, DOWN], from_lower + (label[far, DOWN] & ~LOW_HALF))
        for edge in range(up_ptr[node], up_ptr[node + 1]):
            label[edge, UP], label[edge, DOWN] = row[high[edge], UP], row[high[edge], DOWN]


@njit(cache=True, nogil=True)
def _tighten(hierarchy: Hierarchy, cost: Array, row: Array) -> None:
    """From the top down, lower each arc's cost to that of the cheapest path of any kind between its ends."""
    _, up_ptr, low, high, down_ptr, down_edge = hierarchy
    for node in range(len(up_ptr) - 2, -1, -1):
        for edge in range(up_ptr[node], up_ptr[node + 1]):
            row[high[edge], UP], row[high[edge], DOWN] = cost[edge, UP], cost[edge, DOWN]
        for i in range(down_ptr[node], down_ptr[node + 1]):
            near = down_edge[i]
            near_up, near_down = cost[near, UP], cost[near, DOWN]
            least_up, least_down = near_up, near_down
            for far in range(np.uint32(near + 1), up_ptr[low[near] + 1]):
                across_up, across_down = row[high[far], UP], row[high[far], DOWN]
                far_up, far_down = cost[far, UP], cost[far, DOWN]
                least_up = min(least_up, far_up + across_down)
                least_down = min(least_down, across_up + far_down)
                cost[far, UP] = min(far_up, near_up + across_up)
                cost[far, DOWN] = min(far_down, across_down + near_down)
            cost[near, UP], cost[near, DOWN] = least_up, least_down


@njit(cache=True, nogil=True)
def _keep(hierarchy: Hierarchy, segment: Array, label: Array, useful: Array, shortcuts: Shortcuts) -> None:
    """Fill `shortcuts` with the useful arcs. The parts of a useful shortcut are useful too, and come before it."""
    _, up_ptr, low, high, _, _ = hierarchy
    ptr, kept_high, cost_ms, piece, parts = shortcuts
    arc = 0
    for row in range(len(ptr) - 1):
        node, direction = row // 2, row % 2
        for edge in range(up_ptr[node], up_ptr[node + 1]):
            if not useful[edge, direction]:
                continue
            higher = np.int64(high[edge]).item()
            tail, head = (node, higher) if direction == UP else (higher, node)
            through = label[edge, direction] & LOW_HALF
            kept_high[arc], cost_ms[arc] = high[edge], label[edge, direction] >> 32
            if through == _ORIGINAL:
                piece[arc] = ~segment[head]
            else:
                piece[arc] = arc
                parts[arc, 0] = piece[find_arc(ptr, kept_high, 2 * low[through] + DOWN, tail)]
                parts[arc, 1] = piece[find_arc(ptr, kept_high, 2 * low[through] + UP, head)]
            arc += 1
        ptr[row + 1] = arc


@njit(cache=True, nogil=True)
def find_arc(ptr: Array, high: Array, row: int, higher: int) -> int:
    """The arc in a row that has this higher end. There must be one."""
    arc = ptr[row]
    while high[arc] != higher:
        arc += 1
    return arc
