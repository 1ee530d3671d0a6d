import polars as pl
import pytest

from roadeta.core.observations import ENDS
from roadeta.core.settings import Settings
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.logs import observe_feed, observe_trips, split_traces
from roadeta.matching.observe import on_free_flow
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from tests.ascii_map import node_id, positions, spell
from tests.matching.driving import GRID_M, START, TOWN, drive, observe, town_network


@pytest.fixture(scope="module")
def network():
    return town_network()


def run(observer, rows, network):
    settings, drops = Settings(), DropCounts()
    return observer(
        rows, network, on_free_flow(Router.build(network, settings.routing)), settings.matching, drops
    ), drops.counts


def trips_from_j_to_m(*durations_s):
    spots = positions(TOWN, GRID_M)
    ends = dict(zip(ENDS, spots["j"] + spots["m"], strict=True))
    return pl.DataFrame({"depart_at": START, **ends, "duration_s": pl.Series(durations_s, dtype=pl.Float64)})


def test_a_trip_with_only_ends_is_planned_and_known_on_arrival(network):
    (trip,) = run(observe_trips, trips_from_j_to_m(90), network)[0].to_dicts()
    assert (spell(network, trip["segments"]), trip["planned"], trip["known_at"]) == ("FGHIJ", True, START + 90)


def test_unbelievable_and_repeated_trips_are_dropped_with_their_reasons(network):
    kept, dropped = run(observe_trips, trips_from_j_to_m(90, 90, 600, 3, 7200), network)
    assert kept.select("duration_s", "too_slow").rows() == [(90, False), (600, False), (7200, True)]
    assert dropped == {"trips: duplicate": 1, "trips: impossibly fast": 1, "trips: far too slow for the route": 1}


def test_a_feed_by_nodes_turns_speeds_into_times(network):
    nodes = {"from_node": [node_id("G"), 7], "to_node": [node_id("H"), 8]}
    kept, dropped = run(observe_feed, pl.DataFrame({"timestamp": START, **nodes, "speed_kmh": 36.0}), network)
    assert [spell(network, segments) for segments in kept["segments"]] == ["GH"]
    assert kept["duration_s"].item() == pytest.approx(20, abs=0.1)
    assert dropped == {"feed: unknown node": 1}


def test_a_feed_by_link_keeps_its_vehicles_and_late_arrival():
    link = {
        "link_id": ["x"],
        "from_node": 1,
        "to_node": 2,
        "from_lat": 52.5,
        "from_lon": 13.4,
        "to_lat": 52.5,
        "to_lon": 13.41,
    }
    feed = pl.DataFrame(
        {"timestamp": START, "link_id": ["x", "y"], "travel_time_s": 70.0, "vehicles": 4.0, "known_at": START + 60}
    )
    kept, dropped = run(observe_feed, feed, load_network(Settings(map=pl.DataFrame(link))))
    assert kept.select("start_at", "known_at", "duration_s", "vehicles").rows() == [(START, START + 60, 70, 4)]
    assert dropped == {"feed: unknown link": 1}


def test_a_trace_in_one_cell_becomes_timed_points_unless_its_duration_disagrees(network):
    line = drive("jGBCc", every_s=15).select(pl.concat_arr("lon", "lat").implode().alias("geometry"))
    trips = line.join(pl.DataFrame({"depart_at": START, "duration_s": [60.0, 200.0]}), how="cross")
    points, others = split_traces(trips, 15)
    assert others["duration_s"].to_list() == [200]
    assert observe(points, network).labels["duration_s"].to_list() == [15] * 4
