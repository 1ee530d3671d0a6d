import pytest

from roadeta.roads.network import ROAD_CLASSES
from roadeta.roads.vehicles import MODES
from tests.ascii_map import ascii_network, banned, segment, segment_names

BOTH = {"AB", "BA"}


def road(tags, **roads):
    """A way from A to B with these tags, beside a plain one."""
    return ascii_network("A-B X-Y", {"AB": tags, "XY": {}}, roads=roads)


def kept(network, mask=None):
    names = {name for number, name in enumerate(segment_names(network)) if mask is None or mask[number]}
    return names - {"XY", "YX"}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, BOTH),
        ({"oneway": "yes"}, {"AB"}),
        ({"oneway": "1"}, {"AB"}),
        ({"oneway": "-1"}, {"BA"}),
        ({"highway": "motorway"}, {"AB"}),
        ({"highway": "motorway", "oneway": "no"}, BOTH),
        ({"junction": "roundabout"}, {"AB"}),
        ({"junction": "circular"}, {"AB"}),
        ({"oneway": "alternating"}, BOTH),
        ({"oneway": "yes", "oneway:bus": "no"}, {"AB"}),
        ({"motor_vehicle:forward": "no"}, {"BA"}),
    ],
)
def test_directions_follow_the_tags(tags, expected):
    assert kept(road(tags)) == expected


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"highway": "footway"}, "not for motor vehicles"),
        ({"highway": "track", "access": "yes"}, "not for motor vehicles"),
        ({"highway": "construction", "motor_vehicle": "yes"}, "not for motor vehicles"),
        ({"highway": "trail"}, "not for motor vehicles"),
        ({"highway": "service", "area": "yes"}, "not for motor vehicles"),
        ({"smoothness": "impassable"}, "not for motor vehicles"),
        ({"highway": "footway", "public_transport": "platform", "bus": "yes"}, "not for motor vehicles"),
        ({"route": "ferry", "foot": "yes"}, "not for motor vehicles"),
        ({"route": "ferry", "motor_vehicle": "no"}, "no access"),
        ({"access": "no"}, "no access"),
        ({"access": "yes", "motorcar": "no"}, "no access"),
        ({"vehicle": "agricultural;forestry"}, "no access"),
        ({"highway": "service", "service": "emergency_access"}, "no access"),
    ],
)
def test_roads_that_cannot_be_driven_are_dropped_and_counted(tags, reason):
    network = road(tags)
    assert kept(network) == set()
    assert network.dropped == {f"ways: {reason}": 1}


@pytest.mark.parametrize(
    ("tags", "end_only"),
    [
        ({"highway": "service"}, False),
        ({"access": "no", "motor_vehicle": "yes"}, False),
        ({"access": "private"}, True),
        ({"motor_vehicle": "destination"}, True),
        ({"access": "forestry; customers"}, True),
        ({"highway": "pedestrian", "motor_vehicle": "destination"}, True),
        ({"hov": "designated"}, True),
        ({"hov:lanes": "designated|designated"}, True),
        ({"hov:lanes": "designated|"}, False),
    ],
)
def test_private_and_destination_roads_are_for_route_ends(tags, end_only):
    network = road(tags)
    assert kept(network, (network.end_only == end_only) & ~network.closed) == BOTH


@pytest.mark.parametrize("tags", [{"highway": "busway"}, {"access": "no", "psv": "yes"}, {"oneway": "reversible"}])
def test_bus_lanes_and_reversible_roads_stay_but_cannot_be_entered_or_left(tags):
    network = ascii_network("X-A-B-Y", {"XA": {}, "AB": tags, "BY": {}})
    assert kept(network, network.closed) == BOTH
    assert banned(network) == {"XAB", "ABY", "YBA", "BAX", "ABA", "BAB"}


def test_the_vehicle_chooses_which_access_tags_apply():
    tags = {"motor_vehicle": "no", "taxi": "yes"}
    assert not road(tags, vehicle="taxi").closed.any()
    assert kept(road({"hgv": "no"}, vehicle="truck")) == set()
    assert kept(road({"hgv": "no"})) == BOTH


@pytest.mark.parametrize(
    ("tags", "allowed", "end_only"),
    [
        ({"access": "psv"}, {"taxi", "bus"}, False),
        ({"motor_vehicle": "bus"}, {"bus"}, False),
        ({"access": "taxi;hgv"}, {"taxi", "truck"}, False),
        ({"vehicle": "goods"}, {"van"}, False),
        ({"access": "forestry; delivery"}, {"van", "truck"}, True),
        ({"highway": "pedestrian", "psv": "yes"}, {"taxi", "bus"}, False),
        ({"highway": "pedestrian", "access": "psv"}, {"taxi", "bus"}, False),
        ({"highway": "path", "bus": "designated"}, {"bus"}, False),
        ({"highway": "pedestrian", "access": "yes", "taxi": "yes"}, {"taxi"}, False),
        ({"highway": "pedestrian", "goods": "delivery"}, {"van"}, True),
        ({"highway": "pedestrian", "hgv": "delivery"}, {"truck"}, True),
        ({"route": "ferry", "foot": "yes", "hgv": "yes"}, {"truck"}, False),
    ],
)
def test_a_reserved_street_is_open_to_its_vehicles_and_closed_to_others(tags, allowed, end_only):
    for vehicle in MODES:
        network = road(tags, vehicle=vehicle)
        ours = segment(network, "AB")
        expected = (False, end_only) if vehicle in allowed else (True, True)
        assert (network.closed[ours], network.end_only[ours]) == expected, vehicle


def test_a_bus_trap_lets_only_buses_pass():
    nodes = {"B": {"barrier": "bus_trap"}, "D": {"barrier": "bus_trap", "psv": "yes"}}
    for vehicle, count in (("bus", 0), ("taxi", 4), ("car", 4)):
        assert len(banned(ascii_network("A-B-C-D-E", ["ABCDE"], nodes=nodes, roads={"vehicle": vehicle}))) == count


def test_a_truck_has_its_own_speed_limit_in_each_direction():
    network = road({"maxspeed": "80", "maxspeed:hgv": "60", "maxspeed:hgv:backward": "30"}, vehicle="truck")
    assert network.speed_kmh[[segment(network, "AB"), segment(network, "BA")]].tolist() == [60, 30]


@pytest.mark.parametrize(
    ("roads", "expected"),
    [({}, BOTH), ({"height_m": 3, "weight_t": 7.5}, BOTH), ({"height_m": 3.1}, set()), ({"weight_t": 8}, set())],
)
def test_height_and_weight_limits_bind_only_a_larger_vehicle(roads, expected):
    assert kept(road({"maxheight": "3", "maxweight": "7.5"}, **roads)) == expected


def test_each_direction_has_its_own_limit_and_lanes():
    network = road({"maxspeed": "50", "maxspeed:backward": "20 mph", "lanes": "4", "lanes:forward": "3"})
    both = [segment(network, "AB"), segment(network, "BA")]
    assert network.speed_kmh[both] == pytest.approx([50, 32.19], abs=0.01)
    assert network.lanes[both].tolist() == [3, 1]


def test_a_road_with_no_readable_limit_gets_its_class_speed():
    network = road({"highway": "primary", "maxspeed": "signals"})
    primary = segment(network, "AB")
    assert not network.has_limit[primary]
    assert network.speed_kmh[primary] > network.speed_kmh[segment(network, "XY")]


@pytest.mark.parametrize(
    ("tags", "no_stopping"),
    [
        ({"tunnel": "yes"}, True),
        ({"highway": "motorway_link"}, True),
        ({"highway": "trunk", "motorroad": "yes"}, True),
        ({"route": "ferry"}, True),
        ({"highway": "trunk"}, False),
        ({"tunnel": "building_passage"}, False),
        ({"tunnel": "no", "covered": "yes"}, False),
    ],
)
def test_no_trip_ends_in_a_tunnel_on_a_motorway_or_on_a_ferry(tags, no_stopping):
    network = road(tags)
    assert kept(network, network.no_stopping == no_stopping) == BOTH


def test_a_tunnel_is_a_segment_of_its_own():
    network = ascii_network("A-B-C-D", {"AB": {}, "BC": {"tunnel": "yes"}, "CD": {}})
    assert kept(network, network.no_stopping) == {"BC", "CB"}


@pytest.mark.parametrize(
    ("route", "duration", "seconds"), [("ferry", "00:04", 240), ("ferry", "PT2H", 7200), ("shuttle_train", "1", 60)]
)
def test_a_ferry_takes_its_tagged_duration_however_slow(route, duration, seconds):
    network = road({"route": route, "motorcar": "yes", "duration": duration})
    ferry = segment(network, "BA")
    assert ROAD_CLASSES[network.road_class[ferry]] == "ferry"
    assert network.free_flow_s[ferry] == pytest.approx(seconds)
    assert network.has_limit[ferry]


@pytest.mark.parametrize("tags", [{"maxspeed": "10"}, {"duration": "a while"}, {"duration": "00:00:01"}])
def test_a_ferry_without_a_credible_duration_has_no_limit(tags):
    assert not road({"route": "ferry", **tags}).has_limit.any()


def test_ferries_can_be_turned_off():
    assert kept(road({"route": "ferry"})) == BOTH
    assert kept(road({"route": "ferry"}, ferries=False)) == set()


@pytest.mark.parametrize(
    ("tags", "blocks"),
    [
        ({"barrier": "bollard"}, True),
        ({"barrier": "gate", "access": "no"}, True),
        ({"barrier": "height_restrictor", "maxheight": "2"}, True),
        ({"barrier": "height_restrictor", "maxheight": "3"}, False),
        ({"barrier": "bollard", "motor_vehicle": "yes"}, False),
        ({"barrier": "gate"}, False),
        ({"barrier": "kerb", "kerb": "raised"}, True),
        ({"barrier": "kerb", "kerb": "raised", "highway": "crossing"}, False),
        ({"barrier": "toll_booth"}, False),
    ],
)
def test_a_barrier_can_be_reached_from_both_sides_but_not_passed(tags, blocks):
    network = ascii_network("A-B-C", ["ABC"], nodes={"B": tags}, roads={"height_m": 2.5})
    assert banned(network) == ({"ABC", "CBA"} if blocks else set())


def test_a_private_gate_makes_its_road_end_only():
    network = ascii_network(
        "A-B-C\n\n  G\n\n  D", ["ABC", "BGD"], nodes={"G": {"barrier": "gate", "access": "private"}}
    )
    assert kept(network, network.end_only) == {"BGD", "DGB"}


def test_a_private_gate_drawn_on_a_junction_leaves_the_street_open():
    ways = {"ABC": {}, "BD": {"highway": "service"}}
    network = ascii_network("A-B-C\n\n  D", ways, nodes={"B": {"barrier": "gate", "access": "private"}})
    assert kept(network, network.end_only) == {"BD", "DB"}


def test_controls_count_for_the_traffic_that_they_face():
    nodes = {
        "B": {"highway": "stop", "direction": "backward"},
        "C": {"highway": "crossing"},
        "D": {"highway": "traffic_signals"},
    }
    network = ascii_network("A-B-C-D", ["ABCD"], nodes=nodes)
    both = [segment(network, "AB"), segment(network, "BA")]
    assert network.stop_signs[both].tolist() == [0, 1]
    assert network.crossings[both].tolist() == [1, 1]
    assert network.signals[both].tolist() == [1, 0]
