import polars as pl
import pytest

from roadeta import InputError
from tests.tables.reading import NOON, POINTS, read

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
