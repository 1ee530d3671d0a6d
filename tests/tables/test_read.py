import os
from pathlib import Path

import polars as pl
import pytest

from roadeta import InputError
from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings
from roadeta.tables.read import detect_kind, read_chunks, read_table
from roadeta.tables.sample import take_sample
from tests.tables.reading import CSV, NOON, POINTS, ZONE, queries, read, saved


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_chunks_are_bounded_in_order_and_add_up_to_the_table(tmp_path, ending):
    frame = queries(
        id=[f"{n:03}" for n in range(25)], nodes=["1 2"] * 25, depart_at=["2024-05-31 08:00"] * 24 + ["soon"]
    )
    getattr(frame, f"write_{ending}")(path := tmp_path / f"a.{ending}")
    chunks = list(read_chunks(path, "queries", Settings(), ZONE, rows=10))
    assert [chunk.frame.height for chunk in chunks] == [10, 10, 5]
    assert pl.concat(chunk.frame for chunk in chunks).equals(read(path, "queries").frame)
    assert chunks[0].frame["id"][7] == "007"
    assert "'soon' in data row 25" in chunks[2].notes[0]


def test_ids_keep_their_type():
    assert read(queries(id=pl.Series([7], dtype=pl.UInt8)), "queries").frame["id"].dtype == pl.UInt8


def test_rows_dropped_before_the_first_usable_one_are_counted_once():
    points = pl.concat([POINTS.with_columns(lat=None), POINTS], how="vertical_relaxed")
    chunks = read_chunks(points, "points", Settings(), ZONE, rows=1)
    assert sum(chunk.dropped.total() for chunk in chunks) == 2


def test_each_file_without_ids_is_its_own_vehicle(tmp_path):
    for name in ("a/may.csv", "b/may.csv", "b/cab7.csv"):
        saved(tmp_path, CSV.replace("vehicle_id", "unused"), name)
    vehicles = read(tmp_path).frame["vehicle_id"].unique()
    assert len(vehicles) == 3
    assert "cab7" in vehicles


def test_folders_give_the_columns_in_their_names(tmp_path):
    for name in ("vehicle_id=V%201/day=1/a.csv", "vehicle_id=V%201/day=2/a.csv", "vehicle_id=007/kind=van/a.csv"):
        saved(tmp_path, CSV.replace("vehicle_id", "unused"), name)
    frame = read(tmp_path, attributes=["kind"]).frame
    assert frame["vehicle_id"].to_list() == ["007"] * 2 + ["V 1"] * 4
    assert frame[attribute_column("kind")].to_list() == ["van"] * 2 + [None] * 4


@pytest.mark.parametrize("bad", ["", "\n", "<html>Sign in</html>", "timestamp,lat\n1717156980,52\n"])
def test_bad_logs_among_good_ones_are_set_aside_named_and_counted(tmp_path, bad):
    first, _, last = (saved(tmp_path, text, f"{n}.csv") for n, text in enumerate([bad, CSV, bad]))
    table = read(tmp_path)
    assert table.frame.select(POINTS.columns).equals(POINTS)
    assert [str(file) in note for file, note in zip([first, last], table.notes, strict=True)] == [True, True]
    assert (detect_kind(tmp_path, Settings()), detect_kind(first, Settings(), default="feed")) == ("points", "feed")
    assert take_sample(tmp_path, "points", Settings(), ZONE).columns["lat"] == "lat"
    with pytest.raises(InputError, match=r"0\.csv"):
        read([first, last])


def test_a_doubt_or_a_file_of_questions_is_never_set_aside(tmp_path):
    good = saved(tmp_path, CSV, "a.csv")
    with pytest.raises(InputError, match="date_order"):
        read([good, saved(tmp_path, CSV.replace("2024-05-31", "01/02/2024"), "b.csv")])
    with pytest.raises(InputError, match=r"a\.csv lacks"):
        read([saved(tmp_path, "id,lat,lon\n1,2,3\n", "c.csv"), good], "places")


def test_a_file_that_is_named_twice_is_read_once(tmp_path):
    assert read([saved(tmp_path, CSV), tmp_path]).frame.height == 2


def test_an_empty_table_can_be_allowed():
    frame = read_table(POINTS.clear(), "points", Settings(), ZONE, allow_empty=True).frame
    assert dict(frame.schema) == dict(POINTS.schema)


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("points", "device_id,time,latitude,longitude,speed_kmh"),
        ("points", "trip_id,timestamp,geometry"),
        ("trips", "id,depart_at,nodes,duration_s"),
        ("trips", "vehicle_id,timestamp,geometry,duration_s"),
        ("feed", "timestamp,link_id,speed_kmh"),
        ("feed", "timestamp,from_node,to_node,travel_time_s,geometry"),
    ],
)
def test_live_data_is_told_apart_by_its_columns(tmp_path, kind, columns):
    assert detect_kind(saved(tmp_path, f"A title\n{columns}\n"), Settings()) == kind


def test_stops_are_told_from_queries():
    stops = pl.DataFrame({"route_id": [1], "sequence": 1, "lat": 1, "lon": 1, "depart_at": NOON})
    kinds = [detect_kind(frame, Settings(), ("queries", "route_stops")) for frame in (queries(id=[1]), stops)]
    assert kinds == ["queries", "route_stops"]


@pytest.mark.skipif("ROADETA_DATA" not in os.environ, reason="needs the real data in ROADETA_DATA")
def test_files_as_their_publishers_saved_them_need_one_setting():
    raw = Path(os.environ["ROADETA_DATA"], "raw")
    assert read(raw / "new_abboip.txt", columns="lat,lon,occupied,timestamp").frame.height == 23_495
    assert read(raw / "porto_taxi_1000.csv", "trips", sample_interval_s=15).frame.height == 991
