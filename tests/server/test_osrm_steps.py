import numpy as np
import pytest

from roadeta.core.paths import Paths
from roadeta.server.osrm.line import Line, encode_polyline
from roadeta.server.osrm.steps import steps_of
from tests.ascii_map import ascii_network, segment
from tests.polylines import encode

ONE_WAY = {"oneway": "yes"}
TOWN = """
        E   H
A---B---C---D
    |   |   |
    F   G   I
"""
STREETS = {"ABC": {"name": "Ash"}, "CD": {"name": "Birch"}, "ECG": {"name": "Cedar"}, "BF": {}, "HDI": {"name": "Elm"}}


def line_along(network, nodes, start=0.5, end=0.5):
    segments = np.array([*dict.fromkeys(segment(network, nodes[at : at + 2]) for at in range(len(nodes) - 1))])
    path = Paths(np.array([0, len(segments)]), segments, np.float32([start]), np.float32([end]))
    return Line.of(network, path, np.ones(len(segments)), 60)


def told(network, nodes):
    steps = steps_of(network, line_along(network, nodes), "polyline")[1:-1]
    return [(step["maneuver"]["type"], step["maneuver"]["modifier"], step["name"]) for step in steps]


@pytest.fixture(scope="module")
def streets():
    return ascii_network(TOWN, STREETS)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("ABC", []),
        ("ABF", [("turn", "right", "")]),
        ("BCE", [("turn", "left", "Cedar")]),
        ("BCDI", [("new name", "straight", "Birch"), ("end of road", "right", "Elm")]),
        ("BCB", [("continue", "uturn", "Ash")]),
    ],
)
def test_a_driver_is_told_of_turns_and_new_names_alone(streets, nodes, expected):
    assert told(streets, nodes) == expected


def test_an_intersection_lists_its_roads_clockwise_and_which_may_be_entered():
    network = ascii_network(TOWN, STREETS | {"ECG": ONE_WAY})
    depart, turn, _ = steps_of(network, line_along(network, "ABCG"), "geojson")
    (crossing,) = turn["intersections"]
    assert (crossing["bearings"], crossing["in"], crossing["out"]) == ([0, 90, 180, 270], 3, 2)
    assert crossing["entry"][:3] == [False, True, True]
    assert (turn["maneuver"]["bearing_before"], turn["maneuver"]["bearing_after"]) == (90, 180)
    assert (len(depart["intersections"]), depart["distance"]) == (2, pytest.approx(600, abs=1))


def test_ramps_forks_and_merges_have_their_sides():
    drawing = """
                                    G
    A-----B-----------C-----D
               E                    H
               F
    """
    motorway, ramp = {"highway": "motorway"}, {"highway": "motorway_link"} | ONE_WAY
    network = ascii_network(
        drawing, {"ABCD": motorway, "BE": ramp, "EC": ramp, "EF": {}, "DG": motorway, "DH": motorway}
    )
    assert [each[:2] for each in told(network, "ABECDG")] == [
        ("off ramp", "slight right"),
        ("merge", "slight left"),
        ("fork", "slight left"),
    ]
    assert told(network, "FEC")[0][0] == "on ramp"


def test_a_roundabout_counts_the_exits_that_can_be_taken():
    drawing = """
        N
        d
    W a   c E
        b
        S
    """
    ways = {"abcda": {"junction": "roundabout"}, "Wa": {}, "Sb": ONE_WAY, "cE": {}, "dN": {"name": "North"}}
    network = ascii_network(drawing, ways, grid_m=20)
    _, enter, leave, _ = steps_of(network, line_along(network, "WabcdN"), "polyline")
    assert (enter["maneuver"]["type"], enter["maneuver"]["exit"], enter["name"]) == ("roundabout", 2, "North")
    assert leave["maneuver"]["type"] == "exit roundabout"
    assert "exit" not in steps_of(network, line_along(network, "Wabc"), "polyline")[1]["maneuver"]


def test_a_line_that_ends_at_a_junction_takes_no_turn_there(streets):
    line = line_along(streets, "ABF", end=0)
    assert [step["maneuver"]["type"] for step in steps_of(streets, line, "polyline")] == ["depart", "arrive"]
    assert line.seconds.sum() == pytest.approx(60)


@pytest.mark.parametrize("digits", [5, 6])
def test_polylines_are_right_all_over_the_world(digits):
    positions = np.random.default_rng(0).uniform(-1, 1, (50, 2)) * [180, 90]
    positions = np.vstack([positions, [[180, 90], [-180, -90], [-180, -90], [0, 0]]])
    assert encode_polyline(positions, digits) == encode(*positions.T[::-1], digits)
