import pytest

from roadeta.core.outcome import silent
from roadeta.training import storage
from roadeta.training.loop import CHECKS, PATIENCE, Learner, run_steps, train_loop
from roadeta.training.stages import no_log
from roadeta.training.worker import Worker
from tests.jobs import assert_same_weights, jobs, varied  # noqa: F401


def test_the_result_is_the_average_that_validated_best(jobs):
    job, logged = jobs["segments"], {}
    result = train_loop(job, lambda losses, step: logged.update({step: sum(losses.values())}), silent)
    assert result.step == min(logged, key=logged.get)
    loss = sum(Learner(job._replace(weights=result.weights), Worker()).validate().values())
    assert loss == pytest.approx(logged[result.step])


def test_a_stage_that_only_gets_worse_keeps_its_first_weights(jobs):
    job = varied(jobs["routes"], learning_rate=100.0)
    assert_same_weights(train_loop(job, no_log, silent).weights, job.weights)


def test_a_stage_that_gains_and_then_gains_no_more_stops_early(jobs, monkeypatch):
    losses = iter([3, 2, *[2.5] * CHECKS])
    monkeypatch.setattr(Learner, "validate", lambda learner: {"loss": next(losses)})
    finished = [checkpoint.finished for checkpoint in run_steps(jobs["routes"], None, silent)]
    assert finished == [False] * PATIENCE + [True]


def test_without_validation_data_a_stage_runs_to_its_end(jobs):
    job = jobs["routes"]
    job = job._replace(data=job.data._replace(learned=len(job.data.trips.weight)))
    checkpoints = list(run_steps(job, None, silent))
    assert (len(checkpoints), checkpoints[-1].best.step) == (CHECKS, job.stage.steps)


def test_only_the_named_parts_learn(jobs):
    job = jobs["routes"]
    weights = next(run_steps(job, None, silent)).weights
    changed = {name.split(".")[0] for name, values in weights.items() if (values != job.weights[name]).any()}
    assert changed == set(job.stage.trains)


@pytest.mark.parametrize("stage", ["segments", "traffic"])
def test_a_saved_checkpoint_resumes_to_the_same_weights(jobs, stage, tmp_path):
    job = varied(jobs[stage], steps=4)
    first, *_, last = run_steps(job, None, silent)
    storage.save(first, tmp_path / "saved.npz")
    *_, resumed = run_steps(job, storage.load(tmp_path / "saved.npz"), silent)
    assert (resumed.step, resumed.best.step) == (last.step, last.best.step)
    assert dict(resumed.losses) == dict(last.losses)
    assert_same_weights(resumed.weights, last.weights)
    assert_same_weights(resumed.averaged, last.averaged)
