from collections import Counter

import networkx
import osmnx
import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network
from tests.ascii_map import letter, node_id, segment, segment_names, write_osm

TOWN = """
    A-B-C-D
      |   |
    G-F---E-H
"""
WAYS = {"ABC": {"maxspeed": "30"}, "CDE": {"maxspeed": "30"}, "BF": {"oneway": "-1"}, "GFEH": {"highway": "primary"}}


def load(source):
    return load_network(Settings(map=source))


def outline(network):
    """Each segment's ends, length, speed and number of points."""
    ends = (map(letter, nodes) for nodes in (network.from_node, network.to_node))
    points = network.shape_ptr[1:] - network.shape_ptr[:-1]
    return sorted(zip(*ends, network.length_m.round(), network.speed_kmh, points, strict=True))


@pytest.fixture
def xml(tmp_path):
    return write_osm(tmp_path / "map.osm", TOWN, WAYS, nodes={"E": {"highway": "traffic_signals"}})


def graphml(graph, folder, name="map.graphml"):
    osmnx.save_graphml(graph, folder / name)
    return folder / name


def geopackage(graph, folder, directed=False):
    osmnx.save_graph_geopackage(graph, folder / "map.gpkg", directed=directed)
    return folder / "map.gpkg"


FORMS = {
    "memory": lambda graph, folder: graph,
    "undirected": lambda graph, folder: osmnx.convert.to_undirected(graph),
    "frames": lambda graph, folder: osmnx.graph_to_gdfs(graph),
    "graphml": graphml,
    "gzipped": lambda graph, folder: graphml(graph, folder, "map.graphml.gz"),
    "projected": lambda graph, folder: graphml(osmnx.project_graph(graph), folder),
    "geopackage": geopackage,
    "directed geopackage": lambda graph, folder: geopackage(osmnx.project_graph(graph), folder, directed=True),
}


@pytest.mark.parametrize("simplify", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_osmnx_graph_gives_the_network_of_its_osm_file(xml, tmp_path, form, simplify):
    network = load(FORMS[form](osmnx.graph_from_xml(xml, simplify=simplify), tmp_path))
    expected = load(xml)
    assert outline(network) == outline(expected)
    assert set(network.key) == set(expected.key)
    assert network.signals.sum() == expected.signals.sum() == 3


def test_an_unsimplified_graph_keeps_every_node(xml):
    assert "BCDE" in segment_names(load(osmnx.graph_from_xml(xml, simplify=False)))


def test_each_edge_of_a_simplified_graph_stays_a_segment(xml):
    graph = osmnx.graph_from_xml(xml)
    graph.remove_node(node_id("H"))
    network = load(graph)
    assert Counter(zip(network.from_node, network.to_node, strict=True)) == Counter(graph.edges())


def test_an_edge_made_of_unlike_ways_takes_the_mean_limit_and_the_strictest_access(tmp_path):
    ways = {"AB": {"maxspeed": "30", "access": "yes", "name": "L'Eau"}, "BC": {"maxspeed": "50", "access": "private"}}
    network = load(graphml(osmnx.graph_from_xml(write_osm(tmp_path / "map.osm", "A-B-C", ways)), tmp_path))
    assert (network.speed_kmh.tolist(), network.end_only.tolist()) == ([40, 40], [True, True])


def test_footways_are_dropped_and_barred_roads_are_closed(tmp_path):
    ways = {"AB": {}, "CD": {"highway": "footway"}, "EF": {"access": "no"}}
    network = load(osmnx.graph_from_xml(write_osm(tmp_path / "map.osm", "AB CD EF", ways), retain_all=True))
    assert sorted(segment_names(network)) == ["AB", "BA", "EF", "FE"]
    assert network.closed[segment(network, "EF")]


def test_a_ferry_in_an_undirected_graph_takes_its_duration_each_way():
    graph = networkx.Graph([(1, 2, {"osmid": 7, "route": "ferry", "duration": "00:10"})])
    graph.add_nodes_from([(1, {"x": 13.4, "y": 52.5}), (2, {"x": 13.41, "y": 52.5})])
    assert load(graph).free_flow_s == pytest.approx([600, 600])


def test_an_undirected_graph_made_by_hand_is_two_way(tmp_path):
    graph = networkx.Graph([(1, 2)])
    graph.add_nodes_from([(1, {"x": 13.4, "y": 52.5}), (2, {"x": 13.401, "y": 52.5})])
    networkx.write_graphml(graph, tmp_path / "map.graphml")
    assert sorted(load(graph).from_node) == sorted(load(tmp_path / "map.graphml").from_node) == [1, 2]


def test_a_graph_that_is_not_of_roads_is_refused(xml):
    with pytest.raises(InputError, match="no x and y"):
        load(networkx.path_graph(3, networkx.MultiDiGraph))
    with pytest.raises(InputError, match="whole numbers"):
        load(networkx.relabel_nodes(osmnx.graph_from_xml(xml), letter))


def test_graphml_that_was_cut_short_is_refused(xml, tmp_path):
    path = graphml(osmnx.graph_from_xml(xml), tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        load(path)
