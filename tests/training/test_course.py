from dataclasses import replace

import numpy as np
import pytest

from roadeta.traffic.history import FOLDS, OWN
from roadeta.training.course import Course
from roadeta.training.start import lay_out


@pytest.fixture(scope="module")
def course(observed):
    days, network, _, settings = observed
    return Course.of(days, network, settings, None, np.random.default_rng(0))


def slowed(course, wanted):
    """With half as much time again on the drives that are `wanted`."""
    duration_s = course.measured.duration_s * np.where(wanted, 1.5, 1).astype(np.float32)
    return replace(course, measured=course.measured._replace(duration_s=duration_s))


def test_the_validation_days_reach_neither_the_history_nor_the_supersegments(course, observed):
    without = replace(course, measured=course.learned(course.measured))
    assert 0 < without.measured.size < course.measured.size
    worlds = [lay_out(each, len(observed[0]), observed[3].gnn, None)[0] for each in (course, without)]
    np.testing.assert_equal(*worlds)
    np.testing.assert_equal(*(each.history(worlds[0].supersegment) for each in (course, without)))


def test_a_drive_is_judged_by_a_history_that_leaves_its_day_out(course):
    drives, everywhere = course.measured, np.arange(course.timetable.network.segment_count)
    version = course.versions(drives.snapshot)
    road = np.bincount(drives.segment).argmax()
    on_road = drives.total(everywhere == road) > 0
    before, after = (each.history(everywhere) for each in (course, slowed(course, on_road & (version == 0))))
    change = (after.segments - before.segments)[:, road, OWN]
    assert change[FOLDS] > 0.1
    assert abs(change[0]) < change[FOLDS] / 10
