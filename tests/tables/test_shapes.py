import polars as pl
import pytest
import shapely

from roadeta import InputError
from tests.tables.reading import NOON, POINTS, column, queries, read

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


BERLIN = (52.4, 13.3)


@pytest.mark.parametrize("cell", ["POINT({} {})", "{}, {}", "({},{})", "[{}, {}]"])
@pytest.mark.parametrize("position", [(52.5, 13.25), (13.25, 52.5)])
def test_the_map_settles_the_order_of_a_position_in_one_cell(cell, position):
    points = pl.DataFrame({"timestamp": [NOON], "position": cell.format(*position)})
    assert read(points, centre=BERLIN).frame.select("lat", "lon").row(0) == (52.5, 13.25)
    ends = pl.DataFrame({"id": [1], "depart_at": NOON, "origin": cell.format(*position), "dest": [list(position)]})
    assert read(ends, "queries", centre=BERLIN).frame.select("origin_lat", "dest_lon").row(0) == (52.5, 13.25)


def test_a_question_just_off_the_map_is_not_mirrored_onto_it():
    alexandria = pl.DataFrame({"id": [1], "geometry": "POINT(29.95 31.2)"})
    assert read(alexandria, "places", centre=(30.05, 31.25)).frame["lat"].item() == 31.2


@pytest.mark.parametrize("scale", [1e6, 1e7, 2**31 / 180])
def test_the_map_settles_the_scale_of_degrees(scale):
    table = read(POINTS[:1].with_columns((pl.col("lat", "lon") * scale).cast(int)), centre=BERLIN)
    assert table.frame.select("lat", "lon").row(0) == pytest.approx((52.5, 13.25))
    assert "degrees ×" in table.notes[0]


def test_projected_metres_are_not_taken_for_scaled_degrees():
    with pytest.raises(InputError, match="in degrees"):
        read(POINTS.with_columns(lat=5_820_000, lon=390_000), centre=BERLIN)
