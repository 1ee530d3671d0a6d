"""A matrix between the origins of 1,000 of `sf`'s queries, in CPU time, the best of three runs.

Ours is a warm `Predictor`, from a frame of places to a frame of pairs. OSRM's table service uses contraction
hierarchies and gives durations and distances; copying its answer into Python is not counted.
"""

from datetime import timedelta
from pathlib import Path

import polars as pl

import roadeta
from benchmarks.harness import Row, cpu_time, model_of
from benchmarks.osrm_peer import Osrm

PLACES, CHECKED, RUNS = 1000, 5000, 3


def run(data: Path) -> list[Row]:
    case, predictor = data / "sf", roadeta.load(model_of("sf"))
    queries = pl.read_parquet(case / "queries.parquet")
    places = queries.sample(PLACES, seed=0).select("id", lat="origin_lat", lon="origin_lon")
    osrm = Osrm.contracted("sf", case / "map.osm.pbf")
    usual = {"at": queries["depart_at"].median() + timedelta(hours=12), "attribute": "occupied=1"}

    rows = []
    for measure, some, flags in [
        ("1,000 × 1,000", places, usual),
        ("The same with live data", places, usual | {"live": case / "live_points.parquet"}),
        ("100 × 100", places.head(100), usual),
    ]:
        table = predictor.matrix(some, **flags)
        seconds = min(cpu_time(lambda s=some, f=flags: predictor.matrix(s, **f))[1] for _ in range(RUNS))
        peer_s = min(osrm.table(some["lat"], some["lon"])["cpu_s"] for _ in range(RUNS))
        gap_s = _gap_to_score(predictor, table.sample(CHECKED, seed=0), some, **flags)
        note = f"{peer_s / seconds:.1f} times; within {gap_s:.3f} s of `score` on {CHECKED:,} pairs"
        rows.append(Row(measure, f"{seconds:.3f} s", f"OSRM {peer_s:.3f} s", note))
    return rows


def _gap_to_score(predictor, pairs, places, at, **flags):
    for key, end in [("from_id", "origin"), ("to_id", "dest")]:
        named = places.rename({"id": key, "lat": f"{end}_lat", "lon": f"{end}_lon"})
        pairs = pairs.join(named, key, maintain_order="left")
    queries = pairs.select("^(origin|dest)_.*$", id=pl.int_range(pl.len()), depart_at=at)
    return (predictor.score(queries, **flags)["mean_s"] - pairs["mean_s"]).abs().max()
