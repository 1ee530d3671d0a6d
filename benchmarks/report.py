"""The demo from a cold start, and the report on a large map.

The demo runs with an empty state folder and an empty Numba cache, so its time includes all compilation. The large map
is copies of a simulated town, and its model is barely trained: only the size matters. The report opens in headless
Chromium without a GPU, and is timed until its map is drawn.
"""

import os
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from playwright.sync_api import sync_playwright

import roadeta
from benchmarks.harness import Row, command_cost
from benchmarks.tiling import tile
from roadeta.simulation.town import simulate

COPIES = 8  # along each side
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def run(data: Path) -> list[Row]:
    with TemporaryDirectory() as folder, patch.dict(os.environ, ROADETA_HOME=f"{folder}/home", MLFLOW_TRACKING_URI=""):
        return [cold_demo(Path(folder)), large_report(Path(folder))]


def cold_demo(folder: Path) -> Row:
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "numba")):
        cost = command_cost("demo", "--out", folder / "demo")
    return Row(
        "`roadeta demo`, first run", f"{cost.wall_s:.0f} s", note=f"{cost.cpu_s:.0f} CPU-s, {cost.peak_mb:.0f} MB"
    )


def large_report(folder: Path) -> Row:
    town, report = simulate(folder / "town", size=25, days=2, vehicles=4), folder / "report.html"
    tile(town.map, folder / "large.osm.pbf", COPIES, COPIES)
    roadeta.train(map=folder / "large.osm.pbf", points=town.points, report=report, training={"effort": 0.01})
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri(), timeout=0)
        page.wait_for_selector("canvas[data-ready]", timeout=0)
        page.evaluate("document.querySelector('canvas').toDataURL()")  # waits for the drawing itself
        seconds = time.perf_counter() - started
        segments = page.evaluate("JSON.parse(document.getElementById('map-data').textContent).shown")
    return Row(
        f"Opening a report of {segments:,} segments", f"{seconds:.1f} s", note=f"{report.stat().st_size / 1e6:.1f} MB"
    )
