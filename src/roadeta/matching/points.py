"""GPS points, matched with hindsight, become labels, whole trips, and parts of trips."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.observations import ENDS
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import ATTRIBUTES
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.frames import observations
from roadeta.matching.matched_traces import MatchedTraces
from roadeta.matching.matcher import join

PIECE_S = (100.0, 1500.0)  # the durations of pieces are drawn from this range, evenly in their logarithm
MOST_PIECES, LABELS_PER_PIECE = 24_000, 2  # in a day
MOST_RESTS, RESTS_PER_TRIP = 3000, 3  # a day with fewer trips than the first gives up to the second from each


class Traced(NamedTuple):
    """Observations on the paths that were driven. All but `labels` have the `ENDS`."""

    labels: pl.DataFrame  # from stay to stay
    trips: pl.DataFrame  # from one parking to the next, or to a change of attribute
    rests: pl.DataFrame  # from a fix at random to the end of its `trip`
    pieces: pl.DataFrame  # from one fix at random to another


class Stretches(NamedTuple):
    """Of matched traces: from which row to which, from which fix to which, and when."""

    origin: Array
    goal: Array
    origin_fix: Array
    goal_fix: Array
    start_at: Array
    end_at: Array

    def take(self, rows: Array) -> "Stretches":
        return Stretches(*(column[rows] for column in self))


def cut_up(drives: MatchedTraces, settings: MatchSettings, drops: DropCounts) -> Traced:
    """The moves into and out of parking are no labels: they hold an unknown part of the stop."""
    traces, odometer, parked = drives.traces, drives.odometer, drives.parked
    driven = ~odometer.first & ~parked & ~np.roll(parked, 1)
    rows = np.flatnonzero(driven)
    first, ends_run = ~driven[rows - 1], np.roll(odometer.first, -1)[rows]
    start_fix = traces.ptr[drives.stay[rows - 1]]
    end_fix = np.where(ends_run, traces.ptr[drives.stay[rows] + 1] - 1, traces.ptr[drives.stay[rows]])
    at = traces.fixes["timestamp"].to_numpy()
    moves = Stretches(rows - 1, rows, start_fix, end_fix, at[start_fix], at[end_fix])
    labels = observations(
        "points",
        drives.paths.take(rows),
        traces.fixes.select("vehicle_key", ATTRIBUTES)[start_fix],
        trip=np.cumsum(first) - 1,
        start_at=moves.start_at,
        duration_s=moves.end_at - moves.start_at,
        known_at=moves.end_at,
    )
    count_undriven(drives, driven, drops)

    rng, trips = np.random.default_rng(0), _whole_trips(drives, moves.take(first), moves.take(np.roll(first, -1)))
    trips = trips.take(odometer.along_m[trips.goal] - odometer.along_m[trips.origin] >= settings.min_trip_m)
    trip, rests = _rests(drives, trips, rng)
    return Traced(
        labels,
        _observe(drives, trips),
        _observe(drives, rests).with_columns(trip=trip, under_way=True),
        _observe(drives, _pieces(drives, moves, first, rng)),
    )


def count_undriven(drives: MatchedTraces, driven: Array, drops: DropCounts) -> None:
    """Count the fixes that were matched and are part of no driving. `driven` marks the rows whose moves are used."""
    parked, is_alone = drives.parked, ~driven & ~np.roll(driven, -1)
    drives.traces.drop(drops, "points: parked", drives.stay[parked])
    drives.traces.drop(drops, "points: no neighbour to pair with", drives.stay[~parked & is_alone])


def _whole_trips(drives: MatchedTraces, first: Stretches, last: Stretches) -> Stretches:
    """A trip for each run of labels, given as its first and last moves.

    A trip also takes in the moves out of and into parking, at its own pace. They hold the turning round that trips
    between real addresses need, and which a planned route misses.
    """
    ptr, odometer = drives.traces.ptr, drives.odometer
    usual_s, start_at, end_at = odometer.free_flow_s, first.start_at, last.end_at
    origin = first.origin - ~odometer.first[first.origin]
    goal = last.goal + ~np.roll(odometer.first, -1)[last.goal]
    pace = (end_at - start_at) / np.maximum(usual_s[last.goal] - usual_s[first.origin], 1)
    setting_off = np.maximum(start_at - pace * (usual_s[first.origin] - usual_s[origin]), odometer.leave_at[origin])
    pulling_in = np.minimum(end_at + pace * (usual_s[goal] - usual_s[last.goal]), odometer.arrive_at[goal])
    fixes = ptr[drives.stay[origin]], ptr[drives.stay[goal] + 1] - 1
    return Stretches(origin, goal, *fixes, np.minimum(start_at, setting_off), np.maximum(end_at, pulling_in))


def _rests(drives: MatchedTraces, trips: Stretches, rng: np.random.Generator) -> tuple[Array, Stretches]:
    """The rest of some trips, from a fix between their first stay and their last; and which trip each is of."""
    ptr, count = drives.traces.ptr, len(trips.origin)
    low, high = ptr[drives.stay[trips.origin] + 1], ptr[drives.stay[trips.goal]]
    trip = np.repeat(np.flatnonzero(high > low), np.clip(MOST_RESTS // max(count, 1), 1, RESTS_PER_TRIP))
    fix = rng.integers(low[trip], high[trip])
    origin = np.searchsorted(ptr[drives.stay], fix, side="right") - 1
    start_at = drives.traces.fixes["timestamp"].to_numpy()[fix]
    rests = trips.take(trip)._replace(origin=origin, origin_fix=fix, start_at=start_at)
    kept = (start_at < rests.end_at) & (np.diff(fix, prepend=-1) != 0)
    return trip[kept], rests.take(kept)


def _pieces(drives: MatchedTraces, moves: Stretches, opens_run: Array, rng: np.random.Generator) -> Stretches:
    """Pieces of runs of labels."""
    count = len(opens_run)
    start = np.sort(rng.permutation(count)[: min(count // LABELS_PER_PIECE, MOST_PIECES)])
    wanted_s = np.exp(rng.uniform(np.log(PIECE_S[0]), np.log(PIECE_S[1]), len(start)))
    driven_s = np.cumsum(moves.end_at - moves.start_at)
    end = np.searchsorted(driven_s, driven_s[start] - (moves.end_at - moves.start_at)[start] + wanted_s)
    run = np.append(np.cumsum(opens_run), -1)
    start, last = start[run[end] == run[start]], moves.take(end[run[end] == run[start]])
    return moves.take(start)._replace(goal=last.goal, goal_fix=last.goal_fix, end_at=last.end_at)


def _observe(drives: MatchedTraces, stretches: Stretches) -> pl.DataFrame:
    origin, goal, origin_fix, goal_fix, start_at, end_at = stretches
    ptr, moves = ranges(origin + 1, goal + 1)
    paths = join(drives.paths.take(moves), moves == origin[owners(ptr)] + 1)
    origins, goals = drives.traces.fixes[origin_fix], drives.traces.fixes[goal_fix]
    ends = [fixes[name] for fixes in (origins, goals) for name in ("lat", "lon")]
    seen = observations("points", paths, origins, start_at=start_at, duration_s=end_at - start_at, known_at=end_at)
    return seen.with_columns(**dict(zip(ENDS, ends, strict=True)))
