"""Cuts the map into supersegments: chains of consecutive segments that traffic tends to follow."""

import numpy as np
from numba import njit

from roadeta.core.arrays import Array
from roadeta.core.settings.learning import GnnSettings
from roadeta.roads.network import Network

# Without counts to say otherwise, traffic is taken to follow a road of the same class that bends less than this.
STRAIGHT_DEGREES = 40


def build_supersegments(
    network: Network, turn_counts: Array, settings: GnnSettings, kept: Array | None = None
) -> Array:
    """int32 [segments]: the supersegment of each. `kept` holds earlier numbers that are to stand, else -1."""
    source, target = network.turn_from, network.turn_to
    leaving = np.bincount(source, turn_counts, network.segment_count)[source]
    entering = np.bincount(target, turn_counts, network.segment_count)[target]
    bend = np.abs(network.turn_angle)
    followed = (turn_counts >= 3) & (turn_counts > 0.4 * np.maximum(leaving, entering))
    straight = (
        network.turn_legal & (bend < STRAIGHT_DEGREES) & (network.road_class[source] == network.road_class[target])
    )
    joins = (followed | straight & (np.maximum(leaving, entering) < 3 + 3 * turn_counts)) & ~network.turn_is_u
    kept = np.full(network.segment_count, -1) if kept is None else kept
    joins = np.flatnonzero(joins & (kept[source] < 0) & (kept[target] < 0))
    joins = joins[np.lexsort((bend[joins], -turn_counts[joins]))]
    chains = _chain(
        source[joins], target[joins], network.length_m, settings.supersegment_segments, settings.supersegment_m
    )
    return np.unique(np.where(kept >= 0, kept, kept.max() + 1 + chains), return_inverse=True)[1].astype(np.int32)


@njit(cache=True, nogil=True)
def _chain(source: Array, target: Array, length_m: Array, most_segments: int, most_m: float) -> Array:
    """Join chains end to start, best turn first, while they stay short enough. Returns each one's first segment."""
    count = len(length_m)
    first, following = np.arange(count), np.full(count, -1)
    size, metres = np.ones(count, np.int64), length_m.copy()  # of the chain that starts here
    for turn in range(len(source)):
        last, start = source[turn], target[turn]
        chain = first[last]
        if following[last] >= 0 or first[start] != start or chain == start:
            continue
        if size[chain] + size[start] > most_segments or metres[chain] + metres[start] > most_m:
            continue
        size[chain] += size[start]
        metres[chain] += metres[start]
        following[last] = start
        while start >= 0:
            first[start] = chain
            start = following[start]
    return first
