"""Routes with several stops.

Quantiles do not add, and waiting for a `not_before` swallows part of a delay. So each route is driven in a thousand
imagined worlds, the same for every route, and a stop's quantiles are read off its arrivals in them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from roadeta.core.arrays import Array, owners
from roadeta.core.observations import ENDS
from roadeta.core.status import Status
from roadeta.inference.estimator import RouteTimes, Trips
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.model.route_head import SCORES
from roadeta.scoring.answers import Answers, Questions, answer
from roadeta.scoring.details import Details
from roadeta.scoring.etas import Estimates

WORLDS = 1005  # puts a world at exactly 10%, 50% and 90%
LEVELS = (np.arange(WORLDS) + 0.5) / WORLDS
ROUTES_AT_ONCE = 2048
LONGEST_S = 92 * 86_400  # of a stay or a given leg. More than a season is a time or a unit in the wrong place
UNREACHED = (Status.BAD_COORDINATES, Status.OFF_MAP, Status.NO_ROUTE, Status.CLOSED)  # a `travel_s` overcomes these


class Itineraries(NamedTuple):
    """Route `r` visits the table's rows `row[ptr[r]:ptr[r + 1]]`. The other arrays are in the table's order."""

    ptr: Array
    row: Array
    first_row: Array  # of each row's route
    depart_at: Array  # of each row's route
    position: Array  # [rows, 2]
    service_s: Array  # NaN if it cannot be used
    not_before: Array
    travel_s: Array  # of the leg to each stop, where the user gives it
    vehicles: pl.DataFrame  # those of `en_route`, `heading` and `vehicle_id` that the table has
    unordered: Array  # bool: the order of its route's stops cannot be told

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Itineraries":
        absent = {
            name: pl.lit(None, pl.Float64) for name in ("service_s", "not_before", "travel_s") if name not in frame
        }
        sequence, service_s = pl.col("sequence"), pl.col("service_s").fill_null(0)
        believable = (seconds.is_between(0, LONGEST_S) for seconds in (service_s, pl.col("travel_s").fill_null(0)))
        frame = frame.with_columns(**absent).with_row_index("row")
        frame = frame.with_columns(
            route=pl.col("row").first().over("route_id"),
            unordered=(sequence.drop_nulls().n_unique() < pl.len()).over("route_id") | pl.col("route_id").is_null(),
            service_s=pl.when(~pl.col("bad_time"), *believable).then(service_s),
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
            frame["service_s"].to_numpy(),
            frame["not_before"].to_numpy(),
            frame["travel_s"].to_numpy(),
            frame.select("row", cs.by_name("en_route", "heading", "vehicle_id", require_all=False)),
            frame["unordered"].to_numpy(),
        )


class Visits(NamedTuple):
    """One entry per stop, in the table's order. Times and distances count from the route's departure."""

    estimates: Estimates
    wait_s: Array  # for its `not_before`, after the median arrival
    leave_at: Array
    cut_off: Array  # bool: an earlier stop could not be answered
    went_back: Array  # bool: the stop before is off the map, and this leg begins by retracing the way there


@dataclass
class _Underway:
    """[routes]: those that are still being driven. Seconds count from each one's departure."""

    route: Array
    last: Array  # the row of the latest stop that is on the map
    worlds_s: Array  # [routes, WORLDS]
    mean_s: Array
    median_s: Array
    distance_m: Array
    undriven_m: Array
    back_s: Array  # that it takes to get back to `last`
    stayed_s: Array  # the mean wait and service at the latest stop

    def where(self, wanted: Array) -> "_Underway":
        return _Underway(*(values[wanted] for values in vars(self).values()))


def drive_itineraries(
    model: TrainedModel,
    plan: Itineraries,
    as_of: Array,
    attributes: Array,
    store: LiveStore,
    levels: Sequence[float],
    details: Details | None = None,
) -> Visits:
    """Every leg is asked as of its route's `as_of`, with the attributes of the stop that it leads to."""
    count = len(plan.row)
    mean_s, wait_s, leave_at, distance_m, snap_m, undriven_m = np.full((6, count), np.nan)
    quantiles = {level: np.full(count, np.nan) for level in (0.5, *levels)}
    status, (live, paced, went_back) = np.full(count, Status.BROKEN_ROUTE, np.uint8), np.zeros((3, count), bool)
    estimates = Estimates(status, quantiles, mean_s, plan.depart_at, as_of, distance_m, snap_m, undriven_m, live, paced)
    driver = _Driver(
        Visits(estimates, wait_s, leave_at, ~plan.unordered, went_back), model, plan, attributes, store, details
    )
    routes = np.flatnonzero(~plan.unordered[plan.row[plan.ptr[:-1]]])
    for start in range(0, len(routes), ROUTES_AT_ONCE):
        driver.drive(routes[start : start + ROUTES_AT_ONCE])
    return driver.visits


@dataclass(frozen=True)
class _Driver:
    """Fills in `visits`."""

    visits: Visits
    model: TrainedModel
    plan: Itineraries
    attributes: Array
    store: LiveStore
    details: Details | None

    def drive(self, routes: Array) -> None:
        """These routes side by side, a leg at a time. The first leg goes from the first stop to itself."""
        plan, count = self.plan, len(routes)
        now = _Underway(routes, plan.row[plan.ptr[routes]], np.zeros((count, WORLDS)), *np.zeros((6, count)))
        for leg in itertools.count():
            rows = plan.row[plan.ptr[now.route] + leg]
            is_reached, given_s = self._travel(now, rows, leg)
            self._stay(now, rows, leg)
            on = (self.visits.estimates.status[rows] == Status.OK) & (leg + 1 < np.diff(plan.ptr)[now.route])
            if not on.any():
                return
            on_map = is_reached | _is_on_map(self.model, plan.position[rows], ~is_reached & on)
            now.last, now.back_s = np.where(on_map, rows, now.last), np.where(on_map, 0, now.back_s + given_s)
            now = now.where(on)

    def _travel(self, now: _Underway, rows: Array, leg: int) -> tuple[Array, Array]:
        """Arrive at these stops. Returns which a route leads to, and the seconds that the user gives for each."""
        plan, found, details = self.plan, self.visits.estimates, self.details
        depart_at = np.where(np.isnan(plan.service_s[rows]), np.nan, plan.depart_at[rows] + now.median_s + now.back_s)
        as_of, given_s = np.minimum(found.as_of[rows], plan.depart_at[rows]), plan.travel_s[rows]

        def watch(some: Array, trips: Trips, answers: Answers) -> None:
            if details and len(own := np.flatnonzero(np.isnan(given_s[some]) | (leg == 0))):
                details.add(rows[some[own]], trips.take(own), answers.take(own))

        questions = Questions(_legs(plan, now.last, rows, leg), depart_at, as_of, self.attributes[rows])
        status, leg_m, snap_m, undriven_m, times = answer(self.model, questions, self.store, watch)
        is_reached, is_unreached = status == Status.OK, np.isin(status, UNREACHED)
        if leg == 0:  # a round may begin off the map, if the way to its second stop is given
            second = plan.row[np.minimum(plan.ptr[now.route] + 1, plan.ptr[now.route + 1] - 1)]
            given_s = np.where(is_unreached, 0 * plan.travel_s[second], np.nan)
        is_given = np.isfinite(given_s) & (is_reached | is_unreached)
        status[is_given], self.visits.went_back[rows] = Status.OK, (now.back_s > 0) & ~is_given
        exact_s = np.where(is_given, given_s, now.back_s)
        outcomes_s = leg_outcomes_s(times, leg, self.model.estimator.calibration.leg_correlation)
        now.worlds_s += np.where(is_given[:, None], 0, outcomes_s) + exact_s[:, None]
        now.mean_s += np.where(is_given, 0, times.mean_s) + exact_s
        now.distance_m += np.where(is_given & ~is_reached, 0, leg_m)
        now.undriven_m += np.where(is_given & ~is_reached, 0, undriven_m)
        if details:
            for part, seconds in ("stay", now.stayed_s), ("given", exact_s):
                details.add_part(rows[some := (status == Status.OK) & (seconds > 0)], part, seconds[some])

        arrivals_s = np.sort(now.worlds_s, axis=1)
        for level, seconds in found.quantiles.items():
            seconds[rows] = _quantile(arrivals_s, level)
        found.status[rows], found.live[rows], found.paced[rows] = status, times.live, times.paced
        found.mean_s[rows], found.snap_m[rows], self.visits.cut_off[rows] = now.mean_s, snap_m, False
        found.distance_m[rows], found.undriven_m[rows] = now.distance_m, now.undriven_m
        return is_reached, given_s

    def _stay(self, now: _Underway, rows: Array, leg: int) -> None:
        """Wait and serve. The first stop's `depart_at` already says when it is left."""
        plan, visits, arrival_s = self.plan, self.visits, self.visits.estimates.quantiles[0.5][rows]
        opens_s = np.fmax(plan.not_before[rows] - plan.depart_at[rows], 0) * (leg > 0)
        service_s = plan.service_s[rows] * (leg > 0)
        # The model's own mean is better than that of the worlds, so for the mean wait they are centred on it.
        centred_s = now.worlds_s + (now.mean_s - now.worlds_s.mean(axis=1))[:, None]
        now.stayed_s = np.maximum(opens_s[:, None] - centred_s, 0).mean(axis=1) * (opens_s > 0) + service_s
        now.mean_s += now.stayed_s
        now.worlds_s = np.maximum(now.worlds_s, opens_s[:, None]) + service_s[:, None]
        visits.wait_s[rows] = np.maximum(opens_s - arrival_s, 0)
        now.median_s = arrival_s + visits.wait_s[rows] + service_s
        visits.leave_at[rows] = plan.depart_at[rows] + now.median_s


def _legs(plan: Itineraries, last: Array, rows: Array, leg: int) -> pl.DataFrame:
    """As queries. A route's first row names its vehicle, and says how that is when the first leg begins."""
    ends = pl.DataFrame(np.hstack([plan.position[last], plan.position[rows]]), list(ENDS), orient="row")
    vehicles = plan.vehicles[plan.first_row[rows]]
    return ends.hstack(vehicles if leg == 1 else vehicles.drop("en_route", "heading", strict=False))


def _is_on_map(model: TrainedModel, position: Array, wanted: Array) -> Array:
    on_map = np.zeros(len(wanted), bool)
    if wanted.any():
        on_map[wanted] = model.router.snapper.candidates(*position[wanted].T).status == Status.OK
    return on_map


def leg_outcomes_s(times: RouteTimes, leg: int, correlation: Array) -> Array:
    """[routes, WORLDS]: the seconds that a leg takes in each world. Its worlds hold each of `LEVELS` once.

    One driver and one day affect all legs, so their luck correlates: by less, once the driver's pace is known.
    """
    own, log_ratios = np.random.default_rng(leg).permutation(_scores()), np.empty((len(times.paced), WORLDS))
    for paced, shared in enumerate(correlation):
        luck, rows = np.sqrt(shared) * _scores() + np.sqrt(1 - shared) * own, times.paced == paced
        log_ratios[rows] = times.log_quantiles[rows] @ _weights()[:, luck.argsort().argsort()]
    return times.sum_s[:, None] * np.exp(log_ratios)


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
    basis = RouteTimes.blank(len(SCORES))._replace(sum_s=np.ones(len(SCORES)), log_quantiles=np.eye(len(SCORES)))
    return np.log(np.column_stack([basis.quantile(level) for level in LEVELS]))
