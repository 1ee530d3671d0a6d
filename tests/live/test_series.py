import numpy as np
import pytest
import torch

from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY, first_slot_after
from roadeta.live.inputs import window_periods
from roadeta.live.series import CHANNELS, LiveSeries, RunningTotals

NODES, PERIODS = 3, window_periods(3)


@pytest.mark.parametrize("reach", [10_000, 12])
@pytest.mark.parametrize("seed", range(3))
def test_windows_add_up_what_was_known_by_the_snapshot(seed, reach):
    rng = np.random.default_rng(seed)
    slot = np.sort(rng.integers(4 * SLOTS_PER_DAY, size=3000))
    series = LiveSeries(slot, rng.integers(NODES, size=3000), rng.random((3000, CHANNELS), np.float32))
    snapshots = rng.integers(5 * SLOTS_PER_DAY, size=6)
    totals = RunningTotals.of(series, snapshots, NODES, PERIODS)
    windows = totals.windows(torch.from_numpy(snapshots), torch.full([6], reach))
    for column, snapshot in enumerate(snapshots):
        age = snapshot - slot
        inside = np.array([np.any([(near <= age) & (age < far) for near, far in window], 0) for window in PERIODS])
        inside &= age < reach
        expected = [(inside & (series.node == node)) @ series.sums for node in range(NODES)]
        np.testing.assert_allclose(windows[:, column], expected, rtol=1e-4, atol=1e-4)


def test_a_snapshot_knows_only_what_came_by_its_start():
    assert first_slot_after(np.array([SLOT_S - 1, SLOT_S, SLOT_S + 0.001])).tolist() == [1, 1, 2]
