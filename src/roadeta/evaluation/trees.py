"""Gradient-boosted trees on a router's output: what a good team would build instead of a GNN."""

import sys
from importlib.util import find_spec
from typing import Any

import numpy as np

from roadeta.core.arrays import Array, owners
from roadeta.core.calendar import SLOTS_PER_DAY, Calendar, slot_of
from roadeta.core.metrics import QUANTILE_COLUMNS
from roadeta.core.threads import thread_count
from roadeta.inference.estimator import Trips
from roadeta.inference.history import group_of
from roadeta.roads.network import ROAD_CLASSES, Network

FEWEST_ROWS = 200
HELD_OUT_EVERY, PATIENCE = 8, 15
SHARED: dict[str, Any] = {"metric": "quantile", "min_data_in_leaf": 50, "feature_fraction": 0.6, "verbose": -1}
# The "fair" loss is a smooth absolute error. It finds as good a median as the quantile loss, five times as fast.
MEDIAN = {"objective": "fair", "fair_c": 0.1, "lambda_l2": 5, "num_leaves": 31, "learning_rate": 0.07, "num_trees": 250}
TAILS = {"objective": "quantile", "num_leaves": 15, "learning_rate": 0.15, "num_trees": 80}
MOST_TAIL_ROWS = 40_000
TURN_DEGREES = 45
CLASS_GROUPS = ("motorway", "trunk", "primary", "secondary", "tertiary", "unclassified")  # where each one starts


def has_lightgbm() -> bool:
    """Never on macOS, where LightGBM and torch each load their own OpenMP, and the two crash the process."""
    return sys.platform != "darwin" and find_spec("lightgbm") is not None


def tree_features(network: Network, calendar: Calendar, trips: Trips, usual_s: Array, signals: Array) -> Array:
    """[trips, features]: the route, its ends, the clock, the attributes, history's time and live slowdowns."""
    paths = trips.paths
    free_flow_s, length_m = paths.total(network.free_flow_s), paths.total(network.length_m)
    class_group = np.searchsorted([ROAD_CLASSES.index(name) for name in CLASS_GROUPS], network.road_class, "right") - 1
    class_shares = [
        paths.total(network.length_m * (class_group == group)) / np.maximum(length_m, 1)
        for group in range(len(CLASS_GROUPS))
    ]
    turn = network.turns_along(paths)
    angle = np.append(network.turn_angle, 0)[turn]
    turns = [np.bincount(owners(paths.ptr), side * angle > TURN_DEGREES) for side in (-1, 1)]

    x0, y0 = network.project(*network.locate(paths.segment[paths.ptr[:-1]], paths.start))
    x1, y1 = network.project(*network.locate(paths.segment[paths.ptr[1:] - 1], paths.end))
    crow_m = np.hypot(x1 - x0, y1 - y0)
    slots = slot_of(trips.depart_at)
    day_and_time = calendar.kinds(slots), calendar.moments(slots) % SLOTS_PER_DAY

    route = [free_flow_s, length_m, paths.total(network.signals), paths.total(network.stop_signs), *turns]
    # Trees cut along axes only, so they are given the diagonals too.
    ends = [x0, y0, x1, y1, x0 + y0, x0 - y0, x1 + y1, x1 - y1, x1 - x0, y1 - y0, crow_m / np.maximum(length_m, 1)]
    history = [usual_s, usual_s / np.maximum(free_flow_s, 1), trips.depart_at - trips.as_of, signals]
    columns = [
        *route,
        *class_shares,
        *ends,
        *day_and_time,
        *history,
        group_of(trips.planned, trips.under_way),
        trips.attributes,
    ]
    return np.column_stack(columns).astype(np.float32)


def fit_trees(features: Array, usual_s: Array, duration_s: Array, seed: int) -> list[str]:
    """A model for each of p10, p50 and p90 of the log ratio to `usual_s`, in LightGBM's text format."""
    import lightgbm

    # Weighting by the usual time makes an error in the log ratio count about as its seconds do.
    rows = lightgbm.Dataset(
        features, np.log(duration_s / usual_s), weight=usual_s / usual_s.mean(), params={"max_bin": 63, "verbose": -1}
    )
    is_held_out = np.arange(len(features)) % HELD_OUT_EVERY == 0
    training, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    repeatable = {"seed": seed, "deterministic": True, "force_row_wise": True, "num_threads": thread_count()}
    models = []
    for level in QUANTILE_COLUMNS:
        recipe, stride = (MEDIAN, 1) if level == 0.5 else (TAILS, 1 + len(training) // MOST_TAIL_ROWS)
        booster = lightgbm.train(
            SHARED | recipe | repeatable | {"alpha": level},
            rows.subset(training[::stride].tolist()),
            valid_sets=[rows.subset(held_out.tolist())],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        models.append(booster.model_to_string())
    return models


def predict_trees(models: list[str], features: Array, usual_s: Array) -> Array:
    """[trips, 3]: p10, p50 and p90 in seconds, in order."""
    import lightgbm

    log_ratios = [lightgbm.Booster(model_str=text).predict(features, num_threads=thread_count()) for text in models]
    return usual_s[:, None] * np.exp(np.sort(np.column_stack(log_ratios), axis=1))
