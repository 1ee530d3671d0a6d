"""The `serve` topic's part on following the champion: a promotion, a rollback and an outage, under load."""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from unittest.mock import patch

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, model_of
from benchmarks.serve_rig import Caller, Running, kill, roadeta_server, route_paths, running, under_load, wait_until
from roadeta.core.settings import Settings
from roadeta.history.season import TABLE_DAYS
from roadeta.registry.packaging import write_package
from roadeta.registry.tracking import training_run
from roadeta.scoring.predictor import Predictor
from tests.services import LOOPBACK, OFFLINE

NAME, CHECKED, CONNECTIONS, POLL_S, OUTAGE_S = "sf", 20, 16, 0.5, 10


def version_rows(case: Path) -> Iterator[Row]:
    """The second version has a slower season, so an ETA shows which version gave it."""
    queries = pl.read_parquet(case / "queries.parquet").sample(5000, seed=0)
    first = roadeta.load(model_of("sf")).model
    slower = first.estimator.season._replace(log_factor=np.full(TABLE_DAYS, 0.1, np.float32))
    models = {"1": first, "2": replace(first, estimator=replace(first.estimator, season=slower))}
    checked = queries.head(CHECKED)
    expected = {version: Predictor(model).score(checked)["mean_s"].to_numpy() for version, model in models.items()}
    assert (abs(expected["1"] - expected["2"]) > 0.5).mean() > 0.5, "The versions cannot be told apart."

    with TemporaryDirectory() as folder, _mlflow(Path(folder)) as mlflow:
        variables = {"ROADETA_HOME": f"{folder}/home", "MLFLOW_TRACKING_URI": f"http://{LOOPBACK}:{mlflow.port}"}
        with patch.dict(os.environ, variables):
            for version, model in models.items():
                write_package(model, {}, package := Path(folder, version))
                with training_run(Settings(name=NAME)) as run:
                    run.registry.client.log_artifacts(run.id, str(package), "model")
                    run.registry.add(run.id, {"inputs": version}, promote=False, beats=None, once=False)
            waits_s, stop = [], Event()

            def upheaval() -> None:
                for version, change in [("2", lambda: run.registry.promote(2)), ("1", run.registry.roll_back)]:
                    change()
                    waits_s.append(wait_until(lambda v=version: server.ask("/ready")["version"] == v, "a swap"))
                    time.sleep(1)
                kill(mlflow.process)
                time.sleep(OUTAGE_S)

            polling = f"--set=server.champion_poll_s={POLL_S}"
            with roadeta_server(NAME, polling) as server, ThreadPoolExecutor(1) as pool:
                checking = pool.submit(_check_answers, server, checked, expected, stop)
                try:
                    load = under_load(server, route_paths(queries), CONNECTIONS, upheaval)
                finally:
                    stop.set()
                seen = checking.result()

    failed, asked = load.bad + load.lost + seen["failed"], load.good + load.bad + load.lost + seen.total()
    measure = f"A promotion, a rollback and {OUTAGE_S} s with no registry, under {CONNECTIONS} connections"
    assert seen["1"] and seen["2"], f"A version never answered: {seen}"
    note = f"the swaps took {waits_s[0]:.1f} s and {waits_s[1]:.1f} s"
    yield Row(measure, f"{failed:,} of {asked:,} requests failed", note=note)
    note = f"{seen['1']:,} were the first version's, and {seen['2']:,} the second's"
    yield Row(f"Meanwhile, answers of {CHECKED} ETAs that were not one version's", f"{seen['mixed']:,}", note=note)


def _mlflow(folder: Path):
    command = [Path(sys.executable).with_name("mlflow"), "server", f"--host={LOOPBACK}", "--workers=1"]
    command += ["--backend-store-uri=sqlite:///mlflow.db", "--artifacts-destination=artifacts"]
    variables = os.environ | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return running(command, "--port", "/health", cwd=folder, env=variables, stderr=subprocess.DEVNULL)


def _check_answers(server: Running, queries: pl.DataFrame, expected: dict[str, np.ndarray], stop: Event) -> Counter:
    """Counts the answers by their version, or as `mixed` if a time in one is not that version's, or as `failed`."""
    caller, seen = Caller(server.port), Counter()
    while not stop.wait(0.01):
        try:
            rows = caller.ask("/eta", queries)
        except OSError:
            seen["failed"] += 1
            continue
        version, *others = {row["model_version"] for row in rows}
        is_whole = not others and np.allclose([row["mean_s"] for row in rows], expected[version], rtol=0, atol=0.1)
        seen[version if is_whole else "mixed"] += 1
    return seen
