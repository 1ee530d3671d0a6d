import numpy as np
import polars as pl
import pytest

from roadeta.core.arrays import pointers
from roadeta.core.status import Status
from roadeta.matching.nodes import follow_nodes, looks_rounded, name_roads, roads_by_id
from roadeta.matching.routes import resolve_routes
from roadeta.roads.sources import network_from_links
from tests.ascii_map import ascii_network, node_id, spell

DRAWING = """
      p q
A a b B C c D
      |   | E
      F   G
"""
WAYS = {
    "AabB": {},
    "BC": {},
    "BpqC": {},
    "CcD": {},
    "BF": {"oneway": "yes"},
    "cG": {"highway": "service"},
    "DE": {"highway": "primary"},
}


@pytest.fixture(scope="module")
def network():
    return ascii_network(DRAWING, WAYS, grid_m=50)


def follow(network, *routes, roads=None):
    nodes = np.array([node_id(letter) for route in routes for letter in route])
    return follow_nodes(pointers(np.array([len(route) for route in routes])), nodes, roads or roads_by_id(network))


@pytest.mark.parametrize(
    ("given", "driven"),
    [
        pytest.param("AabBCcD", "AabBCcD", id="every node"),
        pytest.param("ABCcD", "AabBCcD", id="junctions only"),
        pytest.param("ABCE", "AabBCcDE", id="junctions without those of driveways and class changes"),
        pytest.param("BC", "BC", id="the shorter of parallel roads"),
        pytest.param("BpC", "BpqC", id="the longer one if a node says so"),
        pytest.param("ABA", "AabBbaA", id="a U-turn"),
        pytest.param("AabBBC", "AabBC", id="legs that share a node"),
        pytest.param("AababBC", "AabBC", id="legs that share the nodes around a waypoint"),
        pytest.param("CBbabBF", "CBbaAabBF", id="a late U-turn moves to the junction ahead"),
        pytest.param("CBbBF", "CBF", id="an early U-turn moves to the junction behind"),
    ],
)
def test_a_list_becomes_its_path(network, given, driven):
    paths, status = follow(network, given)
    assert (status[0], spell(network, paths.segment), paths.start[0], paths.end[0]) == (Status.OK, driven, 0, 1)


@pytest.mark.parametrize(("given", "metres"), [("abBC", 300), ("CBb", 200), ("ab", 100), ("ba", 100), ("aa", 0)])
def test_a_route_may_start_and_end_between_junctions(network, given, metres):
    paths, status = follow(network, given)
    assert status[0] == Status.OK
    assert paths.total(network.length_m)[0] == pytest.approx(metres, abs=1)


@pytest.mark.parametrize(
    ("given", "expected"),
    [("AZ", Status.UNKNOWN_NODE), ("Z", Status.UNKNOWN_NODE), ("AC", Status.BROKEN_ROUTE), ("FB", Status.BROKEN_ROUTE)],
)
def test_a_bad_list_gets_its_status_and_spares_its_neighbours(network, given, expected):
    paths, status = follow(network, "AB", given, "BF")
    assert status.tolist() == [Status.OK, expected, Status.OK]
    assert np.diff(paths.ptr).tolist() == [1, 0, 1]


def test_two_u_turns_are_driven_where_legs_cannot_overlap(network):
    paths, _ = follow(network, "BCBC", roads=name_roads(network, network.shape_node, legs_overlap=False))
    assert spell(network, paths.segment) == "BCBC"


def test_paths_may_be_much_longer_than_their_lists(network):
    paths, status = follow(network, *["CE"] * 2000)
    assert not status.any()
    assert spell(network, paths.take(np.array([1999])).segment) == "CcDE"


def test_ids_that_were_rounded_to_ten_digits_are_told_from_other_faults():
    a, b, c = 500, 11_860_651_863, 11_860_654_300
    rows = [(1, a, b, 13.4, 13.401), (2, b, c, 13.401, 13.402)]
    links = pl.DataFrame(rows, ["link_id", "from_node", "to_node", "from_lon", "to_lon"], orient="row")
    network = network_from_links(links.with_columns(from_lat=52.5, to_lat=52.5))
    rounded = int(float(f"{b:.10g}"))
    frame = pl.DataFrame({"nodes": [[a, rounded, c], [a, b, c], [a, b + 1], [a, b + 97], [7, c], [c, b], [7], None]})
    status = resolve_routes(frame, network, None).status
    assert looks_rounded(frame, status, network).tolist() == [True] + [False] * 7
