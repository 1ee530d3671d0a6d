"""Settles how far the route head reaches, and makes the ranges honest on days that the model did not learn from."""

from dataclasses import replace
from itertools import product

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import HOLIDAY, SLOTS_PER_DAY
from roadeta.history.features import FOLDS
from roadeta.inference.calibration import FAR_SLOTS, SHORT_HOP_M, Calibration, Kind, Method, kinds_of
from roadeta.inference.estimator import Estimator
from roadeta.inference.planning import Planning
from roadeta.live.store import LiveStore
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.drivers import fit_drivers
from roadeta.training.state import State

MOST_TRIPS = 10_000  # of each kind
FEWEST_TRIPS = 30  # a group with few trips leans on all the trips, as if they were this many of its own
# The standard error of a factor, times the root of the number of trips. A feed's drives are many views of the same few
# days, so its factor also varies from day to day: by this much on Los Angeles's freeways.
TRIP_LUCK, FED_DAY_LUCK = 1.2, 0.1
SHORTEST_SHARE, NEAR_ENOUGH_M = 0.005, 100.0
# The kind that each is asked about as, if training had none of its own.
KIN = {Kind.GIVEN: Kind.PLANNED, Kind.PLANNED: Kind.GIVEN, Kind.ONE_ROAD: Kind.GIVEN, Kind.UNDER_WAY: Kind.PLANNED}


def calibrate(state: State, planning: Planning, earlier: Calibration | None, rng: np.random.Generator) -> Calibration:
    """A warm start has few days that are new to it, so the `earlier` ranges count for half."""
    dataset, trips = state.dataset, state.dataset.trips()
    found = Calibration.neutral()._replace(
        shortest_m=_shortest_m(trips, trips.total(dataset.timetable.network.length_m))
    )
    found = fit_drivers(replace(state, calibration=found), planning)
    trips = trips.where(dataset.split.validates(trips.snapshot) & dataset.attributes.typical(trips.attributes))
    ordinary = dataset.timetable.calendar.kinds(trips.snapshot) != HOLIDAY  # one would widen every day's ranges
    trips, estimator = trips.where(ordinary | ~ordinary.any()), replace(state, calibration=found).estimator(FOLDS)
    spreads = [find_spreads(estimator, trips, state.store, rng)] if trips.size else []
    spreads += [earlier.spread] if earlier else []
    return found._replace(spread=np.mean(spreads, axis=0)) if spreads else found


def _shortest_m(trips: TimedPaths, length_m: Array) -> Array:
    """[kinds]. Short trips between two ends are mostly round trips, unless the fleet makes little else."""
    kind = np.where(trips.under_way & ~trips.planned, -1, kinds_of(trips))
    shortest_m = {}
    for each in Kind:
        if len(own := length_m[kind == each]) >= FEWEST_TRIPS:
            least, quarter = np.quantile(own, [SHORTEST_SHARE, 0.25])
            shortest_m[each] = max(least, min(SHORT_HOP_M, quarter)) if each == Kind.PLANNED else least - NEAR_ENOUGH_M
    for each, kin in KIN.items():
        shortest_m.setdefault(each, shortest_m.get(kin, SHORT_HOP_M))
    return np.array([shortest_m[each] for each in Kind]).clip(0)


def find_spreads(estimator: Estimator, trips: TimedPaths, store: LiveStore, rng: np.random.Generator) -> Array:
    """As in `Calibration`: the factors on a range's width with which four trips in five end between p10 and p90.

    The median is left alone: a few days' luck in it would be carried into every later day.
    """
    rows = [rng.permutation(np.flatnonzero(kinds_of(trips) == each))[:MOST_TRIPS] for each in Kind]
    trips = trips.take(np.sort(np.concatenate(rows)))
    trips = trips._replace(vehicle_key=np.zeros_like(trips.vehicle_key))
    ways = (LiveStore(), 0), (store, 0), (store, FAR_SLOTS)
    kind, spread = kinds_of(trips), np.ones((2, len(Kind), len(ways)))
    for method, (way, (known, ahead)) in product((Method.LEARNED, Method.SUM), enumerate(ways)):
        asked = trips._replace(snapshot=known.series.newest(trips.snapshot - ahead))
        times = replace(estimator, calibration=estimator.calibration.answering_by(method)).drive_times(asked, known)
        low, median, high = (np.log1p(times.quantile(level)) for level in (0.1, 0.5, 0.9))
        miss = np.log1p(trips.duration_s) - median
        needed = np.abs(miss) / (np.where(miss > 0, high - median, median - low) + 1e-6)
        counted = times.live | ~times.live.any()  # the live data may not reach to the last of these days
        overall = (counted.sum() * np.quantile(needed[counted], 0.8) + FEWEST_TRIPS) / (counted.sum() + FEWEST_TRIPS)
        for each in Kind:
            asked_as = each if (kind == each).any() else KIN[each]
            own = np.append(needed[counted & (kind == asked_as)], overall)
            spread[method, each, way] = np.average([np.quantile(own, 0.8), overall], weights=[len(own), FEWEST_TRIPS])
    # These days also chose when to stop, so they flatter the model. They narrow a range only beyond their own luck.
    days = max(len(np.unique(trips.snapshot)) / SLOTS_PER_DAY, 1)
    luck = np.sqrt(TRIP_LUCK**2 / trips.size + estimator.gnn.shape.has_feed * FED_DAY_LUCK**2 / days)
    return np.minimum(spread + luck, np.maximum(spread, 1)).clip(0.25, 4)
