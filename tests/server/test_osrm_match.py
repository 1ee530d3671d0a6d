import numpy as np
import polars as pl
import pytest
import shapely

from tests.server.osrm_calls import ask, ends, refusal, route

START = 1_717_738_800  # 07:40 on the town's test day
DEGREE_M = 111_195


@pytest.fixture(scope="module")
def driven(client, predictor, morning):
    longest = morning.row(predictor.score(morning)["distance_m"].arg_max(), named=True)
    return route(client, ends(longest), overview="full", geometries="geojson", annotations="nodes")


def trace_along(driven, step_m, noise_m=4):
    """Positions, with exact ends, and times at 10 m/s."""
    count = int(driven["distance"] / step_m)
    line = shapely.LineString(driven["geometry"]["coordinates"])
    places = shapely.get_coordinates(line.interpolate(np.linspace(0, 1, count), normalized=True))
    places[1:-1] += np.random.default_rng(0).normal(0, noise_m / DEGREE_M, (count - 2, 2))
    return places.round(6), START + np.arange(count) * step_m // 10


def listed(values):
    return ";".join(map(str, values))


@pytest.mark.parametrize(("step_m", "is_timed"), [(150, True), (150, False), (10, True)])
def test_a_noisy_trace_gives_the_roads_that_it_drove(client, driven, step_m, is_timed):
    places, at = trace_along(driven, step_m)
    answer = ask(client, "match", places, **{"timestamps": listed(at)} if is_timed else {})
    (matching,) = answer["matchings"]
    assert matching["distance"] == pytest.approx(driven["distance"], abs=25)
    assert matching["confidence"] > 0.8
    assert [point["waypoint_index"] for point in answer["tracepoints"]] == [*range(len(places))]
    assert max(point["distance"] for point in answer["tracepoints"]) < 25
    assert len(matching["legs"]) == len(places) - 1
    assert sum(leg["duration"] for leg in matching["legs"]) == pytest.approx(matching["duration"], abs=0.5)


def test_a_matching_is_timed_as_a_given_route_from_its_first_timestamp(client, predictor, town, driven):
    places, at = trace_along(driven, 150)
    options = {"overview": "full", "geometries": "polyline6", "vehicle_type": "truck"}
    (matching,) = ask(client, "match", places, timestamps=listed(at), **options)["matchings"]
    query = pl.DataFrame({"id": 1, "polyline": matching["geometry"], "depart_at": START, "vehicle_type": "truck"})
    eta = predictor.score(query, live=town.live)
    assert [matching["duration"], matching["p90_s"]] == pytest.approx([eta["mean_s"][0], eta["p90_s"][0]], abs=0.1)


def test_a_silence_splits_a_trace_and_a_spike_is_null(client, driven):
    places, at = trace_along(driven, 50)
    at[10:] += 3600
    places[4] += 0.1
    answer = ask(client, "match", places, timestamps=listed(at))
    numbers = [point and point["matchings_index"] for point in answer["tracepoints"]]
    assert numbers == [0] * 4 + [None] + [0] * 5 + [1] * (len(places) - 10)
    assert refusal(client, "match", places, timestamps=listed(at), waypoints=f"0;{len(at) - 1}")[0] == "NoMatch"


def test_waypoints_and_tidy_make_fewer_legs(client, driven):
    places, at = trace_along(driven, 10)
    answer = ask(client, "match", places, waypoints=f"0;{len(at) - 1}", annotations="nodes", steps="true")
    (leg,) = answer["matchings"][0]["legs"]
    assert leg["annotation"]["nodes"][2:-2] == driven["legs"][0]["annotation"]["nodes"][2:-2]
    assert [point["waypoint_index"] for point in answer["tracepoints"]] == [0, *[None] * (len(at) - 2), 1]

    tidy = ask(client, "match", places, timestamps=listed(at), tidy="true")
    assert len(tidy["matchings"][0]["legs"]) + 1 == sum(map(bool, tidy["tracepoints"])) < len(at)


def test_a_fix_with_a_large_radius_is_looked_for_farther_off(client, trained):
    network = trained.network
    point = network.shape_lat.argmax()
    on_road = np.array([network.shape_lon[point], network.shape_lat[point]])
    places = [on_road + np.array([0, 80 / DEGREE_M]), on_road - np.array([0, 0.003])]
    places[1] = ask(client, "nearest", places[1:])["waypoints"][0]["location"]
    assert refusal(client, "match", places, radiuses="5;40")[0] == "NoMatch"
    assert ask(client, "match", places, radiuses="40;")["tracepoints"][0]["distance"] >= 79
