"""CPU time to build the `sf` network with an empty cache, the best of three runs for roadeta and OSRM.

osmnx cannot read PBF, so it gets the same map as XML, and roadeta is timed on both. "Whole command" adds start-up and
writing a GeoPackage, on both sides. `osrm-extract` runs on one thread, and its time includes its own start-up.
"""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

import osmium
import osmnx

from benchmarks.harness import Row, command_cost, cost_of, cpu_time, required
from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network

OSMNX_COMMAND = (
    "import osmnx, sys; osmnx.save_graph_geopackage(osmnx.graph_from_xml(sys.argv[1], retain_all=True), sys.argv[2])"
)


def run(data: Path) -> list[Row]:
    pbf, graphml = data / "sf" / "map.osm.pbf", data / "porto" / "map.graphml"
    with TemporaryDirectory() as scratch:
        folder, xml = Path(scratch), Path(scratch, "map.osm")
        with osmium.SimpleWriter(xml) as writer:
            osmium.apply(pbf, writer)

        def uncached(work):
            with patch.dict(os.environ, ROADETA_HOME=mkdtemp(dir=folder)):
                return work()

        def build_s(path):
            return min(uncached(lambda: cpu_time(lambda: load_network(Settings(map=path))))[1] for _ in range(3))

        def command_s():
            return command_cost("network", pbf, "--out", folder / "ours.gpkg").cpu_s

        pbf_s, whole_s = build_s(pbf), min(uncached(command_s) for _ in range(3))
        _, osmnx_s = cpu_time(lambda: osmnx.graph_from_xml(xml, retain_all=True))
        osmnx_whole_s = cost_of(sys.executable, "-c", OSMNX_COMMAND, xml, folder / "theirs.gpkg").cpu_s
        extract_s = min(_extract_s(pbf, folder) for _ in range(3))
        return [
            _row("Build from PBF", pbf_s, "osmnx", osmnx_s),
            _row("Build from PBF", pbf_s, "osrm-extract", extract_s),
            _row("Build from XML", build_s(xml), "osmnx", osmnx_s),
            _row("Whole command", whole_s, "osmnx", osmnx_whole_s),
            _row(
                "Build from `porto`'s GraphML",
                build_s(graphml),
                "osmnx.load_graphml",
                cpu_time(lambda: osmnx.load_graphml(graphml))[1],
            ),
        ]


def _extract_s(pbf, folder):
    python = required("ROADETA_OSRM_PYTHON", "a Python 3.12 that has osrm-bindings")
    profile = next(python.parents[1].glob("lib/*/site-packages/osrm/share/profiles/car.lua"))
    return cost_of(
        python, "-m", "osrm", "extract", "-t", 1, "-p", profile, shutil.copyfile(pbf, folder / pbf.name)
    ).cpu_s


def _row(measure, ours_s, peer, theirs_s):
    return Row(measure, f"{ours_s:.2f} s", f"{peer} {theirs_s:.2f} s", f"{theirs_s / ours_s:.1f} times as fast")
