from dataclasses import replace

from roadeta.training import storage
from tests.jobs import jobs  # noqa: F401


def test_any_change_to_a_job_changes_its_fingerprint(jobs):
    job = jobs["traffic"]
    routes = job.data.routes
    duration_s = routes.duration_s.clone()
    duration_s[-1] += 1
    others = [
        job._replace(stage=replace(job.stage, seed=1)),
        job._replace(data=job.data._replace(routes=routes._replace(duration_s=duration_s))),
        job._replace(data=job.data._replace(fold=job.data.fold[::-1])),
    ]
    assert len({storage.fingerprint(each) for each in (job, job._replace(), *others)}) == 1 + len(others)
