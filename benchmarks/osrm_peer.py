"""OSRM with contraction hierarchies and its car profile, as a peer.

`ROADETA_OSRM_PYTHON` names a Python 3.12 that has `osrm-bindings` and NumPy. Prepared maps are kept in
`ROADETA_OSRM_MAPS`, or else in that Python's environment.
"""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

WORKER = Path(__file__).with_name("osrm_worker.py")

# The car profile, less the option to avoid tolls, motorways or ferries: the same routes, far sooner contracted.
NO_EXCLUDES = """
package.path = [[{car.parent}/?.lua;]] .. package.path
local car = dofile([[{car}]])
local setup = car.setup
car.setup = function()
  local profile = setup()
  profile.excludable = nil
  return profile
end
return car
"""


def _python() -> Path:
    if "ROADETA_OSRM_PYTHON" not in os.environ:
        raise SystemExit("Set ROADETA_OSRM_PYTHON to a Python 3.12 that has osrm-bindings and numpy.")
    return Path(os.environ["ROADETA_OSRM_PYTHON"])


def _call(*arguments):
    subprocess.run([_python(), *arguments], check=True, stdout=subprocess.DEVNULL)


def _run_worker(job, *arguments, **arrays):
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "asked.npz"), Path(folder, "answered.npz")
        np.savez(asked, **arrays)
        _call(WORKER, job, asked, answered, *arguments)
        with np.load(answered) as answer:
            return {name: values[()] for name, values in answer.items()}


def server_program() -> Path:
    """`osrm-routed`, which the bindings' package holds."""
    return Path(_run_worker("profile")["path"]).parents[2] / "bin" / "osrm-routed"


def extract(map_file: Path, folder: Path, *, excludable: bool = True) -> Path:
    """Run `osrm-extract` on one thread in `folder`, and return the base name of its files."""
    folder.mkdir(parents=True, exist_ok=True)
    copy = shutil.copyfile(map_file, folder / "map.osm.pbf")
    profile = car = Path(_run_worker("profile")["path"])
    if not excludable:
        profile = folder / "car.lua"
        profile.write_text(NO_EXCLUDES.format(car=car))
    _call("-m", "osrm", "extract", "-t", "1", "-p", profile, copy)
    return folder / "map.osrm"


@dataclass(frozen=True)
class Osrm:
    """A prepared map. Each method returns named arrays, and `cpu_s`: the time of the calls alone, without loading."""

    base: Path
    algorithm: str = "CH"

    @classmethod
    def contracted(cls, name: str, map_file: Path, *, excludable: bool = True) -> "Osrm":
        """The map with contraction hierarchies, made on first use and kept under `name`."""
        folder = Path(os.environ.get("ROADETA_OSRM_MAPS", _python().parents[1]), name)
        if not (folder / "READY").exists():
            _call("-m", "osrm", "contract", extract(map_file, folder, excludable=excludable))
            (folder / "READY").touch()
        return cls(folder / "map.osrm")

    @classmethod
    def partitioned(cls, map_file: Path, folder: Path) -> "Osrm":
        """The map with multi-level Dijkstra: the same routes, slower to query, and quick to `customize`."""
        base = extract(map_file, folder)
        _call("-m", "osrm", "partition", base)
        peer = cls(base, "MLD")
        peer.customize()
        return peer

    def customize(self, *options) -> None:
        """Run `osrm-customize`, say with `"--segment-speed-file", path`. It rewrites the prepared map."""
        _call("-m", "osrm", "customize", self.base, *options)

    def route(self, origin_lat, origin_lon, dest_lat, dest_lon, *, nodes=False):
        """`duration_s` and `distance_m`, NaN where there is no route; with `nodes`, also `node_ptr` and `node`."""
        ends = np.column_stack([origin_lon, origin_lat, dest_lon, dest_lat])
        return _run_worker("route", self.base, self.algorithm, ends=ends, nodes=nodes)

    def table(self, lat, lon):
        """`duration_s` and `distance_m` between all pairs of places."""
        return _run_worker("table", self.base, self.algorithm, places=np.column_stack([lon, lat]))

    def match(self, ptr, lat, lon, at, radius_m):
        """`node_ptr` and `node`: the OSM nodes matched to each trace `ptr[i]:ptr[i + 1]`."""
        points = np.column_stack([lon, lat])
        return _run_worker("match", self.base, self.algorithm, ptr=ptr, points=points, at=at, radius_m=radius_m)
