"""Matched points as people read them: a row for each segment that a trip drove, with when it entered and left."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import sort_fixes
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.matched_traces import match_traces
from roadeta.matching.path_cache import kernel
from roadeta.matching.points import count_undriven
from roadeta.matching.stop_detection import Odometer
from roadeta.matching.viterbi import ROLLING_S
from roadeta.roads.network import Network

SLIVER = 1e-4  # a trip that drives less of its first or last segment only touches it


class Passages(NamedTuple):
    """[passages], in order."""

    trip: Array  # int32, from 0
    segment: Array  # int32
    enter_at: Array  # float64
    exit_at: Array
    fraction: Array  # float32: how much of the segment was driven


class Matched(NamedTuple):
    """What came of a batch of points."""

    passages: Passages
    trips: pl.DataFrame  # the first fix of each trip
    dropped: Counter[str]


@dataclass(frozen=True)
class PassageFinder:
    """The function that matches the points of some vehicles, given those vehicles' listed stops."""

    network: Network
    settings: MatchSettings

    def __call__(self, job: tuple[pl.DataFrame, pl.DataFrame | None]) -> Matched:
        points, stops = job
        drops = DropCounts()
        drives = match_traces(sort_fixes(points, drops), self.network, self.settings, stops, drops)
        count_undriven(drives, ~drives.odometer.first, drops)
        steps = len(drives.paths.segment)
        passages = Passages(*(np.empty(steps, kind) for kind in ("i4", "i4", "f8", "f8", "f4")))
        origins = np.empty(len(drives.stay), np.int64)
        count, trips = _walk(drives.paths, drives.odometer, drives.parked, self.network.free_flow_s, passages, origins)
        first_fixes = drives.traces.fixes[drives.traces.ptr[drives.stay[origins[:trips]]]]
        return Matched(Passages(*(column[:count] for column in passages)), first_fixes, drops.counts)


@kernel
def _walk(
    paths: Paths, odometer: Odometer, parked: Array, free_flow_s: Array, out: Passages, origins: Array
) -> tuple[int, int]:
    """Fill `out`, and `origins` with the row at which each trip starts. Returns how many there are of each.

    A move's time is spread over its segments as free flow would spread it, and a wait falls where it happened. The
    last few metres into a parking place take their free-flow time.
    """
    count = trips = trip_start = 0
    row, rows = 1, len(parked)
    while row < rows:
        if odometer.first[row] or (parked[row - 1] and parked[row]):
            row += 1
            continue
        origins[trips], trip_start = row - 1, count
        clock = odometer.leave_at[row - 1] if parked[row - 1] else odometer.arrive_at[row - 1]
        while True:
            usual_s = odometer.free_flow_s[row] - odometer.free_flow_s[row - 1]
            departure, arrival = max(clock, odometer.leave_at[row - 1] - ROLLING_S), odometer.arrive_at[row]
            if parked[row - 1] and parked[row]:
                departure, arrival = clock, min(arrival, clock + usual_s)
            driven_s, first, last = 0.0, paths.ptr[row], paths.ptr[row + 1] - 1
            for step in range(first, last + 1):
                segment = paths.segment[step]
                share = (paths.end[row] if step == last else 1.0) - (paths.start[row] if step == first else 0.0)
                if step > first or count == trip_start:
                    if count == trip_start + 1 and out.fraction[trip_start] < SLIVER:
                        count, clock = trip_start, out.enter_at[trip_start]
                    out.trip[count], out.segment[count] = trips, segment
                    out.enter_at[count], out.fraction[count] = clock, 0.0
                    count += 1
                driven_s += share * free_flow_s[segment]
                progress = 1.0 if step == last else min(driven_s / max(usual_s, 1e-6), 1.0)
                out.exit_at[count - 1] = clock = departure + progress * (arrival - departure)
                out.fraction[count - 1] = min(out.fraction[count - 1] + share, 1.0)
            row += 1
            if row == rows or odometer.first[row] or (parked[row - 1] and not parked[row]):
                break
        clock = clock if parked[row - 1] else odometer.leave_at[row - 1]
        count -= out.fraction[count - 1] < SLIVER
        if count > trip_start:
            out.exit_at[count - 1] = clock
            trips += 1
    return count, trips
