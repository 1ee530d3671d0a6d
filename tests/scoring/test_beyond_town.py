"""A model of a small town, asked about the roads around it that its fleet never drove."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from roadeta.core.settings import Settings
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.scoring.predictor import Predictor
from roadeta.training.stages import fit_model
from roadeta.workflows.observe import observe_days
from tests.ascii_map import node_id, positions, write_osm
from tests.quick import QUICK

# Blocks are 400 m. A ferry leaves from A, and a motorway of 40 km from F.
DRAWING = f"""
    Z  A-a-B-b-C
       |   |   |
       c   d   e
       |   |   |
       D-f-E-g-F{"-" * 400}M
"""
WAYS = {name: {} for name in ("AaB", "BbC", "DfEgF", "AcD", "BdE", "CeF")} | {
    "ZA": {"route": "ferry", "duration": "00:20"},
    "FM": {"highway": "motorway", "maxspeed": 120},
}
NO_RIGHT_TURN = ({"restriction:conditional": "no_right_turn @ (Mo-Fr 07:00-09:00)"}, "AaB", "B", "BdE")
SPOTS = positions(DRAWING)
MONDAY = datetime(2024, 10, 7, tzinfo=UTC).timestamp() - 7200  # at midnight in Berlin


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    """Trips take twice as long from seven until nine."""
    folder, rng = tmp_path_factory.mktemp("beyond"), np.random.default_rng(0)
    streets = np.array([SPOTS[name] for name in "abcdefg"])
    ends = streets[rng.integers(7, size=(3000, 2))]
    at = MONDAY + rng.uniform(0, 5 * 86_400, 3000)
    metres = (np.abs(ends[:, 0] - ends[:, 1]) * [111_195, 67_690]).sum(1)
    seconds = (20 + metres / 6) * np.where((at - MONDAY) % 86_400 // 3600 // 2 == 4, 2, 1) * rng.lognormal(0, 0.1, 3000)
    trips = pl.DataFrame(ends.reshape(-1, 4), ["origin_lat", "origin_lon", "dest_lat", "dest_lon"], orient="row")
    trips = trips.with_columns(depart_at=at, duration_s=seconds).filter(metres > 0)
    osm = write_osm(folder / "map.osm", DRAWING, WAYS, restrictions=[NO_RIGHT_TURN])
    settings = Settings(map=osm, trips=trips, **QUICK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(folder))
        router = Router.build(network := load_network(settings), settings.routing)
        return Predictor(fit_model(observe_days(settings, network, router)[0], network, router, settings).model)


def along(predictor, nodes, *times):
    route = [node_id(name) for name in nodes]
    return predictor.score(pl.DataFrame({"id": times, "nodes": [route] * len(times), "depart_at": times}))


def between(predictor, origin, destination, *times):
    ends = dict(
        zip(["origin_lat", "origin_lon", "dest_lat", "dest_lon"], SPOTS[origin] + SPOTS[destination], strict=True)
    )
    return predictor.score(pl.DataFrame({"id": times, "depart_at": times, **ends}))


def test_the_towns_rush_hour_stays_in_town(predictor):
    times = "2024-10-14 08:45", "2024-10-14 13:00"
    rush_s, quiet_s = between(predictor, "c", "e", *times)["eta_s"]
    assert rush_s > 1.3 * quiet_s
    motorway = along(predictor, "FM", *times)
    assert (3.6 * motorway["distance_m"] / motorway["eta_s"]).is_between(95, 120).all()
    assert motorway["eta_s"][0] == pytest.approx(motorway["eta_s"][1], rel=0.01)


def test_a_route_that_was_never_driven_says_so(predictor):
    assert "never driven" in along(predictor, "FM", "2024-10-14 13:00")["notes"][0]
    assert between(predictor, "c", "e", "2024-10-14 13:00")["notes"][0] is None


def test_a_ferry_takes_its_duration(predictor):
    assert along(predictor, "AZ", "2024-10-14 08:45", "2024-10-14 13:00")["mean_s"].is_between(1200, 1260).all()


def test_a_timed_ban_binds_a_route_that_gets_there_in_its_hours(predictor):
    times = "06:55:00", "06:59:55", "08:00:00", "08:59:55", "09:05:00"
    found = between(predictor, "a", "d", *(f"2024-10-14 {time}" for time in times), "2024-10-13 08:00")
    assert (found["distance_m"] > 450).to_list() == [False, True, True, False, False, False]


@pytest.mark.parametrize(("at", "is_banned"), [("2024-10-14 08:00", True), ("2024-10-14 12:00", False)])
def test_a_timed_ban_binds_a_matrix(predictor, at, is_banned):
    places = pl.DataFrame([(name, *SPOTS[name]) for name in "ad"], ["id", "lat", "lon"], orient="row")
    assert (predictor.matrix(places, at=at)["distance_m"][1] > 450) == is_banned
