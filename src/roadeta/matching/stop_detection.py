"""Tells parking, which is not travel time, from waiting at a signal or in a queue, which is.

A *halt* is a run of matched stays that makes almost no progress. Its *idle time* is what it took, from the fix before
to the fix after, beyond what the same road would take at the pace of the traffic around it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.path_cache import kernel
from roadeta.matching.viterbi import Stays

HALT_M = 35.0
AROUND_M = 100.0  # the pace around a halt is measured over at least this much road on each side
NEAR_M = 80.0
SCATTERED_STAYS = 8  # more than driving out of a parking place leaves near it
CREEPING_MS = 2.5
MAX_SLOWDOWN = 15.0  # any slower, and the road around holds a stop itself
SHORTEST_STOP_S = 40.0
LONG_STOPS_S = 120.0  # the halts this far above `max_wait_s` show how often a fleet stops


class Odometer(NamedTuple):
    """How far a vehicle had come at each matched stay. Only differences within a run mean anything."""

    first: Array  # bool: starts a run of connected moves
    arrive_at: Array
    leave_at: Array
    along_m: Array  # float64
    free_flow_s: Array  # float64


class Halts(NamedTuple):
    """The halt that would begin at each row."""

    last: Array  # int64: its last row
    idle_s: Array  # float32
    creeping: Array  # bool: traffic crawls both before and after it


def find_halts(odometer: Odometer) -> tuple[Array, Halts]:
    """The first row of each halt that is long enough to be a stop, and those halts."""
    count = len(odometer.first)
    halts = Halts(np.empty(count, np.int64), np.empty(count, np.float32), np.empty(count, bool))
    _measure(odometer, halts)
    rows = np.flatnonzero(halts.idle_s >= SHORTEST_STOP_S)
    # Of two halts that overlap or touch keep the idler, unless the other stood long enough outside it too.
    earlier, later = rows[:-1], rows[1:]
    meet = (later <= halts.last[earlier] + 1) & ~odometer.first[later]
    later_wins = halts.idle_s[later] > halts.idle_s[earlier]
    before_s = odometer.leave_at[later - 1] - odometer.arrive_at[earlier]
    after_s = odometer.leave_at[halts.last[later]] - odometer.arrive_at[np.minimum(halts.last[earlier] + 1, count - 1)]
    beaten = np.zeros(len(rows), bool)
    beaten[:-1] |= meet & later_wins & (before_s < SHORTEST_STOP_S)
    beaten[1:] |= meet & ~later_wins & ((after_s < SHORTEST_STOP_S) | (halts.last[later] == halts.last[earlier]))
    rows = rows[~beaten]
    return rows, Halts(*(column[rows] for column in halts))


def are_stops(halts: Halts, kinds: pl.DataFrame, settings: MatchSettings) -> Array:
    """Which halts are parking. Halts with equal rows in `kinds` share a limit on how long a wait can be."""
    limit_s = np.full(len(halts.idle_s), settings.max_wait_s)
    if settings.find_short_stops:
        groups = kinds.with_row_index("row").filter(~halts.creeping).group_by(kinds.columns).agg("row")
        for rows in groups["row"]:
            limit_s[rows] = longest_wait_s(halts.idle_s[rows], settings.max_wait_s)
    return halts.idle_s >= np.where(halts.creeping, settings.max_queue_s, limit_s)


def longest_wait_s(idle_s: Array, max_wait_s: float) -> float:
    """The idle time that best divides waits from stops.

    Waits grow rare quickly with their length, and stops do not. So halts just too long to be waits give the number of
    stops per second of length, and the rest of the shorter halts are waits. The limit misjudges the fewest seconds.
    """
    long_stops = np.count_nonzero((idle_s >= max_wait_s) & (idle_s < max_wait_s + LONG_STOPS_S))
    stops_per_s = (long_stops - np.sqrt(long_stops)) / LONG_STOPS_S  # a few prove little
    limits = np.append(max_wait_s, -np.sort(-idle_s[idle_s < max_wait_s].astype(np.float64)))
    stopped_s = stops_per_s * (max_wait_s**2 - limits**2) / 2
    waited_s = np.cumsum(limits) - max_wait_s - stopped_s
    return float(limits[np.argmax(stopped_s - waited_s)])


def stood_since(stays: Stays, seconds: float) -> Array:
    """For a stay near which the vehicle had been this long, the stay that long ago; else -1. This looks only back."""
    since = np.full(len(stays.x), -1)
    _look_back(stays, float(seconds), since)
    return since


def came_near(stays: Stays, seconds: float) -> Array:
    """For each stay, the first of those up to it that were all near it, looking back no farther than `seconds`."""
    came = np.arange(len(stays.x))
    _find_arrivals(stays, float(seconds), came)
    return came


def wandering(stays: Stays, seconds: float) -> Array:
    """Which stays went nowhere for this long, alone or as a scatter. This holds even if matching made laps of them."""
    since = stood_since(stays, seconds)
    steps = np.arange(len(since)) - since
    ends = np.flatnonzero((since >= 0) & ((steps == 0) | (steps >= SCATTERED_STAYS)))
    edges = np.bincount(since[ends], minlength=len(since) + 1) - np.bincount(ends + 1, minlength=len(since) + 1)
    return np.cumsum(edges[:-1]) > 0


@kernel
def _look_back(stays: Stays, seconds: float, since: Array) -> None:
    for stay in range(len(since)):
        for earlier in range(stay, -1, -1):
            if (stays.x[earlier] - stays.x[stay]) ** 2 + (stays.y[earlier] - stays.y[stay]) ** 2 > NEAR_M**2:
                break
            if stays.leave_at[stay] - stays.arrive_at[earlier] >= seconds:
                since[stay] = earlier
            if since[stay] >= 0 or stays.first[earlier]:
                break


@kernel
def _find_arrivals(stays: Stays, seconds: float, came: Array) -> None:
    for stay in range(len(came)):
        while not stays.first[came[stay]] and stays.arrive_at[stay] - stays.arrive_at[came[stay]] < seconds:
            earlier = came[stay] - 1
            if (stays.x[earlier] - stays.x[stay]) ** 2 + (stays.y[earlier] - stays.y[stay]) ** 2 > NEAR_M**2:
                break
            came[stay] = earlier


@kernel
def _measure(odometer: Odometer, halts: Halts) -> None:
    """Slide five marks along each run: a halt, the rows next to it, and the far ends of the road around those."""
    along_m, free_flow_s, count = odometer.along_m, odometer.free_flow_s, len(odometer.first)
    start = end = behind = last = ahead = 0
    for row in range(count):
        if odometer.first[row]:
            start = end = behind = last = ahead = row
            while end + 1 < count and not odometer.first[end + 1]:
                end += 1
        while last < end and along_m[last + 1] - along_m[row] <= HALT_M:
            last += 1
        before, after = max(row - 1, start), min(last + 1, end)
        while behind < before and along_m[before] - along_m[behind + 1] >= AROUND_M:
            behind += 1
        while ahead < end and along_m[ahead] - along_m[after] < AROUND_M:
            ahead += 1

        began = odometer.leave_at[before] if before < row else odometer.arrive_at[row]
        ended = odometer.arrive_at[after] if after > last else odometer.leave_at[last]
        slowdown, speed_ms = np.inf, 0.0
        for low, high in ((behind, before), (after, ahead)):
            if along_m[high] - along_m[low] > HALT_M:
                seconds = odometer.leave_at[high] - odometer.arrive_at[low]
                slowdown = min(slowdown, seconds / (free_flow_s[high] - free_flow_s[low]))
                speed_ms = max(speed_ms, (along_m[high] - along_m[low]) / seconds)
            else:
                speed_ms = np.inf
        slowdown = min(max(slowdown, 1.0), MAX_SLOWDOWN) if slowdown < np.inf else 1.0
        halts.last[row], halts.creeping[row] = last, speed_ms < CREEPING_MS
        halts.idle_s[row] = ended - began - slowdown * (free_flow_s[after] - free_flow_s[before])
