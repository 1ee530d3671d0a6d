import numpy as np
import pytest

from roadeta.core.settings.learning import GnnSettings
from roadeta.live.graph import build_live_graph


@pytest.fixture(params=[30, 5000])
def built(request, observed):
    network, rng = observed[1], np.random.default_rng(0)
    seen_s = rng.exponential(size=network.segment_count) * (rng.random(network.segment_count) < 0.7)
    fed = np.arange(network.segment_count) % 50 == 0
    graph = build_live_graph(network, seen_s, fed, np.zeros(network.turn_count), GnnSettings(), request.param)
    return network, graph, fed, request.param


def test_every_segment_has_a_node_within_the_budget_and_a_fed_one_has_its_own(built):
    _, graph, fed, nodes = built
    assert np.unique(graph.node).tolist() == list(range(len(graph.fed)))
    assert (~graph.fed).sum() <= nodes
    np.testing.assert_array_equal(graph.fed[graph.node], fed)
    assert graph.fed.sum() == fed.sum()


def test_the_two_ways_of_a_road_are_in_different_nodes(built):
    network, graph, _, _ = built
    two_way = np.flatnonzero((network.reverse >= 0) & (network.tail != network.head))
    assert len(two_way)
    assert (graph.node[two_way] != graph.node[network.reverse[two_way]]).all()


def test_edges_follow_the_turns_other_than_u_turns(built):
    network, graph, _, _ = built
    turns = set(
        zip(*(graph.node[end][~network.turn_is_u] for end in (network.turn_from, network.turn_to)), strict=True)
    )
    assert len(graph.source) >= len(graph.fed)
    assert set(zip(graph.source, graph.target, strict=True)) <= turns
