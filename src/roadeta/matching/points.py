"""GPS points become observations: labels and whole trips with hindsight, and live data without."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.observations import ENDS, OBSERVATION
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import ATTRIBUTES, cut_traces
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.matched_traces import MatchedTraces
from roadeta.matching.matcher import join, matcher_for
from roadeta.matching.stop_detection import stood_since
from roadeta.roads.network import Network

PERIOD_S = 3600.0  # live matching starts afresh on this clock grid, so that it never depends on the distant past
MAX_DELAY_S = 3600.0  # a fix that arrives later than this is not live data


def observations(source: str, paths: Paths, rows: pl.DataFrame, **columns: Array | pl.Series) -> pl.DataFrame:
    """An `OBSERVATION` frame with the attributes of `rows`. Unless `columns` say otherwise, a row is its own trip."""
    return (
        paths.to_frame()
        .hstack(rows.select(ATTRIBUTES))
        .with_columns(source=pl.lit(source), trip=pl.int_range(pl.len()), planned=False, vehicles=1.0)
        .with_columns(**columns)
        .select(*(pl.col(name).cast(dtype) for name, dtype in OBSERVATION.items()), ATTRIBUTES)
    )


def labels_and_trips(drives: MatchedTraces, settings: MatchSettings, drops: DropCounts) -> tuple[pl.DataFrame, ...]:
    """Stay-to-stay observations, and the whole trips that they add up to.

    The moves into and out of parking are no labels: they hold an unknown part of the stop.
    """
    traces, odometer, parked = drives.traces, drives.odometer, drives.parked
    driven = ~odometer.first & ~parked & ~np.roll(parked, 1)
    rows = np.flatnonzero(driven)
    first, ends_run = ~driven[rows - 1], np.roll(odometer.first, -1)[rows]
    start_fix = traces.ptr[drives.stay[rows - 1]]
    end_fix = np.where(ends_run, traces.ptr[drives.stay[rows] + 1] - 1, traces.ptr[drives.stay[rows]])
    at = traces.fixes["timestamp"].to_numpy()
    start_at, end_at = at[start_fix], at[end_fix]
    labels = observations(
        "points",
        drives.paths.take(rows),
        traces.fixes.select("unit", ATTRIBUTES)[start_fix],
        trip=np.cumsum(first) - 1,
        start_at=start_at,
        duration_s=end_at - start_at,
        known_at=end_at,
    )
    last = np.roll(first, -1)
    trips = _whole_trips(drives, rows[first], rows[last], start_at[first], end_at[last], settings)

    traces.drop(drops, "points: parked", drives.stay[parked])
    traces.drop(drops, "points: no neighbour to pair with", drives.stay[~parked & ~driven & ~np.roll(driven, -1)])
    return labels, trips


def _whole_trips(
    drives: MatchedTraces, first: Array, last: Array, start_at: Array, end_at: Array, settings: MatchSettings
) -> pl.DataFrame:
    """A trip for each run of labels, given as the rows of its first and last moves and the time that it spans.

    A trip also takes in the moves out of and into parking, at its own pace. They hold the turning round that trips
    between real addresses need, and which a planned route misses.
    """
    traces, odometer = drives.traces, drives.odometer
    usual_s = odometer.free_flow_s
    origin = first - 1 - ~odometer.first[first - 1]
    goal = last + ~np.roll(odometer.first, -1)[last]
    pace = (end_at - start_at) / np.maximum(usual_s[last] - usual_s[first - 1], 1)
    setting_off = np.maximum(start_at - pace * (usual_s[first - 1] - usual_s[origin]), odometer.leave_at[origin])
    pulling_in = np.minimum(end_at + pace * (usual_s[goal] - usual_s[last]), odometer.arrive_at[goal])
    start_at, end_at = np.minimum(start_at, setting_off), np.maximum(end_at, pulling_in)

    ptr, moves = ranges(origin + 1, goal + 1)
    paths = join(drives.paths.take(moves), moves == origin[owners(ptr)] + 1)
    origins, goals = traces.fixes[traces.ptr[drives.stay[origin]]], traces.fixes[traces.ptr[drives.stay[goal] + 1] - 1]
    ends = [fixes[name] for fixes in (origins, goals) for name in ("lat", "lon")]
    trips = observations("points", paths, origins, start_at=start_at, duration_s=end_at - start_at, known_at=end_at)
    is_long = odometer.along_m[goal] - odometer.along_m[origin] >= settings.min_trip_m
    return trips.with_columns(**dict(zip(ENDS, ends, strict=True))).filter(is_long)


def warm_up_s(settings: MatchSettings) -> float:
    """How much of the period before live matching sees."""
    return min(settings.max_gap_s + settings.max_wait_s, PERIOD_S)


def live_observations(
    fixes: pl.DataFrame, network: Network, settings: MatchSettings, drops: DropCounts
) -> pl.DataFrame:
    """Observations from sorted fixes that each depend only on what was known by their `known_at`.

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
    usable &= own[moves.stay] & (stood_since(stays, settings.max_wait_s)[moves.origin] < 0)
    rows = np.flatnonzero(usable)
    start_at, end_fix = stays.arrive_at[moves.origin[rows]], end_fix[rows]
    return observations(
        "points",
        moves.paths.take(rows),
        fixes.select("unit", ATTRIBUTES)[end_fix],
        trip=np.cumsum(~(moves.follows[rows] & usable[rows - 1])) - 1,
        start_at=start_at,
        duration_s=stays.arrive_at[moves.stay[rows]] - start_at,
        known_at=fixes["known_at" if "known_at" in fixes.columns else "timestamp"][end_fix],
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
        periods = periods.filter(in_order)
    return periods
