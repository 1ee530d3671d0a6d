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
from roadeta.model.route_head import SCORES

# These bound the memory that paths and the model's arrays take, however long the routes.
ROWS_AT_ONCE = 16_384
STEPS_AT_ONCE = 1_000_000


class Questions(NamedTuple):
    """One entry per row."""

    routes: pl.DataFrame  # with the columns of any route forms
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
    times: RouteTimes

    @classmethod
    def blank(cls, count: int) -> "Answers":
        distance_m, snap_m, mean_s, sum_s = np.full((4, count), np.nan)
        times = RouteTimes(mean_s, sum_s, np.zeros((count, len(SCORES))), np.zeros(count, bool))
        return cls(np.full(count, Status.BAD_TIME, np.uint8), distance_m, snap_m, times)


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
    """Write the answers to `questions` into these rows."""
    routes, depart_at, as_of, attributes = questions
    found = resolve_routes(routes, model.network, lambda planned, *ends: model.plan(depart_at[planned], *ends))
    ok = found.status == Status.OK
    distance_m = found.paths.total(model.network.length_m)
    answers.status[rows] = found.status
    answers.distance_m[rows[ok]], answers.snap_m[rows[ok]] = distance_m[ok], found.snap_m[ok]
    answers.times.mean_s[rows[ok]] = answers.times.sum_s[rows[ok]] = 0  # what a route of no length keeps

    moving = np.flatnonzero(distance_m > 0)
    bounds = np.flatnonzero(np.diff(found.paths.ptr[moving] // STEPS_AT_ONCE)) + 1
    for some in np.split(moving, bounds) if len(moving) else []:
        paths = found.paths if len(some) == len(rows) else found.paths.take(some)
        per_row = (depart_at, as_of, attributes, found.planned, found.ends, found.snap_m)
        times = model.estimator.route_times(Trips(paths, *(values[some] for values in per_row)), store)
        for column, values in zip(answers.times, times, strict=True):
            column[rows[some]] = values
