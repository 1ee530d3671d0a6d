import geopandas
import polars as pl
import pytest
import shapely

from roadeta import InputError
from tests.tables.reading import NOON, POINTS, read, saved

TRACES = pl.DataFrame({"TRIP_ID": ["a"], "TIMESTAMP": NOON, "POLYLINE": "[[13,52],[13.1,52],[13.2,52.5]]"})


def test_each_dropped_row_is_counted_once_by_its_reason():
    points = pl.DataFrame(
        {
            "vehicle_id": ["a", "a", "a", None, "a"],
            "timestamp": [NOON, None, NOON, NOON, NOON],
            "lat": [52, None, 91, 52, 52],
            "lon": 13,
            "known_at": [None, None, None, None, "later"],
        }
    )
    table = read(points)
    assert table.frame.height == 1
    assert table.dropped == {"points: no valid time": 2, "points: no valid coordinates": 1, "points: no vehicle": 1}


def test_a_table_with_no_usable_row_says_why():
    with pytest.raises(InputError, match=r"2 with no valid coordinates.*swapped"):
        read(POINTS.with_columns(lat=-122.4))


def test_an_arrival_or_minutes_give_a_duration():
    trips = pl.DataFrame({"nodes": "1 2", "depart_at": NOON, "arrive_at": [NOON + 90, None, NOON - 1]})
    table = read(trips.with_columns(duration_min=pl.Series([None, 2, None])), "trips")
    assert table.frame["duration_s"].to_list() == [90, 120]
    assert table.dropped == {"trips: no duration": 1}


def test_miles_become_kilometres_and_rows_without_vehicles_go():
    feed = pl.DataFrame({"timestamp": NOON, "link_id": 1.0, "Speed (mph)": 50, "vehicles": [3, 0]})
    assert read(feed, "feed").frame.select("link_id", "speed_kmh").rows() == [("1", pytest.approx(80.4672))]


def test_a_trace_in_a_cell_is_a_trip_or_its_points():
    assert read(TRACES, "trips", sample_interval_s=15).frame["duration_s"].item() == 30
    points = read(TRACES, "points", sample_interval_s=15).frame
    assert points.select("vehicle_id", "timestamp", "lat", "lon").row(2) == ("a", NOON + 30, 52.5, 13.2)


@pytest.mark.parametrize("kind", ["points", "trips"])
def test_a_trace_without_its_interval_is_refused_with_the_setting(kind):
    with pytest.raises(InputError, match="sample_interval_s"):
        read(TRACES, kind)


def test_an_unreadable_service_time_is_not_taken_as_none():
    stops = pl.DataFrame({"route_id": 1, "sequence": [1, 2], "lat": 1, "lon": 1, "depart_at": NOON})
    frame = read(stops.with_columns(service_s=pl.Series([None, "a while"])), "route_stops").frame
    assert frame["bad_time"].to_list() == [False, True]


def test_fixes_that_the_tracker_calls_invalid_are_dropped():
    table = read(pl.concat([POINTS, POINTS]).with_columns(valid=pl.Series(["1", "0", "false", None])))
    assert (table.frame.height, table.dropped) == (2, {"points: marked as invalid": 2})


@pytest.mark.parametrize(
    "times", [f"{NOON:.0f},{NOON + 7:.0f}", [NOON, NOON + 7], "['2024-05-31 14:03:00', '2024-05-31T12:03:07Z']"]
)
def test_a_line_with_a_list_of_its_times_is_its_points(times):
    lines = ["LINESTRING(13 52, 14 53)", "LINESTRING(1 2, 3 4, 5 6)"]
    table = read(pl.DataFrame({"id": [7, 8], "geom": lines, "timestamp": [times, times]}))
    assert table.frame.select("trip_id", "timestamp", "lat").rows() == [("7", NOON, 52), ("7", NOON + 7, 53)]
    assert table.dropped == {"points: no valid time": 3}


def test_a_trip_with_one_date_may_pass_midnight_and_a_clock_change():
    trips = {"date": ["2024-05-31", "2024-03-30", "2024-05-31"], "start_time": ["23:55", "23:00", "10:00"]}
    table = read(pl.DataFrame(trips | {"end_time": ["00:05", "04:00", "09:00"], "nodes": "1 2"}), "trips")
    assert (table.frame["duration_s"].to_list(), table.dropped.total()) == ([600, 4 * 3600], 1)


@pytest.mark.parametrize(("interval_s", "delay_s"), [(60, 0), (300, 0), (900, 900), (3600, 3600)])
def test_a_slow_feed_is_known_an_interval_late_even_as_one_file_for_each_time(interval_s, delay_s):
    snapshots = [
        pl.DataFrame({"timestamp": [NOON + n * interval_s, NOON + n * interval_s + 20], "link_id": [1, 2], "kmh": 30})
        for n in (0, 9, 1, 2)
    ]
    feed = read(snapshots, "feed").frame
    assert set(feed.get_column("known_at", default=feed["timestamp"]) - feed["timestamp"]) == {delay_s}
    stated = read(snapshots, "feed", columns={"timestamp": "timestamp", "known_at": "timestamp"}).frame
    assert stated["known_at"].equals(stated["timestamp"])


AREA = shapely.box(13, 52, 13.5, 52.5)
CLOSURES = f"""geometry,link_id,from_node,to_node,start_at,end_at,speed_kmh
"{AREA.wkt}",,,,2024-05-31 14:03,,
,7.0,,,,2024-05-31T12:03Z,10 km/h
,,1,2,,,0
"""


def test_closures_always_have_every_column(tmp_path):
    frame = read(saved(tmp_path, CLOSURES), "closures").frame
    assert frame.rows() == [
        ("1", AREA.wkb, None, None, None, NOON, None, None),
        ("2", None, "7", None, None, None, NOON, 10),
        ("3", None, None, 1, 2, None, None, None),
    ]
    empties = [pl.DataFrame(), saved(tmp_path, "link_id\n", "b.csv"), saved(tmp_path, "[]", "c.json")]
    for source in [*empties, pl.DataFrame({"id": [5], "link_id": 1})]:
        assert read(source, "closures").frame.schema == frame.schema
    with pytest.raises(InputError, match="is empty"):
        read(saved(tmp_path, ""), "closures")


def test_a_closure_may_be_a_layer_or_geojson_in_a_row(tmp_path):
    geopandas.GeoDataFrame(geometry=[AREA], crs=4326).to_crs(3857).to_file(tmp_path / "a.gpkg")
    for source in (tmp_path / "a.gpkg", pl.DataFrame([{"geometry": AREA.__geo_interface__}])):
        assert shapely.from_wkb(read(source, "closures").frame["geometry"].item()).equals_exact(AREA, 1e-9)


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("14:03,", "25:03,", "'2024-05-31 25:03' in data row 1"),
        ("10 km/h", "slow", "'slow' in data row 2"),
        ("POLYGON", "POLY", "'POLY "),
        ("13.5 52,", "4e5 52,", "'POLYGON "),
        (",1,2,", ",1,,", "'3' names no road"),
        ("14:03,", "14:03,2024-05-31 14:00", "'1' does not end after"),
    ],
)
def test_a_closure_that_cannot_be_read_is_refused_and_never_dropped(tmp_path, good, bad, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, CLOSURES.replace(good, bad)), "closures")


def test_a_road_that_is_slowed_to_next_to_nothing_is_shut():
    rows = pl.DataFrame({"link_id": ["a", "b", "c"], "speed_kmh": [0.0, 1e-300, 0.5]})
    assert read(rows, "closures").frame["speed_kmh"].to_list() == [None, None, 0.5]
