"""`roadeta retrain` on a simulated fleet with brief training, ended by `kill -9` at a random moment and then run
again. Every fourth kill hits a first night, which also creates the store. Half of the moments are drawn from the
whole run, and half from its last fifth, in which the model is stored and registered.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.harness import Row, command_cost
from roadeta.core.errors import RoadetaError
from roadeta.registry.models import load_model
from tests.depot import NAME, Depot, aliases, simulate_week

KILLS = 20


def run(data: Path) -> list[Row]:
    with TemporaryDirectory() as scratch, patch.dict(os.environ, MLFLOW_TRACKING_URI=""):
        folder, rng = Path(scratch), random.Random(0)
        new = Depot(folder / "new", simulate_week(folder / "town")).land(0, 1, 2)
        trained = new.copy(folder / "trained")
        first_s = _night_s(trained)
        later_s = _night_s(trained.land(3).copy(folder / "timed"))

        killed = loaded = finished = attempt = 0
        while killed < KILLS:
            attempt += 1
            is_first = killed % 4 == 0
            depot = (new if is_first else trained).copy(folder / f"attempt {attempt}")
            if not _kill(depot, rng.uniform(0.8 * rng.randrange(2), 1) * (first_s if is_first else later_s)):
                continue
            killed += 1
            loaded += not is_first and _loads()
            depot.night()
            finished += _loads() and aliases() == ({1: ("champion",)} if is_first else {1: (), 2: ("champion",)})
    return [
        Row("An existing champion loads after the kill", f"{loaded} of {KILLS - KILLS // 4}"),
        Row("The rerun ends with exactly one new version, the champion", f"{finished} of {KILLS}"),
    ]


def _night_s(depot: Depot) -> float:
    os.environ["ROADETA_HOME"] = str(depot.home)
    return command_cost("retrain", "--config", depot.config).wall_s


def _kill(depot: Depot, after_s: float) -> bool:
    """Whether the night was still running."""
    os.environ["ROADETA_HOME"] = str(depot.home)
    command = [sys.executable, "-m", "roadeta", "retrain", "--config", str(depot.config)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(after_s)
    process.kill()
    return process.wait() < 0


def _loads() -> bool:
    try:
        return bool(load_model(NAME).version)
    except RoadetaError:
        return False
