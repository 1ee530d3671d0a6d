"""GPS points become observations: labels and whole trips with hindsight, and live data without."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.observations import ENDS, OBSERVATION
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import ATTRIBUTES, cut_traces
from roadeta.matching.drives import Drives
from roadeta.matching.halts import stood_since
from roadeta.matching.matcher import join, matcher_for
from roadeta.matching.tally import Tally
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


def labels_and_trips(drives: Drives, settings: MatchSettings, tally: Tally) -> tuple[pl.DataFrame, ...]:
    """Stay-to-stay observations, and the whole trips that they add up to.

    The moves into and out of parking are left out too: they hold an unknown part of the stop.
    """
    traces, course, parked = drives.traces, drives.course, drives.parked
    driven = ~course.first & ~parked & ~np.roll(parked, 1)
    rows = np.flatnonzero(driven)
    first, ends_run = ~driven[rows - 1], np.roll(course.first, -1)[rows]
    start_fix = traces.ptr[drives.stay[rows - 1]]
    end_fix = np.where(ends_run, traces.ptr[drives.stay[rows] + 1] - 1, traces.ptr[drives.stay[rows]])
    at, paths = traces.fixes["timestamp"].to_numpy(), drives.paths.take(rows)

    def between(paths: Paths, start: Array, end: Array, trip: Array) -> pl.DataFrame:
        attributes = traces.fixes.select("unit", ATTRIBUTES)[start]
        times = {"start_at": at[start], "duration_s": at[end] - at[start], "known_at": at[end]}
        return observations("points", paths, attributes, trip=trip, **times)

    labels = between(paths, start_fix, end_fix, np.cumsum(first) - 1)
    last = np.roll(first, -1)
    origin, destination = start_fix[first], end_fix[last]
    ends = [traces.fixes[name][fix] for fix in (origin, destination) for name in ("lat", "lon")]
    trips = between(join(paths, first), origin, destination, np.arange(len(origin)))
    length_m = course.along_m[rows[last]] - course.along_m[rows[first] - 1]
    trips = trips.with_columns(**dict(zip(ENDS, ends, strict=True))).filter(length_m >= settings.min_trip_m)

    traces.drop(tally, "points: parked", drives.stay[parked])
    traces.drop(tally, "points: no neighbour to pair with", drives.stay[~parked & ~driven & ~np.roll(driven, -1)])
    return labels, trips


def warm_up_s(settings: MatchSettings) -> float:
    """How much of the period before live matching sees."""
    return min(settings.max_gap_s + settings.max_wait_s, PERIOD_S)


def live_observations(fixes: pl.DataFrame, network: Network, settings: MatchSettings, tally: Tally) -> pl.DataFrame:
    """Observations from sorted fixes that each depend only on what was known by their `known_at`.

    A wait is reported once the vehicle moves on, since only then is it known not to have been parking.
    """
    traces = cut_traces(_periods(fixes, settings, tally), network, settings, Tally())
    stays, fixes = traces.stays, traces.fixes
    moves = matcher_for(network, settings).match(stays, causal=True)
    end_fix, own = traces.ptr[moves.stay], fixes["own"].to_numpy()[traces.ptr[:-1]]
    unmatched = own.copy()
    unmatched[moves.stay] = False
    traces.drop(tally, "points: off the map, or no path reaches it", unmatched)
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


def _periods(fixes: pl.DataFrame, settings: MatchSettings, tally: Tally) -> pl.DataFrame:
    """Make each vehicle's every period a unit: its `own` fixes, after copies of those that warm the matcher up."""
    late = "known_at" in fixes.columns
    if late:
        timely = fixes["known_at"] <= fixes["timestamp"] + MAX_DELAY_S
        tally.add("points: known over an hour late", fixes["timestamp"], ~timely)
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
        tally.add("points: known after a later fix", periods["timestamp"], ~in_order & periods["own"])
        periods = periods.filter(in_order)
    return periods
