"""San Francisco's last seven training days, replayed with one `roadeta retrain --until` a night after a first
training on the week before, against one cold `roadeta train` on all fourteen days. Both models then answer the test
queries with live data. Default settings throughout; times are wall clock, start-up and matching included.
"""

import os
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import polars as pl
import yaml

import roadeta
from benchmarks.harness import ATTRIBUTES, CASES, Row, command_cost, training_cost
from benchmarks.variants import Variant

END = date(2008, 5, 31)  # the first day after the training files
NIGHTS = 7


def run(data: Path) -> list[Row]:
    case = data.absolute() / "sf"
    with TemporaryDirectory() as scratch, patch.dict(os.environ, MLFLOW_TRACKING_URI=""):
        config = Path(scratch, "sf.yaml")
        inputs = {name: str(case / file) for name, file in CASES["sf"].items()}
        config.write_text(yaml.safe_dump({"name": "sf", "attribute": ATTRIBUTES["sf"], **inputs}))

        os.environ["ROADETA_HOME"] = f"{scratch}/nightly"
        # A night that sets a day aside exits with 3, which ends the benchmark.
        _, *nights = (
            command_cost("retrain", "--config", config, "--until", END - timedelta(days=left)).wall_s
            for left in range(NIGHTS, -1, -1)
        )
        nightly_s, gates = _error_s(case), roadeta.models("list", "sf")["gate"].drop_nulls()
    full, full_s = training_cost("sf"), Variant("sf").figures(data)["live"]["mae"]
    return [
        Row("Mean error, full training", f"{full_s:.1f} s"),
        Row("Mean error, last champion", f"{nightly_s:.1f} s", note=f"{nightly_s / full_s - 1:+.1%}"),
        Row(
            "Nights promoted",
            f"{(gates == 'passed').sum()} of {NIGHTS}",
            note="; ".join(gates.filter(gates != "passed")),
        ),
        Row("Full training", f"{full.wall_s:.0f} s"),
        Row("A night, mean and longest", f"{sum(nights) / NIGHTS:.0f} s, {max(nights):.0f} s"),
    ]


def _error_s(case: Path) -> float:
    etas = roadeta.score(case / "queries.parquet", model="sf", live=case / "live_points.parquet")
    answered = etas.join(pl.read_parquet(case / "truth.parquet"), on="id")
    return answered.select((pl.col("eta_s") - pl.col("duration_s")).abs().mean()).item()
