import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from roadeta.matching import reach


@pytest.mark.parametrize("growths", [1, 3, 8])
def test_a_row_holds_exactly_the_cheapest_costs_within_its_radius(observed, growths):
    network = observed[1]
    graph = reach.build_graph(network)
    cache, scratch = reach.empty_cache(graph, 1 << 24), reach.empty_scratch(graph)
    moves = csr_array((graph.ticks[network.turn_from] + graph.turn_ticks, (network.turn_from, network.turn_to)))
    for source in range(0, network.segment_count, 37):
        for _ in range(growths):
            reach.widen(graph, cache, scratch, source, np.inf)
        handle = cache.handle[source]
        others = np.delete(np.arange(network.segment_count), source)
        expected = dijkstra(moves, indices=source)[others] - graph.ticks[source]
        found = [reach.ticks_of(reach.entry_of(cache.words, handle, segment)) for segment in others.tolist()]
        assert found == np.where(expected <= reach.radius_of(handle), expected, -1).tolist()


def test_a_full_cache_says_so(observed):
    graph = reach.build_graph(observed[1])
    with pytest.raises(reach.CacheFullError):
        reach.widen(graph, reach.empty_cache(graph, 256), reach.empty_scratch(graph), 0, 5000.0)
