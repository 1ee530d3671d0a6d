import polars as pl
import pytest
import shapely

from tests.tables.reading import column, queries, read

POSITIONS = [[13.0, 52.0], [13.5, 52.25], [14.0, 53.0]]
LINE = shapely.LineString(POSITIONS)
SPELLINGS = {
    "wkt": LINE.wkt,
    "ewkt": f"SRID=4326;{LINE.wkt}",
    "wkb": LINE.wkb,
    "hex": LINE.wkb_hex,
    "geojson": shapely.to_geojson(LINE),
    "geojson object": {"type": "LineString", "coordinates": POSITIONS},
    "json list": str(POSITIONS),
    "tuples": str(list(map(tuple, POSITIONS))),
    "list": POSITIONS,
    "list with heights": [[*position, 30.0] for position in POSITIONS],
    "wkt with heights": shapely.force_3d(LINE).wkt,
    "parts": shapely.MultiLineString([POSITIONS[:2], POSITIONS[1:]]).wkt,
    "shapely": LINE,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_the_same_line(spelling):
    assert column("geometry", pl.Series([SPELLINGS[spelling], None])) == [POSITIONS, None]


def test_what_is_no_line_is_null():
    cells = ["LINESTRING (1", "POLYGON ((0 0, 1 0, 1 1, 0 0))", "MULTILINESTRING ((0 0, 1 1), (2 2, 3 3))", "[1,", "01"]
    assert column("geometry", cells) == [None] * 5
    assert column("geometry", [[13.0, 52.0, 14.0, 53.0]]) == [None]


def test_a_polyline_column_of_coordinates_is_a_geometry():
    frame = read(queries(polyline=["[]", str(POSITIONS)]), "queries").frame
    assert "polyline" not in frame
    assert frame["geometry"].to_list() == [[], POSITIONS]


def test_an_encoded_polyline_stays_even_if_it_starts_with_a_bracket():
    assert column("polyline", ["[[_p~iF~ps|U", "\\@]"]) == ["[[_p~iF~ps|U", "\\@]"]
