"""Roads that are shut or slowed for a period, as stretches of segments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.paths import Paths
from roadeta.roads.network import Network
from roadeta.roads.routing.planner import Tolls

# A planner pays the first to enter a shut stretch from an open road, which is more than any way round costs, and the
# second for each metre of it. So it drives there only to reach an end, and no farther than it must.
ENTRY_S, SHUT_S_PER_M, MOST_TOLL_S = 36_000.0, 10.0, 80_000.0
TOUCH_M = 0.5  # a path that drives less of a stretch than this only touches it


class Overlaps(NamedTuple):
    """The steps of some paths that drive on a closure, whatever its period."""

    step: Array
    stretch: Array
    before_m: Array  # that the step drives before it
    inside_m: Array


@dataclass(frozen=True, eq=False)
class Closures:
    """[stretches], in order of segment."""

    network: Network
    segment: Array
    start: Array  # how far along its segment it starts and ends, 0 to 1
    end: Array
    start_at: Array  # infinite where the period is open
    end_at: Array
    speed_kmh: Array  # 0 if it is shut

    @cached_property
    def is_closed(self) -> Array:
        """bool [segments]: at some time."""
        return np.bincount(self.segment, minlength=self.network.segment_count) > 0

    def during(self, since: float, until: float) -> "Closures":
        """Those in force at some moment from `since` to `until`."""
        kept = self.in_force(np.arange(len(self.segment)), since, until)
        columns = self.segment, self.start, self.end, self.start_at, self.end_at, self.speed_kmh
        return Closures(self.network, *(column[kept] for column in columns))

    def in_force(self, stretch: Array, since: Array | float, until: Array | float) -> Array:
        return (self.start_at[stretch] <= until) & (self.end_at[stretch] > since)

    def phases(self, since: Array, until: Array) -> Array:
        """[periods, 2]: numbers that are equal for periods that `during` cannot tell apart."""
        ended, begun = np.searchsorted(np.sort(self.end_at), since, "right"), np.sort(self.start_at)
        return np.column_stack([ended, np.searchsorted(begun, until, "right")])

    @cached_property
    def key(self) -> bytes:
        """Equal for closures that cost the same."""
        return np.concatenate([self.segment, self.start, self.end, self.speed_kmh]).tobytes()

    def overlaps(self, paths: Paths) -> Overlaps:
        step = np.flatnonzero(self.is_closed[paths.segment])
        ptr, stretch = ranges(*(np.searchsorted(self.segment, paths.segment[step], side) for side in ("left", "right")))
        step = step[owners(ptr)]
        length_m, (entered, left) = self.network.length_m[paths.segment[step]], paths.driven(step)
        low, high = np.maximum(entered, self.start[stretch]), np.minimum(left, self.end[stretch])
        drives = (high - low) * length_m > TOUCH_M
        return Overlaps(
            *(part[drives] for part in (step, stretch, (low - entered) * length_m, (high - low) * length_m))
        )

    def met_by(self, paths: Paths) -> Array:
        """bool [paths]: those that drive on one, whatever its period."""
        return np.bincount(paths.owner_of(self.overlaps(paths).step), minlength=len(paths.start)) > 0

    def slowed(self, segment_s: Array) -> Array:
        """These times for every segment, under all the closures. They are infinite where it is shut."""
        share, extra_s = self.end - self.start, np.zeros(len(segment_s))
        with np.errstate(divide="ignore"):
            slow_s = 3.6 * self.network.length_m[self.segment] / self.speed_kmh
        np.maximum.at(extra_s, self.segment, share * (slow_s - segment_s[self.segment]))
        return segment_s + extra_s

    def tolls(self, segment_s: Array) -> Tolls:
        """What they add for a planner with these costs. Several on one segment count as one stretch."""
        network, extra_s = self.network, self.slowed(segment_s) - segment_s
        start, end, is_shut = np.ones(len(segment_s)), np.zeros(len(segment_s)), np.isinf(extra_s)
        counts = (self.speed_kmh == 0) == is_shut[self.segment]
        np.minimum.at(start, self.segment[counts], self.start[counts])
        np.maximum.at(end, self.segment[counts], self.end[counts])
        is_entry = start > 0
        is_entry[network.turn_to[~(is_shut & (end == 1))[network.turn_from] & ~network.turn_is_u]] = True
        shut_s = ENTRY_S * is_entry + SHUT_S_PER_M * (end - start) * network.length_m
        return Tolls(np.minimum(np.where(is_shut, shut_s, extra_s), MOST_TOLL_S), start, end)
