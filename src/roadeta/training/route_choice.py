"""Costs for the planner: learned times, bent until planned routes load the roads as drivers' own routes do."""

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import BANDS, MOMENT_BAND, MOMENTS
from roadeta.inference.estimator import Estimator
from roadeta.inference.planning import Costs
from roadeta.roads.network import ROAD_CLASSES, Network
from roadeta.roads.routing.router import Router
from roadeta.roads.timed_paths import TimedPaths

ROUNDS = 10
MOST_ROUTES = 20_000  # in a round
FEWEST_ROUTES = 200
# Each round moves a cost by this power of planned over observed use, counted with a few passes that agree.
RATE, AGREEING_PASSES = 0.12, 12
UNPOPULAR_END_S = 8.0  # for each factor of e by which fewer trips end on a segment


def learn_costs(
    estimator: Estimator, router: Router, attributes: Array, routes: TimedPaths, rng: np.random.Generator
) -> Costs:
    """`routes` are whole trips on the roads that they really took; there may be none."""
    seen = np.bincount(routes.moment, minlength=MOMENTS) + 1e-3
    moments = [
        rng.choice(MOMENTS, 64, p=(weight := seen * (band == MOMENT_BAND)) / weight.sum()) for band in range(len(BANDS))
    ]
    segment_s, turn_s = (
        np.stack(part) for part in zip(*(estimator.usual_times(m, attributes) for m in moments), strict=True)
    )
    end_s = -UNPOPULAR_END_S * np.log(_ends_per_metre(router.network, routes))
    segment_factor, turn_extra_s = _preferences(router, segment_s.mean(0), turn_s.mean(0), routes, rng)
    costs = segment_s * segment_factor, np.maximum(turn_s + turn_extra_s, 0), end_s - end_s.min()
    return Costs(*(cost.astype(np.float32) for cost in costs))


def _ends_per_metre(network: Network, routes: TimedPaths) -> Array:
    """How densely trips start and finish on each segment. Unless the data says so, few do on motorways."""
    ends = np.bincount(routes.segment[np.r_[routes.ptr[:-1], routes.ptr[1:] - 1]], minlength=network.segment_count)
    usual = np.where(network.road_class <= ROAD_CLASSES.index("motorway_link"), 0.1, 1) / 100
    return ends / (network.length_m + 100) + usual


def _preferences(
    router: Router, segment_s: Array, turn_s: Array, routes: TimedPaths, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A factor on each segment's cost and seconds to add to each turn's, averaged over the later rounds."""
    network = router.network
    log_factor, extra_s = np.zeros(len(segment_s)), np.zeros(len(turn_s))
    if routes.size < FEWEST_ROUTES:
        return np.exp(log_factor), extra_s
    later = []
    for _ in range(ROUNDS):
        driven = routes.take(np.sort(rng.choice(routes.size, min(routes.size, MOST_ROUTES), replace=False)))
        planner = router.planner(segment_s * np.exp(log_factor), np.maximum(turn_s + extra_s, 0))
        outer = driven.segment[driven.ptr[:-1]], driven.segment[driven.ptr[1:] - 1]
        planned = planner.plan(*network.locate(outer[0], 0.5), *network.locate(outer[1], 0.5)).paths
        # A driver who went far round was not on the way to the end of the trip, and shows no preference.
        direct = driven.total(network.length_m) < 1.4 * planned.total(network.length_m) + 200
        direct &= np.diff(planned.ptr) > 0
        driven, planned = driven.where(direct), planned.take(np.flatnonzero(direct))
        log_factor = log_factor + RATE * _overuse(planned.segment, driven.segment, len(segment_s))
        extra_s = extra_s + RATE * (turn_s + 10) * _overuse(network.turns_along(planned), driven.turn, len(turn_s))
        later.append((log_factor, extra_s))
    log_factor, extra_s = (np.mean(part, axis=0) for part in zip(*later[ROUNDS // 2 :], strict=True))
    return np.exp(log_factor), extra_s


def _overuse(planned: Array, driven: Array, size: int) -> Array:
    ours, theirs = (np.bincount(used[used >= 0], minlength=size) + AGREEING_PASSES for used in (planned, driven))
    return np.log(ours / theirs).clip(-1.5, 1.5)
