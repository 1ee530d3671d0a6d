"""Route mismatch is the length missed plus the length added, over the true length, on 20 real tracks with corrected
routes (Kubička et al.). The matcher's constants were chosen on these tracks. Each is thinned at three offsets, and the
ends that thinning cuts off count as missed. fastmm gets the roads near each track, and its best of four settings for
each row."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from benchmarks import fastmm_peer
from benchmarks.fastmm_peer import Options
from benchmarks.harness import Row
from roadeta.core.arrays import Array
from roadeta.core.settings import Settings
from roadeta.matching.passages import PassageFinder
from roadeta.roads.network import Network
from roadeta.roads.sources import load_network

INTERVALS_S = (1, 15, 30, 60)
OFFSETS = 3
FASTMM_OPTIONS = [Options(16, 50, 30, 50), Options(16, 50, 50, 50), Options(16, 100, 30, 50), Options(32, 80, 50, 80)]
FASTMM_BOUND_M = 3000
NEAR_TRACK_M = 150


def run(data: Path) -> list[Row]:
    tables = {
        name: pl.read_parquet(data / "matching" / f"{name}.parquet") for name in ("arcs", "nodes", "track", "route")
    }
    errors = []
    for track in tables["track"]["track"].unique():
        errors += _errors(**{name: table.filter(track=track) for name, table in tables.items()})
    totals = pl.DataFrame(errors).group_by("interval_s", "matcher").agg(share=pl.sum("wrong_m") / pl.sum("true_m"))
    rows = []
    for interval_s in INTERVALS_S:
        shares = dict(totals.filter(interval_s=interval_s)["matcher", "share"].rows())
        ours, theirs = shares.pop("roadeta"), min(shares.values())
        rows.append(Row(f"Route mismatch, a fix every {interval_s} s", f"{ours:.2%}", f"fastmm {theirs:.2%}"))
    return rows


def _errors(arcs: pl.DataFrame, nodes: pl.DataFrame, track: pl.DataFrame, route: pl.DataFrame) -> list[dict]:
    links = arcs.select("from_node", "to_node", link_id=pl.col("index").cast(pl.String))
    for end in ("from", "to"):
        places = nodes.select(
            pl.col("index").cast(pl.Int64).alias(f"{end}_node"), pl.col("lat", "lon").name.prefix(f"{end}_")
        )
        links = links.join(places, on=f"{end}_node", maintain_order="left")
    network = load_network(Settings(map=links))
    driven = network.link_id.is_in(route["arc"].cast(pl.String).implode()).to_numpy()
    points = track.select("lat", "lon", vehicle_id=pl.lit("car"), timestamp="t_s")
    cases = [(interval_s, offset) for interval_s in INTERVALS_S for offset in range(min(interval_s, OFFSETS))]
    traces = [_thinned(points, interval_s, offset * interval_s // OFFSETS) for interval_s, offset in cases]

    def error(trace: int, matcher: str, found: Array) -> dict:
        wrong = driven != np.isin(np.arange(network.segment_count), found)
        lengths = {"wrong_m": float(network.length_m[wrong].sum()), "true_m": float(network.length_m[driven].sum())}
        return {"interval_s": cases[trace][0], "matcher": matcher, **lengths}

    find = PassageFinder(network, Settings().matching)
    errors = [error(number, "roadeta", find((trace, None)).passages.segment) for number, trace in enumerate(traces)]
    corridor = load_network(Settings(map=links.filter(pl.col("link_id").is_in(_near(points, network).implode()))))
    segment = corridor.link_id.cast(pl.Enum(network.link_id)).to_physical().to_numpy()
    found = fastmm_peer.match(corridor, traces, FASTMM_OPTIONS, FASTMM_BOUND_M).found
    return errors + [
        error(trace, f"fastmm {option}", segment[found.filter(option=option, trace=trace)["segment"]])
        for option in range(len(FASTMM_OPTIONS))
        for trace in range(len(traces))
    ]


def _thinned(points: pl.DataFrame, interval_s: int, offset_s: int) -> pl.DataFrame:
    elapsed = pl.col("timestamp") - pl.col("timestamp").first()
    return points.filter(((elapsed + offset_s) // interval_s).is_first_distinct())


def _near(points: pl.DataFrame, network: Network) -> pl.Series:
    """The links near the track. On whole maps, fastmm's table of paths takes minutes to build."""
    fixes = KDTree(np.column_stack(network.project(points["lat"].to_numpy(), points["lon"].to_numpy())))
    distance_m, _ = fixes.query(np.column_stack([network.shape_x, network.shape_y]))
    nearest_m = np.minimum.reduceat(distance_m, network.shape_ptr[:-1])
    return network.link_id.filter(nearest_m < NEAR_TRACK_M + network.length_m)
