"""A whole training on two Ray workers against the same in process: the mean error on its validation days."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.harness import Row
from benchmarks.jobs import settings_of
from roadeta.workflows.train import train


def run(data: Path) -> list[Row]:
    return [compare(data, case) for case in ("porto", "sf")]


def compare(data: Path, case: str) -> Row:
    (alone_s, alone_wall_s), (shared_s, shared_wall_s) = (
        error_of(data, case),
        error_of(data, case, ray="local", workers=2),
    )
    return Row(
        f"`{case}`",
        f"{alone_s:.2f} s in process, {shared_s:.2f} s on two workers",
        note=f"{shared_s / alone_s - 1:+.2%}; the commands took {alone_wall_s:.0f} s and {shared_wall_s:.0f} s",
    )


def error_of(data: Path, case: str, **where: object) -> tuple[float, float]:
    """And the wall time, with empty caches."""
    with TemporaryDirectory() as home, patch.dict(os.environ, ROADETA_HOME=home, MLFLOW_TRACKING_URI=""):
        started = time.perf_counter()
        errors = train(settings_of(data, case, **where)).frame
        return errors.filter(method="model")["mae_s"].item(), time.perf_counter() - started
