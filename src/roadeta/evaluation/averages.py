"""Historical averages: a time for each segment, scaled by the time of day and the kind of trip."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, owners
from roadeta.core.calendar import MOMENT_HOUR, SLOT_S, Calendar, slot_of
from roadeta.inference.estimator import Trips
from roadeta.inference.trained import TrainedModel

HOURS = 48  # those of a workday, then those of a day off
ROUNDS = 5
TABLES = ("segment_s", "by_area_hour", "by_half_hour", "by_trait")
# A duration counts for at most this multiple of the expected one plus this long at a standstill.
LONGEST_RATIO, LONGEST_WAIT_S = 4.0, 90.0


class Term(NamedTuple):
    """A factor for each of `size` groups of steps, drawn towards 1 as if by `prior_s` seconds of ordinary driving."""

    group: Array
    size: int
    prior_s: float


@dataclass(frozen=True)
class HistoricalAverages:
    calendar: Calendar
    area: Array  # [segments]: those in one area share a daily profile and their live data
    segment_s: Array  # [segments]
    by_area_hour: Array  # [areas * HOURS]
    by_half_hour: Array  # [2 * HOURS]
    by_trait: Array  # [traits, values]: see `_traits`

    def step_seconds(self, trips: Trips) -> Array:
        """The usual time of each step of each path."""
        segment, trip = trips.paths.segment, owners(trips.paths.ptr)
        half_hour, traits = _half_hour(trips, self.calendar), _traits(trips)
        of_trip = self.by_half_hour[half_hour] * self.by_trait[np.arange(traits.shape[1]), traits].prod(axis=1)
        of_area = self.by_area_hour[self.area[segment] * HOURS + half_hour[trip] // 2]
        return self.segment_s[segment] * trips.paths.fractions() * of_area * of_trip[trip]

    def seconds(self, trips: Trips) -> Array:
        """The usual time of each trip, and at least a second."""
        return np.maximum(np.add.reduceat(self.step_seconds(trips), trips.paths.ptr[:-1]), 1)

    def averaged_with(self, other: "HistoricalAverages") -> "HistoricalAverages":
        return HistoricalAverages(
            self.calendar, self.area, *(np.sqrt(getattr(self, name) * getattr(other, name)) for name in TABLES)
        )


def fit_history(model: TrainedModel, area: Array, trips: Trips, duration_s: Array) -> HistoricalAverages:
    """Share each duration out over its path, average by group, and repeat with the better shares that this gives."""
    network, segment, trip = model.network, trips.paths.segment, owners(trips.paths.ptr)
    calendar = model.planning.calendar
    half_hour, traits = _half_hour(trips, calendar)[trip], _traits(trips)
    areas, values = int(area.max()) + 1, 1 + max([1, *map(len, model.attributes.values())])
    terms = [
        Term(network.road_class[segment], int(network.road_class.max()) + 1, 300),
        Term(half_hour, 2 * HOURS, 3000),
        Term(area[segment], areas, 300),
        Term(segment, network.segment_count, 60),
        Term(area[segment] * HOURS + half_hour // 2, areas * HOURS, 300),
        *(Term(trait[trip], values, 3000) for trait in traits.T),
    ]
    # A vehicle that stood still still spent its time somewhere.
    free_flow_s = network.free_flow_s[segment] * np.maximum(trips.paths.fractions(), 0.01)
    by_class, by_half_hour, by_area, by_segment, by_area_hour, *by_trait = _fit_terms(
        terms, free_flow_s, trip, duration_s
    )
    segment_s = network.free_flow_s * by_class[network.road_class] * by_area[area] * by_segment
    return HistoricalAverages(calendar, area, segment_s, by_area_hour, by_half_hour, np.stack(by_trait))


def plausible_seconds(duration_s: Array, expected_s: Array) -> Array:
    """Durations, cut short where a break rather than traffic must have made them."""
    return np.minimum(duration_s, LONGEST_RATIO * expected_s + LONGEST_WAIT_S)


def _fit_terms(terms: list[Term], step_s: Array, trip: Array, duration_s: Array) -> list[Array]:
    factors = [np.ones(term.size, np.float32) for term in terms]
    for _ in range(ROUNDS):
        for term, factor in zip(terms, factors, strict=True):
            expected_s = np.bincount(trip, step_s, len(duration_s))
            observed_s = step_s * (plausible_seconds(duration_s, expected_s) / expected_s)[trip]
            observed, expected = (np.bincount(term.group, seconds, term.size) for seconds in (observed_s, step_s))
            change = (observed + term.prior_s) / (expected + term.prior_s * factor)
            factor *= change
            step_s = step_s * change[term.group]
    return factors


def _traits(trips: Trips) -> Array:
    """[trips, traits]: whether the route was planned, since real trips stray from a plan, and each attribute."""
    return np.column_stack([trips.planned, trips.attributes]).astype(np.int32)


def _half_hour(trips: Trips, calendar: Calendar) -> Array:
    moment = calendar.moments(slot_of(trips.depart_at))
    return 2 * MOMENT_HOUR[moment] + moment // (1800 // SLOT_S) % 2
