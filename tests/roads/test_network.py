import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from roadeta.core.errors import InputError
from roadeta.core.paths import Paths
from roadeta.roads.network import Network
from roadeta.roads.timed_bans import TimedBans
from tests.ascii_map import ascii_network, positions, segment

TOWN = """
      N
      |
    W-X-E
      | |
      S F
"""
WAYS = {"WXEF": {"name": "Große Straße, 100%"}, "NXS": {}}
FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1/model/artifacts/trained/network"
PLACES = [(52.5, 13.4), (-54.8, -68.3), (0.001, -0.001), (78.2, 15.6), (-16.8, 179.998)]


@pytest.fixture
def network():
    return ascii_network(TOWN, WAYS)


@pytest.mark.parametrize("origin", PLACES)
def test_lengths_angles_and_positions_hold_anywhere_on_earth(origin):
    network = ascii_network(TOWN, WAYS, origin=origin)
    west = segment(network, "WX")
    assert network.length_m[west] == pytest.approx(200, rel=1e-3)
    onto = np.array([segment(network, name) for name in ("XN", "XE", "XS", "XW")])
    angles = network.turn_angle[network.turn_between(np.full(4, west), onto)]
    assert angles == pytest.approx([-90, 0, 90, 180], abs=0.1)
    x, y = network.project(*network.locate(np.array([west, west]), np.array([0.25, 0.75])))
    assert (x[1] - x[0], y[1] - y[0]) == pytest.approx((100, 0), abs=0.2)


@pytest.mark.parametrize(
    ("origin", "timezone"),
    [((52.5, 13.4), "Europe/Berlin"), ((-16.8, 179.998), "Pacific/Fiji"), ((0, -30), "Etc/GMT+2")],
)
def test_the_time_zone_comes_from_the_map(origin, timezone):
    network = ascii_network(TOWN, WAYS, origin=origin)
    assert network.timezone == timezone


def test_locate_follows_a_bend(network):
    bent = np.full(3, segment(network, "XEF"))
    located = np.column_stack(network.locate(bent, np.array([0, 0.5, 1])))
    assert located == pytest.approx(np.array([positions(TOWN)[node] for node in "XEF"]), abs=1e-6)
    assert network.curvature[bent[0]] == pytest.approx(90, abs=0.1)


def test_the_turns_are_all_the_pairs_that_meet(network):
    pairs = np.argwhere(network.to_node[:, None] == network.from_node)
    assert np.column_stack([network.turn_from, network.turn_to]).tolist() == pairs.tolist()


def test_turns_along_marks_first_steps_and_gaps(network):
    steps = np.array([segment(network, name) for name in ("WX", "XN", "NX", "WX")], np.int32)
    turns = network.turns_along(Paths(np.array([0, 2, 2, 4, 4]), steps, np.zeros(4), np.ones(4)))
    assert turns[[0, 2, 3]].tolist() == [-1, -1, -1]
    assert (network.turn_from[turns[1]], network.turn_to[turns[1]]) == (steps[0], steps[1])


def test_a_key_survives_changes_elsewhere_in_the_map(network):
    newer = ascii_network("Q" + TOWN.replace("S F", "S F G"), {**WAYS, "FG": {"highway": "service"}})
    assert newer.key[segment(newer, "XEF")] == network.key[segment(network, "XEF")]
    assert newer.fingerprint != network.fingerprint


def test_names_keep_their_spelling(network):
    assert network.name[segment(network, "WX")] == "Große Straße, 100%"
    assert network.name[segment(network, "NX")] is None


def test_a_saved_network_loads_the_same_and_writable(network, tmp_path):
    network.save(tmp_path / "saved [1]")
    loaded = Network.load(tmp_path / "saved [1]")
    for field in fields(Network):
        before, after = getattr(network, field.name), getattr(loaded, field.name)
        assert np.array_equal(before, after), field.name
        # Numba compiles every kernel again for an array that is read-only or strided.
        assert not isinstance(before, np.ndarray) or (before.flags.carray and after.flags.carray), field.name


def test_a_network_of_format_1_opens_and_keeps_its_fingerprint():
    network = Network.load(FORMAT_1)
    assert network.fingerprint == json.loads((FORMAT_1 / "network.json").read_text())["fingerprint"]
    assert network.no_stopping.shape == network.key.shape
    assert TimedBans.of(network).hours.shape == (0, 2016)


def test_another_format_is_refused(network, tmp_path):
    network.save(tmp_path)
    (tmp_path / "network.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        Network.load(tmp_path)
