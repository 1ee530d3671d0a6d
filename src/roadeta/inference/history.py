"""History alone as an answer: the `history` baseline, and what serves a kind of question that it answers best."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, Calendar, slot_of
from roadeta.history.usual import Pace, PlaceSeconds, UsualTimes
from roadeta.inference.estimator import RouteTimes
from roadeta.model.route_head import MEDIAN, SCORES
from roadeta.roads.timed_paths import TimedPaths

SIZES_S = np.array([25, 75, 200, 420, 850, 1800])  # the ratio of true to usual time is taken around each of these
GROUPS = 3  # likewise: given routes, planned ones, and planned ones under way
KNOT_S = 1800  # history changes by the half hour, and is interpolated between their middles


def group_of(planned: Array, under_way: Array) -> Array:
    return planned * (1 + under_way.astype(int))


def scaled(usual_s: Array, group: Array, ratios: Array) -> Array:
    """[trips, 4]: the mean, p10, p50 and p90 in seconds. `ratios` is [GROUPS, SIZES_S, 4]."""
    place = np.interp(np.log(usual_s), np.log(SIZES_S), np.arange(len(SIZES_S)))
    low = np.minimum(place.astype(int), len(SIZES_S) - 2)
    before, after = ratios[group, low], ratios[group, low + 1]
    return usual_s[:, None] * (before + (place - low)[:, None] * (after - before))


class HistoryTimes(NamedTuple):
    usual: UsualTimes
    ratios: Array

    @classmethod
    def of(cls, baselines: Mapping[str, Array]) -> "HistoryTimes":
        places, pace = (part(*(baselines[name] for name in part._fields)) for part in (PlaceSeconds, Pace))
        return cls(UsualTimes(places, pace), baselines["ratios"])  # type: ignore[arg-type]

    def route_times(self, drives: TimedPaths, typical: Array, calendar: Calendar, like: RouteTimes) -> RouteTimes:
        """`like`, with history's times in place of its own."""
        knot, share = np.divmod(drives.depart_at - KNOT_S / 2, KNOT_S)
        usual_s = np.zeros(drives.size)
        for later, weight in enumerate((1 - share / KNOT_S, share / KNOT_S)):
            moment = calendar.moments(slot_of((knot + later) * KNOT_S + KNOT_S / 2 + SLOT_S / 2))
            then = drives._replace(moment=np.repeat(moment, np.diff(drives.ptr)), whole=drives.planned)
            usual_s += weight * np.add.reduceat(self.usual.step_seconds(then, typical), drives.ptr[:-1])
        mean_s, low_s, median_s, high_s = scaled(
            np.maximum(usual_s, 1), group_of(drives.planned, drives.under_way), self.ratios
        ).T
        scores = np.array(SCORES) / SCORES[MEDIAN + 2]  # each side of the median is taken as log-normal
        widths = np.where(scores < 0, np.log(median_s / low_s)[:, None], np.log(high_s / median_s)[:, None])
        return like._replace(mean_s=mean_s, sum_s=median_s, log_quantiles=scores * widths)
