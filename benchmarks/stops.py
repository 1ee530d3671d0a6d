"""How often the p10-p90 range holds after several legs, on real chains of trips.

A chain is consecutive fares of one taxi on `sf`'s last three training days, under an hour apart, and its time is their
sum. Each fare is asked about at its real departure, without live data. The model has trained on these days, so compare
the longer chains with the single fare.
"""

from pathlib import Path

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, model_of
from roadeta.inference.estimator import RouteTimes
from roadeta.scoring.answers import Questions, answer
from roadeta.scoring.stops import leg_outcomes_s

DAYS = 3
MAX_GAP_S = 3600


def run(data: Path) -> list[Row]:
    model, fares = roadeta.load(model_of("sf")).model, _fares_by_taxi(data / "sf")
    at = fares["timestamp"].to_numpy().astype(float)
    attributes = model.encode_attributes(fares.with_columns(pl.lit("1").alias("attribute:occupied")))
    times = answer(model, Questions(fares, at, at, attributes), model.live_store(None)).times
    true_s, place = fares["duration_s"].to_numpy(), fares["place"].to_numpy()

    rows = []
    for legs in (1, 2, 4, 8):
        chains = np.flatnonzero(place % legs == legs - 1)[:, None] - np.arange(legs)
        worlds_s = sum(leg_outcomes_s(RouteTimes(*(c[fare] for c in times)), leg) for leg, fare in enumerate(chains.T))
        total_s = true_s[chains].sum(axis=1)
        ours = _coverage(total_s, *np.quantile(worlds_s, [0.1, 0.9], axis=1))
        added = _coverage(total_s, *(times.quantile(level)[chains].sum(axis=1) for level in (0.1, 0.9)))
        rows.append(
            Row(
                f"{legs} legs" if legs > 1 else "1 leg",
                ours,
                f"adding the quantiles {added}",
                f"{len(chains):,} chains",
            )
        )
    return rows


def _fares_by_taxi(case):
    """Fares in the order driven, each with its `place` in a run of them. A fare's first fix names its taxi."""
    fares = pl.scan_parquet(case / "train_fares.parquet").with_columns(timestamp=pl.col("depart_at").dt.epoch("s"))
    fares = fares.filter(pl.col("timestamp") > pl.col("timestamp").max() - DAYS * 86_400)
    fixes = pl.scan_parquet(case / "train_points.parquet").select(
        "vehicle_id", "timestamp", origin_lat="lat", origin_lon="lon"
    )
    fares = fares.join(fixes, ["timestamp", "origin_lat", "origin_lon"]).sort("vehicle_id", "timestamp")
    follows = (pl.col("vehicle_id") == pl.col("vehicle_id").shift()) & (pl.col("timestamp").diff() < MAX_GAP_S)
    fares = fares.with_columns(run=(~follows).fill_null(True).cum_sum())
    return fares.with_columns(place=pl.int_range(pl.len()).over("run")).collect()


def _coverage(true_s, low_s, high_s):
    return f"{np.mean((low_s <= true_s) & (true_s <= high_s)):.1%}"
