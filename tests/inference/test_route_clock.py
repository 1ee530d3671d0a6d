import numpy as np
import pytest
import torch

from roadeta.core.calendar import SLOT_S
from roadeta.core.paths import Paths
from roadeta.inference.route_clock import DRIVING_S, RoadTables, Slots, Steps, drive, sum_width
from roadeta.model.batch import Batch

ROADS, SLOTS = 40, 400


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize("longest_step_s", [20, 200, 2000])
def test_routes_that_share_paths_each_meet_the_slots_of_their_own_clock(longest_step_s, fed):
    rng = np.random.default_rng(longest_step_s)
    patterns = np.log(rng.uniform(1, longest_step_s, (ROADS, 1))).astype(np.float32)
    zeros = np.zeros((ROADS, 0), np.float32)
    roads = RoadTables(
        patterns,
        patterns / 3,
        np.zeros(ROADS, np.float32),
        zeros,
        zeros,
        np.zeros(ROADS, np.int32),
        np.full(ROADS, fed),
    )
    ptr = np.append(0, np.cumsum(rng.integers(1, 12, 30)))
    segment, turn = rng.integers(ROADS, size=(2, ptr[-1]), dtype=np.int32)
    steps = Steps(ptr, segment, turn, rng.random(ptr[-1], np.float32))
    season, none = rng.uniform(0.5, 2, SLOTS).astype(np.float32), np.zeros(30, np.int64)
    clocks = np.zeros(SLOTS, np.int64), season, np.ones((1, 1), np.float32)
    slots = Slots(
        none, none + SLOTS, none, none, *clocks, np.zeros((0,) * 4, np.float32), none, np.zeros(30, np.float32)
    )
    path, start_ms = rng.integers(30, size=300, dtype=np.int32), rng.integers(1_000_000, size=300)
    sums = np.zeros((300, sum_width(roads, slots)), np.float32)
    drive(roads, steps, slots, path, now_ms := start_ms.copy(), sums, np.zeros(0, np.float32))

    def alone(path, now_s):
        for step in range(ptr[path], ptr[path + 1]):
            turn_s = np.exp(roads.turn[turn[step + 1], 0]) if step + 1 < ptr[path + 1] else 0
            left_s = float(np.exp(patterns[segment[step], 0]) * steps.fraction[step] + turn_s)
            if fed:
                entered_s = np.append(now_s, SLOT_S * (now_s // SLOT_S + np.arange(1, 30)))
                now_s, left_s = (entered_s + left_s * season[(entered_s // SLOT_S).astype(int)]).min(), 0
            while left_s > 1e-6:
                slot = int(now_s // SLOT_S + 1e-9)
                taken_s = min(left_s * float(season[slot]), (slot + 1) * SLOT_S - now_s)
                now_s, left_s = now_s + taken_s, left_s - taken_s / float(season[slot])
        return now_s

    expected_s = np.array([alone(*route) for route in zip(path, start_ms / 1000, strict=True)])
    np.testing.assert_allclose(now_ms / 1000, expected_s, atol=0.05)
    np.testing.assert_allclose(sums[:, DRIVING_S], expected_s - start_ms / 1000, atol=0.05)
    order = np.lexsort((start_ms, path))
    assert np.diff(now_ms[order])[np.diff(path[order]) == 0].min() > -50  # a later start never ends earlier


def test_scoring_adds_up_what_training_does(trained, observed):
    """For trips that end in the slot where they start, on either clock."""
    estimator, paths = trained.estimator, Paths.from_frame(observed[0][0].trips().collect())
    paths = paths.take(np.flatnonzero(paths.total(estimator.timetable.typical_s) < SLOT_S / 2))
    slot = np.arange(len(paths.start)) + int(trained.seen_until // SLOT_S)
    drives = estimator.timetable.drives(paths, slot * float(SLOT_S), slot, np.ones((len(slot), 1), np.int32))
    ((_, scored),) = estimator.summaries(drives, None)
    within = scored.driving_s < SLOT_S
    assert within.sum() > 20
    learned = estimator.gnn.summarise(estimator.roads, Batch.of(drives))
    for found, expected in zip((*scored.sums, *scored.pair), (*learned.sums, *learned.pair), strict=True):
        torch.testing.assert_close(found[within], expected[within], rtol=1e-3, atol=1e-2)
