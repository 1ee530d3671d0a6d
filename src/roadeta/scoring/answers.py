"""The core of scoring: routes and times in, a status and a distribution of travel time for each row out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, row_sums
from roadeta.core.observations import ENDS
from roadeta.core.status import Status
from roadeta.inference.estimator import RouteTimes, Trips
from roadeta.inference.planning import Steered
from roadeta.inference.slowdowns import find_slowdowns, steered_share, way_round_factor
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.matching.routes import GIVEN_FORMS, resolve_routes
from roadeta.roads.closures import Closures
from roadeta.roads.hashing import vehicle_keys
from roadeta.roads.routing.planner import Routes
from roadeta.roads.routing.snap import Starts
from roadeta.scoring.closures import meet_closures

# These bound the memory that paths and the model's arrays take, however long the routes.
ROWS_AT_ONCE = 16_384
STEPS_AT_ONCE = 1_000_000
NODE_STATES_IN_BLOCK = 200_000  # so few that the store keeps their forecasts from planning until timing
STRIP_DEGREES = 0.01  # about a kilometre


class Between(NamedTuple):
    """[rows]: routes that are all to be planned. For a few rows, arrays are far quicker to handle than a frame."""

    ends: Array  # [rows, 4], as `ENDS`
    starts: Starts | None
    vehicle_key: Array

    def take(self, rows: Array) -> "Between":
        return Between(self.ends[rows], self.starts and self.starts.take(rows), self.vehicle_key[rows])


class Questions(NamedTuple):
    """One entry per row."""

    # A frame has the columns of any route forms, and any of `en_route`, `heading` and `vehicle_id`.
    routes: pl.DataFrame | Between
    depart_at: Array  # NaN where the row has no usable time
    as_of: Array
    attributes: Array

    def take(self, rows: Array) -> "Questions":
        routes = self.routes.take(rows) if isinstance(self.routes, Between) else self.routes[rows]
        return Questions(routes, self.depart_at[rows], self.as_of[rows], self.attributes[rows])


class Answers(NamedTuple):
    """One entry per row. Every number is NaN where the status is not ok."""

    status: Array
    distance_m: Array
    snap_m: Array
    undriven_m: Array  # on roads that training never saw driven
    times: RouteTimes

    @classmethod
    def blank(cls, count: int) -> "Answers":
        distance_m, snap_m, undriven_m = np.full((3, count), np.nan)
        return cls(np.full(count, Status.BAD_TIME, np.uint8), distance_m, snap_m, undriven_m, RouteTimes.blank(count))

    def take(self, rows: Array | slice) -> "Answers":
        return Answers(
            self.status[rows], self.distance_m[rows], self.snap_m[rows], self.undriven_m[rows], self.times.take(rows)
        )

    def put(self, rows: Array, answers: "Answers") -> None:
        for column, values in zip(self[:-1], answers[:-1], strict=True):
            column[rows] = values
        self.times.put(rows, answers.times)


class _Asked(NamedTuple):
    answers: Answers
    trips: Trips  # with an empty path where there is none


# Called with some of the rows, the paths that were timed for them, and their answers.
Watch = Callable[[Array, Trips, Answers], None]


def starts_of(frame: pl.DataFrame) -> Starts | None:
    """How the vehicles set off, if the table says. Many receivers write -1 for no heading."""
    if "en_route" not in frame and "heading" not in frame:
        return None
    under_way, heading = Starts.at_rest(frame.height)
    under_way = frame["en_route"].fill_null(False).to_numpy() if "en_route" in frame else under_way
    heading = frame["heading"].to_numpy() if "heading" in frame else heading
    return Starts(under_way, np.where(heading >= 0, heading, np.nan))


def answer(model: TrainedModel, questions: Questions, store: LiveStore, watch: Watch | None = None) -> Answers:
    """A row never uses live data from after its departure, whatever its `as_of`."""
    routes, depart_at, as_of, attributes = questions
    if isinstance(routes, pl.DataFrame) and {*routes.columns} & {*ENDS, *GIVEN_FORMS} == {*ENDS}:
        ends = np.column_stack([routes.get_column(name).to_numpy() for name in ENDS]).astype(float, copy=False)
        routes = Between(ends, starts_of(routes), vehicle_keys(routes))
    questions, count = Questions(routes, depart_at, np.minimum(as_of, depart_at), attributes), len(as_of)
    answers = Answers.blank(count)
    for rows in _blocks(model, questions, store):
        is_whole = len(rows) == count and (rows[1:] > rows[:-1]).all()
        block, trips = _across_bands(model, questions if is_whole else questions.take(rows), store)
        if watch:
            watch(rows, trips, block)
        if is_whole:
            return block
        answers.put(rows, block)
    return answers


def _blocks(model: TrainedModel, questions: Questions, store: LiveStore) -> Iterator[Array]:
    """The rows that have a time. Those of a block share snapshots and planners, and find their roads in the cache."""
    rows = np.flatnonzero(np.isfinite(questions.as_of))
    most_snapshots = 1 + NODE_STATES_IN_BLOCK // len(model.estimator.traffic.graph.fed)
    if len(rows) <= min(most_snapshots, ROWS_AT_ONCE):
        yield from [rows] if len(rows) else []
        return
    keys = [model.planning.bands(questions.depart_at[rows]), snapshot := store.snapshots(questions.as_of[rows])]
    if isinstance(questions.routes, Between):
        lat, lon = questions.routes.ends[rows, :2].T
        keys = [lon, np.floor(lat / STRIP_DEGREES), *keys]
    order = np.lexsort(keys)
    firsts = np.flatnonzero(np.diff(snapshot[order])) + 1
    for some in np.split(rows[order], firsts[most_snapshots - 1 :: most_snapshots]):
        yield from np.array_split(some, -(-len(some) // ROWS_AT_ONCE))


def _across_bands(model: TrainedModel, questions: Questions, store: LiveStore) -> _Asked:
    """Near a change in the planner's costs, the times of the routes before and after it are blended."""
    asked = _across_steering(model, questions, store, model.planning.bands(questions.depart_at))
    if asked.trips.planned.any():
        band, share = model.planning.neighbours(questions.depart_at)
        if len(rows := np.flatnonzero((share > 0) & asked.trips.planned & (asked.answers.distance_m > 0))):
            others = _across_steering(model, questions.take(rows), store, band[rows]).answers
            _blend(asked.answers, rows, others, share[rows])
    return asked


def _across_steering(model: TrainedModel, questions: Questions, store: LiveStore, band: Array) -> _Asked:
    """As a jam stops steering, the time of the way round it gives way to that of the usual route."""
    snapshot = store.snapshots(questions.as_of)
    share = steered_share(snapshot, questions.depart_at)
    trips, status, steered = _route(model, questions, store, band, np.where(share > 0, snapshot, -1))
    if steered is None:
        return _Asked(_settled(model, _timed(model, trips, store), trips, status, store), trips)

    # One pass times the routes, the usual ways of those that met a jam, and both ways of those with no live data.
    rows, count, end = steered.rows, len(status), len(status) + len(steered.rows)
    round_trips = trips.take(rows)
    usual_trips = round_trips._replace(paths=steered.usual.paths, snap_m=steered.usual.snap_m)
    blind = (each._replace(as_of=np.zeros(len(rows))) for each in (usual_trips, round_trips))
    timed = _timed(model, Trips.joined([trips, usual_trips, *blind]), store)
    answers = _settled(model, timed.take(slice(count)), trips, status, store)
    usual = _settled(model, timed.take(slice(count, end)), usual_trips, steered.usual.status, store)
    (moves,) = ((answers.distance_m[rows] > 0) & (usual.distance_m > 0)).nonzero()
    rows, factor = rows[moves], way_round_factor(*timed.times.mean_s[end:].reshape(2, -1)[:, moves])
    answers.times.mean_s[rows] *= factor
    answers.times.sum_s[rows] *= factor
    if (share[rows] < 1).any():
        _blend(answers, rows, usual.take(moves), 1 - share[rows])
    return _Asked(answers, trips)


def _blend(answers: Answers, rows: Array, others: Answers, share: Array) -> None:
    """Move the times of these rows that share of the way to the others."""
    rows = rows[moves := others.distance_m > 0]
    answers.times.put(rows, answers.times.take(rows).blend(others.times.take(moves), share[moves]))


def _route(
    model: TrainedModel, questions: Questions, store: LiveStore, band: Array, snapshot: Array
) -> tuple[Trips, Array, Steered | None]:
    """The routes that the costs of `band` give, and the jams of `snapshot` unless that is -1; and their statuses."""
    routes, depart_at, as_of, attributes = questions
    starts, vehicle_key = routes[1:] if isinstance(routes, Between) else (starts_of(routes), vehicle_keys(routes))
    steered: Steered | None = None

    def plan(rows: Array, ends: Array) -> Routes:
        nonlocal steered
        slowdowns = find_slowdowns(model.estimator, store, snapshot[rows], model.codes.default_codes)
        found, own = model.planning.steer(depart_at[rows], ends, starts and starts.take(rows), band[rows], slowdowns)
        steered = own and own._replace(rows=rows[own.rows])
        return found

    if isinstance(routes, Between):
        planned, ends = np.ones(len(band), bool), routes.ends
        paths, status, snap_m = plan(np.arange(len(band)), ends)
    else:
        paths, status, snap_m, planned, ends = resolve_routes(routes, model.network, plan)
    under_way = starts.under_way if starts else np.zeros(len(band), bool)
    return Trips(paths, depart_at, as_of, attributes, planned, ends, snap_m, under_way, vehicle_key), status, steered


def _timed(model: TrainedModel, trips: Trips, store: LiveStore) -> Answers:
    """As if all were ok, and on open roads."""
    count, (distance_m, undriven_m) = len(trips.as_of), trips.paths.totals(model.network.length_m, model.undriven_m)
    (moving,) = (distance_m > 0).nonzero()
    if len(moving) == count and trips.paths.ptr[-1] < STEPS_AT_ONCE:
        times = model.route_times(trips, store)
    else:
        times = RouteTimes.blank(count)
        times.mean_s[:] = times.sum_s[:] = 0  # what a route of no length keeps
        bounds = np.flatnonzero(np.diff(trips.paths.ptr[moving] // STEPS_AT_ONCE)) + 1
        for rows in np.split(moving, bounds) if len(moving) else []:
            times.put(rows, model.route_times(trips.take(rows), store))
    return Answers(np.full(count, Status.OK, np.uint8), distance_m, trips.snap_m.astype(float), undriven_m, times)


def _settled(model: TrainedModel, answers: Answers, trips: Trips, status: Array, store: LiveStore) -> Answers:
    """Give them their statuses, and what closures do to them."""
    answers.status[:] = status
    if closures := model.planning.closures:
        _close(answers, trips, closures, model, store)
    if len(failed := np.flatnonzero(answers.status != Status.OK)):
        answers.put(failed, Answers.blank(len(failed))._replace(status=answers.status[failed]))
    return answers


def _close(answers: Answers, trips: Trips, closures: Closures, model: TrainedModel, store: LiveStore) -> None:
    """Delay or refuse the routes that drive on a closure in its period."""
    if len(rows := np.flatnonzero(closures.met_by(trips.paths))):
        trips = trips.take(rows)
        step_s = model.estimator.step_times(model.estimator.timed(trips, store), store)
        delay_s, is_blocked = meet_closures(closures, trips.paths, trips.planned, trips.depart_at, step_s)
        delay_s = row_sums(delay_s, trips.paths.ptr)
        answers.times.put(late := rows[delay_s > 0], answers.times.take(late).delayed(delay_s[delay_s > 0]))
        answers.status[rows[is_blocked]] = Status.CLOSED
