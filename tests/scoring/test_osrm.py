import os
from datetime import datetime
from itertools import pairwise

import numpy as np
import osmium
import polars as pl
import pytest

from benchmarks.osrm_peer import Osrm
from roadeta.core.observations import ENDS

AT = datetime(2024, 6, 7, 8)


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


@pytest.mark.skipif("ROADETA_OSRM_PYTHON" not in os.environ, reason="ROADETA_OSRM_PYTHON does not name an OSRM")
@pytest.mark.parametrize("files", [["alone.csv"], ["speeds.csv", "turns.csv"]])
def test_the_real_osrm_gives_our_etas_with_the_files(predictor, town, queries, export, files, tmp_path):
    osrm = Osrm.partitioned(town.map, tmp_path)
    eta_s = predictor.score(queries.with_columns(depart_at=AT, vehicle_type=pl.lit("car")))["eta_s"].to_numpy()

    def errors():
        return osrm.route(*queries.select(ENDS).to_numpy().T)["duration_s"] / eta_s - 1

    before = errors()
    options = zip(["--segment-speed-file", "--turn-penalty-file"], files, strict=False)
    osrm.customize(*(f"{option}={export / file}" for option, file in options))
    after = errors()
    assert abs(np.median(after)) < 0.03
    assert np.median(np.abs(after)) < min(0.07, np.median(np.abs(before)) / 2)
