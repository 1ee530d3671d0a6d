"""Nights that are killed, run out of disk or overlap, in real processes."""

import subprocess
import sys
import time

import pytest

import roadeta
from roadeta.registry.models import load_model
from roadeta.workflows import models
from tests.depot import NAME, aliases
from tests.services import program

pytest_plugins = ["tests.depot"]


def night(depot):
    return [sys.executable, "-m", "roadeta", "retrain", "--config", str(depot.config)]


def test_a_night_killed_while_it_stores_its_model_leaves_no_version_and_a_rerun_finishes(depot):
    process = subprocess.Popen(night(depot.land(3)))
    while len(list(depot.home.glob("artifacts/*/artifacts/model"))) < 2:
        assert process.poll() is None
        time.sleep(0.001)
    process.kill()
    process.wait()
    assert load_model(NAME).version
    depot.night()
    assert aliases() == {1: (), 2: ("champion",)}


def test_two_nights_at_once_register_one_version_while_scoring_goes_on(depot):
    depot.land(3)
    processes = [subprocess.Popen(night(depot)) for _ in range(2)]
    outputs = []
    while any(process.poll() is None for process in processes):
        outputs.append(roadeta.score(depot.town.queries, model=NAME))
        time.sleep(0.5)
    assert [process.returncode for process in processes] == [0, 0]
    assert aliases() == {1: (), 2: ("champion",)}

    by_version = [roadeta.score(depot.town.queries, model=f"models:/{NAME}/{number}") for number in (1, 2)]
    assert all(any(output.equals(whole) for whole in by_version) for output in outputs)


def test_a_promotion_in_the_middle_of_scoring_does_not_reach_it(depot):
    depot.land(3).night()
    predictor = roadeta.load(NAME)
    before = predictor.score(depot.town.queries)
    models.rollback(NAME)
    assert predictor.score(depot.town.queries).equals(before)


def test_a_full_disk_leaves_the_champion_and_a_rerun_finishes(depot, tmp_path):
    """The state moves to a small file system that only this test's process can see."""
    private = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    script = """
        mount -t tmpfs -o size=$(($(du -sk "$ROADETA_HOME" | cut -f1) + 1500))k none "$0" || exit
        cp -r "$ROADETA_HOME/." "$0" && ROADETA_HOME="$0" "$@"
        status=$?; cp -r "$0/." "$ROADETA_HOME"; exit $status
    """
    (tmp_path / "small").mkdir()
    ran = subprocess.run([*private, "sh", "-c", script, tmp_path / "small", *night(depot.land(3))], capture_output=True)
    assert ran.returncode == 1
    assert b"No space left" in ran.stderr or b"disk is full" in ran.stderr
    assert b"Traceback" not in ran.stderr
    assert len(ran.stderr) < 1000
    assert load_model(NAME).version == "1"
    assert depot.night().frame.row(0) == ("promoted", 2, 2)
