import numpy as np
import polars as pl
import pytest
import shapely

from roadeta.roads.earth import distance_m
from tests.server.conftest import serving
from tests.server.osrm_calls import AT, ask, degrees_apart, origins, refusal, route


@pytest.fixture(scope="module")
def places(morning):
    return origins(morning)[:6]


def table(client, places, **options):
    return ask(client, "table", places, depart_at=AT, **options)


def test_a_table_is_the_matrix(client, predictor, town, places):
    frame = pl.DataFrame(places, ["lon", "lat"]).with_row_index("id")
    matrix = predictor.matrix(frame, at=AT, live=town.live, attribute="vehicle_type=truck")
    found = table(client, places, annotations="duration,distance", vehicle_type="truck")
    assert np.ravel(found["durations"]) == pytest.approx(matrix["mean_s"].to_numpy(), abs=0.01)
    assert np.ravel(found["distances"]) == pytest.approx(matrix["distance_m"].to_numpy(), abs=0.06)


def test_sources_and_destinations_choose_rows_and_columns(client, places):
    whole, part = table(client, places), table(client, places, sources="4;0;4", destinations="1;5", scale_factor=2)
    assert "distances" not in whole
    assert part["durations"] == pytest.approx(2 * np.array(whole["durations"])[np.ix_([4, 0, 4], [1, 5])], abs=0.02)
    assert part["sources"] == [whole["sources"][row] for row in (4, 0, 4)]
    assert "durations" not in table(client, places, annotations="distance", sources="all")


@pytest.mark.parametrize("options", [{"bearings": "180,45;0,45"}, {"en_route": "true"}])
def test_a_table_agrees_with_a_route_under_the_same_options(client, places, options):
    found = table(client, places[:2], sources=0, **options)["durations"][0][1]
    assert found != table(client, places[:2])["durations"][0][1]
    assert found == pytest.approx(route(client, places[:2], **options)["duration"], abs=0.05)


def test_a_place_off_the_map_is_named(client, places):
    code, message = refusal(client, "table", [*places[:2], (0, 0)])
    assert (code, message.split(".")[0]) == ("NoSegment", "Could not find a matching segment for coordinate 2")


def test_where_closures_leave_no_way_a_table_has_nulls_and_a_route_fails(trained):
    network = trained.network
    west, east = (int(pick(network.shape_lon)) for pick in (np.argmin, np.argmax))
    places = [(network.shape_lon[point], network.shape_lat[point]) for point in (west, east)]
    middle = network.centre[1]
    wall = shapely.box(middle - 0.003, network.shape_lat.min() - 0.01, middle + 0.003, network.shape_lat.max() + 0.01)
    with serving(trained, closures=pl.DataFrame({"geometry": [wall.wkt]})) as client:
        found = table(client, places, annotations="duration,distance")
        assert found["durations"] == found["distances"] == [[0, None], [None, 0]]
        assert refusal(client, "route", places)[0] == refusal(client, "route", [places[0], *places])[0] == "NoRoute"

        found = table(client, places, fallback_speed=10)
        assert found["fallback_speed_cells"] == [[0, 1], [1, 0]]
        assert found["durations"][0][1] == pytest.approx(distance_m(*places[0][::-1], *places[1][::-1]) / 10, abs=0.01)


def test_nearest_lists_each_road_once_by_distance(client, trained, places):
    found = ask(client, "nearest", places[:1], number=8)["waypoints"]
    away_m = [waypoint["distance"] for waypoint in found]
    assert (len({frozenset(waypoint["nodes"]) for waypoint in found}), sorted(away_m)) == (8, away_m)
    x, y = trained.network.project(*places[0][::-1])
    drawn = shapely.transform(
        trained.network.geometries(), lambda points: np.column_stack(trained.network.project(*points.T[::-1]))
    )
    assert away_m[0] == pytest.approx(shapely.distance(drawn, shapely.Point(x, y)).min(), abs=0.05)
    assert len(ask(client, "nearest", places[:1], number=8, radiuses=away_m[0] + 0.05)["waypoints"]) < 8


def test_nearest_keeps_to_a_bearing(client, trained, places):
    network = trained.network
    for waypoint in ask(client, "nearest", places[:1], number=3, bearings="270,30")["waypoints"]:
        start, end = (np.argmax(network.shape_node == node) for node in waypoint["nodes"])
        east, north = (values[end] - values[start] for values in (network.shape_x, network.shape_y))
        assert degrees_apart(np.degrees(np.arctan2(east, north)), 270) <= 31
