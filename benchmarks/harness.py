"""What every topic shares. A topic is a module here with `run(data: Path) -> list[Row]`; its docstring says how."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

# The inputs of `train` for each real case, relative to its folder.
CASES = {
    "sf": {"map": "map.osm.pbf", "points": "train_points.parquet", "trips": "train_fares.parquet"},
    "porto": {"map": "map.graphml", "trips": "train_trips.parquet"},
    "aarhus": {"map": "links.csv", "feed": "train_feed.parquet"},
    "la": {"map": "links.csv", "feed": "train_feed.parquet"},
    "nyc": {"map": "map.gpkg", "trips": "train_trips.parquet"},
}
ATTRIBUTES = {"sf": ["occupied"]}

# A process inherits its parent's peak memory, so a small one stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Row(NamedTuple):
    """A line of a table. The figures are text, with their units."""

    measure: str
    roadeta: str
    peers: str = ""
    note: str = ""


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


def cpu_time(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of a call, and the CPU seconds that it took on all threads."""
    started = time.process_time()
    return work(), time.process_time() - started


def cost_of(*command: object) -> Cost:
    """Run a program to its end, start-up included."""
    started = time.perf_counter()
    answer = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, *map(str, command)], check=True, stdout=subprocess.PIPE
    )
    cpu_s, peak = map(float, answer.stdout.split())
    return Cost(cpu_s, time.perf_counter() - started, peak / (2**20 if sys.platform == "darwin" else 2**10))


def command_cost(*arguments: object) -> Cost:
    """Run `roadeta` with these arguments."""
    return cost_of(Path(sys.executable).with_name("roadeta"), *arguments)


def required(variable: str, what: str) -> Path:
    """The path that an environment variable names."""
    if variable not in os.environ:
        raise SystemExit(f"Set {variable} to {what}.")
    return Path(os.environ[variable])


def data_folder() -> Path:
    return required("ROADETA_DATA", "the folder of real data")


def models_folder() -> Path:
    return Path(os.environ.get("ROADETA_MODELS", ".roadeta/benchmarks"))


def model_of(case: str) -> Path:
    """The exported model of a case under `ROADETA_MODELS`, trained with default settings if it is not there yet."""
    folder = models_folder() / case
    if not folder.exists():
        flags = [f"--{name}={data_folder() / case / file}" for name, file in CASES[case].items()]
        flags += [f"--attribute={name}" for name in ATTRIBUTES.get(case, [])]
        with TemporaryDirectory() as home, patch.dict(os.environ, ROADETA_HOME=home, MLFLOW_TRACKING_URI=""):
            cost = command_cost("train", *flags, f"--name={case}")
            command_cost("models", "export", case, folder)
        folder.with_suffix(".json").write_text(json.dumps(cost))
    return folder


def training_cost(case: str) -> Cost:
    """Of the `roadeta train` that made `model_of(case)`, with empty caches."""
    return Cost(*json.loads(model_of(case).with_suffix(".json").read_text()))


def section(topic: str, method: str, rows: list[Row]) -> str:
    """A topic's part of the page. Columns that no row uses are left out."""
    header = Row("Measure", "roadeta", "Peers", "Note")
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    lines = ["| " + " | ".join(row[column] for column in used) + " |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(used) + "|")
    table = "\n".join(lines)
    return f"## {topic}\n\n{method.strip()}\n\n{table}\n\n`python -m benchmarks {topic}`, on {_hardware()}.\n"


def publish(topic: str, text: str, page: Path = PAGE) -> None:
    """Replace the topic's section of the page, or add it at the end."""
    sections = re.split(r"(?m)^(?=## )", page.read_text())
    headings = [part.partition("\n")[0] for part in sections]
    position = headings.index(f"## {topic}") if f"## {topic}" in headings else len(sections)
    sections[position : position + 1] = [text]
    page.write_text("\n\n".join(part.strip() for part in sections) + "\n")


def _hardware() -> str:
    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", facts.read_text()) if facts.exists() else None
    return f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}"
