"""Paths placed in time: what the model is asked about, and what it learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array, pointers, ranges, row_sums
from roadeta.core.calendar import SLOT_S, Calendar

if TYPE_CHECKING:
    from roadeta.core.paths import Paths
    from roadeta.roads.network import Network

KM_PER_DEGREE = 111.2
PER_STEP = ("segment", "turn", "fraction", "moment")


class TimedPaths(NamedTuple):
    """Drive `i` takes the steps `ptr[i]:ptr[i + 1]`, at least one. A step is a turn and then part of a segment."""

    ptr: Array  # int64 [drives + 1]
    # [steps]
    segment: Array  # int32
    turn: Array  # int32; -1 for a drive's first step, which has none
    fraction: Array  # float32
    moment: Array  # int16: when a vehicle typically gets here. Scoring follows its own predictions instead
    # [drives]
    depart_at: Array
    snapshot: Array  # int64: the drive may be judged by what was known when this slot began
    attributes: Array  # int32 [drives, attributes]; 0 is the pooled value
    ends: Array  # float32 [drives, 4]: km east and north of the origin, then of the destination
    whole: Array  # bool: a logged trip, which has a start and a finish, not a stretch of one or a feed row
    planned: Array  # bool
    under_way: Array  # bool: it has no start
    vehicle_key: Array  # uint64, or 0
    snap_m: Array  # float32
    duration_s: Array  # float32; NaN unless observed

    @property
    def size(self) -> int:
        return len(self.snapshot)

    def take(self, rows: Array) -> "TimedPaths":
        """The drives with these indices."""
        ptr, steps = ranges(self.ptr[rows], self.ptr[rows + 1])
        return TimedPaths(ptr, *(getattr(self, name)[steps if name in PER_STEP else rows] for name in self._fields[1:]))

    def where(self, wanted: Array) -> "TimedPaths":
        """The drives for which `wanted` is true."""
        return self.take(np.flatnonzero(wanted))

    def total(self, per_segment: Array) -> Array:
        """Sum a per-segment quantity over the driven part of each drive."""
        return row_sums(per_segment[self.segment] * self.fraction, self.ptr)


def join(parts: Sequence[TimedPaths]) -> TimedPaths:
    """Several `TimedPaths`, one after another."""
    ptr = pointers(np.concatenate([np.diff(part.ptr) for part in parts]))
    return TimedPaths(
        ptr, *(np.concatenate([getattr(part, name) for part in parts]) for name in TimedPaths._fields[1:])
    )


def to_km(lat: Array, lon: Array, centre: tuple[float, float]) -> Array:
    """[..., 2]: roughly how far east and north of a centre. It only has to be the same in training and scoring."""
    east = ((lon - centre[1] + 180) % 360 - 180) * np.cos(np.radians(centre[0]))
    return (KM_PER_DEGREE * np.stack([east, lat - centre[0]], axis=-1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Timetable:
    """Places paths in time. A step's time depends only on the steps before it, so a route agrees with its prefixes."""

    network: "Network"
    calendar: Calendar
    typical_s: Array  # [segments]: seconds to drive each, with the turn at its end, over all times of day
    centre: tuple[float, float]

    def drives(self, paths: "Paths", depart_at: Array, snapshot: Array, attributes: Array) -> TimedPaths:
        """Paths, none empty, as given routes of unknown duration."""
        fraction = paths.fractions()
        slot = _slots_reached(paths.ptr, paths.segment, fraction, self.typical_s, np.array(depart_at, np.float64))
        outer = np.stack([paths.segment[paths.ptr[:-1]], paths.segment[paths.ptr[1:] - 1]], axis=1).ravel()
        lat, lon = self.network.locate(outer, np.stack([paths.start, paths.end], axis=1).ravel())
        count = len(depart_at)
        return TimedPaths(
            ptr=paths.ptr,
            segment=paths.segment,
            turn=self.network.turns_along(paths),
            fraction=fraction,
            moment=self.calendar.moments(slot),
            depart_at=depart_at,
            snapshot=snapshot,
            attributes=attributes,
            ends=to_km(lat, lon, self.centre).reshape(count, 4),
            whole=np.ones(count, bool),
            planned=np.zeros(count, bool),
            under_way=np.zeros(count, bool),
            vehicle_key=np.zeros(count, np.uint64),
            snap_m=np.zeros(count, np.float32),
            duration_s=np.full(count, np.nan, np.float32),
        )

    def as_planned(self, drives: TimedPaths, planned: Array, ends: Array, snap_m: Array) -> TimedPaths:
        """Mark the drives that we planned. Theirs are the `ends` (lat, lon, lat, lon) that were asked for."""
        asked = to_km(ends[:, 0::2], ends[:, 1::2], self.centre).reshape(-1, 4)
        return drives._replace(
            planned=planned,
            ends=np.where(planned[:, None], asked, drives.ends),
            snap_m=np.where(planned, snap_m, 0).astype(np.float32),
        )


@njit(cache=True, nogil=True)
def _slots_reached(ptr: Array, segment: Array, fraction: Array, typical_s: Array, depart_at: Array) -> Array:
    slot = np.empty(len(segment), np.int64)
    for path in range(len(depart_at)):
        at = depart_at[path]
        for step in range(ptr[path], ptr[path + 1]):
            slot[step] = np.floor(at / SLOT_S)
            at += typical_s[segment[step]] * fraction[step]
    return slot
