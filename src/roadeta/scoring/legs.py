"""One vehicle's way with its paths kept: through several places, or along a path that it drove."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.paths import Paths
from roadeta.core.status import Status
from roadeta.inference.estimator import Trips
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.matching.routes import ends_of_paths
from roadeta.scoring.answers import Answers
from roadeta.scoring.details import Details
from roadeta.scoring.etas import Estimates, range_levels
from roadeta.scoring.scorer import Scorer
from roadeta.scoring.stops import Itineraries, drive_itineraries
from roadeta.scoring.typed import Journeys


class Tour(NamedTuple):
    stops: Estimates  # counted from the departure
    legs: list[Journeys]  # of one row each, as far as the first that has no route


class _Legs(Details):
    """Keeps the legs of one route as they are timed."""

    def __init__(self, model: TrainedModel, store: LiveStore) -> None:
        super().__init__(model, store, geometry=False, explained=False)
        self.found: list[Journeys] = []

    def add(self, rows: Array, trips: Trips, answers: Answers) -> None:
        if rows[0]:  # the first stop is reached from itself
            self.found.append(Journeys(answers, trips, self.store))


def tour(scorer: Scorer, places: Array, depart_at: float, attributes: Array, *, en_route: bool = False) -> Tour:
    """What `score` gives for these places, [places, 2], as the stops of one route with no service and no waits."""
    count, at = len(places), np.full(len(places), depart_at)
    stops = pl.DataFrame({"sequence": np.arange(count), "lat": places[:, 0], "lon": places[:, 1], "depart_at": at})
    plan = Itineraries.of(stops.with_columns(route_id=0, bad_time=False, en_route=en_route))
    as_of = scorer.as_of(at)
    store, codes = scorer.live.store(as_of, at), np.tile(attributes, (count, 1))
    legs = _Legs(scorer.model, store)
    visits = drive_itineraries(scorer.model, plan, as_of, codes, store, range_levels(scorer.settings), legs)
    return Tour(visits.estimates, legs.found)


def driven(scorer: Scorer, path: Paths, depart_at: float, attributes: Array) -> Journeys:
    """What `score` gives for one path as a given route. It was driven, so closures have no say."""
    model, at, no = scorer.model, np.array([depart_at]), np.zeros(1, bool)
    as_of, ends, snap_m = scorer.as_of(at), ends_of_paths(path, model.network), np.zeros(1)
    trips = Trips(path, at, as_of, attributes[None], no, ends, snap_m, no, np.zeros(1, np.uint64))
    store, (distance_m, undriven_m) = (
        scorer.live.store(as_of, at),
        path.totals(model.network.length_m, model.undriven_m),
    )
    answers = Answers(np.full(1, Status.OK, np.uint8), distance_m, snap_m, undriven_m, model.route_times(trips, store))
    return Journeys(answers, trips, store)
