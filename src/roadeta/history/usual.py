"""The regression on its own, as an estimate of travel times: the `history` baseline.

`build_history` gives each place its seconds in each context. It leaves the pace of the hour and of each kind of trip to
the network, so here one more `Regression` finds those.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from roadeta.core.arrays import Array, owners
from roadeta.core.calendar import BANDS, MOMENT_BAND, MOMENT_HOUR, SLOT_S
from roadeta.history.features import AREA, AT_ENDS, FOLDS, IN_BAND, OWN, History
from roadeta.history.fit import CONTEXTS, build_history
from roadeta.history.floor import above_floor
from roadeta.history.regression import Level, Regression
from roadeta.roads.hashing import mix
from roadeta.roads.network import Network
from roadeta.roads.timed_paths import TimedPaths

HOURS = 48  # those of a workday, then those of a day off
PACE_ITERATIONS = 15


class PlaceSeconds(NamedTuple):
    segment_s: Array  # [CONTEXTS, segments]
    turn_s: Array  # [CONTEXTS, turns + 1]: the last is zero, for a step without a turn
    ends_s: Array  # [2, segments]: of starting a whole trip there, and of finishing one

    @classmethod
    def of(cls, history: History, left_out: int) -> "PlaceSeconds":
        def seconds(prior_s: Array, features: Array) -> Array:
            in_context = features[:, IN_BAND.start : IN_BAND.start + CONTEXTS].T
            return prior_s * np.exp(features[:, AREA] + features[:, OWN] + in_context)

        segments, turns = history.segments[left_out].astype(np.float32), history.turns[left_out].astype(np.float32)
        return cls(
            above_floor(seconds(history.segment_prior_s, segments), history.floor_s),
            np.pad(seconds(history.turn_prior_s, turns), ((0, 0), (0, 1))),
            (history.ends_prior_s * np.exp(segments[:, AT_ENDS])).T,
        )

    def step_seconds(self, drives: TimedPaths, typical: Array) -> Array:
        first, last = drives.ptr[:-1], drives.ptr[1:] - 1
        context = np.repeat(np.where(typical, MOMENT_BAND[drives.moment[first]], len(BANDS)), np.diff(drives.ptr))
        step_s = self.segment_s[context, drives.segment] * drives.fraction + self.turn_s[context, drives.turn]
        for end_s, step in zip(self.ends_s, (first[drives.whole], last[drives.whole]), strict=True):
            step_s[step] += end_s[drives.segment[step]]
        return step_s


class Pace(NamedTuple):
    """Factors on the seconds of places."""

    area: Array  # [segments]: those in one area share a daily profile
    by_area_hour: Array  # [areas * HOURS]
    by_half_hour: Array  # [2 * HOURS]
    by_trait: Array  # [traits, values]: see `_traits`

    def step_factors(self, drives: TimedPaths) -> Array:
        half_hour, traits, drive = _half_hour(drives), _traits(drives), owners(drives.ptr)
        of_drive = self.by_half_hour[half_hour] * self.by_trait[np.arange(traits.shape[1]), traits].prod(axis=1)
        return self.by_area_hour[self.area[drives.segment] * HOURS + half_hour[drive] // 2] * of_drive[drive]


class UsualTimes(NamedTuple):
    places: PlaceSeconds
    pace: Pace

    def step_seconds(self, drives: TimedPaths, typical: Array) -> Array:
        """The usual time of each step, going by its drive's departure."""
        return self.places.step_seconds(drives, typical) * self.pace.step_factors(drives)


def fit_usual_times(
    network: Network, supersegment: Array, area: Array, drives: TimedPaths, fold: Array, typical: Array, values: int
) -> dict[int, UsualTimes]:
    """The times without each fold, and under `FOLDS` those with them all. Attribute codes are below `values`."""
    history = build_history(network, supersegment, drives, fold, typical, drives.whole, tune=False)
    regression, by_fold = _PaceRegression(drives, area, values), {}
    for left_out in (*np.unique(fold).tolist(), FOLDS):
        places = PlaceSeconds.of(history, left_out)
        pace = regression.fit(places.step_seconds(drives, typical), np.flatnonzero(fold != left_out))
        by_fold[left_out] = UsualTimes(places, pace)
    return by_fold


class _PaceRegression:
    """Its places are the distinct areas, half hours and attributes of the steps. Planned routes are a context."""

    def __init__(self, drives: TimedPaths, area: Array, values: int) -> None:
        self.drives, self.area, self.areas, self.values = drives, area, int(area.max()) + 1, values
        drive, facts = owners(drives.ptr), np.column_stack([_half_hour(drives), drives.attributes]).astype(np.int64)
        _, example, kind = np.unique(mix(*facts.T), return_index=True, return_inverse=True)
        places, place = np.unique(kind[drive] * self.areas + area[drives.segment], return_inverse=True)
        half_hour, *attributes = facts[example[places // self.areas]].T
        self.levels = {
            "overall": Level(np.zeros(len(places), int), 0.2, 0.2),
            "half_hour": Level(half_hour, 0.07),
            "area_hour": Level(places % self.areas * HOURS + half_hour // 2, 0.1),
            **{f"attribute {index}": Level(codes, 0.1) for index, codes in enumerate(attributes)},
        }
        self.places, self.column = len(places), place + drives.planned[drive] * len(places)

    def fit(self, step_s: Array, rows: Array) -> Pace:
        """From these drives, whose steps would take `step_s` at an even pace."""
        exposure = csr_array((step_s, self.column, self.drives.ptr), (self.drives.size, 2 * self.places))[rows]
        no_floor = np.zeros(self.places, np.float32)
        regression = Regression(exposure, self.drives.duration_s[rows], self.levels, 2, no_floor)
        effects = regression.fit(np.ones(len(rows), bool), PACE_ITERATIONS)

        def factors(name: str, size: int) -> Array:
            table = np.ones(size, np.float32)
            table[self.levels[name].group] = np.exp(effects.by_level[name])
            return table

        by_planned = np.ones(self.values, np.float32)
        by_planned[:2] = np.exp(effects.by_level["overall"][0] + effects.by_context["overall"][0])
        by_attribute = [factors(name, self.values) for name in self.levels if name.startswith("attribute")]
        by_time = factors("area_hour", self.areas * HOURS), factors("half_hour", 2 * HOURS)
        return Pace(self.area, *by_time, np.stack([by_planned, *by_attribute]))


def _traits(drives: TimedPaths) -> Array:
    """[drives, traits]: whether the route was planned, since real trips stray from a plan, and each attribute."""
    return np.column_stack([drives.planned, drives.attributes]).astype(np.int32)


def _half_hour(drives: TimedPaths) -> Array:
    moment = drives.moment[drives.ptr[:-1]]
    return 2 * MOMENT_HOUR[moment] + moment // (1800 // SLOT_S) % 2
