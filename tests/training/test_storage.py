from dataclasses import replace

import numpy as np

from roadeta.training import storage
from roadeta.training.checkpoint import Checkpoint
from roadeta.training.job import Result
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


def test_a_checkpoint_with_any_byte_changed_loads_as_it_was_or_not_at_all(tmp_path):
    weights = {"a": np.arange(3.0), "b": np.ones(2)}
    saved = Checkpoint(4, weights, weights, weights, Result(weights, 4), [(0, {"loss": 1.0})], False)
    storage.save(saved, file := tmp_path / "checkpoint.npz")
    whole, outcomes = file.read_bytes(), {storage.fingerprint(storage.load(file))}
    for place in range(0, len(whole), 7):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        outcomes.add((loaded := storage.load(file)) and storage.fingerprint(loaded))
    assert outcomes == {None, storage.fingerprint(saved)}
