"""Questions as arrays, for a caller that has checked its input and asks often. The answers are those of a table."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, ranges
from roadeta.core.outcome import silent
from roadeta.core.paths import Paths
from roadeta.inference.estimator import Trips
from roadeta.inference.planners import Hindrances
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.matching.merge import merge_paths
from roadeta.roads.routing.snap import Starts
from roadeta.scoring.answers import Answers, Between, Questions, answer
from roadeta.scoring.closures import meet_closures
from roadeta.scoring.conditions import Conditions
from roadeta.scoring.matrix import Cells, fill_cells
from roadeta.scoring.scorer import Scorer


class Journeys(NamedTuple):
    """One entry per row."""

    answers: Answers
    trips: Trips  # with an empty path where there is none
    store: LiveStore  # the live data that they were timed with


def journeys(
    scorer: Scorer, ends: Array, depart_at: Array, *, starts: Starts | None = None, attributes: Array | None = None
) -> Journeys:
    """`ends` are [rows, 4], as `ENDS`. `attributes` are codes, [rows, attributes]; by default, those of a matrix."""
    count, as_of = len(ends), scorer.as_of(depart_at)
    attributes = np.tile(scorer.common_codes, (count, 1)) if attributes is None else attributes
    store, parts = scorer.live.store(as_of, depart_at), list[tuple[Array, Paths]]()

    def keep(rows: Array, trips: Trips, _: Answers) -> None:
        order = np.argsort(rows)
        parts.append((rows[order], trips.paths if (rows[1:] > rows[:-1]).all() else trips.paths.take(order)))

    no_vehicles = np.zeros(count, np.uint64)
    questions = Questions(Between(ends, starts, no_vehicles), depart_at, as_of, attributes)
    answers, under_way = answer(scorer.model, questions, store, keep), (starts or Starts.at_rest(count)).under_way
    paths, planned = merge_paths(parts, count), np.ones(count, bool)
    trips = Trips(paths, depart_at, as_of, attributes, planned, ends, answers.snap_m, under_way, no_vehicles)
    return Journeys(answers, trips, store)


def step_seconds(model: TrainedModel, found: Journeys) -> Array:
    """The seconds of each step of `found.trips.paths`, with the turn before it and any closure's delay.

    A route's `mean_s` also has its two ends, and the route head's correction.
    """
    paths, estimator = found.trips.paths, model.estimator
    step_s = np.zeros(len(paths.segment))
    if len(rows := np.flatnonzero(found.answers.distance_m > 0)):
        trips = found.trips.take(rows)
        own_s = estimator.step_times(estimator.timed(trips, found.store), found.store)
        if closures := model.planning.closures:
            own_s = own_s + meet_closures(closures, trips.paths, trips.planned, trips.depart_at, own_s)[0]
        step_s[ranges(paths.ptr[rows], paths.ptr[rows + 1])[1]] = own_s
    return step_s


def cells(
    scorer: Scorer,
    origins: Array,
    destinations: Array,
    at: float,
    *,
    starts: Starts | None = None,
    attributes: Array | None = None,
) -> Cells:
    """A matrix as [origins, destinations]. Places are [places, 2]: lat and lon. `attributes` are one row of codes."""
    as_of = scorer.as_of(np.array([at]))
    codes, store = scorer.common_codes if attributes is None else attributes, scorer.live.store(as_of, np.array([at]))
    conditions = Conditions(at, float(as_of[0]), codes, store, scorer.zone, [])
    found = fill_cells(scorer.model, _places(origins, starts), destinations, [conditions], silent)
    return Cells(*(values[0] for values in found))


def warm(model: TrainedModel) -> None:
    """Make the planner of every part of the day, which takes far longer than a question."""
    for band in range(len(model.planning.costs.segment)):
        model.planning.planners.under(Hindrances(band))


def _places(positions: Array, starts: Starts | None) -> pl.DataFrame:
    columns = {"lat": positions[:, 0], "lon": positions[:, 1]}
    return pl.DataFrame(columns | {"en_route": starts.under_way, "heading": starts.heading} if starts else columns)
