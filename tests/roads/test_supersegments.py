import numpy as np
import pytest

from roadeta.core.settings.learning import GnnSettings
from roadeta.roads.supersegments import build_supersegments
from tests.ascii_map import ascii_network, segment


@pytest.fixture
def cross():
    drawing = """
          N
          |
        W-X-E
          |
          S
    """
    return ascii_network(drawing, ["WXE", "NXS"])


def chains(network, taken=(), **settings):
    """Whether two segments share a supersegment, if each turn that is `taken` was seen fifty times."""
    counts = np.zeros(network.turn_count)
    for turn in taken:
        source, target = segment(network, turn[:2]), segment(network, turn[1:])
        counts[(network.turn_from == source) & (network.turn_to == target)] = 50
    chain = build_supersegments(network, counts, GnnSettings(**settings))
    return lambda turn: chain[segment(network, turn[:2])] == chain[segment(network, turn[1:])]


def test_without_counts_a_chain_runs_straight_on(cross):
    joined = chains(cross)
    assert joined("WXE") and joined("SXN") and not joined("WXS")


def test_a_chain_follows_the_turn_that_traffic_takes(cross):
    joined = chains(cross, ["WXS"])
    assert joined("WXS") and not joined("WXE") and not joined("NXS")


def test_a_chain_never_turns_back(cross):
    assert not chains(cross, ["XEX"])("XEX")


@pytest.mark.parametrize("seed", range(3))
def test_chains_partition_the_map_into_short_connected_paths(observed, seed):
    network, settings = observed[1], GnnSettings(supersegment_segments=4, supersegment_m=700)
    counts = np.random.default_rng(seed).geometric(0.05, network.turn_count)
    chain = build_supersegments(network, counts, settings)
    size, metres = np.bincount(chain), np.bincount(chain, network.length_m)
    assert (size.min(), size.max()) == (1, 4)
    assert metres[size > 1].max() <= 700
    inside = chain[network.turn_from] == chain[network.turn_to]
    assert (np.bincount(chain[network.turn_from[inside]], minlength=len(size)) >= size - 1).all()
