"""Closures on a drawn map: which roads they mean, and which way is planned then."""

import numpy as np
import polars as pl
import pytest
import shapely

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.matching.closures import match_closures
from roadeta.tables.read import read_table
from tests.ascii_map import node_id, spell
from tests.roads.routing.drawn_town import Town

DRAWING = """
            p   q
    A---B-1-2-3-4-----5-C---D
        |   s   r       |
        |               |
        E-------F-------G
                |
                H
"""
WAYS = {name: {} for name in ("AB", "BC", "CD", "BEF", "FGC", "FH")}


@pytest.fixture(scope="module")
def town():
    return Town(DRAWING, WAYS)


def drawn(town, marks, north_m=0):
    points = [(town.at[mark][1], town.at[mark][0] + north_m / 111_200) for mark in marks]
    return {"geometry": (shapely.Polygon if len(marks) == 4 else shapely.LineString)(points).wkt}


def closed(town, *rows):
    return match_closures(read_table(pl.DataFrame(rows), "closures", Settings(), "UTC").frame, town.network)


def stretches(town, *rows):
    found = closed(town, *rows)
    columns = zip(found.segment, found.start.round(2), found.end.round(2), strict=True)
    return {spell(town.network, segment): (start, end) for segment, start, end in columns}


@pytest.mark.parametrize("north_m", [0, 12])
def test_a_line_shuts_both_ways_of_its_road_and_no_side_street(town, north_m):
    assert stretches(town, drawn(town, "BC", north_m)) == {"BC": (0, 1), "CB": (0, 1)}


def test_a_line_that_overshoots_a_junction_spares_the_next_road(town):
    line = shapely.from_wkt(drawn(town, "BC")["geometry"])
    assert set(stretches(town, {"geometry": shapely.affinity.scale(line, 1.025).wkt})) == {"BC", "CB"}


@pytest.mark.parametrize("marks", ["24", "pqrs"])
def test_a_line_or_an_area_shuts_only_its_stretch(town, marks):
    assert stretches(town, drawn(town, marks)) == {"BC": (0.25, 0.5), "CB": (0.5, 0.75)}


def test_two_nodes_shut_one_way(town):
    assert stretches(town, {"from_node": node_id("C"), "to_node": node_id("B")}) == {"CB": (0, 1)}


@pytest.mark.parametrize(
    "row",
    [
        {"geometry": "LINESTRING (13 52, 13.001 52)"},
        {"geometry": "POLYGON ((52.5 13.4, 52.6 13.4, 52.6 13.5, 52.5 13.4))"},
        {"link_id": "7"},
        {"from_node": node_id("A"), "to_node": 1},
        {"from_node": node_id("B"), "to_node": node_id("B")},
    ],
)
def test_one_that_matches_no_road_is_named(town, row):
    with pytest.raises(InputError, match="No road matches the closure 'market'"):
        closed(town, {"id": "works", **drawn(town, "BC")}, {"id": "market", **row})


@pytest.mark.parametrize(
    ("ends", "route"),
    [
        ("AD", "BEFGC"),
        ("15", "CBEFGCB"),  # both are on the road, either side of the closure
        ("D1", "DCGFEBC"),
        ("A1", "ABC"),
        ("5D", "BCD"),
        ("A3", "ABC"),  # inside it
    ],
)
def test_the_planner_goes_round_the_stretch_and_not_round_its_whole_road(town, ends, route):
    network, router = town.network, town.router
    tolls = closed(town, drawn(town, "24")).tolls(network.free_flow_s)
    planner = router.planner(network.free_flow_s, router.default_turn_cost, None, tolls)
    paths = planner.plan(*np.array([[*town.at[ends[0]], *town.at[ends[1]]]]).T).paths
    assert route in spell(network, paths.segment)


@pytest.mark.parametrize(("speed_kmh", "goes_round"), [(25, False), (2, True)])
def test_a_slowed_road_is_left_only_if_that_is_quicker(town, speed_kmh, goes_round):
    network, router = town.network, town.router
    tolls = closed(town, {**drawn(town, "24"), "speed_kmh": speed_kmh}).tolls(network.free_flow_s)
    planner = router.planner(network.free_flow_s, router.default_turn_cost, None, tolls)
    paths = planner.plan(*np.array([[*town.at["A"], *town.at["D"]]]).T).paths
    assert ("F" in spell(network, paths.segment)) == goes_round
