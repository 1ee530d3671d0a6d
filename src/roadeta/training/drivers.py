"""What one vehicle's trips have in common: what its recent pace says of the next, and how their errors correlate."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import ndtri

from roadeta.core.arrays import Array
from roadeta.core.observations import Day
from roadeta.inference.calibration import FIRST_CORRELATION, Calibration
from roadeta.inference.planning import Planning
from roadeta.live.store import LiveStore
from roadeta.live.vehicles import FIRST_PACE_WEIGHTS
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.state import State

MOST_TRIPS = 60_000  # the latest
RIDGE, ROUNDS = 50.0, 8  # the first is one over the variance of the weights' prior
ROUND_LEGS, ROUND_S = 8, 6 * 3600  # trips count as legs of one round if they are this near, in number and in time
PRIOR_PAIRS, MOST_CORRELATION = 200, 0.8


def fit_drivers(state: State, planning: Planning) -> Calibration:
    """The state's calibration, with these two learned from the trips that name their vehicles."""
    trips = state.dataset.planned_as(_named_trips(state.days), planning)
    trips = trips.where(state.dataset.attributes.typical(trips.attributes))
    if not trips.size:
        return state.calibration
    features = state.store.paces.features(trips.vehicle_key, trips.snapshot)
    miss, width = _misses(trips, state, state.store)
    weights = _median_regression(features, miss, width)
    errors = np.divide(*_misses(trips, state, LiveStore())), (miss - features @ weights) / width
    correlation = [_leg_correlation(trips, each) for each in errors]
    return state.calibration._replace(pace_weights=weights, leg_correlation=np.array(correlation))


def _named_trips(days: Sequence[Day]) -> pl.DataFrame:
    """Between two ends. Where the log names vehicles, GPS points would hold the same trips again."""
    found: list[pl.DataFrame] = []
    for day in reversed(days):
        named = pl.concat([day.trips(), day.derived()]).filter(
            "planned", ~pl.col("under_way"), pl.col("vehicle_key") > 0
        )
        is_logged = pl.col("source") == "trips"
        found.append(named.filter(is_logged | ~is_logged.any()).collect())
        if sum(map(len, found)) >= MOST_TRIPS:
            break
    return pl.concat(found).sort("vehicle_key", "start_at")


def _misses(trips: TimedPaths, state: State, store: LiveStore) -> tuple[Array, Array]:
    """The logs of the true time over the median for any vehicle, and of p90 over p10. Each leaves its day out."""
    quantiles_s, folds = np.empty((3, trips.size)), state.dataset.folds(trips.snapshot)
    asked = trips._replace(snapshot=store.series.newest(trips.snapshot), vehicle_key=0 * trips.vehicle_key)
    for fold in np.unique(folds).tolist():
        times = state.estimator(fold).drive_times(asked.where(folds == fold), store)
        quantiles_s[:, folds == fold] = [times.quantile(level) for level in (0.1, 0.5, 0.9)]
    return np.log(trips.duration_s / quantiles_s[1]), np.log(quantiles_s[2] / quantiles_s[0]) + 1e-3


def _median_regression(features: Array, miss: Array, width: Array) -> Array:
    """By iteratively reweighted least squares, drawn towards the first weights. Its intercept is thrown away."""
    design, first = np.column_stack([features, np.ones(len(miss))]), np.append(FIRST_PACE_WEIGHTS, 0)
    weights, ridge = first, RIDGE * np.eye(len(first))
    for _ in range(ROUNDS):
        weighted = design.T / (width * np.maximum(np.abs(miss - design @ weights), width / 10) / 4)
        weights = first + np.linalg.solve(weighted @ design + ridge, weighted @ (miss - design @ first))
    return weights[:-1]


def _leg_correlation(trips: TimedPaths, errors: Array) -> float:
    """Of normal scores, between trips that follow each other. `trips` are in order for each vehicle."""
    scores, products = (
        ndtri((errors.argsort().argsort() + 0.5) / len(errors)),
        [np.full(PRIOR_PAIRS, FIRST_CORRELATION)],
    )
    for lag in range(1, ROUND_LEGS):
        gap_s = trips.depart_at[lag:] - trips.depart_at[:-lag]
        follows = (trips.vehicle_key[lag:] == trips.vehicle_key[:-lag]) & (gap_s >= trips.duration_s[:-lag])
        products.append((scores[lag:] * scores[:-lag])[follows & (gap_s < ROUND_S)])
    return float(np.concatenate(products).mean().clip(0, MOST_CORRELATION))
