"""The core of scoring: routes and times in, a status and a distribution of travel time for each row out."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.status import Status
from roadeta.inference.estimator import RouteTimes, Trips
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.matching.routes import resolve_routes
from roadeta.roads.hashing import vehicle_keys
from roadeta.roads.routing.planner import Routes
from roadeta.roads.routing.snap import Starts

# These bound the memory that paths and the model's arrays take, however long the routes.
ROWS_AT_ONCE = 16_384
STEPS_AT_ONCE = 1_000_000


class Questions(NamedTuple):
    """One entry per row."""

    routes: pl.DataFrame  # with the columns of any route forms, and any of `en_route`, `heading` and `vehicle_id`
    depart_at: Array  # NaN where the row has no usable time
    as_of: Array
    attributes: Array

    def take(self, rows: Array) -> "Questions":
        return Questions(self.routes[rows], self.depart_at[rows], self.as_of[rows], self.attributes[rows])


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


def starts_of(frame: pl.DataFrame) -> Starts | None:
    """How the vehicles set off, if the table says. Many receivers write -1 for no heading."""
    if "en_route" not in frame and "heading" not in frame:
        return None
    under_way, heading = Starts.at_rest(frame.height)
    under_way = frame["en_route"].fill_null(False).to_numpy() if "en_route" in frame else under_way
    heading = frame["heading"].to_numpy() if "heading" in frame else heading
    return Starts(under_way, np.where(heading >= 0, heading, np.nan))


def answer(model: TrainedModel, questions: Questions, store: LiveStore) -> Answers:
    """A row never uses live data from after its departure, whatever its `as_of`."""
    questions = questions._replace(as_of=np.minimum(questions.as_of, questions.depart_at))
    count = len(questions.as_of)
    answers = Answers.blank(count)
    timed = np.flatnonzero(np.isfinite(questions.as_of))
    if 0 < len(timed) == count <= ROWS_AT_ONCE:
        _fill(answers, timed, model, questions, store)
        return answers
    # In order of time, a block's rows share their snapshots and planners.
    timed = timed[np.lexsort((questions.depart_at[timed], questions.as_of[timed]))]
    for start in range(0, len(timed), ROWS_AT_ONCE):
        rows = timed[start : start + ROWS_AT_ONCE]
        _fill(answers, rows, model, questions.take(rows), store)
    return answers


def _fill(answers: Answers, rows: Array, model: TrainedModel, questions: Questions, store: LiveStore) -> None:
    """Write the answers to `questions` into these rows. Where the planner's costs change, two routes share a time."""
    planned = _ask(answers, rows, model, questions, store)
    band, share = model.planning.neighbours(questions.depart_at)
    if len(near := np.flatnonzero(planned & (share > 0) & (answers.distance_m[rows] > 0))):
        other = Answers.blank(len(near))
        _ask(other, np.arange(len(near)), model, questions.take(near), store, band[near])
        near, theirs = near[moves := other.distance_m > 0], RouteTimes(*(column[moves] for column in other.times))
        own = RouteTimes(*(column[rows[near]] for column in answers.times))
        for column, values in zip(answers.times, own.blend(theirs, share[near]), strict=True):
            column[rows[near]] = values


def _ask(
    answers: Answers,
    rows: Array,
    model: TrainedModel,
    questions: Questions,
    store: LiveStore,
    band: Array | None = None,
) -> Array:
    """Likewise, for the routes that the costs of `band`, or else of the departure, give. Returns which were planned."""
    routes, depart_at, as_of, attributes = questions
    starts = starts_of(routes)

    def plan(planned: Array, ends: Array) -> Routes:
        own_band = None if band is None else band[planned]
        return model.planning.plan(depart_at[planned], ends, starts and starts.take(planned), own_band)

    found = resolve_routes(routes, model.network, plan)
    ok = found.status == Status.OK
    distance_m, undriven_m = (found.paths.total(metres) for metres in (model.network.length_m, model.undriven_m))
    answers.status[rows] = found.status
    for column, values in zip(answers[1:4], (distance_m, found.snap_m, undriven_m), strict=True):
        column[rows[ok]] = values[ok]
    answers.times.mean_s[rows[ok]] = answers.times.sum_s[rows[ok]] = 0  # what a route of no length keeps

    under_way = starts.under_way if starts else np.zeros(len(rows), bool)
    per_row = depart_at, as_of, attributes, found.planned, found.ends, found.snap_m, under_way, vehicle_keys(routes)
    moving = np.flatnonzero(distance_m > 0)
    bounds = np.flatnonzero(np.diff(found.paths.ptr[moving] // STEPS_AT_ONCE)) + 1
    for some in np.split(moving, bounds) if len(moving) else []:
        paths = found.paths if len(some) == len(rows) else found.paths.take(some)
        times = model.route_times(Trips(paths, *(values[some] for values in per_row)), store)
        for column, values in zip(answers.times, times, strict=True):
            column[rows[some]] = values
    return found.planned
