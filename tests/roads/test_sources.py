import os
from pathlib import Path

import geopandas
import pytest
import shapely

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings, home
from roadeta.roads.place import place_at
from roadeta.roads.sources import load_network
from tests.ascii_map import write_osm


def cached():
    return list((home() / "cache" / "networks").iterdir())


def test_the_cache_goes_by_content_and_settings(tmp_path):
    first = write_osm(tmp_path / "first.osm", "A-B", ["AB"])
    load_network(Settings(map=first))
    written = cached()[0].stat().st_ino
    load_network(Settings(map=write_osm(tmp_path / "copy.osm", "A-B", ["AB"])))
    assert [folder.stat().st_ino for folder in cached()] == [written]
    load_network(Settings(map=first, roads={"height_m": 3}))
    assert len(cached()) == 2
    assert load_network(Settings(map=write_osm(first, "A-B", {"AB": {"oneway": "yes"}}))).segment_count == 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("arrays.npz", lambda whole: whole[:4]),
        ("network.json", lambda whole: b"{}"),
        ("network.json", lambda whole: whole.replace(b"52.", b"12.")),
        (".checksums.json", lambda whole: b"[1]"),
    ],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, name, damage):
    settings = Settings(map=write_osm(tmp_path / "map.osm", "A-B", ["AB"]))
    centre = load_network(settings).centre
    whole = (file := cached()[0] / name).read_bytes()
    file.write_bytes(damage(whole))
    assert load_network(settings).centre == centre
    assert len(file.read_bytes()) == len(whole)


@pytest.mark.parametrize("name", ["links.gpkg", "links.parquet"])
def test_a_gis_layer_of_links_is_a_map(tmp_path, name):
    line = shapely.LineString([(13.4, 52.5), (13.401, 52.501), (13.402, 52.5)])
    layer = geopandas.GeoDataFrame({"link_id": ["a"], "from_node": 1, "to_node": 2}, geometry=[line], crs=4326)
    layer = layer.to_crs(25833)
    (layer.to_file if name.endswith("gpkg") else layer.to_parquet)(tmp_path / name)
    assert load_network(Settings(map=tmp_path / name)).shape_lat == pytest.approx([52.5, 52.501, 52.5])


@pytest.mark.parametrize("content", [b"SQLite format 3\0 and no more", b"PAR1 and no more"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_layer_is_refused(tmp_path, content):
    path = tmp_path / ("map.parquet" if content.startswith(b"PAR1") else "map.gpkg")
    path.write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        load_network(Settings(map=path))


@pytest.mark.parametrize(
    ("given", "message"),
    [({}, "exactly one"), ({"map": "a.osm", "place": "Porto"}, "exactly one"), ({"map": "a.osm"}, "No such file")],
)
def test_one_map_that_exists_is_required(given, message):
    with pytest.raises(InputError, match=message):
        load_network(Settings(**given))


def test_a_map_of_a_continent_is_refused_before_it_is_read(tmp_path):
    path = write_osm(tmp_path / "europe.osm", "A-B", ["AB"])
    os.truncate(path, 30 * 10**9)
    with pytest.raises(InputError, match="osmium extract"):
        load_network(Settings(map=path))


@pytest.mark.skipif("ROADETA_DATA" not in os.environ, reason="ROADETA_DATA does not name the real data")
@pytest.mark.parametrize(
    ("name", "country"),
    [
        ("liechtenstein.osm.pbf", "LI"),
        ("monaco.osm.gz", "MC"),
        ("north-bayreuth.osm.gz", "DE"),
        ("piedmont_ca.graphml", "US"),
    ],
)
def test_real_maps_build(name, country):
    network = load_network(Settings(map=Path(os.environ["ROADETA_DATA"], "maps", name)))
    assert place_at(*network.centre)[0] == country
    assert len(set(network.key)) == network.segment_count > 500
