"""Raw GPS rows become traces: in order, without repeats, cut at gaps and known stops, and thinned to stays.

Nothing here looks ahead, so live data is cleaned as training data is.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from roadeta.core.arrays import Array
from roadeta.core.observations import attribute_column
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.reach import kernel
from roadeta.matching.tally import Tally
from roadeta.matching.viterbi import Stays
from roadeta.roads.network import Network

IDS = ("vehicle_id", "trip_id")
ATTRIBUTES = cs.starts_with(attribute_column(""))

STAY_ERRORS = 2.0  # a stay takes in fixes within this many GPS errors of its first
STANDING_KMH = 2.0
HEADING_KMH = 5.0  # a receiver's heading is noise at lower speeds


class Traces(NamedTuple):
    """Stays, and what the matcher need not know about them."""

    stays: Stays
    fixes: pl.DataFrame
    ptr: Array  # stay `s` is the fixes `ptr[s]:ptr[s + 1]`
    leg: Array  # [stays]: counts up with each new trace and each change of an attribute
    at_stop: Array  # bool [stays]: the first or last of a trace, next to time that is known not to be driving

    def count(self, tally: Tally, reason: str, stays: Array) -> None:
        """Count the fixes of these stays as dropped."""
        dropped = np.zeros(len(self.leg), bool)
        dropped[stays] = True
        tally.add(reason, self.fixes["timestamp"], np.repeat(dropped, np.diff(self.ptr)))


def sort_fixes(points: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    """Order by `unit`, a number for each vehicle or trip, and time. The result does not depend on the input's order."""
    unit = np.zeros(points.height, np.int64)
    for name in IDS:
        if name in points.columns:
            ids = points[name].fill_null("")
            known = ids.unique().cast(pl.String).sort()
            unit = unit * len(known) + ids.cast(pl.Enum(known)).to_physical().to_numpy()
    points = points.with_columns(unit=unit)
    if "known_at" in points.columns:
        points = points.with_columns(known_at=pl.max_horizontal("known_at", "timestamp"))

    by_unit = points if points["unit"].is_sorted() else points.sort("unit", maintain_order=True)
    advances = ((pl.col("unit").diff() != 0) | (pl.col("timestamp").diff() > 0)).fill_null(True)
    if by_unit.select(advances.all()).item():
        return by_unit
    tie_breakers = cs.by_name("known_at", "lat", "lon", require_all=False), ATTRIBUTES
    fixes = points.sort("unit", "timestamp", *tie_breakers)
    is_new = fixes.select(advances).to_series()
    tally.add("points: duplicate time", fixes["timestamp"], ~is_new)
    return fixes.filter(is_new)


def cut_traces(
    fixes: pl.DataFrame, network: Network, settings: MatchSettings, stops: pl.DataFrame | None, tally: Tally
) -> Traces:
    """Cut sorted fixes where the unit changes, the log falls silent, or the vehicle is known to have stopped."""
    at = fixes["timestamp"].to_numpy()
    new_unit = np.diff(fixes["unit"].to_numpy(), prepend=-1) != 0
    stopped, after_stop = _known_stops(fixes, stops, tally)
    after_stop = (after_stop | np.roll(stopped, 1)) & ~new_unit
    first = new_unit | after_stop | (np.diff(at, prepend=-np.inf) > settings.max_gap_s)
    before_stop = np.roll(after_stop | (stopped & ~new_unit), -1)
    if stopped.any():
        fixes = fixes.filter(~stopped)
        at, first, after_stop, before_stop = (column[~stopped] for column in (at, first, after_stop, before_stop))

    new_leg = first.copy()
    for attribute in fixes.select(ATTRIBUTES):
        new_leg |= attribute.ne_missing(attribute.shift()).to_numpy()
    x, y = network.project(fixes["lat"].to_numpy(), fixes["lon"].to_numpy())
    speed_kmh, heading = (_optional(fixes, name) for name in ("speed_kmh", "heading"))
    opens = new_leg.copy()
    _open_stays(x, y, speed_kmh, STAY_ERRORS * settings.gps_error_m, opens)
    ptr = np.append(np.flatnonzero(opens), len(opens))
    start, last = ptr[:-1], ptr[1:] - 1
    # Many receivers write 0 or -1 when they have no heading.
    heading = np.where((heading[start] <= 0) | (speed_kmh[start] < HEADING_KMH), np.float32(np.nan), heading[start])
    stays = Stays(first[start], x[start], y[start], at[start], at[last], heading)
    return Traces(stays, fixes, ptr, np.cumsum(new_leg[start]), after_stop[start] | before_stop[last])


def _known_stops(fixes: pl.DataFrame, stops: pl.DataFrame | None, tally: Tally) -> tuple[Array, Array]:
    """Which fixes were taken while stopped, and which come after a listed stop that began since the fix before."""
    stopped, after_stop = np.zeros(fixes.height, bool), np.zeros(fixes.height, bool)
    if "ignition" in fixes.columns:
        stopped |= fixes["ignition"].not_().fill_null(False).to_numpy()
        tally.add("points: ignition off", fixes["timestamp"], stopped)
    if stops is not None and "vehicle_id" in fixes.columns:
        listed = stops.sort("arrive_at").select(
            "vehicle_id", "arrive_at", until=pl.col("depart_at").cum_max().over("vehicle_id")
        )
        latest = (
            fixes.select(pl.col("vehicle_id").cast(pl.String), "timestamp", before=pl.col("timestamp").shift())
            .with_row_index()
            .sort("timestamp")
            .join_asof(listed, left_on="timestamp", right_on="arrive_at", by="vehicle_id", check_sortedness=False)
            .sort("index")
        )
        inside = (latest["timestamp"] < latest["until"]).fill_null(False).to_numpy()
        tally.add("points: at a listed stop", fixes["timestamp"], inside & ~stopped)
        stopped |= inside
        after_stop = (latest["before"] < latest["until"]).fill_null(False).to_numpy()
    return stopped, after_stop


def _optional(fixes: pl.DataFrame, name: str) -> Array:
    if name not in fixes.columns:
        return np.full(fixes.height, np.nan, np.float32)
    return fixes[name].cast(pl.Float32).to_numpy(writable=True)


@kernel
def _open_stays(x: Array, y: Array, speed_kmh: Array, radius_m: float, opens: Array) -> None:
    """Also mark each fix that has left the current stay. One that reports standing may drift farther."""
    anchor = 0
    for fix in range(len(x)):
        standing = speed_kmh[fix] < STANDING_KMH and speed_kmh[fix - 1] < STANDING_KMH
        reach_m = 3 * radius_m if standing else radius_m
        if opens[fix] or (x[fix] - x[anchor]) ** 2 + (y[fix] - y[anchor]) ** 2 > reach_m**2:
            opens[fix], anchor = True, fix
