import subprocess
import sys

from roadeta.core.settings import Settings
from roadeta.registry import embedded
from roadeta.registry.tracking import training_run

KILLED = """
import os, signal
from roadeta.core.settings import Settings
from roadeta.registry.tracking import training_run
with training_run(Settings()) as run, run.child(Settings()) as trial:
    for each in (run, trial):
        each.registry.client.log_text(each.id, "", "model/MLmodel")
    run.registry.add(run.id, {"inputs": "a"}, promote=False, beats=None, once=False)
    print(run.id, trial.id, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_new_run_ends_the_killed_ones_and_spares_the_living_and_the_registered():
    with training_run(Settings()) as alive:
        client = alive.registry.client
        foreign = client.create_run(client.get_run(alive.id).info.experiment_id).info.run_id
        registered, unfinished = subprocess.run(
            [sys.executable, "-c", KILLED], capture_output=True, text=True
        ).stdout.split()
        assert embedded.run_model(unfinished)
        with training_run(Settings()):
            statuses = [client.get_run(run).info.status for run in (alive.id, foreign, registered, unfinished)]
    assert statuses == ["RUNNING", "RUNNING", "KILLED", "KILLED"]
    assert embedded.run_model(registered)
    assert not embedded.run_model(unfinished)
