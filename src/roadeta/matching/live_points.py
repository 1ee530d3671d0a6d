"""GPS points become live observations, each from only what was known by its `known_at`."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import ATTRIBUTES, Traces, cut_traces
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.frames import observations
from roadeta.matching.holdups import gatherings, lone_holdups
from roadeta.matching.matcher import Moves, matcher_for
from roadeta.matching.stop_detection import came_near, stood_since
from roadeta.roads.network import Network

PERIOD_S = 3600.0  # live matching starts afresh on this clock grid, so that it never depends on the distant past
MAX_DELAY_S = 3600.0  # a fix that arrives later than this is not live data


def warm_up_s(settings: MatchSettings) -> float:
    """How much of the period before live matching sees."""
    return min(settings.max_gap_s + settings.max_wait_s, PERIOD_S)


def live_observations(
    fixes: pl.DataFrame, network: Network, settings: MatchSettings, drops: DropCounts
) -> pl.DataFrame:
    """From sorted fixes: the vehicles' moves, and then those that stand together.

    A wait is reported once the vehicle moves on, since only then is it known not to have been parking.
    """
    traces = cut_traces(_periods(fixes, settings, drops), network, settings, DropCounts())
    stays, fixes = traces.stays, traces.fixes
    moves = matcher_for(network, settings).match(stays, causal=True)
    end_fix, own = traces.ptr[moves.stay], fixes["own"].to_numpy()[traces.ptr[:-1]]
    unmatched = np.ones(len(own), bool)
    unmatched[moves.stay] = False
    lost = np.repeat(unmatched, np.diff(traces.ptr)) & fixes["own"].to_numpy()  # a stay may begin among the copies
    drops.add("points: off the map, or no path reaches it", fixes["timestamp"], lost)
    usable = (moves.origin >= 0) & (traces.leg[moves.origin] == traces.leg[moves.stay])
    rows = np.flatnonzero(usable & (stood_since(stays, settings.max_wait_s)[moves.origin] < 0))
    start_at, end_fix = stays.arrive_at[moves.origin[rows]], end_fix[rows]
    driving = observations(
        "points",
        moves.paths.take(rows),
        fixes.select("vehicle_key", ATTRIBUTES)[end_fix],
        start_at=start_at,
        duration_s=stays.arrive_at[moves.stay[rows]] - start_at,
        known_at=fixes["known_at"][end_fix],
    )
    is_own = own[moves.stay[rows]]
    lone = lone_holdups(driving, fixes["unit"].to_numpy()[end_fix], is_own, network)
    follows = moves.follows[rows] & (np.diff(rows, prepend=-2) == 1) & np.roll(is_own, 1)
    driving = driving.with_columns(trip=np.cumsum(~follows), lone=lone).filter(is_own)

    standing = gatherings(_standing_fixes(traces, moves, settings), driving, network)
    along = standing["fraction"].to_numpy()
    paths = Paths(np.arange(standing.height + 1), standing["segment"].to_numpy(), along, along)
    facts = standing.select("start_at", "duration_s", "known_at", "vehicles").to_dict()
    trip = len(rows) + 1 + np.arange(standing.height)
    return pl.concat([driving, observations("points", paths, standing, **facts, trip=trip, standing=True)])


def _standing_fixes(traces: Traces, moves: Moves, settings: MatchSettings) -> pl.DataFrame:
    """The fixes of vehicles that have gone nowhere for longer than a wait, with the road that each was seen to take.

    `segment` is null if the vehicle was not seen arriving.
    """
    stays, fixes = traces.stays, traces.fixes
    came = came_near(stays, 2 * warm_up_s(settings))
    stay: Array = owners(traces.ptr)
    since = stays.arrive_at[came]
    fix = np.flatnonzero((fixes["timestamp"].to_numpy() - since[stay] >= settings.max_wait_s) & fixes["own"].to_numpy())
    stay = stay[fix]
    # The latest move that is known has its direction from the way that the vehicle came.
    row = np.searchsorted(moves.stay, stay, side="right") - 1
    arrived = row >= 0
    arrived[arrived] = (moves.stay[row[arrived]] >= came[stay[arrived]]) & (moves.origin[row[arrived]] >= 0)
    arrived &= ~stays.first[came[stay]]
    segment, fraction = np.full(len(fix), -1, np.int32), np.zeros(len(fix), np.float32)
    segment[arrived] = moves.paths.segment[moves.paths.ptr[row[arrived] + 1] - 1]
    fraction[arrived] = moves.paths.end[row[arrived]]
    return fixes.select("vehicle_key", "timestamp", "known_at", ATTRIBUTES)[fix].with_columns(
        x=stays.x[stay],
        y=stays.y[stay],
        start_at=since[stay],
        segment=pl.Series(segment).replace(-1, None),
        fraction=fraction,
    )


def _periods(fixes: pl.DataFrame, settings: MatchSettings, drops: DropCounts) -> pl.DataFrame:
    """Make each vehicle's every period a unit: its `own` fixes, after copies of those that warm the matcher up."""
    late = "known_at" in fixes.columns
    if late:
        timely = fixes["known_at"] <= fixes["timestamp"] + MAX_DELAY_S
        drops.add("points: known over an hour late", fixes["timestamp"], ~timely)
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
    periods = fixes.drop("vehicle_id", "trip_id", strict=False)[rows].with_columns(
        unit=piece, own=rows >= starts[piece]
    )
    if late:
        in_order = periods.select(pl.col("known_at") <= pl.col("known_at").cum_min(reverse=True).over("unit"))[
            "known_at"
        ]
        drops.add("points: known after a later fix", periods["timestamp"], ~in_order & periods["own"])
        return periods.filter(in_order)
    return periods.with_columns(known_at="timestamp")
