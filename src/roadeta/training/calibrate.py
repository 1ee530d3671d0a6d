"""Makes the ranges honest on days that the model did not learn from."""

import numpy as np

from roadeta.core.arrays import Array
from roadeta.inference.estimator import KINDS_OF_ROUTE, Estimator, route_kinds
from roadeta.live.store import LiveStore
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.traffic_batches import draw_horizons

MOST_TRIPS = 30_000
FEWEST_TRIPS = 30  # a group with few trips leans on all the trips, as if they were this many of its own
LUCK = 1.2  # the standard error of a factor, times the root of the number of trips


def calibrate(estimator: Estimator, trips: TimedPaths, store: LiveStore, rng: np.random.Generator) -> Array:
    """[kinds of route, live]: the factor on a range's width with which four trips in five end between p10 and p90.

    The median is left alone: a few days' luck in it would be carried into every later day.
    """
    spread, kind = np.ones((KINDS_OF_ROUTE, 2)), route_kinds(trips)
    # Each kind gets its own share, however rare it is.
    rows = [rng.permutation(np.flatnonzero(kind == each))[:MOST_TRIPS] for each in range(KINDS_OF_ROUTE)]
    trips = trips.take(np.sort(np.concatenate(rows)))
    for live, known in enumerate((LiveStore(), store)):
        asked = trips._replace(snapshot=known.series.newest(trips.snapshot - draw_horizons(trips.size, rng)))
        times = estimator.drive_times(asked, known)
        low, median, high = (np.log1p(times.quantile(level)) for level in (0.1, 0.5, 0.9))
        miss = np.log1p(trips.duration_s) - median
        needed = np.abs(miss) / (np.where(miss > 0, high - median, median - low) + 1e-6)
        counted = times.live | ~times.live.any()  # the live data may not reach to the last of these days
        overall = (counted.sum() * np.quantile(needed[counted], 0.8) + FEWEST_TRIPS) / (counted.sum() + FEWEST_TRIPS)
        for each in range(KINDS_OF_ROUTE):
            own = np.append(needed[counted & (route_kinds(trips) == each)], overall)
            spread[each, live] = np.average([np.quantile(own, 0.8), overall], weights=[len(own), FEWEST_TRIPS])
    # These days also chose when to stop, so they flatter the model. They narrow a range only beyond their own luck.
    return np.minimum(spread + LUCK / np.sqrt(trips.size), np.maximum(spread, 1)).clip(0.5, 4)
