import numpy as np
import pytest

from roadeta.core.status import Status
from tests.ascii_map import segment
from tests.roads.routing.drawn_town import ONE_WAY, Town

DIVIDED = """
    A------------------------------B
    |    1                    2    |
    |    3                    4    |
    D------------------------------C
"""
CARRIAGEWAYS = {"AB": ONE_WAY, "BC": ONE_WAY | {"highway": "service"}, "CD": ONE_WAY, "DA": {"highway": "service"}}


def test_a_noisy_end_takes_the_carriageway_that_leads_its_way():
    town = Town(DIVIDED, CARRIAGEWAYS, grid_m=8, snap_s_per_m=2)
    assert town.distance_m("3", "2") == pytest.approx(21 * 8, abs=1)
    assert town.plan("3", "2").snap_m[0] == pytest.approx(16, abs=0.1)


def test_an_end_does_not_move_to_a_farther_road_to_save_a_few_metres():
    town = Town("1A\n B-C\n", {"AB": {}, "BC": {}}, grid_m=20)
    assert town.distance_m("A", "C") == pytest.approx(60, abs=1)


def test_an_end_cost_steers_ends_off_a_road():
    drawing = "A-----------B\n  1       2\n\nC-----------D"
    town = Town(drawing, {"AB": {"highway": "primary"}, "ACDB": {}}, grid_m=10)
    upper = [segment(town.network, name) for name in ("AB", "BA")]
    assert town.plan("1", "2").paths.segment[0] in upper
    end_s = np.zeros(town.network.segment_count, np.float32)
    end_s[upper] = 120
    town.planner = town.router.planner(town.network.free_flow_s, town.router.default_turn_cost, end_s)
    assert not np.isin(town.plan("1", "2").paths.segment, upper).any()


def test_a_heading_outweighs_the_nearer_carriageway_and_the_shorter_way():
    town = Town(DIVIDED, CARRIAGEWAYS, grid_m=8)
    assert town.route("1", "2", under_way=True, heading=90) == "AB"
    assert town.route("1", "2", under_way=True, heading=265).startswith("CD")


def test_an_end_in_the_middle_of_a_block_takes_the_side_that_is_nearest_to_drive():
    town = Town(
        "A" + "-" * 28 + "B\n" + "\n" * 13 + " " * 15 + "1\n" + "\n" * 14 + "C" + " " * 28 + "D",
        {"CA": {}, "AB": {"highway": "primary"}, "BD": {}, "DC": {"highway": "primary"}},
        grid_m=10,
    )
    assert town.distance_m("C", "1") < 170


BYPASS = """
    A-1-------2-B
    |           |
    C-3-------4-D
"""


@pytest.mark.parametrize("tags", [{"highway": "motorway"}, {"highway": "motorway_link"}, {"tunnel": "yes"}])
def test_an_end_keeps_off_a_road_where_nobody_can_stop(tags):
    town = Town(BYPASS, {"AB": tags, "ACDB": {}})
    assert town.route("1", "2") == "ACDB" and town.plan("1", "2").snap_m[0] == pytest.approx(100, abs=1)
    assert town.route("1", "4", under_way=True, heading=90).startswith("AB")
    assert Town(BYPASS, {"AB": tags, "ACDB": {}}, grid_m=200).route("1", "2") == "AB"  # nothing else is near


OUTSKIRTS = """
    G-1-2-H

    A---B-3-C-4-5-X
    |   |   |
    D-6-E---F
"""
OUTSKIRT_WAYS = {"GH": {}, "ABC": {}, "DEF": {}, "AD": {}, "BE": {}, "CF": {}, "CX": ONE_WAY}


@pytest.fixture(scope="module")
def outskirts():
    return Town(OUTSKIRTS, OUTSKIRT_WAYS)


@pytest.mark.parametrize("ends", ["16", "61", "46"])
def test_an_end_that_leads_nowhere_moves_to_the_nearest_road_that_does(outskirts, ends):
    routes = outskirts.plan(*ends)
    assert routes.status[0] == Status.OK
    assert routes.snap_m[0] == pytest.approx(100, abs=1)


@pytest.mark.parametrize("ends", ["12", "64", "45"])
def test_an_end_stays_on_an_island_or_dead_end_if_a_route_exists(outskirts, ends):
    assert outskirts.plan(*ends).snap_m[0] < 1


def test_ends_on_parts_too_far_apart_have_no_route():
    routes = Town(OUTSKIRTS, OUTSKIRT_WAYS, max_snap_m=80).plan("1", "6")
    assert (routes.status[0], len(routes.paths.segment)) == (Status.NO_ROUTE, 0)
    assert np.isnan(routes.snap_m[0])


def test_a_bus_lane_is_never_snapped_to():
    town = Town("A-1-B\n|   |\nC-2-D", {"AB": {"access": "no", "bus": "yes"}, "ACDB": {}})
    assert town.network.closed.any()
    assert not town.network.closed[town.plan("1", "1").paths.segment].any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("end", [0, 2])
@pytest.mark.parametrize(
    ("point", "status"),
    [
        ((52.6, 13.4), Status.OFF_MAP),
        ((13.4, 52.5), Status.OFF_MAP),
        ((-52.5, -166.6), Status.OFF_MAP),
        ((np.nan, 13.4), Status.BAD_COORDINATES),
        ((52.5, np.inf), Status.BAD_COORDINATES),
        ((52.5, 373.4), Status.BAD_COORDINATES),
        ((-122.4, 37.8), Status.BAD_COORDINATES),
    ],
)
def test_a_bad_end_gets_its_status_and_spares_the_other_rows(outskirts, end, point, status):
    ends = np.array([[*outskirts.at["3"], *outskirts.at["6"]]] * 3)
    ends[1, end : end + 2] = point
    routes = outskirts.planner.plan(*ends.T)
    assert routes.status.tolist() == [Status.OK, status, Status.OK]
    assert (np.diff(routes.paths.ptr) > 0).tolist() == [True, False, True]
