import os
import time
from itertools import islice

import pytest

from roadeta.core.outcome import silent
from roadeta.core.settings.cluster import ClusterSettings
from roadeta.training.loop import run_steps, train_loop
from roadeta.training.resume import ENDING, UNUSED_DAYS, Resumable
from roadeta.training.stages import no_log
from tests.jobs import assert_same_weights, jobs, varied  # noqa: F401
from tests.services import s3_bucket, s3_server  # noqa: F401


@pytest.fixture(params=["folder", "s3"])
def settings(request, tmp_path):
    place = request.getfixturevalue("s3_bucket") if request.param == "s3" else tmp_path
    return ClusterSettings(checkpoints=f"{place}/check [points]")


def interrupted(job, start, progress):
    yield from islice(run_steps(job, start, progress), 2)
    raise KeyboardInterrupt


def steps_taken(job, settings):
    steps = set()
    Resumable(run_steps, settings)(job, no_log, lambda name, step, total: steps.add(step))
    return steps


def test_an_interrupted_stage_carries_on_to_the_same_result_and_log(jobs, settings, monkeypatch):
    monkeypatch.setattr("roadeta.training.resume.LEAST_SAVED_S", 0)
    job, logged, expected_log, steps = jobs["routes"], [], [], []
    expected = train_loop(job, lambda *entry: expected_log.append(entry), silent)
    with pytest.raises(KeyboardInterrupt):
        Resumable(interrupted, settings)(job, no_log, silent)
    again = Resumable(run_steps, settings)
    result = again(job, lambda *entry: logged.append(entry), lambda name, step, total: steps.append(step))
    assert steps[0] == 5
    assert "at step 4" in again.notes[0]
    assert logged == expected_log
    assert_same_weights(result.weights, expected.weights)


def test_a_finished_stage_is_not_repeated_until_it_is_cleaned_up(jobs, settings):
    job, first = varied(jobs["routes"], steps=2), Resumable(run_steps, settings)
    first(job, no_log, silent)
    assert steps_taken(job, settings) == set()
    first.clean_up()
    assert steps_taken(job, settings) == {1, 2}


def test_another_job_starts_afresh(jobs):
    steps_taken(varied(jobs["routes"], steps=2), ClusterSettings())
    assert steps_taken(varied(jobs["routes"], steps=2, seed=1), ClusterSettings()) == {1, 2}


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_off_checkpoint_starts_afresh(jobs, tmp_path, kept):
    job, settings = varied(jobs["routes"], steps=2), ClusterSettings(checkpoints=str(tmp_path))
    steps_taken(job, settings)
    (file,) = tmp_path.iterdir()
    os.truncate(file, int(file.stat().st_size * kept))
    assert steps_taken(job, settings) == {1, 2}


def test_cleaning_up_spares_other_files_and_trainings_that_may_resume(tmp_path):
    long_ago = time.time() - (UNUSED_DAYS + 1) * 86_400
    for name in (f"abandoned{ENDING}", "mine.npz"):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (long_ago, long_ago))
    (tmp_path / f"recent{ENDING}").touch()
    Resumable(run_steps, ClusterSettings(checkpoints=str(tmp_path))).clean_up()
    assert {file.name for file in tmp_path.iterdir()} == {"mine.npz", f"recent{ENDING}"}
