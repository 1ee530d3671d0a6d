import pytest

from tests.ascii_map import ascii_network, banned

CROSS = """
      N
      |
    W-X-E
      |
      S
"""
ARMS = ["WX", "XE", "NX", "XS"]
LADDER = """
    A-B-C
      |
      M-Z
      |
    D-E-F
"""


def cross(*restrictions, ways=ARMS, **roads):
    return ascii_network(CROSS, ways, restrictions=restrictions, roads=roads)


def test_a_no_restriction_bans_one_turn():
    assert banned(cross(("no_left_turn", "WX", "X", "NX"))) == {"WXN"}


def test_an_only_restriction_bans_every_other_turn():
    assert banned(cross(("only_straight_on", "WX", "X", "XE"))) == {"WXN", "WXS", "WXW"}


def test_a_u_turn_ban_on_a_way_that_runs_through_leaves_straight_on():
    assert banned(cross(("no_u_turn", "WXE", "X", "WXE"), ways=["WXE", "NXS"])) == {"WXW", "EXE"}


def test_the_rule_names_the_turn_where_ways_run_through_the_junction():
    assert banned(cross(("no_left_turn", "WX", "X", "NXS"), ways=["WX", "XE", "NXS"])) == {"WXN"}


def test_a_restriction_holds_where_only_two_ways_meet():
    assert banned(cross(("no_left_turn", "WX", "X", "NX"), ways=["WX", "NX"])) == {"WXN"}


def test_a_restriction_follows_its_ways_into_merged_segments():
    network = ascii_network(
        "A-B-C-D\n\n    E", ["AB", "BC", "CD", "CE"], restrictions=[("no_right_turn", "BC", "C", "CE")]
    )
    assert banned(network) == {"ABCE"}


@pytest.mark.parametrize(
    ("tags", "bound"),
    [
        ({"restriction": "no_left_turn", "except": "bicycle"}, {"car", "taxi", "truck"}),
        ({"restriction": "no_left_turn", "except": "bicycle; psv"}, {"car", "truck"}),
        ({"restriction:hgv": "no_left_turn"}, {"truck"}),
        ({"type": "restriction:hgv", "restriction": "no_left_turn"}, {"truck"}),
        ({"restriction:conditional": "no_left_turn @ (07:00-09:00)"}, set()),
        ({"restriction": "no_left_turn", "hour_on": "7", "hour_off": "9"}, set()),
        ({"restriction": "no_left_turn_on_red"}, set()),
    ],
)
def test_a_restriction_binds_only_the_vehicles_that_it_is_for(tags, bound):
    vehicles = ("car", "taxi", "truck")
    assert {vehicle for vehicle in vehicles if banned(cross((tags, "WX", "X", "NX"), vehicle=vehicle))} == bound


@pytest.mark.parametrize("restriction", [("only_left_turn", "WX", "X", "gone"), ("only_left_turn", "WX", "E", "NX")])
def test_a_broken_restriction_bans_nothing_and_is_counted(restriction):
    network = cross(restriction)
    assert banned(network) == set()
    assert network.dropped == {"restrictions: their ways are missing or allow no such turn": 1}


@pytest.mark.parametrize("via", [["BME"], ["BM", "EM"]])
def test_a_via_way_bans_the_whole_sequence_and_none_of_its_turns(via):
    network = ascii_network(LADDER, ["AB", "BC", "DE", "EF", "MZ", *via], restrictions=[("no_u_turn", "AB", via, "DE")])
    assert banned(network) == {"ABMED"}


def test_an_only_restriction_via_a_way_bans_every_way_of_leaving_it():
    ways = ["AB", "BC", "DE", "EF", "MZ", "BME"]
    network = ascii_network(LADDER, ways, restrictions=[("only_left_turn", "AB", "BME", "EF")])
    assert banned(network) == {"ABA", "ABC", "ABMB", "ABMZ", "ABMEM", "ABMED"}
