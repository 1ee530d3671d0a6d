"""`roadeta match` on San Francisco's taxi fixes: the whole command, from reading Parquet to writing it, with the
network and compiled kernels cached. fastmm gets the same network, 8 candidates within 50 m, and a table of paths up to
2 km. Its time is that table, plus its `match` calls alone on every 40th taxi, scaled up to all."""

import tempfile
from pathlib import Path

import polars as pl

from benchmarks import fastmm_peer
from benchmarks.harness import Row, command_cost, cpu_time
from benchmarks.tiling import tile
from roadeta.core.settings import Settings
from roadeta.matching.cleaning import sort_fixes
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.live_points import live_observations
from roadeta.roads.sources import load_network
from roadeta.tables.read import read_table

EVERY_NTH_TAXI = 40
PEER_OPTIONS, PEER_BOUND_M = fastmm_peer.Options(8, 50, 30, 50), 2000


def run(data: Path) -> list[Row]:
    case = data / "sf"
    settings = Settings(map=case / "map.osm.pbf")
    network = load_network(settings)
    points = pl.read_parquet(case / "train_points.parquet")
    taxi = pl.col("vehicle_id").rle_id()
    tenth = points.filter(taxi % 10 == 0)
    with tempfile.TemporaryDirectory() as folder:

        def cost(rows: pl.DataFrame, map_file: Path):
            file = Path(folder, "points.parquet")
            for part in (rows.head(1000), rows):  # the first run fills the caches
                part.write_parquet(file)
                spent = command_cost("match", file, "--map", map_file, "--out", Path(folder, "matched.parquet"))
            return spent

        whole, small = cost(points, settings.map), cost(tenth, settings.map)
        tiled = Path(folder, "tiled.osm.pbf")
        shifts = tile(settings.map, tiled, 5, 2)
        spread = [
            rows.with_columns(pl.col("lat") + north, pl.col("lon") + east)
            for rows, (north, east) in zip(tenth.with_columns(copy=taxi % 10).partition_by("copy"), shifts, strict=True)
        ]
        wide = cost(pl.concat(spread), tiled)

    sample = points.filter(taxi % EVERY_NTH_TAXI == 0).sort("vehicle_id", "timestamp")
    traces = sample.partition_by("vehicle_id")
    peer = fastmm_peer.match(network, traces, [PEER_OPTIONS], PEER_BOUND_M)
    peer_s = peer.prepare_s + peer.match_s * points.height / sample.height
    live = sort_fixes(read_table(case / "live_points.parquet", "points", settings).frame, DropCounts())
    live_observations(live.head(100), network, settings.matching, DropCounts())
    _, live_s = cpu_time(lambda: live_observations(live, network, settings.matching, DropCounts()))
    return [
        Row(
            f"{points.height:,} fixes",
            f"{whole.cpu_s:.0f} s, {whole.peak_mb:,.0f} MB",
            f"fastmm {peer_s:.0f} s, of which its table {peer.prepare_s:.0f} s",
            f"{peer_s / whole.cpu_s:.1f} times as fast",
        ),
        Row("A tenth of the taxis", f"{small.cpu_s:.1f} s, {small.peak_mb:,.0f} MB"),
        Row("That tenth, spread over ten copies of the map", f"{wide.cpu_s:.1f} s, {wide.peak_mb:,.0f} MB"),
        Row("Live matching of the 2.4 million test fixes, in process", f"{live_s:.1f} s"),
    ]
