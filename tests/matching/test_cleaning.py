import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.matching.driving import START, drive, observe, routes, town_network

ELAPSED = pl.col("timestamp") - START


@pytest.fixture(scope="module")
def network():
    return town_network()


def test_order_and_repeats_do_not_matter(network):
    clean = pl.concat([drive("jm", vehicle="one"), drive("tLGBb", vehicle="two")])
    messy = pl.concat([clean, clean.gather_every(3)]).sample(fraction=1, shuffle=True, seed=1)
    found = observe(messy, network)
    assert_frame_equal(found.labels, observe(clean, network).labels)
    assert found.dropped["points: duplicate time"] == messy.height - clean.height


def test_of_two_positions_at_one_time_the_same_one_is_always_kept(network):
    points = pl.concat([drive("jm", seed=1), drive("jm", seed=2)])
    assert_frame_equal(observe(points, network).labels, observe(points.reverse(), network).labels)


def test_a_long_gap_ends_the_trip(network):
    points = drive("jm").with_columns(timestamp=pl.col("timestamp") + 300 * (ELAPSED > 20))
    assert routes(points, network) == ["FGH", "GHIJ"]


def test_trips_of_one_vehicle_that_have_ids_stay_apart(network):
    points = drive("jm").with_columns(trip_id=(ELAPSED > 30).cast(pl.String))
    assert observe(points, network).trips["duration_s"].to_list() == [30, 29]


def test_a_trip_runs_from_the_first_fix_with_an_attribute_value_to_the_last(network):
    occupied = ELAPSED.is_between(20, 140).cast(pl.String).alias("attribute:occupied")
    trips = observe(drive("jGBCHMNIm", every_s=10, waits={"N": 30}).with_columns(occupied), network).trips
    fare = trips.filter(pl.col("attribute:occupied") == "true")
    assert fare.select(pl.col("start_at") - START, "duration_s").rows() == [(20, 120)]


def test_time_with_the_ignition_off_is_not_travel_time(network):
    points = drive("jHm", waits={"H": 40}).with_columns(ignition=~ELAPSED.is_between(40, 60))
    found = observe(points, network)
    assert found.labels["duration_s"].sum() == pytest.approx(57, abs=5)
    assert found.dropped["points: ignition off"] == 21


@pytest.mark.parametrize("every_s", [1, 25])
def test_a_listed_stop_is_cut_out_to_the_second(network, every_s):
    stops = pl.DataFrame(
        {"vehicle_id": "van", "arrive_at": [START + 30, START + 35], "depart_at": [START + 70, START + 50]}
    )
    trips = observe(drive("jHm", every_s=every_s, waits={"H": 40}), network, stops).trips
    assert trips.select(pl.col("start_at") - START, "duration_s").rows() == [(0, 30), (70, 30)]


def test_a_listed_stop_between_two_fixes_ends_the_trip(network):
    stops = pl.DataFrame(
        {"vehicle_id": ["van", "other"], "arrive_at": [START + 31, START], "depart_at": [START + 39, START + 99]}
    )
    trips = observe(drive("jHm", every_s=10, waits={"H": 10}), network, stops).trips
    assert trips.select(pl.col("start_at") - START, "duration_s").rows() == [(0, 30), (40, 30)]


def test_a_reported_standstill_absorbs_drift(network):
    drift = ELAPSED.is_between(45, 55) * 40 / 111_195
    points = drive("jHm", waits={"H": 40}, noise_m=0).with_columns(pl.col("lat") + drift)
    standing = points.with_columns(speed_kmh=36.0 * ~ELAPSED.is_between(30, 70))
    assert (
        observe(standing, network).labels["duration_s"].max()
        >= 40
        > observe(points, network).labels["duration_s"].max()
    )
