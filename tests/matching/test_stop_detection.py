import numpy as np
import polars as pl
import pytest

from benchmarks.parking import bias
from roadeta.core.settings import Settings
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.stop_detection import longest_wait_s
from roadeta.roads.sources import load_network
from roadeta.simulation.town import simulate
from roadeta.tables.read import read_table
from tests.ascii_map import ascii_network
from tests.matching.driving import GRID_M, drive, observe, town_network


@pytest.fixture(scope="module")
def network():
    return town_network(nodes={"H": {"highway": "traffic_signals"}})


@pytest.mark.parametrize("every_s", [1, 10, 30])
def test_a_wait_at_a_signal_is_travel_time(network, every_s):
    found = observe(drive("jHm", every_s=every_s, waits={"H": 120}), network)
    assert found.labels["duration_s"].sum() == 180
    assert found.trips["duration_s"].to_list() == [180]


@pytest.mark.parametrize("noise_m", [3, 10])
@pytest.mark.parametrize("every_s", [1, 10, 30])
def test_parking_is_not_travel_time(network, every_s, noise_m):
    points = drive("aBGLtMHIDd", every_s=every_s, waits={"t": 600}, noise_m=noise_m)
    found = observe(points, network)
    assert 140 - 2 * every_s - 12 <= found.labels["duration_s"].sum() <= 140
    assert found.trips.height == 2


def test_hours_of_heavy_jitter_add_less_than_the_longest_queue(network):
    points = drive("jkm", every_s=5, waits={"k": 7200}, noise_m=15)
    assert observe(points, network).labels["duration_s"].sum() < 60 + MatchSettings().max_queue_s


def test_long_waits_in_a_creeping_queue_are_travel_time():
    drawing = "A-a---bcdefgh---z-B"
    waits = dict.fromkeys("bcdefgh", 60) | {"e": 240}
    points = drive("abcdefghz", drawing=drawing, every_s=5, waits=waits)
    labels = observe(points, ascii_network(drawing, ["AB"], grid_m=GRID_M)).labels
    assert labels["duration_s"].sum() == 670


def test_a_slow_jam_is_travel_time(network):
    assert observe(drive("jm", every_s=10, speed_ms=0.5), network).labels["duration_s"].sum() == 1200


def test_one_long_stop_does_not_make_stops_of_the_waits(network):
    points = pl.concat([drive("jkm", waits={"k": 240}), drive("jkm", waits={"k": 150}, vehicle="other")])
    assert observe(points, network).trips["duration_s"].max() == 210


def test_the_limit_on_waits_falls_only_for_a_fleet_that_stops_often():
    rng = np.random.default_rng(0)
    waits, stops = 40 + rng.exponential(15, 500), rng.uniform(60, 300, 1000)
    assert longest_wait_s(waits, 180) == 180
    assert 55 < longest_wait_s(np.append(waits, stops), 180) < 90


@pytest.mark.parametrize("interval_s", [5, 30])
def test_delivery_stops_do_not_bias_the_labels(tmp_path, interval_s):
    town = simulate(tmp_path, seed=2, days=1, vehicles=16, interval_s=interval_s, deliveries=True)
    network = load_network(Settings(map=town.map))
    points = read_table(town.points, "points", Settings(), attributes=[town.attribute]).frame
    assert abs(bias(observe(points, network).labels, town, network)) < 0.03
