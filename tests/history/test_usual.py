import numpy as np
import pytest

from roadeta.core.calendar import Calendar
from roadeta.core.paths import Paths
from roadeta.history.features import FOLDS
from roadeta.history.usual import fit_usual_times
from roadeta.roads.timed_paths import Timetable
from tests.matching.driving import town_network

COUNT = 6000
NOON = 1_717_416_000  # of a Monday


def estimates(factor, folds=2):
    """Each version's seconds over the true ones, where drives of one segment take `factor` times as long as most."""
    network, rng = town_network(), np.random.default_rng(0)
    segment, (late, truck, fold) = rng.integers(network.segment_count, size=COUNT), rng.integers(2, size=(3, COUNT))
    fold %= folds
    paths = Paths(np.arange(COUNT + 1), segment, np.zeros(COUNT, np.float32), np.ones(COUNT, np.float32))
    timetable = Timetable(network, Calendar("UTC", ""), network.free_flow_s, network.centre)
    drives = timetable.drives(paths, NOON + 1800.0 * late, np.zeros(COUNT, int), 1 + truck[:, None])
    true_s = 3 * network.free_flow_s[segment] * factor(segment=segment, late=late, truck=truck, fold=fold)
    drives = drives._replace(duration_s=true_s.astype(np.float32), whole=np.zeros(COUNT, bool))
    area, typical = np.arange(network.segment_count) // 4, np.ones(COUNT, bool)
    versions = fit_usual_times(network, area, area, drives, fold, typical, 3)
    return {version: usual.step_seconds(drives, typical) / true_s for version, usual in versions.items()}, segment, fold


@pytest.mark.parametrize("cause", ["segment", "late", "truck"])
def test_it_finds_what_slows_a_drive(cause):
    ratios, *_ = estimates(lambda **facts: 1 + 0.4 * (facts[cause] % 2))
    assert np.abs(ratios[FOLDS] - 1).mean() < 0.03


def test_a_version_does_not_learn_from_its_fold():
    ratios, segment, fold = estimates(lambda segment, fold, **_: 1 + (segment == 0) * fold)
    slowed = (segment == 0) & (fold == 1)
    assert ratios[1][slowed].mean() == pytest.approx(0.5, abs=0.03)
    assert ratios[0][slowed].mean() > 0.9


def test_without_its_only_fold_a_version_still_answers():
    ratios, *_ = estimates(lambda **_: 1, folds=1)
    assert np.isfinite(ratios[0]).all()
