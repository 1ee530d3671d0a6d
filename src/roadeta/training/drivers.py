"""What one vehicle's trips have in common: what its recent pace says of the next, and how their errors correlate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import Day
from roadeta.inference.calibration import Calibration
from roadeta.inference.estimator import RouteTimes
from roadeta.inference.planning import Planning
from roadeta.live.store import LiveStore
from roadeta.live.vehicles import FIRST_PACE_WEIGHTS
from roadeta.roads.timed_paths import TimedPaths
from roadeta.scoring.stops import leg_outcomes_s
from roadeta.training.state import State

MOST_TRIPS = 50_000  # the latest
RIDGE, ROUNDS = 50.0, 8  # the first is one over the variance of the weights' prior
# A round is a run of one vehicle's trips with no longer gap than this, of the most of these legs that gives enough.
GAP_S, ROUND_LEGS, FEWEST_ROUNDS, MOST_ROUNDS = 3600, (8, 4, 2), 100, 2000
CORRELATIONS = np.array([0, 0.03, 0.07, 0.12, 0.2, 0.3, 0.5, 0.8])  # those that are tried


def fit_drivers(state: State, planning: Planning) -> Calibration:
    """The state's calibration, with these two learned from the trips that name their vehicles."""
    trips = state.dataset.planned_as(_named_trips(state.days), planning)
    trips = trips.where(state.dataset.attributes.typical(trips.attributes))
    if not trips.size:
        return state.calibration
    features = state.store.paces.features(trips.vehicle_key, trips.snapshot)
    times = _times(trips._replace(vehicle_key=0 * trips.vehicle_key), state, state.store)
    miss, width = np.log(trips.duration_s / times.quantile(0.5)), np.log(times.quantile(0.9) / times.quantile(0.1))
    found = state.calibration._replace(pace_weights=_median_regression(features, miss, width + 1e-3))
    if (rounds := _rounds(trips)) is None:
        return found
    state = replace(state, calibration=found)
    correlation = [_leg_correlation(trips, rounds, state, store) for store in (LiveStore(), state.store)]
    return found._replace(leg_correlation=np.array(correlation))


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


def _times(trips: TimedPaths, state: State, store: LiveStore) -> RouteTimes:
    """Each by the history that leaves its day out."""
    times, folds = RouteTimes.blank(trips.size), state.dataset.folds(trips.snapshot)
    asked = trips._replace(snapshot=store.series.newest(trips.snapshot))
    for fold in np.unique(folds).tolist():
        times.put(folds == fold, state.estimator(fold).drive_times(asked.where(folds == fold), store))
    return times


def _median_regression(features: Array, miss: Array, width: Array) -> Array:
    """By iteratively reweighted least squares, drawn towards the first weights. Its intercept is thrown away."""
    design, first = np.column_stack([features, np.ones(len(miss))]), np.append(FIRST_PACE_WEIGHTS, 0)
    weights, ridge = first, RIDGE * np.eye(len(first))
    for _ in range(ROUNDS):
        weighted = design.T / (width * np.maximum(np.abs(miss - design @ weights), width / 10) / 4)
        weights = first + np.linalg.solve(weighted @ design + ridge, weighted @ (miss - design @ first))
    return weights[:-1]


def _rounds(trips: TimedPaths) -> Array | None:
    """[legs, rounds]: rows of `trips`, which are in order for each vehicle."""
    gap_s = trips.depart_at[1:] - (trips.depart_at + trips.duration_s)[:-1]
    follows = (trips.vehicle_key[1:] == trips.vehicle_key[:-1]) & (gap_s >= 0) & (gap_s < GAP_S)
    run = np.append(0, np.cumsum(~follows))
    for legs in ROUND_LEGS:
        if len(first := np.flatnonzero(run[legs - 1 :] == run[: max(len(run) - legs + 1, 0)])) >= FEWEST_ROUNDS:
            return first[:: 1 + len(first) // MOST_ROUNDS] + np.arange(legs)[:, None]
    return None


def _leg_correlation(trips: TimedPaths, rounds: Array, state: State, store: LiveStore) -> float:
    """That with which a round's range holds as often as its legs' do, each weighted by its variance.

    All legs are asked about as the round begins.
    """
    legs = trips.take(rounds.ravel())._replace(snapshot=np.tile(trips.snapshot[rounds[0]], len(rounds)))
    times, total_s = _times(legs, state, store), trips.duration_s[rounds].sum(0)
    low_s, high_s = times.quantile(0.1), times.quantile(0.9)
    wanted = np.average((low_s < legs.duration_s) & (legs.duration_s < high_s), weights=(high_s - low_s) ** 2)
    by_leg = [times.take(rows) for rows in np.arange(rounds.size).reshape(rounds.shape)]
    held = []
    for correlation in CORRELATIONS:
        worlds_s = sum(leg_outcomes_s(each, leg, np.full(2, correlation)) for leg, each in enumerate(by_leg))
        held.append(np.mean(np.abs((worlds_s < total_s[:, None]).mean(1) - 0.5) < 0.4))
    return float(np.interp(wanted, np.maximum.accumulate(held), CORRELATIONS))
