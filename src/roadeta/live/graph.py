"""The graph that live traffic is watched on. A node is a busy supersegment, or one segment that a feed reports on."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from roadeta.core.arrays import Array

if TYPE_CHECKING:
    from roadeta.roads.network import Network

MOST_FED_NODES = 20_000
REACH_M = 1500  # a quiet road shares the nearest node within this; those further out share the last node


class LiveGraph(NamedTuple):
    node: Array  # int32 [segments]: where a segment's live data goes, and its live state comes from
    segment: Array  # [nodes]: the busiest segment of each, whose road state describes it
    source: Array  # [edges]: a turn leads from this node ...
    target: Array  # ... to this one
    edge_features: Array  # float32 [edges, 2]


def build_live_graph(
    network: "Network", supersegment: Array, seen_s: Array, fed: Array, turn_counts: Array, nodes: int
) -> LiveGraph:
    """`seen_s` is how long each segment was watched for, and `fed` marks those that a feed reports on often."""
    from scipy.spatial import KDTree

    everything = np.arange(network.segment_count)
    own = np.flatnonzero(fed)
    own = own[np.argsort(-seen_s[own], kind="stable")[:MOST_FED_NODES]]
    group = supersegment.astype(np.int64)
    group[own] = supersegment.max() + 1 + np.arange(len(own))
    busy = np.bincount(group, seen_s)
    busiest = np.argsort(-busy[: len(busy) - len(own)], kind="stable")[:nodes]
    chosen = np.concatenate([busiest[busy[busiest] > 0], group[own]])
    node_of_group = np.full(len(busy), -1)
    node_of_group[chosen] = np.arange(len(chosen))
    node = node_of_group[group]

    middle = np.column_stack(network.project(*network.locate(everything, 0.5)))
    watched = node >= 0
    distance_m, nearest = KDTree(middle[watched]).query(middle[~watched])
    node[~watched] = np.where(distance_m < REACH_M, node[watched][nearest], len(chosen))
    count = node.max() + 1
    order = np.lexsort((-seen_s, ~watched, node))
    segment = order[np.searchsorted(node[order], np.arange(count))]

    source, target = node[network.turn_from], node[network.turn_to]
    joining = watched[network.turn_from] & watched[network.turn_to] & (source != target)
    pairs, pair = np.unique((source * count + target)[joining], return_inverse=True)
    flow = np.bincount(pair, turn_counts[joining], len(pairs))
    reverses = np.bincount(pair, network.turn_is_u[joining], len(pairs)) > 0
    features = np.column_stack([np.log1p(flow) / 4, reverses]).astype(np.float32)
    return LiveGraph(node.astype(np.int32), segment, pairs // count, pairs % count, features)
