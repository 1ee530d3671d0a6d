import numpy as np
import polars as pl
import pytest
import shapely

from roadeta.core.arrays import owners
from roadeta.roads.index import build_index, nearby
from roadeta.roads.sources import network_from_links
from tests.ascii_map import ascii_network, segment


def scattered_roads(random):
    """Two towns 100 km apart, so that the grid wraps. Half of the roads are two-way."""
    start = random.uniform(0, 0.01, (60, 2)) + random.integers(0, 2, (60, 1))
    end = start + random.normal(0, 0.002, (60, 2))
    nodes = np.arange(120).reshape(60, 2)
    ends = np.vstack([np.hstack([start, end]), np.hstack([end, start])[:30]])
    links = pl.DataFrame(ends, ["from_lat", "from_lon", "to_lat", "to_lon"])
    from_node, to_node = np.vstack([nodes, nodes[:30, ::-1]]).T
    return network_from_links(links.with_columns(link_id=np.arange(90), from_node=from_node, to_node=to_node))


@pytest.mark.parametrize(("seed", "radius_m", "count"), [(0, 50, 8), (1, 300, 3), (2, 3000, 1), (3, 900, 100)])
def test_the_index_agrees_with_measuring_every_segment(seed, radius_m, count):
    random = np.random.default_rng(seed)
    network = scattered_roads(random)
    lines = shapely.linestrings(network.shape_x, network.shape_y, indices=owners(network.shape_ptr))
    near = random.integers(len(network.shape_x), size=200)
    x, y = (values[near] + random.normal(0, 150, 200) for values in (network.shape_x, network.shape_y))
    found = nearby(network.index, x, y, radius_m, count)

    exact = np.sort(shapely.distance(shapely.points(x, y)[:, None], lines))[:, :count]
    assert found.distance_m[:, :90] == pytest.approx(np.where(exact <= radius_m, exact, np.inf), abs=0.05)
    row, slot = np.nonzero(found.segment >= 0)
    at_x, at_y = network.project(*network.locate(found.segment[row, slot], found.fraction[row, slot]))
    assert np.hypot(at_x - x[row], at_y - y[row]) == pytest.approx(found.distance_m[row, slot], abs=0.1)


def test_points_that_are_nowhere_find_nothing():
    index = ascii_network("A-B", ["AB"]).index
    assert (nearby(index, np.array([np.nan, np.inf, 1e12]), np.zeros(3), 100, 2).segment == -1).all()


def test_a_partial_index_offers_only_its_segments():
    network = ascii_network("A-B", ["AB"])
    for wanted in (segment(network, "AB"), segment(network, "BA"), -1):
        index = build_index(network, np.arange(2) == wanted)
        assert nearby(index, np.zeros(1), np.zeros(1), 100, 2).segment.tolist() == [[wanted, -1]]
