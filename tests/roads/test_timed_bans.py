import numpy as np
import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.roads.export import segment_layer
from roadeta.roads.hours import from_row, write_hours
from roadeta.roads.network import Network
from roadeta.roads.sources import load_network
from roadeta.roads.timed_bans import TimedBans
from roadeta.workflows.network import network as run_network
from tests.ascii_map import ascii_network, banned, segment, segment_names, spell
from tests.roads.test_links import chain
from tests.roads.test_restrictions import LADDER, cross

PEAK = "Mo-Fr 07:00-09:00"
NIGHT = "Mo-Su 00:00-06:00,22:00-24:00"


def timed(network):
    """Each timed ban, spelled, and its hours."""
    bans = TimedBans.of(network)
    return {
        spell(network, [network.turn_from[turn], network.turn_to[turn]]): write_hours(from_row(bans.hours[schedule]))
        for turn, schedule in zip(bans.turn, bans.schedule, strict=True)
    }


def left_turn(tags, **roads):
    return cross((tags, "WX", "X", "NX"), **roads)


def street(tags, **roads):
    """A way from A to B with these tags, between plain ones."""
    return ascii_network("X-A-B-Y", {"XA": {}, "AB": tags, "BY": {}}, roads=roads)


@pytest.mark.parametrize(
    ("tags", "hours"),
    [
        ({"restriction:conditional": f"no_left_turn @ ({PEAK})"}, PEAK),
        ({"restriction:motorcar:conditional": f"no_left_turn@{PEAK}"}, PEAK),
        ({"restriction": "no_left_turn", "restriction:conditional": "none @ (06:00-22:00)"}, NIGHT),
        ({"restriction": "no_left_turn", "hour_on": "22", "hour_off": "6"}, NIGHT),
        ({"restriction": "no_left_turn", "day_on": "Monday", "day_off": "Fr", "hour_on": "7", "hour_off": "9"}, PEAK),
        ({"restriction": "no_left_turn", "day_on": "Sunday"}, "Su 00:00-24:00"),
        ({"restriction:conditional": "no_left_turn @ Sa; no_left_turn @ Su"}, "Sa-Su 00:00-24:00"),
    ],
)
def test_a_turn_is_banned_at_its_hours_only(tags, hours):
    network = left_turn(tags)
    assert (timed(network), banned(network)) == ({"WXN": hours}, set())


def test_a_timed_only_restriction_bans_the_other_turns():
    network = left_turn({"restriction:conditional": f"only_left_turn @ ({PEAK})"})
    assert timed(network) == dict.fromkeys(("WXE", "WXS", "WXW"), PEAK)
    assert TimedBans.of(network).hours.shape == (1, 2016)


@pytest.mark.parametrize(
    ("tags", "roads", "binds"),
    [
        ({"restriction:conditional": f"no_left_turn @ ({PEAK})", "except": "psv"}, {"vehicle": "taxi"}, False),
        ({"restriction:hgv:conditional": f"no_left_turn @ ({PEAK})"}, {}, False),
        ({"restriction:hgv:conditional": f"no_left_turn @ ({PEAK})"}, {"vehicle": "truck"}, True),
        ({"restriction:conditional": f"no_left_turn @ ({PEAK} AND weight>7.5)"}, {"weight_t": 7.5}, False),
        ({"restriction:conditional": f"no_left_turn @ ({PEAK}) AND (weight > 7.5 t)"}, {"weight_t": 8}, True),
    ],
)
def test_a_timed_restriction_binds_only_the_vehicles_that_it_is_for(tags, roads, binds):
    assert timed(left_turn(tags, **roads)) == ({"WXN": PEAK} if binds else {})


@pytest.mark.parametrize("condition", ["24/7", "length>10"])
def test_a_condition_that_always_holds_makes_a_plain_ban(condition):
    network = left_turn({"restriction:conditional": f"no_left_turn @ ({condition})"}, length_m=12)
    assert (timed(network), banned(network)) == ({}, {"WXN"})


def test_a_timed_restriction_via_a_way_holds_at_all_hours():
    restriction = ({"restriction:conditional": f"no_u_turn @ ({PEAK})"}, "AB", "BME", "DE")
    network = ascii_network(LADDER, ["AB", "BC", "DE", "EF", "BME"], restrictions=[restriction])
    assert (timed(network), banned(network)) == ({}, {"ABMED"})


def test_a_condition_that_cannot_be_read_is_counted_and_not_applied():
    turn = left_turn({"restriction:conditional": "no_left_turn @ wet"})
    road = street({"access:conditional": f"no @ (Nov-Mar); no @ ({PEAK})"})
    assert (timed(turn), turn.dropped) == ({}, {"conditions of restrictions: they cannot be read": 1})
    assert (set(timed(road).values()), road.dropped) == ({PEAK}, {"conditions of ways: they cannot be read": 1})


@pytest.mark.parametrize(
    ("tags", "vehicle", "end_only"),
    [
        ({"access:conditional": "no @ (22:00-06:00)"}, "car", False),
        ({"motor_vehicle:conditional": "destination @ (22:00-06:00)"}, "car", False),
        ({"motor_vehicle": "no", "motor_vehicle:conditional": "yes @ (06:00-22:00)"}, "car", False),
        ({"access:conditional": "forestry;agricultural @ 22:00-24:00; no @ 00:00-06:00;"}, "car", False),
        ({"maxweight:conditional": "3.5 @ (22:00-06:00)"}, "truck", False),
        ({"highway": "pedestrian", "goods:conditional": "delivery @ (06:00-22:00)"}, "van", True),
        ({"hgv": "no", "hgv:conditional": "yes @ (delivery AND 06:00-22:00)"}, "truck", True),
    ],
)
def test_a_road_that_is_shut_at_night_can_be_left_but_not_entered(tags, vehicle, end_only):
    network = street(tags, vehicle=vehicle)
    assert (timed(network), banned(network)) == ({"XAB": NIGHT, "YBA": NIGHT}, set())
    assert network.end_only[segment(network, "AB")] == end_only


def test_a_more_specific_plain_tag_overrules_a_condition():
    assert timed(street({"access:conditional": f"no @ ({PEAK})", "taxi": "yes"}, vehicle="taxi")) == {}


def test_roads_that_are_shut_together_are_entered_once():
    shut = {"access:conditional": f"no @ ({PEAK})"}
    network = ascii_network("X-A-B-C\n\n    D", {"XA": {}, "ABC": shut, "BD": shut})
    assert timed(network) == {"XAB": PEAK}


def test_a_condition_for_other_vehicles_does_not_cut_the_road():
    assert sorted(segment_names(street({"hgv:conditional": f"no @ ({PEAK})"}))) == ["XABY", "YBAX"]


@pytest.mark.parametrize(
    "tags",
    [
        {"oneway:conditional": "yes @ (22:00-06:00)"},
        {"oneway": "yes", "oneway:conditional": "no @ (06:00-22:00)"},
        {"motor_vehicle:backward:conditional": "no @ (22:00-06:00)"},
    ],
)
def test_the_wrong_way_is_neither_entered_nor_left_at_one_way_hours(tags):
    assert timed(street(tags)) == dict.fromkeys(("YBA", "ABA", "BAX", "BAB"), NIGHT)


def test_a_reversible_road_is_planned_on_when_its_hours_are_given():
    network = street({"oneway": "reversible", "oneway:conditional": "yes @ (06:00-22:00); -1 @ (22:00-06:00)"})
    assert not network.closed.any()
    assert (timed(network)["XAB"], timed(network)["YBA"]) == (NIGHT, "Mo-Su 06:00-22:00")


def test_a_gate_is_shut_at_its_hours():
    network = ascii_network("A-B-C", ["ABC"], nodes={"B": {"barrier": "gate", "access:conditional": f"no @ ({PEAK})"}})
    assert timed(network) == {"ABC": PEAK, "CBA": PEAK}


def test_a_links_table_has_timed_bans_too():
    network = load_network(Settings(map=chain(**{"access:conditional": [None, f"no @ ({PEAK})"]})))
    assert network.link_id[network.turn_to[TimedBans.of(network).turn]].to_list() == ["1"]


@pytest.mark.parametrize("name", ["out.gpkg", "out.parquet"])
def test_timed_bans_survive_saving_and_exporting(tmp_path, name):
    network = street({"access:conditional": f"no @ ({PEAK}; Su 22:00-02:00)", "oneway:conditional": "yes @ Sa"})
    network.save(tmp_path / "saved")
    run_network(Settings(map=network, out=tmp_path / name))
    for copy in (Network.load(tmp_path / "saved"), load_network(Settings(map=tmp_path / name))):
        assert all(map(np.array_equal, TimedBans.of(copy), TimedBans.of(network)))
        assert (len(timed(copy)), copy.fingerprint) == (5, network.fingerprint)


def test_the_hours_enter_the_fingerprint():
    assert len({street({"access:conditional": f"no @ {day}"}).fingerprint for day in ("Sa", "Su")}) == 2


def test_timed_bans_can_be_edited_in_a_gis():
    network = cross()
    layer, west = segment_layer(network), segment(network, "WX")
    layer.loc[west, "banned_at"] = f"{segment(network, 'XN')} @ ({PEAK}); {segment(network, 'XS')} @ (Su)"
    assert timed(load_network(Settings(map=layer.drop(segment(network, "XS"))))) == {"WXN": PEAK}
    layer.loc[west, "banned_at"] = "1 @ (rush hour)"
    with pytest.raises(InputError, match=f"Row {west + 1} .* banned_at"):
        load_network(Settings(map=layer))
