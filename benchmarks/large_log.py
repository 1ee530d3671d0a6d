"""Training on `sf`'s GPS points, and on the same repeated over ten times as many days, each with empty caches.

Preparation is everything before the first step: reading, matching, examples and history. The memory is the whole
command's peak.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import Row, cost_of
from roadeta.core.settings.load import load_settings
from roadeta.workflows.train import train

REPEATS = 10
WEEK_S = 7 * 86_400


def run(data: Path, repeats: int = REPEATS) -> list[Row]:
    points, rows, prepared_s = pl.read_parquet(data / "sf" / "train_points.parquet"), [], []
    weeks = -((points["timestamp"].min() - points["timestamp"].max()) // WEEK_S)
    for copies in (1, repeats):
        with TemporaryDirectory() as scratch:
            for copy in range(copies):
                later = points.with_columns(pl.col("timestamp") + copy * weeks * WEEK_S)
                later.write_parquet(Path(scratch, f"{copy}.parquet"))
            cost = cost_of(sys.executable, "-m", "benchmarks.large_log", data / "sf" / "map.osm.pbf", scratch)
            prepared_s.append(float(Path(scratch, "prepared").read_text()))
        figures = f"{prepared_s[-1]:.0f} s to prepare, {cost.cpu_s:.0f} s in all, {cost.peak_mb:,.0f} MB"
        note = f"preparation {prepared_s[-1] / prepared_s[0]:.1f} times as long" if copies > 1 else ""
        rows.append(Row(f"{copies * points.height:,} fixes", figures, note=note))
    return rows


def train_timed(map_file: str, scratch: Path) -> None:
    def progress(work: str, done: int, total: int) -> None:
        if work == "clock" and not (scratch / "prepared").exists():
            (scratch / "prepared").write_text(str(time.process_time()))

    os.environ.update(ROADETA_HOME=str(scratch / "home"), MLFLOW_TRACKING_URI="")
    train(load_settings(map=map_file, points=scratch / "*.parquet", attribute="occupied"), progress)


if __name__ == "__main__":
    train_timed(sys.argv[1], Path(sys.argv[2]))
