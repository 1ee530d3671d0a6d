import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from roadeta.core.outcome import silent
from roadeta.training.loop import Learner, run_steps
from roadeta.training.worker import Worker
from tests.jobs import jobs, varied  # noqa: F401

CASES = {
    "segments": ("segments", {}),
    "routes": ("routes", {}),
    "traffic": ("traffic", {}),
    "attention": ("segments", {"layer": "attention"}),
    "unused parameters": ("traffic", {"layer": "none"}),
    "a worker without drives": ("segments", {"spans": 1, "trips": 1}),
    "a worker without snapshots": ("traffic", {"snapshots": 1}),
}
STAGES = ["segments", "routes", "traffic"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def findings(job, worker):
    """The second step's gradients, since DDP arranges itself in the first, and the validation losses."""
    learner = Learner(job, worker)
    for step in (1, 2):
        learner.find_gradients(step)
    named = learner.gnn.named_parameters()
    gradients = {name: values.grad.cpu().numpy() for name, values in named if values.grad is not None}
    return gradients | {"losses": np.array(list(learner.validate().values()))}


def assert_close(found, expected, share):
    assert found.keys() == expected.keys()
    np.testing.assert_allclose(found["losses"], expected["losses"], rtol=share / 10)
    scale = max(np.abs(values).max() for name, values in expected.items() if name != "losses")
    assert scale > 0
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=share, atol=share * scale / 10, err_msg=name)


@pytest.fixture(scope="module")
def shared(jobs, tmp_path_factory):
    """A folder with each case's job, and what two workers found."""
    folder = tmp_path_factory.mktemp("shared")
    for case, (stage, changes) in CASES.items():
        (folder / f"{case}.job").write_bytes(pickle.dumps(varied(jobs[stage], **changes)))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.training.test_worker", folder]
    workers = [subprocess.Popen([*command, rank], cwd=Path(__file__).parents[2], env=environment) for rank in "01"]
    assert [worker.wait() for worker in workers] == [0, 0]
    return folder


@pytest.mark.parametrize("case", CASES)
def test_two_workers_find_the_gradients_and_losses_of_one(shared, case):
    first, second = (dict(np.load(shared / f"{case} {rank}.npz")) for rank in (0, 1))
    np.testing.assert_equal(first, second)
    assert_close(first, findings(pickle.loads((shared / f"{case}.job").read_bytes()), Worker()), 1e-4)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("layer", ["message_passing", "gcn", "attention"])
def test_gradients_are_found_without_reading_from_the_device(jobs, stage, layer):
    """Tensors on the `meta` device have no values, so reading one raises, as does mixing it with the CPU's."""
    learner = Learner(varied(jobs[stage], layer), Worker("meta"))
    learner.find_gradients(1)
    assert {values.grad.device.type for values in learner.learned if values.grad is not None} == {"meta"}


@pytest.mark.parametrize("stage", ["segments", "traffic"])
def test_mixed_precision_changes_the_gradients_only_a_little(jobs, stage):
    mixed, full = (findings(jobs[stage], Worker(mixed_precision=choice)) for choice in (True, False))
    assert any((mixed[name] != full[name]).any() for name in full)
    assert_close(mixed, full, 0.1)


@needs_gpu
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("mixed_precision", "share"), [(False, 1e-3), (True, 0.1)])
def test_a_gpu_finds_the_gradients_of_the_cpu(jobs, stage, mixed_precision, share):
    assert_close(findings(jobs[stage], Worker.here(True, mixed_precision)), findings(jobs[stage], Worker()), share)


@needs_gpu
@pytest.mark.parametrize("stage", STAGES)
def test_a_step_never_waits_for_the_gpu(jobs, stage):
    worker = Worker.here(True, True)
    learner = Learner(jobs[stage], worker)
    learner.restore(next(run_steps(jobs[stage], None, silent, worker)))
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.learn(3)
    finally:
        torch.cuda.set_sync_debug_mode("default")


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    torch.distributed.init_process_group("gloo", (folder / "rendezvous").as_uri(), rank=rank, world_size=2)
    for case in CASES:
        found = findings(pickle.loads((folder / f"{case}.job").read_bytes()), Worker(rank=rank, workers=2))
        np.savez(folder / f"{case} {rank}.npz", **found)
    torch.distributed.destroy_process_group()
