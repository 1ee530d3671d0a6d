"""Each vehicle's own pace: how its recent driving compares with that of the rest of the fleet at the time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, find_sorted
from roadeta.live.series import CHANNELS

PACE_SLOTS = (12, 48, 288)  # windows: the last hour, the shift, and the day
PACE_PRIOR = 15.0  # a vehicle's mean is drawn towards the fleet's as if by this many minutes of driving
PACE_FEATURES = len(PACE_SLOTS) * 2 * (CHANNELS - 1)
# Before any data: the rank of its typical driving over the shift counts.
FIRST_PACE_WEIGHTS = np.zeros(PACE_FEATURES)
FIRST_PACE_WEIGHTS[2 * (CHANNELS - 1) + 1] = 0.2
_SLOT_BITS = 32


class VehicleSeries(NamedTuple):
    """The channels of a `LiveSeries`, by vehicle in place of node. A cell may be listed more than once."""

    slot: Array  # int64
    vehicle_key: Array  # uint64
    sums: Array  # float32 [entries, 2 × CHANNELS]

    @classmethod
    def of(cls, slot: Array, vehicle_key: Array, values: Array) -> "VehicleSeries":
        named = np.flatnonzero(vehicle_key)
        rows = named[np.lexsort((slot[named], vehicle_key[named]))]
        slot, vehicle_key = slot[rows], vehicle_key[rows]
        first = np.flatnonzero((np.diff(slot, prepend=-1) != 0) | (vehicle_key != np.roll(vehicle_key, 1)))
        return cls(slot[first], vehicle_key[first], np.add.reduceat(values[rows], first).astype(np.float32))


def join_vehicles(parts: Sequence[VehicleSeries]) -> VehicleSeries:
    """All of these, which may be none."""
    empty = VehicleSeries(np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros((0, 2 * CHANNELS), np.float32))
    return VehicleSeries(*map(np.concatenate, zip(empty, *parts, strict=True)))


class Paces(NamedTuple):
    """Prefix sums of each vehicle's surprises, less the fleet's mean in the same slot."""

    vehicle_key: Array  # distinct, ascending
    cell: Array  # int64, ascending: the vehicle's number, and then the slot
    totals: Array  # float64 [cells + 1, 2, CHANNELS]
    earlier: "Paces | None"  # of the slots before these

    @classmethod
    def of(cls, series: VehicleSeries, earlier: "Paces | None" = None) -> "Paces":
        keys, vehicle = np.unique(series.vehicle_key, return_inverse=True)
        slots, slot = np.unique(series.slot, return_inverse=True)
        sums = series.sums.reshape(-1, 2, CHANNELS).astype(np.float64)
        fleet = np.zeros((len(slots), 2, CHANNELS))
        np.add.at(fleet, slot, sums)
        sums[..., 1:] -= sums[..., :1] * (fleet[..., 1:] / (fleet[..., :1] + PACE_PRIOR))[slot]
        order = np.argsort(cell := (vehicle << _SLOT_BITS) + series.slot, kind="stable")
        return cls(keys, cell[order], np.concatenate([np.zeros((1, 2, CHANNELS)), sums[order].cumsum(0)]), earlier)

    def features(self, vehicle_key: Array, snapshot: Array) -> Array:
        """[rows, PACE_FEATURES]; zero for a vehicle of which nothing was known at its snapshot."""
        sums = self._sums(vehicle_key, snapshot) + (self.earlier._sums(vehicle_key, snapshot) if self.earlier else 0)
        return (sums[..., 1:] / (sums[..., :1] + PACE_PRIOR)).reshape(len(snapshot), PACE_FEATURES)

    def _sums(self, vehicle_key: Array, snapshot: Array) -> Array:
        """[rows, PACE_SLOTS, 2, CHANNELS]. An unknown vehicle's number is -1, which comes before every cell."""
        vehicle = find_sorted(self.vehicle_key, vehicle_key)
        cells = (vehicle[:, None] << _SLOT_BITS) + (snapshot[:, None] - [0, *PACE_SLOTS]).clip(0)
        totals = self.totals[np.searchsorted(self.cell, cells, side="right")]
        return totals[:, :1] - totals[:, 1:]
