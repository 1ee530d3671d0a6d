import numpy as np
import pytest

from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY, first_slot_after
from roadeta.live.series import CHANNELS, RECENT_SLOTS, SAME_TIME_SLOTS, LiveSeries, RunningTotals

NODES, DAYS = 3, 2


@pytest.mark.parametrize("reach", [np.inf, 12])
@pytest.mark.parametrize("seed", range(3))
def test_windows_add_up_what_was_known_by_the_snapshot(seed, reach):
    rng = np.random.default_rng(seed)
    slot = np.sort(rng.integers(4 * SLOTS_PER_DAY, size=3000))
    events = LiveSeries(slot, rng.integers(NODES, size=3000), rng.random((3000, CHANNELS), np.float32))
    snapshots = rng.integers(5 * SLOTS_PER_DAY, size=6)
    windows = RunningTotals.of(events, snapshots, NODES, DAYS).windows(snapshots, reach)
    for column, snapshot in enumerate(snapshots):
        age = snapshot - slot
        days_ago = [age - day * SLOTS_PER_DAY for day in range(1, DAYS + 1)]
        same_time = np.any([(SAME_TIME_SLOTS[0] <= ago) & (ago < SAME_TIME_SLOTS[1]) for ago in days_ago], axis=0)
        inside = np.vstack([age < RECENT_SLOTS[:, None], same_time]) & (age >= 0) & (age < reach)
        expected = [(inside & (events.node == node)) @ events.sums for node in range(NODES)]
        np.testing.assert_allclose(windows[:, column], expected, rtol=1e-4, atol=1e-4)


def test_a_snapshot_knows_only_what_came_by_its_start():
    assert first_slot_after(np.array([SLOT_S - 1, SLOT_S, SLOT_S + 0.001])).tolist() == [1, 1, 2]
