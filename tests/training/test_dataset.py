from dataclasses import replace

import numpy as np
import pytest

from roadeta.history.features import FOLDS, OWN
from roadeta.training.dataset import Dataset
from roadeta.training.initialise import lay_out


@pytest.fixture(scope="module")
def dataset(observed):
    days, network, _, settings = observed
    return Dataset.of(days, network, settings, None, np.random.default_rng(0))


def slowed(dataset, wanted):
    """With half as much time again on the drives that are `wanted`."""
    duration_s = dataset.measured.duration_s * np.where(wanted, 1.5, 1).astype(np.float32)
    return replace(dataset, measured=dataset.measured._replace(duration_s=duration_s))


def test_the_validation_days_reach_neither_the_history_nor_the_supersegments(dataset, observed):
    without = replace(dataset, measured=dataset.learned(dataset.measured))
    assert 0 < without.measured.size < dataset.measured.size
    inputs = [lay_out(each, observed[0], observed[3].gnn, None)[0] for each in (dataset, without)]
    np.testing.assert_equal(*inputs)
    np.testing.assert_equal(*(each.history(inputs[0].supersegment) for each in (dataset, without)))


def test_a_drive_is_judged_by_a_history_that_leaves_its_day_out(dataset):
    drives, everywhere = dataset.measured, np.arange(dataset.timetable.network.segment_count)
    fold = dataset.folds(drives.snapshot)
    road = np.bincount(drives.segment).argmax()
    on_road = drives.total(everywhere == road) > 0
    before, after = (each.history(everywhere) for each in (dataset, slowed(dataset, on_road & (fold == 0))))
    change = (after.segments - before.segments)[:, road, OWN]
    assert change[FOLDS] > 0.1
    assert abs(change[0]) < change[FOLDS] / 10
