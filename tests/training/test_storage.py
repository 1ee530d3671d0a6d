from dataclasses import replace

import numpy as np
import pytest

from roadeta.core.errors import InputError
from roadeta.training import storage
from roadeta.training.job import Job
from tests.jobs import jobs  # noqa: F401


@pytest.mark.parametrize("stage", ["routes", "traffic"])
def test_a_job_comes_back_as_it_was_saved(jobs, stage, tmp_path):
    storage.save(jobs[stage], tmp_path / "job.npz")
    np.testing.assert_equal(storage.load(Job, tmp_path / "job.npz"), jobs[stage])


def test_any_change_to_a_job_changes_its_fingerprint(jobs):
    job = jobs["traffic"]
    duration_s = job.trips.drives.duration_s.copy()
    duration_s[-1] += 1
    others = [
        job._replace(stage=replace(job.stage, seed=1)),
        job._replace(trips=job.trips._replace(drives=job.trips.drives._replace(duration_s=duration_s))),
        job._replace(live=None),
    ]
    assert len({storage.fingerprint(each) for each in (job, job._replace(), *others)}) == 1 + len(others)


def test_a_later_format_is_refused(tmp_path):
    np.savez(tmp_path / "job.npz", format=storage.FORMAT + 1)
    with pytest.raises(InputError, match="format"):
        storage.load(Job, tmp_path / "job.npz")
