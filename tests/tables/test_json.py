import json

import polars as pl
import pytest
from google.protobuf.json_format import ParseDict
from google.transit.gtfs_realtime_pb2 import FeedMessage

from roadeta import InputError
from roadeta.tables import text
from tests.tables.reading import NOON, POINTS, is_the_points, read, saved

ROWS = POINTS.rows()
ENTITIES = [
    {"id": "e", "vehicle": {"vehicle": {"id": id_}, "timestamp": int(at), "position": {"latitude": y, "longitude": x}}}
    for id_, at, y, x in ROWS
]
GTFS = {"header": {"gtfs_realtime_version": "2.0", "timestamp": int(NOON) + 999}, "entity": ENTITIES}
DOCUMENTS = {
    "GTFS-realtime": GTFS,
    "a wrapper with a time of its own": {
        "timestamp": NOON + 999,
        "errors": [{"code": 1}],
        "result": [{"device": {"id": id_}, "id": 5, "dateTime": at, "lat": y, "lng": x} for id_, at, y, x in ROWS],
    },
    "fixes inside vehicles": {
        "data": [{"id": id_, "gps": [{"time": at, "lat": y, "lon": x}]} for id_, at, y, x in ROWS]
    },
    "dotted keys": [
        {"ident": id_, "server.timestamp": at + 9, "timestamp": at, "position.latitude": y, "position.longitude": x}
        for id_, at, y, x in ROWS
    ],
    "GeoJSON points": [
        {"courier": id_, "ts": at, "location": {"type": "Point", "coordinates": [x, y]}} for id_, at, y, x in ROWS
    ],
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("form", DOCUMENTS)
def test_nested_and_wrapped_records_give_the_same_rows(tmp_path, form, indent):
    assert is_the_points(saved(tmp_path, json.dumps(DOCUMENTS[form], indent=indent) + "\n", "a.json"))


def test_nested_records_may_be_lines_a_frame_or_protobuf(tmp_path):
    assert is_the_points(saved(tmp_path, "\n".join(map(json.dumps, ENTITIES)), "a.jsonl"))
    assert is_the_points(pl.DataFrame(ENTITIES))
    (tmp_path / "a.pb").write_bytes(ParseDict(GTFS, FeedMessage()).SerializeToString())
    assert is_the_points(tmp_path / "a.pb")


def test_two_lists_that_fit_are_refused_until_one_is_picked(tmp_path):
    path = saved(tmp_path, json.dumps({"vans": POINTS.to_dicts(), "cars": POINTS[:1].to_dicts()}), "a.json")
    with pytest.raises(InputError, match=r"vans, cars.*sheet=NAME"):
        read(path)
    assert is_the_points(path, sheet="vans")


def test_a_last_line_that_is_still_being_written_is_counted_and_a_broken_one_quoted(tmp_path):
    table = read(saved(tmp_path, POINTS.write_ndjson() + '{"lat": 5', "a.jsonl"))
    assert (table.frame.height, table.dropped.total()) == (2, 1)
    with pytest.raises(InputError, match='"lat": 5\' is not JSON'):
        read(saved(tmp_path, POINTS.write_ndjson() + '{"lat": 5\n', "a.jsonl"))


def test_json_keys_that_first_appear_late_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARS", 10)
    lines = '{"id": 1, "depart_at": 1e9, "nodes": [1]}\n\n{"id": "b", "depart_at": 1e9, "links": ["x"]}\n'
    frame = read(saved(tmp_path, lines, "a.jsonl"), "queries").frame
    assert frame.select("id", "nodes", "links").rows() == [("1", [1], None), ("b", None, ["x"])]


def test_the_nan_that_python_writes_in_json_is_null(tmp_path):
    path = saved(tmp_path, '{"id": "NaN", "lat": NaN, "lon": -Infinity}\n', "a.jsonl")
    assert read(path, "places").frame.select("id", "lat", "lon").rows() == [("NaN", None, None)]
