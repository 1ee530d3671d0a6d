from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import requests
import shapely

from tests.polylines import encode
from tests.server.osrm_calls import AT, ask, degrees_apart, ends, origins, refusal, route, url

FIELDS = {"duration": "mean_s", "eta_s": "eta_s", "p10_s": "p10_s", "p90_s": "p90_s", "distance": "distance_m"}


@pytest.fixture(scope="module")
def longest(predictor, morning):
    return morning[predictor.score(morning)["distance_m"].arg_max()]


@pytest.fixture(scope="module")
def pair(longest):
    return ends(longest.row(0, named=True))


def assert_as_scored(found, eta):
    assert [found[name] for name in FIELDS] == pytest.approx([eta[name] for name in FIELDS.values()], abs=0.06)


def test_concurrent_routes_each_get_the_row_of_score_and_a_bad_one_fails_alone(client, predictor, town, morning):
    paths = [
        url("route", ends(row), depart_at=row["depart_at"].isoformat(), vehicle_type=row["vehicle_type"], steps=steps)
        for row, steps in zip(morning.iter_rows(named=True), ["true", "false"] * 10, strict=False)
    ]
    paths.insert(3, url("route", [origins(morning)[0], (0, 0)]))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: requests.get(client.url + path, proxies={"http": ""}).json(), paths))
    assert answers.pop(3)["message"].startswith("Could not find a matching segment for coordinate 1")
    etas = predictor.score(morning, live=town.live)
    assert etas["mean_s"].to_list() != predictor.score(morning)["mean_s"].to_list()
    for answer, eta in zip(answers, etas.iter_rows(named=True), strict=True):
        assert_as_scored(answer["routes"][0], eta)


def test_the_defaults_are_now_and_the_commonest_attributes(client, trained, pair):
    now = client.get("/ready").json()["now"]
    stated = route(client, pair, depart_at=now, **trained.default_attributes)["duration"]
    assert ask(client, "route", pair)["routes"][0]["duration"] == pytest.approx(stated, rel=0.01)
    assert route(client, pair, depart_at="now")["duration"] == pytest.approx(stated, rel=0.01)


def test_a_vehicle_under_way_gets_the_row_of_score(client, predictor, town, longest, pair):
    query = longest.with_columns(en_route=True, depart_at=pl.lit(AT), vehicle_type=pl.lit("car"))
    found = route(client, pair, en_route="true", vehicle_type="car")
    assert_as_scored(found, predictor.score(query, live=town.live).row(0, named=True))


def test_via_points_are_timed_as_stops(client, predictor, town, morning):
    places = origins(morning)[:4]
    stops = pl.DataFrame(places, ["lon", "lat"]).with_row_index("sequence")
    stops = stops.with_columns(route_id=1, depart_at=pl.lit(AT), vehicle_type=pl.lit("truck"))
    etas, found = predictor.score(stops, live=town.live), route(client, places, vehicle_type="truck")
    assert_as_scored(found, etas.row(-1, named=True))
    assert [leg["duration"] for leg in found["legs"]] == pytest.approx(np.diff(etas["mean_s"]), abs=0.02)

    merged = route(client, places, vehicle_type="truck", waypoints="0;2;3", steps="true")
    assert [leg["duration"] for leg in merged["legs"]] == pytest.approx(np.diff(etas["mean_s"][[0, 2, 3]]), abs=0.02)
    assert [step["maneuver"]["type"] for step in merged["legs"][0]["steps"]].count("arrive") == 1


def test_each_geometry_is_the_line_that_was_timed(client, predictor, town, longest, pair):
    query = longest.with_columns(depart_at=pl.lit(AT))
    timed = shapely.from_wkb(predictor.score(query, live=town.live, geometry=True)["geometry"][0])
    answer = ask(client, "route", pair, depart_at=AT, overview="full", geometries="geojson")
    full = np.array(answer["routes"][0]["geometry"]["coordinates"])
    assert shapely.LineString(full).hausdorff_distance(timed) < 1e-6
    assert [waypoint["location"] for waypoint in answer["waypoints"]] == pytest.approx(full[[0, -1]], abs=2e-6)
    assert route(client, pair, overview="full", geometries="polyline6")["geometry"] == encode(*full.T[::-1], 6)
    assert len(route(client, pair, overview="full")["geometry"]) == pytest.approx(len(encode(*full.T[::-1], 5)), abs=2)

    simplified = route(client, pair, geometries="geojson")["geometry"]["coordinates"]
    assert len(simplified) < len(full)
    assert shapely.LineString(simplified).hausdorff_distance(timed) < 1e-4
    assert "geometry" not in route(client, pair, overview="false")


def test_steps_and_annotations_add_up_to_their_legs(client, trained, morning):
    found = route(client, origins(morning)[:3], steps="true", annotations="true", overview="full", geometries="geojson")
    for leg in found["legs"]:
        steps, annotation = leg["steps"], leg["annotation"]
        for name in ("duration", "distance"):
            assert sum(step[name] for step in steps) == pytest.approx(leg[name], abs=0.11)
            assert sum(annotation[name]) == pytest.approx(leg[name], abs=0.11)
        assert [steps[0]["maneuver"]["type"], steps[-1]["maneuver"]["type"]] == ["depart", "arrive"]
        assert all(step["geometry"]["coordinates"][0] == step["maneuver"]["location"] for step in steps)
        assert {*leg["summary"].split(", ")} <= {step["name"] for step in steps} <= {*trained.network.name}
        assert len(annotation["nodes"]) == len(annotation["speed"]) + 1
    assert sum(len(leg["annotation"]["speed"]) for leg in found["legs"]) + 1 == len(found["geometry"]["coordinates"])


def test_the_nodes_are_a_route_that_score_reads(client, predictor, pair):
    (leg,) = route(client, pair, annotations="nodes")["legs"]
    assert [*leg["annotation"]] == ["nodes"]
    query = pl.DataFrame({"id": 1, "nodes": [leg["annotation"]["nodes"]], "depart_at": AT, "vehicle_type": "car"})
    assert 0 <= predictor.score(query)["distance_m"][0] - leg["distance"] < 600


def test_coordinates_may_be_a_polyline(client, pair):
    rounded = np.round(pair, 5)
    expected = route(client, rounded)
    for name, digits in ("polyline", 5), ("polyline6", 6):
        assert route(client, requests.utils.quote(f"{name}({encode(*rounded.T[::-1], digits)}).json")) == expected


def courses(found):
    """The bearings at the start of each leg, and at the end of the last."""
    starts = [leg["steps"][0]["maneuver"]["bearing_after"] for leg in found["legs"]]
    return np.array([*starts, found["legs"][-1]["steps"][-1]["maneuver"]["bearing_before"]])


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("bearing", [0, 90, 180, 270])
def test_bearings_hold_at_every_coordinate(client, morning, count, bearing):
    found = route(client, origins(morning)[:count], steps="true", bearings=";".join([f"{bearing},40"] * count))
    assert degrees_apart(courses(found), bearing).max() <= 40


def test_one_place_may_be_left_one_way_and_reached_the_other(client, pair):
    found = route(client, [pair[0], pair[0]], steps="true", bearings="90,80;270,80")
    assert found["distance"] > 0
    assert degrees_apart(courses(found), np.array([90, 270])).max() <= 80


def test_a_radius_bounds_the_distance_to_the_road(client, pair):
    aside = [pair[0], (pair[1][0] + 0.0004, pair[1][1] + 0.0003)]
    away_m = ask(client, "nearest", aside[1:])["waypoints"][0]["distance"]
    assert ask(client, "route", aside, radiuses=f";{away_m + 0.1}")["waypoints"][1]["distance"] <= away_m + 0.1
    code, message = refusal(client, "route", aside, radiuses=f"unlimited;{away_m - 0.1}")
    assert (code, message.split(".")[0][-1]) == ("NoSegment", "1")
    assert route(client, aside, radiuses="35000;35000") == route(client, aside)


def test_a_route_to_its_own_start_takes_no_time(client, pair):
    found = route(client, [pair[0]] * 2, steps="true", annotations="true")
    assert (found["duration"], found["distance"], len(found["legs"][0]["steps"])) == (0, 0, 2)


def test_waypoints_and_their_hints_can_be_left_out(client, pair):
    assert "waypoints" not in ask(client, "route", pair, skip_waypoints="true")
    assert "hint" not in ask(client, "route", pair, generate_hints="false")["waypoints"][0]
