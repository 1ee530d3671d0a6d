import numpy as np
import pytest

from roadeta.core.arrays import owners
from roadeta.core.calendar import Calendar
from roadeta.core.settings.routing import RoutingSettings
from roadeta.roads.routing.router import Router
from roadeta.roads.timed_paths import Timetable
from roadeta.scoring.legs import Book, Wanted, add_legs, steps_of
from tests.roads.routing.random_town import random_network


@pytest.mark.parametrize("longest_step_s", [20, 200, 2000])
def test_shared_legs_add_up_as_each_route_would_alone(longest_step_s):
    rng = np.random.default_rng(longest_step_s)
    network = random_network(rng)
    lat, lon = network.locate(rng.integers(network.segment_count, size=(2, 30)), rng.random((2, 30)))
    paths = Router.build(network, RoutingSettings()).free_flow().plan(lat[0], lon[0], lat[1], lon[1]).paths
    typical_s = rng.uniform(1, longest_step_s, network.segment_count).astype(np.float32)
    timetable = Timetable(network, Calendar("UTC", ""), typical_s, network.centre)
    leg, start_ms = rng.integers(30, size=300, dtype=np.int32), rng.integers(1_000_000, size=300)

    def vector(turn, segment, fraction, slot):
        return np.column_stack([(turn >= 0) * np.sin(turn + slot), fraction * np.cos(segment * slot)])

    steps, wanted = steps_of(paths, timetable), Wanted(network.turn_count + network.segment_count)
    wanted.add(steps, leg, start_ms)
    row, move, slot = wanted.entries()
    segment = np.append(network.turn_to, np.arange(network.segment_count))[move]
    book = Book(row, vector(np.where(move < network.turn_count, move, -1), segment, 1, slot).astype(np.float32))
    add_legs(steps, book, leg, start_ms, sums := np.zeros((300, 2), np.float32))

    drives = timetable.drives(paths.take(leg), start_ms / 1000, np.zeros(300, np.int64), np.zeros((300, 0)))
    expected = np.zeros((300, 2))
    np.add.at(
        expected, owners(drives.ptr), vector(drives.turn, drives.segment, drives.fraction, drives.ahead.astype(int))
    )
    np.testing.assert_allclose(sums, expected, atol=1e-4)
