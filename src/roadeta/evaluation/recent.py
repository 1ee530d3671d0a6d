"""Live speeds for the baselines: how the last minutes compare with history, along a route and across the map."""

from dataclasses import dataclass

import numpy as np

from roadeta.core.arrays import Array, owners
from roadeta.evaluation.averages import HistoricalAverages
from roadeta.inference.estimator import Trips

WINDOWS_S = (600, 1800, 5400)
AREA_PRIOR_S, MAP_PRIOR_S = 60.0, 3000.0
FADE_S = 3600.0
# A duration counts for at most this multiple of the usual one plus this long at a standstill. More must be a break.
LONGEST_RATIO, LONGEST_WAIT_S = 4.0, 90.0
AREA_STRIDE = 2**32  # more than any Unix time in seconds, so that stamps sort by area and then by time


@dataclass(frozen=True)
class CumulativeSeconds:
    """Observed and usual seconds, accumulated in order of `stamp`."""

    stamp: Array
    observed_s: Array
    usual_s: Array

    @classmethod
    def of(cls, stamp: Array, observed_s: Array, usual_s: Array) -> "CumulativeSeconds":
        order = np.argsort(stamp)
        totals = (np.cumulative_sum(s[order], dtype=np.float64, include_initial=True) for s in (observed_s, usual_s))
        return cls(stamp[order], *totals)

    def log_ratios(self, until: Array, prior_s: float) -> Array:
        """[rows, windows]: observed against usual time in each of the `WINDOWS_S` that end at these stamps."""
        stop = np.searchsorted(self.stamp, until, "right")[:, None]
        start = np.searchsorted(self.stamp, until[:, None] - np.array(WINDOWS_S), "right")
        observed_s, usual_s = (total[stop] - total[start] for total in (self.observed_s, self.usual_s))
        return np.log((observed_s + prior_s) / (usual_s + prior_s))


@dataclass(frozen=True)
class RecentSpeeds:
    """Live observations, each counted in the area where the middle of its path lies."""

    history: HistoricalAverages
    by_area: CumulativeSeconds
    overall: CumulativeSeconds

    @classmethod
    def of(cls, history: HistoricalAverages, observations: Trips, duration_s: Array, known_at: Array) -> "RecentSpeeds":
        ptr, usual_s = observations.paths.ptr, history.seconds(observations)
        area = history.usual.pace.area[observations.paths.segment[(ptr[:-1] + ptr[1:]) // 2]]
        observed_s = np.minimum(duration_s, LONGEST_RATIO * usual_s + LONGEST_WAIT_S)
        second = np.ceil(known_at).astype(np.int64)
        by_area = CumulativeSeconds.of(area * AREA_STRIDE + second, observed_s, usual_s)
        return cls(history, by_area, CumulativeSeconds.of(second, observed_s, usual_s))

    @classmethod
    def nothing(cls, history: HistoricalAverages) -> "RecentSpeeds":
        empty = CumulativeSeconds.of(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        return cls(history, empty, empty)

    def signals(self, trips: Trips) -> Array:
        """[trips, 2 * windows]: log slowdowns known at `as_of`, along each route and then overall. 0 means as usual."""
        first_step, second = trips.paths.ptr[:-1], np.floor(trips.as_of).astype(np.int64)
        stamp = self.history.usual.pace.area[trips.paths.segment] * AREA_STRIDE + second[owners(trips.paths.ptr)]
        step_s = self.history.step_seconds(trips)[:, None]
        weighted = self.by_area.log_ratios(stamp, AREA_PRIOR_S) * step_s
        along_route = np.add.reduceat(weighted, first_step) / np.maximum(np.add.reduceat(step_s, first_step), 1)
        return np.hstack([along_route, self.overall.log_ratios(second, MAP_PRIOR_S)])


def faded(signals: Array, horizon_s: Array) -> Array:
    """What is left of today's slowdowns by the time of travel."""
    return signals * np.exp(-horizon_s / FADE_S)[:, None]
