"""GPS points become live observations, each from only what was known by its `known_at`."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import ATTRIBUTES, Traces, cut_traces
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.frames import observations
from roadeta.matching.holdups import Standing, Street, follow_halts, gatherings, held_up, lone_holdups
from roadeta.matching.matcher import Moves, Trellis, matcher_for
from roadeta.matching.stop_detection import came_near, stood_since
from roadeta.matching.viterbi import Stays
from roadeta.roads.network import Network

PERIOD_S = 3600.0  # live matching starts afresh on this clock grid, so that it never depends on the distant past
MAX_DELAY_S = 3600.0  # a fix that arrives later than this is not live data


def warm_up_s(settings: MatchSettings) -> float:
    """How much of the period before live matching sees."""
    return min(settings.max_gap_s + settings.max_wait_s, PERIOD_S)


class Followed(NamedTuple):
    """What came of the fixes that became known after some time."""

    observations: pl.DataFrame  # the vehicles' moves, and then those that stand together
    row: Array  # of the fixes given: the one with which each observation became known
    steps: Array  # likewise, each fix that left a stay ...
    jumps: Array  # ... and those of them that no vehicle could have reached from there
    street: Street


def live_observations(
    fixes: pl.DataFrame, network: Network, settings: MatchSettings, drops: DropCounts
) -> pl.DataFrame:
    """The observations of all these sorted fixes."""
    return follow_fixes(fixes, network, settings, drops, Street.empty()).observations


def follow_fixes(
    fixes: pl.DataFrame,
    network: Network,
    settings: MatchSettings,
    drops: DropCounts,
    street: Street,
    after: float = -np.inf,
    trellis: Trellis | None = None,
) -> Followed:
    """Go on from the `street` as it was at the time `after`. Sorted fixes known by then serve only as context.

    A wait is reported once the vehicle moves on, since only then is it known not to have been parking. Dropped fixes
    are counted by when they became known.
    """
    traces = cut_traces(_periods(fixes, settings, drops), network, settings, DropCounts())
    stays, fixes, matcher = traces.stays, traces.fixes, matcher_for(network, settings)
    moves = matcher.match(stays, causal=True) if trellis is None else matcher.resume(stays, trellis)
    row, known_at, vehicle_key = (fixes[name].to_numpy() for name in ("row", "known_at", "vehicle_key"))
    is_new = fixes["own"].to_numpy() & (known_at > after)
    unmatched = np.ones(len(stays.x), bool)
    unmatched[moves.stay] = False
    lost = np.repeat(unmatched, np.diff(traces.ptr)) & is_new  # a stay may begin among the copies
    drops.add("points: off the map, or no path reaches it", fixes["known_at"], lost)

    usable = (moves.origin >= 0) & (traces.leg[moves.origin] == traces.leg[moves.stay])
    rows = np.flatnonzero(usable & (stood_since(stays, settings.max_wait_s)[moves.origin] < 0))
    start_at, end_fix = stays.arrive_at[moves.origin[rows]], traces.ptr[moves.stay[rows]]
    duration_s = (stays.arrive_at[moves.stay[rows]] - start_at).astype(np.float32)
    held = held_up(duration_s, moves.paths.total(network.free_flow_s)[rows], fixes["unit"].to_numpy()[end_fix])
    new = is_new[end_fix]
    follows = moves.follows[rows] & (np.diff(rows, prepend=-2) == 1) & np.roll(new, 1)
    paths, end_fix, lone = moves.paths.take(rows[new]), end_fix[new], held[new]
    slow = np.flatnonzero(lone)
    lone[slow], holdups = lone_holdups(
        paths.take(slow), known_at[end_fix[slow]], vehicle_key[end_fix[slow]], street.holdups
    )

    fix, standing = _standing_fixes(traces, moves, is_new, settings)
    last, standing, halts = follow_halts(standing, street.halts)
    vehicles = gatherings(standing, paths, known_at[end_fix], vehicle_key[end_fix], network)
    stood = np.flatnonzero(vehicles)
    standing, fix, moved = (
        Standing(*(column[stood] for column in standing)),
        np.r_[end_fix, fix[last[stood]]],
        len(lone),
    )
    found = observations(
        "points",
        Paths(
            np.r_[paths.ptr, paths.ptr[-1] + 1 + np.arange(len(stood))],
            *map(np.append, paths[1:], (standing.segment, standing.fraction, standing.fraction)),
        ),
        fixes.select("vehicle_key", ATTRIBUTES)[fix],
        start_at=np.r_[start_at[new], standing.start_at],
        duration_s=np.r_[duration_s[new], standing.timestamp - standing.start_at],
        known_at=np.r_[known_at[end_fix], standing.known_at],
        vehicles=np.r_[np.ones(moved), vehicles[stood]],
        trip=np.r_[np.cumsum(~follows)[new], len(rows) + 1 + np.arange(len(stood))],
        lone=np.pad(lone, (0, len(stood))),
        standing=np.arange(len(fix)) >= moved,
    )
    step = np.flatnonzero(~stays.first & is_new[traces.ptr[:-1]])
    steps = row[traces.ptr[step]]
    return Followed(found, row[fix], steps, steps[_are_jumps(stays, step, settings)], Street(holdups, halts))


def _are_jumps(stays: Stays, stay: Array, settings: MatchSettings) -> Array:
    metres = np.hypot(stays.x[stay] - stays.x[stay - 1], stays.y[stay] - stays.y[stay - 1]) - 2 * settings.radius_m
    return 3.6 * metres > settings.max_speed_kmh * (stays.arrive_at[stay] - stays.leave_at[stay - 1])


def _standing_fixes(traces: Traces, moves: Moves, wanted: Array, settings: MatchSettings) -> tuple[Array, Standing]:
    """Those of the wanted fixes whose vehicles have gone nowhere for longer than a wait, and their rows."""
    stays, fixes = traces.stays, traces.fixes
    came = came_near(stays, 2 * warm_up_s(settings))
    stay: Array = owners(traces.ptr)
    since = stays.arrive_at[came]
    fix = np.flatnonzero((fixes["timestamp"].to_numpy() - since[stay] >= settings.max_wait_s) & wanted)
    stay = stay[fix]
    # The latest move that is known has its direction from the way that the vehicle came.
    row = np.searchsorted(moves.stay, stay, side="right") - 1
    arrived = row >= 0
    arrived[arrived] = (moves.stay[row[arrived]] >= came[stay[arrived]]) & (moves.origin[row[arrived]] >= 0)
    arrived &= ~stays.first[came[stay]]
    segment, fraction = np.full(len(fix), -1, np.int32), np.zeros(len(fix), np.float32)
    segment[arrived] = moves.paths.segment[moves.paths.ptr[row[arrived] + 1] - 1]
    fraction[arrived] = moves.paths.end[row[arrived]]
    vehicle_key, known_at, at = (fixes[name].to_numpy()[fix] for name in Standing._fields[:3])
    return fix, Standing(vehicle_key, known_at, at, stays.x[stay], stays.y[stay], since[stay], segment, fraction)


def _periods(fixes: pl.DataFrame, settings: MatchSettings, drops: DropCounts) -> pl.DataFrame:
    """Make each vehicle's every period a unit: its `own` fixes, after copies of those that warm the matcher up."""
    late, fixes = "known_at" in fixes.columns, fixes.drop("vehicle_id", "trip_id", strict=False).with_row_index("row")
    if late:
        timely = fixes["known_at"] <= fixes["timestamp"] + MAX_DELAY_S
        drops.add("points: known over an hour late", fixes["known_at"], ~timely)
        fixes = fixes.filter(timely)
    unit, at = fixes["unit"].to_numpy(), fixes["timestamp"].to_numpy()
    period = np.floor(at / PERIOD_S)
    new_unit, step = np.diff(unit, prepend=-1) != 0, np.diff(period, prepend=-np.inf)
    bounds = np.append(np.flatnonzero(new_unit | (step != 0)), len(at))
    starts = bounds[:-1]
    near_end = np.append(0, np.cumsum(at >= (period + 1) * PERIOD_S - warm_up_s(settings)))[bounds]
    borrowed = np.roll(np.diff(near_end), 1) * (~new_unit[starts] & (step[starts] == 1))
    ptr, rows = ranges(starts - borrowed, bounds[1:])
    piece = owners(ptr)
    periods = fixes[rows].with_columns(unit=piece, own=rows >= starts[piece])
    if late:
        in_order = periods.select(pl.col("known_at") <= pl.col("known_at").cum_min(reverse=True).over("unit"))[
            "known_at"
        ]
        drops.add("points: known after a later fix", periods["known_at"], ~in_order & periods["own"])
        return periods.filter(in_order)
    return periods.with_columns(known_at="timestamp")
