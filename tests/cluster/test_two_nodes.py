"""`--ray ADDRESS`, through the command line, on a cluster whose second node sees none of the driver's files."""

import json
import os
import signal
import sys
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import roadeta
from roadeta.core.settings.load import load_settings
from roadeta.registry.versions import open_registry
from tests.cluster.commands import config, error_in_process, mean_error_s  # noqa: F401
from tests.cluster.nodes import ROADETA, finish, two_nodes, wait_until


@pytest.fixture(scope="module")
def cluster(town, tmp_path_factory):
    with (
        TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as ray_folder,  # short, for its sockets
        two_nodes(tmp_path_factory.mktemp("nodes"), ray_folder, [town.map.parent]) as (head, second),
    ):

        def start(*arguments):
            return head.start(*ROADETA, *arguments, "--ray", head.address, "--set", "workers=2")

        yield SimpleNamespace(head=head, second=second, start=start)


@pytest.fixture(scope="module")
def resumed(cluster, config):
    """A training whose driver was killed, and which was then run again."""
    head, command = cluster.head, ("train", "--config", config, "--gpu")
    training = cluster.start(*command)
    wait_until(lambda: len(head.checkpoints()) > 1, training)
    placed = [len(node.processes("RayTrainWorker")) for node in (head, cluster.second)]
    workers = head.processes("RayTrainWorker") + cluster.second.processes("RayTrainWorker")
    for worker in workers:
        os.kill(worker, signal.SIGSTOP)  # so that the training cannot end while Ray is asked
    # Not "auto": that searches the machine's processes, and may find another test's Ray.
    script = "json.dump(ray.util.placement_group_table(), open('groups', 'w'))"
    head.run(sys.executable, "-c", f"import json, ray; ray.init('{head.address}'); {script}")
    groups = json.loads((head.folder / "groups").read_text())
    training.kill()
    for worker in workers:
        os.kill(worker, signal.SIGCONT)
    finish(training, -signal.SIGKILL)
    return SimpleNamespace(placed=placed, groups=groups, output=finish(cluster.start(*command)))


def test_a_killed_driver_resumes_and_registers_one_version_as_good(resumed, cluster, town, error_in_process):
    assert "Resumed" in resumed.output
    assert mean_error_s(town, cluster.head.home) == pytest.approx(error_in_process, rel=0.015)


def test_each_worker_reserves_a_gpu(resumed):
    (group,) = resumed.groups.values()
    assert [bundle["GPU"] for bundle in group["bundles"].values()] == [1, 1]
    assert resumed.placed == [1, 1]


def test_more_workers_than_the_cluster_holds_are_refused(cluster, config):
    command = ("train", "--config", config, "--ray", cluster.head.address, "--workers", 3)
    assert "room for 2 workers" in cluster.head.run(*ROADETA, *command, code=2)


def test_matching_gives_the_same_rows(cluster, town):
    finish(cluster.start("match", town.points, "--map", town.map, "--out", "matched.parquet"))
    assert_frame_equal(
        pl.read_parquet(cluster.head.folder / "matched.parquet"), roadeta.match(town.points, map=town.map)
    )


def test_scoring_gives_the_same_rows_though_a_worker_is_killed(cluster, town, trained):
    folder = cluster.head.folder
    trained.save(folder / "model")
    departures = pl.read_parquet(town.queries)
    deadlines = departures.head(30).rename({"depart_at": "arrive_by"})
    pl.concat([departures] * 8 + [deadlines], how="diagonal").write_parquet(folder / "queries.parquet")
    flags = ("--model", folder / "model", "--live", town.live, "--lead", 5, "--set", "cluster.chunk_rows=100")
    scoring = cluster.start("score", "queries.parquet", *flags, "--out", "etas.parquet")
    os.kill(wait_until(lambda: cluster.second.processes(").submit"), scoring)[0], signal.SIGKILL)
    finish(scoring)
    expected = roadeta.score(folder / "queries.parquet", model=folder / "model", live=town.live, lead=5)
    found, expected = (
        etas.with_columns(pl.col("arrive_at").dt.epoch("ms") / 1000)  # so that it has the tolerance of the ETA in it
        for etas in (pl.read_parquet(folder / "etas.parquet"), expected)
    )
    assert_frame_equal(found, expected, rel_tol=0, abs_tol=0.01)


def test_wrong_input_that_a_worker_finds_is_reported_as_such(cluster, town, trained):
    folder = cluster.head.folder
    trained.save(folder / "picky")
    pl.read_parquet(town.queries).drop(town.attribute).write_parquet(folder / "bare.parquet")
    output = finish(cluster.start("score", "bare.parquet", "--model", folder / "picky", "--out", "none.parquet"), 2)
    assert town.attribute in output
    assert not (folder / "none.parquet").exists()


def test_tuning_stops_a_bad_trial_and_writes_the_best_as_a_config(cluster, config, monkeypatch):
    search = "cluster.search={training.learning_rate: [0.000001], gnn.hidden: [16]}"
    command = ("tune", "--config", config, "--trials", 5, "--set", search, "--set", "name=tuned")
    cluster.head.run(*ROADETA, *command, "--ray", cluster.head.address, "--set", "workers=1")
    assert load_settings(cluster.head.folder / "tuned-tuned.yaml").training == load_settings(config).training

    monkeypatch.setenv("ROADETA_HOME", str(cluster.head.home))
    with open_registry("tuned") as registry:
        found = registry.client.search_runs([registry.client.get_experiment_by_name("tuned").experiment_id])
    runs = {run.info.run_name: run for run in found}
    trials = [runs[f"trial {number}"].data for number in (0, 1)]
    assert len(runs) == 3
    assert {trial.tags["mlflow.parentRunId"] for trial in trials} == {runs["tune"].info.run_id}
    assert [trial.tags["status"] for trial in trials] == ["finished", "stopped early"]
    assert runs["tune"].data.metrics["mae_s"] == trials[0].metrics["mae_s"]
