import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from roadeta.matching import path_cache


@pytest.mark.parametrize("growths", [1, 3, 8])
def test_a_row_holds_exactly_the_cheapest_costs_within_its_radius(observed, growths):
    network = observed[1]
    graph = path_cache.build_graph(network)
    cache, scratch = path_cache.empty_cache(graph, 1 << 24), path_cache.empty_scratch(graph)
    moves = csr_array((graph.ticks[network.turn_from] + graph.turn_ticks, (network.turn_from, network.turn_to)))
    for source in range(0, network.segment_count, 37):
        for _ in range(growths):
            path_cache.widen(graph, cache, scratch, source, np.inf)
        handle = cache.handle[source]
        others = np.delete(np.arange(network.segment_count), source)
        expected = dijkstra(moves, indices=source)[others] - graph.ticks[source]
        found = [path_cache.ticks_of(path_cache.entry_of(cache.words, handle, segment)) for segment in others.tolist()]
        assert found == np.where(expected <= path_cache.radius_of(handle), expected, -1).tolist()


def test_a_full_cache_says_so(observed):
    graph = path_cache.build_graph(observed[1])
    with pytest.raises(path_cache.CacheFullError):
        path_cache.widen(graph, path_cache.empty_cache(graph, 256), path_cache.empty_scratch(graph), 0, 5000.0)
