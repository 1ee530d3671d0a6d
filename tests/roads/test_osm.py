import bz2
import gzip
import re

import osmium
import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network
from tests.ascii_map import banned, write_osm


@pytest.fixture
def xml(tmp_path):
    ban = ("no_right_turn", "AB", "B", "BD")
    return write_osm(tmp_path / "map.osm", "A-B-C\n\n  D", ["AB", "BC", "BD"], restrictions=[ban])


def load(path, content=None):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_network(Settings(map=path))


def as_pbf(xml):
    with osmium.SimpleWriter(xml.with_suffix(".pbf"), overwrite=True) as writer:
        osmium.apply(xml, writer)
    return xml.with_suffix(".pbf").read_bytes()


def test_every_encoding_gives_the_same_network_whatever_the_file_is_called(xml, tmp_path):
    text = xml.read_bytes()
    encodings = {
        "a.osm.pbf": as_pbf(xml),
        "a.osm.gz": gzip.compress(text),
        "a.OSM.BZ2": bz2.compress(text),
        "map": text,
        "unpacked.osm.gz": text,
        "Straße [1].xml": b"\xef\xbb\xbf" + text,
    }
    networks = [load(tmp_path / name, content) for name, content in encodings.items()]
    assert {network.fingerprint for network in networks} == {load(xml).fingerprint}
    assert banned(networks[0]) == {"ABD"}


def test_nodes_may_come_last_unsorted_and_twice(xml, tmp_path):
    text = xml.read_text()
    nodes, ways = re.findall("<node [^>]*>", text), re.findall("<way .*?</way>", text)
    shuffled = re.sub("<node [^>]*>", "", text).replace("</osm>", "".join(ways + nodes[::-1] + nodes) + "</osm>")
    assert load(tmp_path / "overpass.osm", shuffled).fingerprint == load(xml).fingerprint


def test_positions_may_be_written_in_the_ways(xml, tmp_path):
    text = xml.read_text()
    for node, position in re.findall(r'<node id="(\d+)"([^>]*)/>', text):
        text = text.replace(f'<nd ref="{node}"', f'<nd ref="{node}"{position}')
    assert load(tmp_path / "geom.osm", re.sub("<node [^>]*>", "", text)).fingerprint == load(xml).fingerprint


def test_an_editor_s_negative_ids_are_kept(xml, tmp_path):
    drawn = load(tmp_path / "josm.osm", re.sub(r'(id|ref)="', r'\1="-', xml.read_text()))
    assert sorted(-drawn.from_node) == sorted(load(xml).from_node)
    assert (~drawn.turn_legal).sum() == 1


@pytest.mark.parametrize("encode", [as_pbf, lambda xml: xml.read_bytes(), lambda xml: gzip.compress(xml.read_bytes())])
def test_a_file_that_was_cut_short_is_refused(xml, tmp_path, encode):
    with pytest.raises(InputError, match=r"cut\.osm"):
        load(tmp_path / "cut.osm", encode(xml)[:-30])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("<html>Too many requests</html>", "Too many requests"),
        ('<osm version="0.6"></osm>', "no road"),
        ('<osm version="0.6"><way id="1"><nd ref="1"/><tag k="highway" v="steps"/></way></osm>', "1 ways: not for"),
        ('<osm version="0.6"><way id="1"><nd ref="1"/><tag k="highway" v="trunk"/></way></osm>', "nodes are missing"),
    ],
)
def test_a_file_without_roads_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path / "map.osm", content)
