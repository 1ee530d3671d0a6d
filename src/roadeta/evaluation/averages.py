"""Asks the history regression about trips."""

from dataclasses import dataclass

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import slot_of
from roadeta.history.usual import UsualTimes
from roadeta.inference.estimator import Trips
from roadeta.inference.trained import TrainedModel
from roadeta.roads.timed_paths import TimedPaths


@dataclass(frozen=True)
class HistoricalAverages:
    model: TrainedModel
    usual: UsualTimes

    def step_seconds(self, trips: Trips) -> Array:
        """The usual time of each step of each path."""
        return self.usual.step_seconds(timed(trips, self.model), self.model.codes.typical(trips.attributes))

    def seconds(self, trips: Trips) -> Array:
        """The usual time of each trip, and at least a second."""
        return np.maximum(np.add.reduceat(self.step_seconds(trips), trips.paths.ptr[:-1]), 1)


def timed(trips: Trips, model: TrainedModel) -> TimedPaths:
    """History goes by the departure alone, so every step gets that time, which is much quicker than a `Timetable`."""
    paths, slot = trips.paths, slot_of(trips.depart_at)
    return TimedPaths(
        ptr=paths.ptr,
        segment=paths.segment,
        turn=model.network.turns_along(paths),
        fraction=paths.fractions(),
        moment=np.repeat(model.planning.calendar.moments(slot), np.diff(paths.ptr)),
        depart_at=trips.depart_at,
        snapshot=slot,
        attributes=trips.attributes,
        ends=np.zeros((len(slot), 4), np.float32),
        whole=trips.planned,  # a given route may as well be a stretch of a trip, or a feed row
        planned=trips.planned,
        under_way=trips.under_way,
        vehicle_key=trips.vehicle_key,
        snap_m=trips.snap_m,
        duration_s=np.full(len(slot), np.nan, np.float32),
    )
