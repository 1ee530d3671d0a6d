import pytest

from tests.ascii_map import ascii_network, banned
from tests.roads.test_rules import BOTH, kept, road

TRUCK = {"vehicle": "truck", "height_m": 4, "width_m": 2.5, "length_m": 12, "weight_t": 18}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"maxweightrating": "7.5"}, set()),
        ({"maxweight:hgv": "3 st"}, set()),
        ({"maxweightrating:hgv": "12"}, set()),
        ({"maxweightrating:goods": "7.5"}, set()),
        ({"maxwidth": "2.2"}, set()),
        ({"maxlength": "30'"}, set()),
        ({"hgv:conditional": "no @ (weight>12)"}, set()),
        ({"maxheight:forward": "3.5"}, {"BA"}),
        ({"maxweight:hgv:backward": "12"}, {"AB"}),
        ({"maxweight": "7.5", "maxweight:hgv": "none"}, BOTH),
        ({"maxweight": "7.5", "maxweight:hgv": "26"}, BOTH),
        ({"maxweight:bus": "7.5"}, BOTH),
        ({"maxheight": "3", "maxweight:conditional": "none @ destination"}, set()),
    ],
)
def test_every_form_of_a_limit_binds_a_truck(tags, expected):
    assert kept(road(tags, **TRUCK)) == expected


def test_a_limit_for_trucks_does_not_bind_a_bus():
    assert kept(road({"maxweight:hgv": "7.5"}, vehicle="bus", weight_t=18)) == BOTH


@pytest.mark.parametrize(
    ("tags", "weight_t", "expected"),
    [
        ({"maxweight": "3.5"}, None, set()),
        ({"maxweight": "7.5"}, None, BOTH),
        ({"maxweight": "3.5"}, 3, BOTH),
        ({"maxweightrating": "3.5"}, 3, set()),
    ],
)
def test_a_truck_is_over_three_and_a_half_tonnes(tags, weight_t, expected):
    assert kept(road(tags, vehicle="truck", weight_t=weight_t)) == expected


@pytest.mark.parametrize(
    "tags",
    [
        {"maxweight": "7.5", "maxweight:conditional": "none @ destination"},
        {"maxweight": "7.5", "maxweight:conditional": "none @ (agricultural; delivery)"},
        {"maxweight": "7.5", "maxweight:destination": "none"},
        {"maxweightrating:hgv": "7.5", "maxweightrating:hgv:conditional": "none @ delivery"},
        {"hgv:conditional": "destination @ (weight>7.5)"},
    ],
)
def test_an_exception_for_destinations_lets_deliveries_in(tags):
    network = road(tags, **TRUCK)
    assert kept(network, network.end_only & ~network.closed) == BOTH
    assert not road(tags).end_only.any()


@pytest.mark.parametrize("key", ["maxheight", "maxheight:forward", "maxweight", "maxweightrating:hgv"])
def test_a_limit_on_a_bare_node_is_a_barrier(key):
    assert banned(ascii_network("A-B-C", ["ABC"], nodes={"B": {key: "3"}}, roads=TRUCK)) == {"ABC", "CBA"}
    assert ascii_network("A-B-C", ["ABC"], nodes={"B": {key: "3"}}).segment_count == 2
