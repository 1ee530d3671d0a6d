"""`roadeta demo`: simulates a town and a fleet, and runs `train`, `score` and `evaluate` on their files."""

import shutil
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from shlex import quote
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from roadeta.core.errors import InputError, RoadetaError
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import Settings
from roadeta.evaluation.assessment import METHODS
from roadeta.simulation.town import Town, simulate
from roadeta.tables.write import atomic_path, check_out
from roadeta.workflows.evaluate import evaluate
from roadeta.workflows.score import score
from roadeta.workflows.train import train

NAME = "roadeta-demo"
TOWN: dict[str, Any] = {"size": 25, "days": 8, "vehicles": 40}
EFFORT = 0.6  # of a default training, to keep the wait short
ROOM_BYTES = 20 * 10**6  # several times its files. On a full disk, the writer of its map would abort the process
RUSH_HOUR = 8  # of the test day: where the clock of the printed `serve` starts
ETAS, REPORT = "etas.parquet", "report.html"
MANIFEST = ".roadeta-demo.sha256"  # the checksums of what a demo wrote: only those files may be replaced


def demo(settings: Settings, progress: Progress = silent) -> Outcome:
    """The files go to the folder `settings.out` once all is done, and the model is registered as `NAME`."""
    if "://" in str(settings.out):
        raise InputError(f"The demo writes to a local folder, not to {settings.out}.")
    folder = Path(settings.out or "demo").expanduser()
    check_out(folder / REPORT, None)
    with scratch_folder() as scratch:
        if shutil.disk_usage(scratch).free < ROOM_BYTES:
            raise RoadetaError(f"The disk is full: the demo needs {ROOM_BYTES // 10**6} MB in TMPDIR.")
        progress("Simulating a town", 0, 0)
        town = simulate(scratch, seed=settings.seed, **TOWN)
        _check_free(folder, [ETAS, REPORT, *(file.name for file in scratch.iterdir())])
        judged = _run_commands(town, scratch, settings, progress)
        _deliver(scratch, folder)

    table = judged.frame.select(
        pl.col("method").replace(METHODS),
        pl.col("mae_s").alias("mean error (s)"),
        pl.col("mape_pct").alias("mean error (%)"),
        pl.col("coverage_pct").alias("inside the 80% range (%)"),
    )
    with_live = f"--model {NAME} --live {quote(str(folder / town.live.name))}"
    rush_hour = datetime.fromtimestamp(town.test_start, ZoneInfo(town.timezone)).replace(hour=RUSH_HOUR)
    notes = [
        f"Simulated {TOWN['vehicles']} vehicles in a town for {TOWN['days']} days, and trained {NAME} on them.",
        f"These are its errors on the {len(town.truth):,} simulated trips of the next day.",
        f"The inputs and the ETAs are in {folder}. To get the ETAs again:",
        f"  roadeta score {quote(str(folder / town.queries.name))} {with_live} --out etas.csv",
        "To watch that day on a map, and to ask for ETAs over HTTP, run this and open the address that it prints:",
        f"  roadeta serve {with_live} --clock {rush_hour:%Y-%m-%dT%H:%M}",
        f"Report: {(folder / REPORT).absolute()}",
    ]
    return Outcome(table, notes, show_frame=True)


def _run_commands(town: Town, folder: Path, settings: Settings, progress: Progress) -> Outcome:
    """Of the user's settings, those of the model and its training apply."""
    shared = settings.model_dump(include={"seed", "roads", "routing", "matching", "gnn"})
    shared["training"] = {"effort": EFFORT} | settings.training.model_dump(exclude_unset=True)

    def given(**flags: object) -> Settings:
        return Settings.model_validate(shared | flags)

    inputs = {"map": town.map, "points": town.points, "trips": town.trips, "attribute": town.attribute}
    train(given(**inputs, name=NAME, promote=True), progress)
    score(given(queries=town.queries, model=NAME, live=town.live, out=folder / ETAS), progress)
    judging = given(trips=town.test_trips, model=NAME, live=town.live, report=folder / REPORT)
    return evaluate(judging, progress, title="Demo: a simulated town and fleet")


def _check_free(folder: Path, names: list[str]) -> None:
    manifest = folder / MANIFEST
    written = manifest.read_text() if manifest.is_file() else ""
    for file in (folder / name for name in names):
        if file.exists() and not (file.is_file() and _checksum(file) in written):
            raise InputError(f"The demo would replace {file}, which it did not write. Give --out another folder.")


def _deliver(scratch: Path, folder: Path) -> None:
    """The manifest goes first and keeps its earlier lines, so that an interrupted demo can be run again."""
    files = sorted(scratch.iterdir())
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / MANIFEST).open("a") as manifest:
        manifest.writelines(f"{_checksum(file)}  {file.name}\n" for file in files)
    for file in files:
        with atomic_path(folder / file.name) as draft:
            shutil.copyfile(file, draft)


def _checksum(file: Path) -> str:
    return sha256(file.read_bytes()).hexdigest()
