"""A seeded street grid with gaps, one-ways, private roads, illegal turns, banned sequences and random costs."""

import dataclasses
import string
from itertools import pairwise

import numpy as np

from roadeta.core.arrays import pointers
from tests.ascii_map import ascii_network

SIDE = 7
MARKS = np.array(list(string.ascii_letters[: SIDE**2])).reshape(SIDE, SIDE)


def random_network(rng):
    blocks = [a + b for grid in (MARKS, MARKS.T) for row in grid for a, b in pairwise(row)]
    ways = {
        name: {"oneway": rng.choice(["no", "yes", "-1"], p=[0.7, 0.15, 0.15]), "access": access}
        for name, access in zip(blocks, rng.choice(["yes", "private"], len(blocks), p=[0.85, 0.15]), strict=True)
        if rng.random() < 0.9
    }
    network = ascii_network("\n".join(map("".join, MARKS)), ways)
    bans = [ban for _ in range(60) if len(ban := _walk(network, rng, rng.integers(3, 6))) >= 3]
    return dataclasses.replace(
        network,
        turn_legal=network.turn_legal & (rng.random(network.turn_count) < 0.9),
        ban_ptr=pointers(np.array([len(ban) for ban in bans])),
        ban_segment=np.concatenate(bans).astype(np.int32),
    )


def random_costs(network, rng):
    """Whole seconds per segment, turn and end, from few values so that ties are common."""
    sizes = (network.segment_count, network.turn_count, network.segment_count)
    return [rng.integers(1, 6, size).astype(np.float32) * 4 for size in sizes]


def _walk(network, rng, length):
    walk = [rng.integers(network.segment_count)]
    while len(walk) < length and len(onward := network.turn_to[network.turn_from == walk[-1]]):
        walk.append(rng.choice(onward))
    return walk
