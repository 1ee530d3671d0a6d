import os
import re
import shutil
import subprocess
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import osmium
import polars as pl
import pytest

from benchmarks.osrm_peer import Osrm
from roadeta.core.observations import ENDS
from tests.ascii_map import positions, write_osm

AT = datetime(2024, 6, 7, 8)
needs_osrm = pytest.mark.skipif("ROADETA_OSRM_PYTHON" not in os.environ, reason="ROADETA_OSRM_PYTHON names no OSRM")


@pytest.fixture(scope="module")
def export(predictor, tmp_path_factory):
    """The folder with `alone.csv`, and with `speeds.csv` and `turns.csv` that were made together."""
    folder = tmp_path_factory.mktemp("osrm")
    predictor.forecast(at=AT, format="osrm", out=folder / "alone.csv")
    predictor.forecast(at=AT, format="osrm", out=folder / "speeds.csv", turns_out=folder / "turns.csv")
    return folder


@pytest.fixture(scope="module")
def drivable(town):
    """Each pair of adjacent nodes, in the directions that the map allows."""
    pairs = set()
    for way in osmium.FileProcessor(town.map, osmium.osm.WAY):
        nodes = [node.ref for node in way.nodes]
        pairs |= set(pairwise(nodes))
        if way.tags.get("oneway") != "yes":
            pairs |= set(pairwise(reversed(nodes)))
    return pairs


def test_the_speed_file_has_whole_speeds_for_exactly_the_adjacent_nodes(export, drivable):
    rows = pl.read_csv(export / "alone.csv", has_header=False, new_columns=["from", "to", "kmh"])
    assert sorted(rows.select("from", "to").rows()) == sorted(drivable)
    assert rows["kmh"].dtype.is_integer() and rows["kmh"].min() >= 1


def test_the_turn_file_names_each_turn_by_three_adjacent_nodes(export, drivable):
    rows = pl.read_csv(export / "turns.csv", has_header=False).rows()
    assert rows and all({(start, via), (via, end)} <= drivable and seconds >= 0 for start, via, end, seconds in rows)


@pytest.mark.parametrize(("speed_kmh", "written"), [(None, 0), (7, 7)])
def test_a_closure_sets_the_speed_of_its_road_and_of_no_other(predictor, export, speed_kmh, written):
    network, road = predictor.model.network, int(np.argmax(predictor.model.coverage))
    nodes = network.shape_node[network.shape_ptr[road] : network.shape_ptr[road + 1]]
    closure = pl.DataFrame([{"from_node": nodes[0], "to_node": nodes[-1], "speed_kmh": speed_kmh}])
    rows = predictor.forecast(at=AT, format="osrm", closures=closure)
    changed = rows.filter(rows["speed_kmh"] != pl.read_csv(export / "alone.csv", has_header=False)[:, 2])
    assert changed.rows() == [(*pair, written) for pair in pairwise(nodes)]


@needs_osrm
def test_the_real_osrm_gives_our_etas_whatever_it_loaded_before(predictor, town, queries, export, tmp_path):
    osrm = Osrm.partitioned(town.map, tmp_path)
    eta_s = predictor.score(queries.with_columns(depart_at=AT, vehicle_type=pl.lit("car")))["eta_s"].to_numpy()

    def errors():
        return osrm.route(*queries.select(ENDS).to_numpy().T)["duration_s"] / eta_s - 1

    before = errors()
    for files in (["alone.csv"], ["speeds.csv", "turns.csv"], ["alone.csv"]):
        options = zip(["--segment-speed-file", "--turn-penalty-file"], files, strict=False)
        osrm.customize(*(f"{option}={export / file}" for option, file in options))
        after = errors()
        assert abs(np.median(after)) < 0.03
        assert np.median(np.abs(after)) < min(0.07, np.median(np.abs(before)) / 2)


@needs_osrm
def test_the_manual_s_profile_passes_a_gate_a_minute_sooner(tmp_path):
    drawn = write_osm(tmp_path / "drawn.osm", "A-B-C", ["ABC"], nodes={"B": {"barrier": "gate"}})
    with osmium.SimpleWriter(pbf := tmp_path / "gate.osm.pbf") as writer:
        for element in osmium.FileProcessor(drawn):
            writer.add(element)
    ends = np.array([*positions("A-B-C")["A"], *positions("A-B-C")["C"]])[:, None]
    osrm = Osrm.partitioned(pbf, tmp_path)
    with_wait_s = osrm.route(*ends)["duration_s"]

    python = os.environ["ROADETA_OSRM_PYTHON"]
    shutil.copytree(next(Path(python).parents[1].glob("lib/*/site-packages/osrm/share/profiles")), tmp_path / "p")
    manual = (Path(__file__).parents[2] / "docs" / "osrm.md").read_text()
    (profile := tmp_path / "p" / "fleet.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    for step in (["extract", "-p", profile, tmp_path / "map.osm.pbf"], ["partition", osrm.base]):
        subprocess.run([python, "-m", "osrm", *step], check=True, capture_output=True)
    osrm.customize()
    assert with_wait_s - osrm.route(*ends)["duration_s"] == pytest.approx([60], abs=0.5)
