import numpy as np
import pytest

from roadeta.core.status import Status
from roadeta.roads.routing import planner as planner_module
from tests.ascii_map import segment
from tests.roads.routing.drawn_town import ONE_WAY, PRIVATE, Town

LADDER = """
    A-1-B-2-C-3-D
    |   |   |   |
    E-4-F-5-G-6-H
"""
RUNGS = {name: {} for name in ["AB", "BC", "CD", "EF", "FG", "GH", "AE", "BF", "CG", "DH"]}


def test_a_route_runs_from_point_to_point():
    town = Town(LADDER, RUNGS)
    assert town.route("2", "3").startswith("BCD")
    assert town.distance_m("2", "3") == pytest.approx(200, abs=1)


def test_a_banned_turn_is_avoided():
    assert "BCG" in Town(LADDER, RUNGS | {"BF": PRIVATE}).route("2", "6")
    assert "BCG" not in Town(LADDER, RUNGS, restrictions=[("no_right_turn", "BC", "C", "CG")]).route("2", "6")


def test_a_ban_via_a_way_binds_only_the_whole_sequence():
    town = Town(LADDER, RUNGS, restrictions=[("no_straight_on", "AB", "BC", "CD")])
    assert "ABCD" not in town.route("1", "3")
    assert town.route("1", "2").endswith("ABC")
    assert town.route("2", "3").startswith("BCD")


def test_a_private_road_is_no_short_cut():
    assert "BFGC" in Town(LADDER, RUNGS | {"BC": PRIVATE}).route("1", "3")


def test_a_private_road_serves_either_end():
    town = Town(LADDER, RUNGS | {"BC": PRIVATE})
    assert town.distance_m("1", "2") == pytest.approx(200, abs=1)
    assert town.distance_m("2", "3") == pytest.approx(200, abs=1)


def test_a_yard_behind_a_private_drive_is_reached():
    town = Town("A-1-B---C-2-D", {"AB": {}, "BC": PRIVATE, "CD": {}})
    assert town.route("1", "2") == "ABCD"


def test_a_u_turn_is_made_only_if_it_saves_its_penalty():
    drawing = """
        A-1-B-C-------E
            |  \\      |
            2   F-----G
            D
    """
    ways = {"AB": ONE_WAY, "BC": {}, "BD": {}, "CEGFC": {}}
    banned = [("no_right_turn", "AB", "B", "BD")]
    patient, hasty = (Town(drawing, ways, restrictions=banned, u_turn_s=seconds) for seconds in (600, 0))
    assert "G" in patient.route("1", "2")
    assert hasty.route("1", "2") == "ABCBD"


def test_equal_ends_give_zero_distance():
    town = Town(LADDER, RUNGS | {"BC": ONE_WAY})
    for mark in "12BF":
        assert town.plan(mark, mark).status[0] == Status.OK
        assert town.distance_m(mark, mark) == 0


BLOCK = """
    A-12--------3-B
    |             |
    D-------------C
"""


def test_a_trip_along_one_segment_has_one_step():
    town = Town(BLOCK, {"AB": ONE_WAY, "BCDA": ONE_WAY}, grid_m=20)
    assert town.distance_m("1", "3") == pytest.approx(200, abs=1)
    assert len(town.plan("1", "3").paths.segment) == 1


def test_a_destination_behind_on_a_one_way_means_driving_round():
    town = Town(BLOCK, {"AB": ONE_WAY, "BCDA": ONE_WAY}, grid_m=20, snap_window_m=25)
    assert town.distance_m("3", "1") == pytest.approx(640 - 200, abs=2)


def test_a_destination_within_gps_noise_behind_is_the_same_place():
    paths = Town(BLOCK, {"AB": ONE_WAY, "BCDA": ONE_WAY}, grid_m=20, snap_s_per_m=1).plan("2", "1").paths
    assert len(paths.segment) == 1
    assert paths.start[0] == paths.end[0]


def test_no_queries_give_no_routes():
    routes = Town(LADDER, RUNGS).planner.plan(*np.empty((4, 0)))
    assert (len(routes.status), routes.paths.ptr.tolist()) == (0, [0])


def test_blocks_on_several_threads_give_the_same_routes(monkeypatch):
    town = Town(LADDER, RUNGS)
    ends = np.array([[*a, *b] for a in town.at.values() for b in town.at.values()]).T
    whole = town.planner.plan(*ends)
    monkeypatch.setattr(planner_module, "BLOCK_ROUTES", 7)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert town.planner.plan(*ends).paths.to_frame().equals(whole.paths.to_frame())


def test_a_start_at_a_junction_makes_no_turn_there():
    town = Town(LADDER, RUNGS)
    end_s = np.where(np.arange(town.network.segment_count) == segment(town.network, "FB"), 0, 100.0)
    town.planner = town.router.planner(town.network.free_flow_s, town.router.default_turn_cost, end_s)
    assert town.route("B", "2") == "BC"
