"""Simulated vans stop for one to five minutes at each address and keep reporting. The bias is the time in the labels
over the true mean time of the same roads at the same hour, less 1. Cars only; 24 vehicles for two days."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import Row
from roadeta.core.observations import attribute_column
from roadeta.core.paths import Paths
from roadeta.core.settings import Settings
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.observe import observe_points
from roadeta.roads.network import Network
from roadeta.roads.sources import load_network
from roadeta.simulation.town import Town, simulate
from roadeta.tables.read import read_table

SLOT_S = 900


def run(data: Path) -> list[Row]:
    rows = []
    for interval_s in (2, 10, 20, 30, 60):
        with tempfile.TemporaryDirectory() as folder:
            town = simulate(Path(folder), seed=1, days=2, vehicles=24, interval_s=interval_s, deliveries=True)
            settings = Settings(map=town.map)
            network = load_network(settings)
            points = read_table(town.points, "points", settings, attributes=[town.attribute]).frame
            stops = read_table(town.stops, "stops", settings).frame
        found, listed, fixed = (
            bias(
                observe_points(points, network, MatchSettings(find_short_stops=find), DropCounts(), table)[0].labels,
                town,
                network,
            )
            for find, table in ((True, None), (True, stops), (False, None))
        )
        note = f"with `--stops` {listed:+.1%}; with a fixed limit on waits {fixed:+.1%}"
        rows.append(Row(f"Bias with no stop table, a fix every {interval_s} s", f"{found:+.1%}", note=note))
    return rows


def bias(labels: pl.DataFrame, town: Town, network: Network) -> float:
    cars = labels.filter(pl.col(attribute_column(town.attribute)) == "car")
    true_s = sum(
        Paths.from_frame(rows).total(town.segment_times(network, (slot + 0.5) * SLOT_S)).sum()
        for (slot,), rows in cars.group_by(slot=pl.col("start_at") // SLOT_S)
    )
    return cars["duration_s"].sum() / true_s - 1
