"""`--ray local`, through the command line."""

import os
import signal
import sys
import time
from types import SimpleNamespace

import pytest

from tests.cluster.commands import config, error_in_process, mean_error_s  # noqa: F401
from tests.cluster.nodes import ROADETA, Node, finish, wait_until


@pytest.fixture(scope="module")
def survived(config, tmp_path_factory):
    """A training on two workers, one of which was killed on the way."""
    with Node(tmp_path_factory.mktemp("embedded") / "node") as node:
        training = node.start(*ROADETA, "train", "--config", config, "--ray", "local", "--workers", 2)
        wait_until(node.checkpoints, training)
        workers, listeners = set(node.processes("RayTrainWorker")), node.listeners()
        os.kill(max(workers), signal.SIGKILL)
        wait_until(lambda: set(node.processes("RayTrainWorker")) - workers, training)
        output = finish(training)
        yield SimpleNamespace(node=node, workers=workers, listeners=listeners, output=output, left=left_behind(node))


def left_behind(node):
    time.sleep(1)  # a process that has been killed takes a moment to go
    return node.processes()


def test_two_workers_that_lose_one_train_as_well_as_this_process(survived, town, error_in_process):
    assert len(survived.workers) == 2
    assert mean_error_s(town, survived.node.home) == pytest.approx(error_in_process, rel=0.015)


def test_it_listens_on_loopback_only(survived):
    assert survived.listeners
    assert survived.listeners <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"}


def test_it_contacts_nothing(survived):
    assert survived.node.attempts_to_leave() == 0


def test_it_leaves_no_process_and_no_checkpoint(survived):
    assert (survived.left, survived.node.checkpoints()) == ([], [])


def test_a_lost_worker_shows_no_traceback(survived):
    assert "Traceback" not in survived.output


def test_ctrl_c_leaves_no_process(config, tmp_path):
    with Node(tmp_path / "node") as node:
        training = node.start(*ROADETA, "train", "--config", config, "--ray", "local")
        wait_until(node.checkpoints, training)
        os.killpg(training.pid, signal.SIGINT)
        assert "Traceback" not in finish(training, 130)
        assert left_behind(node) == []


UNDER_UV = """
import sys
from roadeta.cluster.session import connect
from roadeta.core.settings import Settings
with connect(Settings(ray="local"), gpu=False):
    print("uploaded:", sys.modules["ray"].get_runtime_context().runtime_env.working_dir_uri() or None)
with connect(Settings(ray="local", workers=9999), gpu=False):
    pass
"""


def test_under_uv_run_no_folder_is_uploaded_and_a_second_ray_refuses_more_workers_than_cores(tmp_path):
    """Ray knows `uv run` by the command line of a parent: here a shell that is called `uv`, with a script `run`."""
    with Node(tmp_path / "node") as node:
        (node.folder / "run").write_text('"$@"\nexit $?\n')
        output = node.run("bash", "-c", 'exec -a uv bash run "$@"', "bash", sys.executable, "-c", UNDER_UV, code=1)
        assert "uploaded: None" in output
        assert "Lower --workers" in output
        assert (left_behind(node), node.attempts_to_leave()) == ([], 0)
