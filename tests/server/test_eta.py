from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import polars as pl
import pytest

from tests.server.conftest import CLOCK, as_json

TIMES = ["eta_s", "mean_s", "p10_s", "p90_s", "distance_m"]


def assert_same(answers, expected, columns=TIMES):
    assert [*answers[0]] == expected.columns
    for name in columns:
        assert [answer[name] for answer in answers] == pytest.approx(expected[name].to_list(), abs=0.01)


@pytest.fixture(scope="module")
def query(morning):
    return as_json(morning.drop("depart_at"))[0]


def test_queries_get_the_rows_of_score(client, predictor, town, morning):
    answers = client.sent("POST", "/eta", as_json(morning), quantile=0.95, lead=10)
    assert_same(answers, predictor.score(morning, live=town.live, quantile=0.95, lead=10), [*TIMES, "id", "p95_s"])
    assert [datetime.fromisoformat(answer["depart_at"]) for answer in answers] == morning["depart_at"].to_list()


def test_vehicles_under_way_get_the_rows_of_score(client, predictor, town, morning):
    under_way = morning.with_columns(en_route=True, heading=90, vehicle_id=pl.lit("V001"))
    assert_same(client.sent("POST", "/eta", as_json(under_way)), predictor.score(under_way, live=town.live))


def test_stops_get_the_rows_of_score(client, predictor, town, morning):
    stops = morning.head(4).select("depart_at", "vehicle_type", lat="dest_lat", lon="dest_lon", id=pl.lit("door"))
    stops = stops.with_row_index("sequence").with_columns(route_id=pl.lit("007"), service_s=60)
    assert_same(client.sent("POST", "/eta", as_json(stops)), predictor.score(stops, live=town.live), [*TIMES, "id"])


def test_now_is_the_servers_and_is_the_default(client, query):
    answers = client.sent("POST", "/eta", [query, query | {"depart_at": "now"}])
    assert answers[0] == pytest.approx(answers[1])
    assert answers[0]["depart_at"].startswith(CLOCK[:-2].replace(" ", "T"))


def test_the_path_and_the_parts_come_in_each_row(client, query):
    (answer,) = client.sent("POST", "/eta", [query], geometry="true", explain="true")
    assert answer["geometry"].startswith("LINESTRING (10.")
    assert sum(part["mean_s"] for part in answer["explain"]) == pytest.approx(answer["mean_s"], abs=0.1)


@pytest.mark.parametrize(
    ("bad", "status"),
    [
        ({"origin_lat": "north"}, "bad_coordinates"),
        ({"origin_lat": {"deep": [1]}}, "bad_coordinates"),
        ({"origin_lat": 10**40}, "bad_coordinates"),
        ({"origin_lat": 0}, "off_map"),
        ({"depart_at": "soon"}, "bad_time"),
        ({"depart_at": "01/02/2024 08:00"}, "unreadable"),
    ],
)
def test_one_bad_row_never_fails_the_rest(client, morning, bad, status):
    rows = as_json(morning.head(3).with_columns(pl.col("depart_at").dt.to_string("%F %R")))
    first, *rest = client.sent("POST", "/eta", [rows[0] | bad | {"id": "bad"}, *rows])
    assert (first["id"], first["status"]) == ("bad", status)
    assert rest == client.sent("POST", "/eta", rows)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/eta", "[", "not JSON"),
        ("/eta", '"queries.csv"', "JSON list"),
        ("/eta", '[{"origin_lat": 1}]', "lacks the column origin_lon"),
        ("/eta", '[{"nodes": [1, 2]}]', "?attribute=vehicle_type=VALUE"),
        ("/eta?quantile=2", "[]", "quantile"),
        ("/eta?live=fixes.csv", "[]", "no parameter 'live'"),
        ("/eta?explain=parts.csv", "[]", "true or false"),
        ("/matrix", '{"places": "places.csv"}', "JSON list"),
        ("/matrix", '{"places": [[10.1, 52.6]]}', "list of objects"),
        ("/matrix", '{"places": [{"lat": 1, "lon": 1}], "at": "soon"}', "not a time"),
        ("/live", '[{"lat": 1, "lon": 1}]', "lacks the column timestamp"),
        ("/live", '[{"lat": 1, "lon": 1, "timestamp": 1717740000}]', "vehicle_id"),
        ("/live?source=../up", "[]", "source"),
    ],
)
def test_a_refusal_names_its_cause(client, path, body, cause):
    response = client.post(path, data=body)
    assert response.status_code == 400
    assert cause in response.json()["message"]


def test_callers_at_once_each_get_their_own_answer(client, morning):
    rows = [[row] for row in as_json(morning)]
    with ThreadPoolExecutor(10) as pool:
        together = [answer for (answer,) in pool.map(lambda row: client.sent("POST", "/eta", row), rows)]
    assert [answer["id"] for answer in together] == morning["id"].to_list()
    assert [answer["eta_s"] for answer in together] == pytest.approx(client.etas(as_json(morning)), abs=0.01)


def test_a_matrix_has_the_rows_of_matrix(client, predictor, town):
    places, times = pl.read_parquet(town.places), ["2024-06-07 07:30", "2024-06-07 07:45"]
    body = {"places": as_json(places), "to": as_json(places.head(3)), "at": times}
    expected = predictor.matrix(places, to=places.head(3), at=times, live=town.live, attribute="vehicle_type=truck")
    answers = client.sent("POST", "/matrix", body, vehicle_type="truck")
    assert_same(answers, expected, ["from_id", "to_id", "mean_s", "distance_m"])
    assert answers[0]["at"] == "2024-06-07T07:30:00+02:00"
