from dataclasses import fields

import geopandas
import numpy as np
import pytest
import shapely

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.roads.export import segment_layer
from roadeta.roads.network import Network
from roadeta.roads.sources import load_network
from roadeta.workflows.network import network as run_network
from tests.ascii_map import banned, letter, segment, write_osm

TOWN = """
    A-B-C-G
      |
    D-E-F
"""
WAYS = {
    "AB": {"name": "=1+1"},
    "BCG": {"access": "private"},
    "BE": {"lanes": "3", "tunnel": "yes"},
    "DE": {},
    "EF": {"maxspeed": "20 mph"},
}
BANS = [("no_u_turn", "AB", "BE", "DE"), ("no_right_turn", "EF", "E", "BE")]


@pytest.fixture
def xml(tmp_path):
    return write_osm(tmp_path / "map.osm", TOWN, WAYS, restrictions=BANS, nodes={"C": {"highway": "stop"}})


def load(source):
    return load_network(Settings(map=source))


@pytest.mark.parametrize("name", ["out.gpkg", "out.parquet"])
def test_a_written_network_reads_back_the_same(xml, tmp_path, name):
    run_network(Settings(map=xml, out=tmp_path / name))
    before, after = load(xml), load(tmp_path / name)
    assert banned(after) == {"ABED", "FEB"}
    for field in fields(Network):
        assert np.array_equal(getattr(before, field.name), getattr(after, field.name)), field.name


def test_the_geopackage_has_the_segments_and_only_the_legal_turns_in_wgs84(xml, tmp_path):
    outcome = run_network(Settings(map=xml, out=tmp_path / "out.gpkg"))
    segments, turns = (geopandas.read_file(tmp_path / "out.gpkg", layer=layer) for layer in ("segments", "turns"))
    assert segments.crs == turns.crs == "epsg:4326"
    assert segments["segment_id"].tolist() == outcome.frame["segment_id"].to_list() == list(range(10))
    spelled = {"".join(map(letter, nodes)) for nodes in turns[["from_node", "via_node", "to_node"]].to_numpy()}
    assert "BEF" in spelled
    assert "FEB" not in spelled


def test_a_file_from_the_first_release_is_read(xml):
    layer = segment_layer(load(xml)).drop(columns=["no_stopping", "banned_at"]).assign(roadeta_format=1)
    layer.loc[0, "road_class"] = "motorway"
    assert np.flatnonzero(load(layer).no_stopping).tolist() == [0]


def test_edits_made_in_a_gis_are_honoured(xml):
    network = load(xml)
    layer = segment_layer(network)
    layer.loc[segment(network, "AB"), "speed_kmh"] = 11
    redrawn = segment(network, "BCG")
    layer.loc[redrawn, "geometry"] = shapely.segmentize(layer.geometry[redrawn], 0.001)
    edited = load(layer.drop(segment(network, "FE")).iloc[::-1].to_crs(3857))
    assert edited.speed_kmh[edited.key == network.key[segment(network, "AB")]] == 11
    assert np.diff(edited.shape_ptr).max() > 3
    assert edited.segment_count == 9
    assert edited.turn_legal.all()
    assert edited.key[edited.ban_segment].tolist() == network.key[network.ban_segment].tolist()


@pytest.mark.parametrize(
    ("column", "value"), [("speed_kmh", 0), ("road_class", "lane"), ("key", None), ("geometry", None)]
)
def test_a_broken_edit_is_refused(xml, column, value):
    layer = segment_layer(load(xml))
    layer.loc[2, column] = value
    with pytest.raises(InputError, match=f"Row 3 .* {column}"):
        load(layer)


def test_an_unknown_ending_is_refused_and_nothing_is_written(xml, tmp_path):
    with pytest.raises(InputError, match=r"\.gpkg"):
        run_network(Settings(map=xml, out=tmp_path / "out.png"))
    assert not (tmp_path / "out.png").exists()


def test_the_map_is_not_overwritten(xml, tmp_path):
    run_network(Settings(map=xml, out=tmp_path / "out.gpkg"))
    with pytest.raises(InputError, match="the map itself"):
        run_network(Settings(map=tmp_path / "out.gpkg", out=tmp_path / "out.gpkg"))
