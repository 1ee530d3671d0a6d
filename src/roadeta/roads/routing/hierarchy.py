"""The part of a customisable contraction hierarchy that does not depend on costs.

Dibbelt, Strasser and Wagner's method: rank the nodes by nested dissection, then contract them in that order, joining
each one's higher neighbours to each other. A node's lowest higher neighbour is its parent in the elimination tree, and
all the nodes that an upward search can reach are its ancestors.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array, pointers


class Hierarchy(NamedTuple):
    """Nodes are numbered by rank. An edge joins a lower node to a higher one, and stands for an arc each way."""

    parent: Array  # int32 [nodes], -1 for a root
    up_ptr: Array  # uint32 [nodes + 1]: edges are sorted by `low`, then by `high`
    low: Array  # uint32 [edges]
    high: Array  # uint32 [edges]
    down_ptr: Array  # uint32 [nodes + 1]
    down_edge: Array  # uint32 [edges]: the edges, grouped by `high`

    def arcs(self, tail: Array, head: Array) -> Array:
        """The arc from each tail to its head: twice its edge's number, plus one if it leads down."""
        nodes = len(self.parent)
        wanted = np.minimum(tail, head).astype(np.int64) * nodes + np.maximum(tail, head)
        return 2 * np.searchsorted(self.low.astype(np.int64) * nodes + self.high, wanted) + (tail > head)


def contract(node_count: int, tail: Array, head: Array) -> tuple[Array, Hierarchy]:
    """The rank of each node of a graph, and the hierarchy over those ranks."""
    rank = _dissect(node_count, tail, head)
    ptr, neighbour = _neighbours(node_count, rank[tail], rank[head])
    parent, down_ptr, below = _eliminate(ptr, neighbour)

    order = np.argsort(below, kind="stable")
    down_edge = np.empty(len(order), np.uint32)
    down_edge[order] = np.arange(len(order), dtype=np.uint32)
    high = np.repeat(np.arange(node_count, dtype=np.uint32), np.diff(down_ptr))[order]
    up_ptr = pointers(np.bincount(below, minlength=node_count)).astype(np.uint32)
    return rank, Hierarchy(parent, up_ptr, below[order], high, down_ptr, down_edge)


def _neighbours(node_count: int, tail: Array, head: Array) -> tuple[Array, Array]:
    """Each node's neighbours in either direction, once each and without itself."""
    one, other = np.append(tail, head).astype(np.int64), np.append(head, tail)
    pairs = np.sort((one * node_count + other)[one != other])  # `np.unique` hashes, and is far slower here
    node, neighbour = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], node_count)
    return pointers(np.bincount(node, minlength=node_count)), neighbour


def _dissect(node_count: int, tail: Array, head: Array) -> Array:
    """Ranks that put each small separator above the parts that it separates."""
    import pymetis

    adjacency = pymetis.CSRAdjacency(*_neighbours(node_count, tail, head))
    _, rank = pymetis.nested_dissection(adjacency, options=pymetis.Options(seed=0, nseps=5))
    return np.array(rank, np.int32)


@njit(cache=True, nogil=True)
def _eliminate(ptr: Array, neighbour: Array) -> tuple[Array, Array, Array]:
    """The elimination tree, and each node's lower neighbours after contraction.

    They are the nodes on the tree's paths from its original lower neighbours up to itself.
    """
    nodes = len(ptr) - 1
    parent = np.empty(nodes, np.int32)
    seen_by = np.empty(nodes, np.int32)
    down_ptr = np.zeros(nodes + 1, np.uint32)
    below = np.empty(len(neighbour), np.uint32)
    size = 0
    for node in range(nodes):
        parent[node], seen_by[node] = -1, node
        below = with_room(below, size, node)
        for i in range(ptr[node], ptr[node + 1]):
            lower = neighbour[i]
            while lower < node and seen_by[lower] != node:
                seen_by[lower] = node
                below[size] = lower
                size += 1
                if parent[lower] < 0:
                    parent[lower] = node
                lower = parent[lower]
        down_ptr[node + 1] = size
    return parent, down_ptr, below[:size]


@njit(cache=True, nogil=True)
def with_room(values: Array, used: int, room: int) -> Array:
    """`values`, or a longer copy of its used part, with at least this much room after that."""
    if used + room <= len(values):
        return values
    longer = np.empty(2 * (used + room), values.dtype)
    for i in range(used):
        longer[i] = values[i]
    return longer
