"""Building the network of `sf` tiled into larger connected maps, each in a new process with an empty cache.

The time leaves out start-up. The memory is the process's peak.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.harness import Row, cost_of
from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network

IMPORT = "import sys; from roadeta.roads.sources import Settings, load_network"
BUILD = f"{IMPORT}; load_network(Settings(map=sys.argv[1]))"


def run(data: Path) -> list[Row]:
    start_s = cost_of(sys.executable, "-c", IMPORT).cpu_s
    costs = {}
    with TemporaryDirectory() as folder, patch.dict(os.environ, ROADETA_HOME=folder):
        for columns, rows in ((1, 1), (5, 2), (6, 6)):
            path = Path(folder, f"{columns * rows}.osm.pbf")
            tiling = (data / "sf" / "map.osm.pbf", path, "--columns", columns, "--rows", rows)
            cost_of(sys.executable, "-m", "benchmarks.tiling", *tiling)
            costs[path] = cost_of(sys.executable, "-c", BUILD, path)
        counts = {path: load_network(Settings(map=path)).segment_count for path in costs}
    first_s = next(iter(costs.values())).cpu_s - start_s
    return [
        Row(
            f"{path.name.partition('.')[0]} × `sf`, {counts[path]:,} segments",
            f"{cost.cpu_s - start_s:.1f} s, {cost.peak_mb:,.0f} MB",
            note=f"{(cost.cpu_s - start_s) / first_s:.1f} times the time of one",
        )
        for path, cost in costs.items()
    ]
