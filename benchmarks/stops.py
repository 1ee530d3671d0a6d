"""How often the p10-p90 range holds after several legs, on real chains of trips.

A chain is consecutive fares of one taxi on `sf`'s test days, under an hour apart, and its time is their sum. Each fare
is asked about at its real departure: without live data, or with it and the taxi's id, as of the chain's start.
"""

from pathlib import Path

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, model_of
from roadeta.scoring.answers import Questions, answer
from roadeta.scoring.stops import leg_outcomes_s

MAX_GAP_S = 3600


def run(data: Path) -> list[Row]:
    predictor, fares = roadeta.load(model_of("sf")), _fares_by_taxi(data / "sf")
    model, at = predictor.model, fares["timestamp"].to_numpy().astype(float)
    attributes = model.encode_attributes(fares.with_columns(pl.lit("1").alias("attribute:occupied")))
    stores = model.live_store(None), predictor.watch(data / "sf" / "live_points.parquet").store(at, at)
    true_s, place, correlation = (
        fares["duration_s"].to_numpy(),
        fares["place"].to_numpy(),
        model.estimator.calibration.leg_correlation,
    )

    rows = []
    for legs in (2, 8):
        chains = np.flatnonzero(place % legs == legs - 1)[:, None] - np.arange(legs)
        total_s, held = true_s[chains].sum(axis=1), []
        for store in stores:
            asked = (Questions(fares[fare], at[fare], at[chains[:, -1]], attributes[fare]) for fare in chains.T)
            times = [answer(model, questions, store).times for questions in asked]
            worlds_s = sum(leg_outcomes_s(each, leg, correlation) for leg, each in enumerate(times))
            held.append(_coverage(total_s, *np.quantile(worlds_s, [0.1, 0.9], axis=1)))
        added = _coverage(total_s, *(sum(each.quantile(level) for each in times) for level in (0.1, 0.9)))
        name = f"{legs} legs"
        rows.append(
            Row(name, "{}; with live data {}".format(*held), f"adding the quantiles {added}", f"{len(chains):,} chains")
        )
    return [*rows, Row("The learned correlation", "{:.3f}; with the taxi's pace {:.3f}".format(*correlation))]


def _fares_by_taxi(case):
    """Fares in the order driven, each with its `place` in a run of them."""
    fares = pl.scan_parquet(case / "queries.parquet").join(pl.scan_parquet(case / "truth.parquet"), "id")
    fares = fares.join(pl.scan_parquet(case / "en_route" / "queries.parquet").select("id", "vehicle_id"), "id")
    fares = fares.with_columns(timestamp=pl.col("depart_at").dt.epoch("s")).sort("vehicle_id", "timestamp")
    follows = (pl.col("vehicle_id") == pl.col("vehicle_id").shift()) & (pl.col("timestamp").diff() < MAX_GAP_S)
    fares = fares.with_columns(run=(~follows).fill_null(True).cum_sum())
    return fares.with_columns(place=pl.int_range(pl.len()).over("run")).collect()


def _coverage(true_s, low_s, high_s):
    return f"{np.mean((low_s <= true_s) & (true_s <= high_s)):.1%}"
