"""Routes with several stops.

Quantiles do not add, and waiting for a `not_before` swallows part of a delay. So each route is driven in a thousand
imagined worlds, the same for every route, and a stop's quantiles are read off its arrivals in them.
"""

from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners
from roadeta.core.observations import ENDS
from roadeta.core.status import Status
from roadeta.inference.estimator import RouteTimes
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.model.route_head import SCORES
from roadeta.scoring.answers import Questions, answer
from roadeta.scoring.etas import Estimates

WORLDS = 1005  # puts a world at exactly 10%, 50% and 90%
LEVELS = (np.arange(WORLDS) + 0.5) / WORLDS
ROUTES_AT_ONCE = 2048
# A slow driver or a slow day delays every leg. This is how the errors of one route's legs correlate, as normal scores:
# between what fits San Francisco's taxis (0.1) and the simulated fleet (0.25).
LEG_CORRELATION = 0.15


class Itineraries(NamedTuple):
    """Route `r` visits the table's rows `row[ptr[r]:ptr[r + 1]]`. The other arrays are in the table's order."""

    ptr: Array
    row: Array
    first_row: Array  # of each row's route
    depart_at: Array  # of each row's route
    position: Array  # [rows, 2]
    service_s: Array  # NaN if it cannot be used
    not_before: Array
    unordered: Array  # bool: the order of its route's stops cannot be told

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Itineraries":
        absent = {name: pl.lit(None, pl.Float64) for name in ("service_s", "not_before") if name not in frame}
        sequence, service_s = pl.col("sequence"), pl.col("service_s").fill_null(0)
        frame = frame.with_columns(**absent).with_row_index("row")
        frame = frame.with_columns(
            route=pl.col("row").first().over("route_id"),
            unordered=(sequence.drop_nulls().n_unique() < pl.len()).over("route_id") | pl.col("route_id").is_null(),
            service_s=pl.when(~pl.col("bad_time"), service_s >= 0).then(service_s),
        )
        ordered = frame.select("route", "sequence", "row").sort("route", "sequence", "row")
        row, starts = ordered["row"].to_numpy(), ordered["route"].is_first_distinct().arg_true().to_numpy()
        ptr = np.append(starts, len(row)).astype(np.int64)
        first_row = np.empty_like(row)
        first_row[row] = row[starts][owners(ptr)]
        return cls(
            ptr,
            row,
            first_row,
            frame["depart_at"].to_numpy()[first_row],
            frame.select("lat", "lon").to_numpy(),
            *(frame[name].to_numpy() for name in ("service_s", "not_before", "unordered")),
        )


class Visits(NamedTuple):
    """One entry per stop, in the table's order. Times and distances count from the route's departure."""

    estimates: Estimates
    wait_s: Array  # for its `not_before`, after the median arrival
    leave_at: Array
    cut_off: Array  # bool: an earlier stop could not be answered


def drive_itineraries(
    model: TrainedModel, plan: Itineraries, as_of: Array, attributes: Array, store: LiveStore, levels: Sequence[float]
) -> Visits:
    """Every leg is asked as of its route's `as_of`, with the attributes of the stop that it leads to."""
    count = len(plan.row)
    mean_s, distance_m, snap_m, wait_s, leave_at = np.full((5, count), np.nan)
    quantiles = {level: np.full(count, np.nan) for level in (0.5, *levels)}
    status, live = np.full(count, Status.BROKEN_ROUTE, np.uint8), np.zeros(count, bool)
    estimates = Estimates(status, quantiles, mean_s, plan.depart_at, as_of, distance_m, snap_m, live)
    visits = Visits(estimates, wait_s, leave_at, ~plan.unordered)
    routes = np.flatnonzero(~plan.unordered[plan.row[plan.ptr[:-1]]])
    for start in range(0, len(routes), ROUTES_AT_ONCE):
        _drive(visits, routes[start : start + ROUTES_AT_ONCE], model, plan, attributes, store)
    return visits


def _drive(
    visits: Visits, routes: Array, model: TrainedModel, plan: Itineraries, attributes: Array, store: LiveStore
) -> None:
    """Drive these routes side by side, a leg at a time. The first leg goes from the first stop to itself."""
    found = visits.estimates
    last = plan.row[plan.ptr[routes]]
    as_of = np.minimum(found.as_of, plan.depart_at)
    worlds_s = np.zeros((len(routes), WORLDS))  # since the route's departure
    mean_s, median_s, distance_m = np.zeros((3, len(routes)))
    for leg in range(int(np.diff(plan.ptr)[routes].max())):
        rows = plan.row[plan.ptr[routes] + leg]
        ends = pl.DataFrame(np.hstack([plan.position[last], plan.position[rows]]), list(ENDS), orient="row")
        depart_at = np.where(np.isnan(plan.service_s[rows]), np.nan, plan.depart_at[rows] + median_s)
        status, leg_m, snap_m, times = answer(model, Questions(ends, depart_at, as_of[rows], attributes[rows]), store)
        worlds_s += leg_outcomes_s(times, leg)
        mean_s, distance_m = mean_s + times.mean_s, distance_m + leg_m

        arrivals_s = np.sort(worlds_s, axis=1)
        for level, seconds in found.quantiles.items():
            seconds[rows] = _quantile(arrivals_s, level)
        found.status[rows], found.live[rows], visits.cut_off[rows] = status, times.live, False
        found.mean_s[rows], found.distance_m[rows], found.snap_m[rows] = mean_s, distance_m, snap_m

        # The first stop's `depart_at` already says when it is left.
        opens_s = np.fmax(plan.not_before[rows] - plan.depart_at[rows], 0) * (leg > 0)
        service_s = plan.service_s[rows] * (leg > 0)
        # The model's own mean is better than that of the worlds, so for the mean wait they are centred on it.
        centred_s = worlds_s + (mean_s - worlds_s.mean(axis=1))[:, None]
        mean_s = mean_s + np.maximum(opens_s[:, None] - centred_s, 0).mean(axis=1) * (opens_s > 0) + service_s
        worlds_s = np.maximum(worlds_s, opens_s[:, None]) + service_s[:, None]
        visits.wait_s[rows] = np.maximum(opens_s - found.quantiles[0.5][rows], 0)
        median_s = found.quantiles[0.5][rows] + visits.wait_s[rows] + service_s
        visits.leave_at[rows] = plan.depart_at[rows] + median_s

        on = (status == Status.OK) & (plan.ptr[routes] + leg + 1 < plan.ptr[routes + 1])
        if not on.any():
            break
        routes, last, worlds_s = routes[on], rows[on], worlds_s[on]
        mean_s, median_s, distance_m = mean_s[on], median_s[on], distance_m[on]


def leg_outcomes_s(times: RouteTimes, leg: int) -> Array:
    """[routes, WORLDS]: the seconds that a leg takes in each world. Its worlds hold each of `LEVELS` once."""
    own = np.random.default_rng(leg).permutation(_scores())
    luck = np.sqrt(LEG_CORRELATION) * _scores() + np.sqrt(1 - LEG_CORRELATION) * own
    return times.sum_s[:, None] * np.exp(times.log_quantiles @ _weights()[:, luck.argsort().argsort()])


def _quantile(ordered: Array, level: float) -> Array:
    place = np.interp(level, LEVELS, np.arange(WORLDS))
    low = min(int(place), WORLDS - 2)
    return ordered[:, low] + (place - low) * (ordered[:, low + 1] - ordered[:, low])


@cache
def _scores() -> Array:
    return np.array([NormalDist().inv_cdf(level) for level in LEVELS])


@cache
def _weights() -> Array:
    """[SCORES, WORLDS]: how the model mixes its own log quantiles into that at each of `LEVELS`."""
    ones = np.ones(len(SCORES))
    basis = RouteTimes(ones, ones, np.eye(len(SCORES)), ones)
    return np.log(np.column_stack([basis.quantile(level) for level in LEVELS]))
