"""The directed graph that traffic is forecast on: a coarsening of the road network in which every segment has a node.

A node is a segment that a feed reports on, a busy supersegment, or the quiet roads of one square that head one way.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from roadeta.core.arrays import Array

if TYPE_CHECKING:
    from roadeta.core.settings.learning import GnnSettings
    from roadeta.roads.network import Network

MOST_FED_NODES = 20_000
# Supersegments are cut to the shortest of these at which those with a node carry WATCHED_SHARE of the traffic: the
# shorter they are, the better a jam is located.
LENGTHS_M, WATCHED_SHARE = (200, 400, 800, np.inf), 0.9
QUIET_SHARE = 0.2  # of the nodes, at most, for the quiet roads
SMALLEST_SQUARE_M = 400
LEAST_FLOW = 0.1  # an edge carries at least this share of what leaves its source, or of what enters its target


class LiveGraph(NamedTuple):
    node: Array  # int32 [segments]
    fed: Array  # bool [nodes]: a feed reports on it. These come first
    source: Array  # [edges]: traffic flows from this node ...
    target: Array  # ... to this one
    edge_features: Array  # float32 [edges, 3]: its share of the target's inflow, of the source's outflow; straightness


def build_live_graph(
    network: "Network", seen_s: Array, fed: Array, turn_counts: Array, settings: "GnnSettings", nodes: int
) -> LiveGraph:
    """`seen_s` is how long each segment was driven for, and `fed` marks those that a feed reports on often.

    There are at most `nodes` besides the fed ones.
    """
    from roadeta.roads.supersegments import build_supersegments

    node = np.full(network.segment_count, -1)
    own = np.flatnonzero(fed)
    own = np.sort(own[np.argsort(-seen_s[own], kind="stable")[:MOST_FED_NODES]])
    node[own] = np.arange(len(own))
    rest, quiet_nodes = np.flatnonzero(node < 0), round(QUIET_SHARE * nodes)
    for length_m in LENGTHS_M:
        cut = settings.model_copy(update={"supersegment_m": min(length_m, settings.supersegment_m)})
        chain = build_supersegments(network, turn_counts, cut, node)[rest]
        busy = np.bincount(chain, seen_s[rest])
        busiest = np.argsort(-busy, kind="stable")[: min(nodes - quiet_nodes, np.count_nonzero(busy))]
        if busy[busiest].sum() >= WATCHED_SHARE * busy.sum():
            break
    node_of_chain = np.full(len(busy), -1)
    node_of_chain[busiest] = len(own) + np.arange(len(busiest))
    node[rest] = node_of_chain[chain]
    quiet = np.flatnonzero(node < 0)
    node[quiet] = len(own) + len(busiest) + _squares(network, quiet, quiet_nodes)
    count = node.max() + 1
    return LiveGraph(node.astype(np.int32), np.arange(count) < len(own), *_edges(network, node, count, turn_counts))


def _squares(network: "Network", segments: Array, most: int) -> Array:
    """Group segments by square and by compass quarter, so that the two ways of a road are never together."""
    first, last = network.shape_ptr[segments], network.shape_ptr[segments + 1] - 1
    x, y = network.shape_x, network.shape_y
    quarter = np.arctan2(x[last] - x[first], y[last] - y[first]) // (np.pi / 2) % 4
    east, north = x[first] - x.min(), y[first] - y.min()
    side_m = float(SMALLEST_SQUARE_M)
    while True:
        keys, group = np.unique((east // side_m * 1e6 + north // side_m) * 4 + quarter, return_inverse=True)
        if len(keys) <= max(most, 4):
            return group
        side_m *= 1.25


def _edges(network: "Network", node: Array, count: int, turn_counts: Array) -> tuple[Array, Array, Array]:
    """The main flows between nodes. U-turns make none: the opposite carriageway is no neighbour."""
    source, target = node[network.turn_from], node[network.turn_to]
    joining = (source != target) & ~network.turn_is_u
    straight = np.cos(np.radians(network.turn_angle[joining])).clip(0)
    passes = turn_counts[joining] + 0.2 + straight  # before any data, traffic mostly goes straight on
    pairs, pair = np.unique((source * count + target)[joining], return_inverse=True)
    source, target, flow = pairs // count, pairs % count, np.bincount(pair, passes, len(pairs))
    shares = [flow / np.bincount(end, flow, count)[end] for end in (target, source)]
    features = np.column_stack([*shares, np.bincount(pair, passes * straight, len(pairs)) / flow])
    main = np.maximum(*shares) >= LEAST_FLOW
    return source[main], target[main], features[main].astype(np.float32)
