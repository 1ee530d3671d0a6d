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
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.path_cache import kernel
from roadeta.matching.viterbi import Stays
from roadeta.roads.hashing import vehicle_keys
from roadeta.roads.network import Network

IDS = ("vehicle_id", "trip_id")
ATTRIBUTES = cs.starts_with(attribute_column(""))

STAY_ERRORS = 2.0  # a stay takes in fixes within this many GPS errors of its first
SETTLING_S = 15.0
STANDING_KMH = 2.0
HEADING_KMH = 5.0  # a receiver's heading is noise at lower speeds


class Traces(NamedTuple):
    """Stays, and what the matcher need not know about them."""

    stays: Stays
    fixes: pl.DataFrame
    ptr: Array  # stay `s` is the fixes `ptr[s]:ptr[s + 1]`
    leg: Array  # [stays]: counts up with each new trace and each change of an attribute
    at_stop: Array  # bool [stays]: the first or last of a trace, next to a fix with the ignition off

    def drop(self, drops: DropCounts, reason: str, stays: Array) -> None:
        """Count the fixes of these stays as dropped."""
        dropped = np.zeros(len(self.leg), bool)
        dropped[stays] = True
        drops.add(reason, self.fixes["timestamp"], np.repeat(dropped, np.diff(self.ptr)))


def sort_fixes(points: pl.DataFrame, drops: DropCounts) -> pl.DataFrame:
    """Order by `unit`, a number for each vehicle or trip, and time. The result does not depend on the input's order."""
    unit, key = np.zeros(points.height, np.int64), np.zeros(points.height, np.uint64)
    for name in IDS:
        if name in points.columns:
            ids = points[name].fill_null("")
            known = ids.unique().cast(pl.String).sort()
            code = ids.cast(pl.Enum(known)).to_physical().to_numpy()
            unit = unit * len(known) + code
            key = vehicle_keys(known.to_frame())[code] if name == "vehicle_id" else key
    points = points.with_columns(unit=unit, vehicle_key=key)
    if "known_at" in points.columns:
        points = points.with_columns(known_at=pl.max_horizontal("known_at", "timestamp"))

    by_unit = points if points["unit"].is_sorted() else points.sort("unit", maintain_order=True)
    advances = ((pl.col("unit").diff() != 0) | (pl.col("timestamp").diff() > 0)).fill_null(True)
    if by_unit.select(advances.all()).item():
        return by_unit
    tie_breakers = cs.by_name("known_at", "lat", "lon", require_all=False), ATTRIBUTES
    fixes = points.sort("unit", "timestamp", *tie_breakers)
    is_new = fixes.select(advances).to_series()
    drops.add("points: duplicate time", fixes["timestamp"], ~is_new)
    return fixes.filter(is_new)


def cut_traces(fixes: pl.DataFrame, network: Network, settings: MatchSettings, drops: DropCounts) -> Traces:
    """Cut sorted fixes where the unit changes, the log falls silent, or the ignition is off."""
    engine_off = np.zeros(fixes.height, bool)
    if "ignition" in fixes.columns:
        engine_off = fixes["ignition"].not_().fill_null(False).to_numpy()
        drops.add("points: ignition off", fixes["timestamp"], engine_off)
    at = fixes["timestamp"].to_numpy()
    new_unit = np.diff(fixes["unit"].to_numpy(), prepend=-1) != 0
    after_stop, before_stop = np.roll(engine_off, 1) & ~new_unit, np.roll(engine_off & ~new_unit, -1)
    first = new_unit | after_stop | (np.diff(at, prepend=-np.inf) > settings.max_gap_s)
    if engine_off.any():
        fixes = fixes.filter(~engine_off)
        at, first, after_stop, before_stop = (column[~engine_off] for column in (at, first, after_stop, before_stop))

    new_leg = first.copy()
    for attribute in fixes.select(ATTRIBUTES):
        new_leg |= attribute.ne_missing(attribute.shift()).to_numpy()
    x, y = network.project(fixes["lat"].to_numpy(), fixes["lon"].to_numpy())
    speed_kmh, heading = (_optional(fixes, name) for name in ("speed_kmh", "heading"))
    opens = new_leg.copy()
    _open_stays(at, x, y, speed_kmh, STAY_ERRORS * settings.gps_error_m, opens)
    ptr = np.append(np.flatnonzero(opens), len(opens))
    start, last = ptr[:-1], ptr[1:] - 1
    # Many receivers write 0 or -1 when they have no heading.
    heading = np.where((heading[start] <= 0) | (speed_kmh[start] < HEADING_KMH), np.float32(np.nan), heading[start])
    stays = Stays(first[start], x[start], y[start], at[start], at[last], heading)
    return Traces(stays, fixes, ptr, np.cumsum(new_leg[start]), after_stop[start] | before_stop[last])


def cut_out_stops(fixes: pl.DataFrame, stops: pl.DataFrame, drops: DropCounts) -> pl.DataFrame:
    """Remove the time of listed stops from sorted fixes, and make the driving between two stops a unit of its own.

    The fixes during a stop show where it was. They become one on arrival and one on departure, so that no driving is
    lost however seldom the vehicle reports.
    """
    is_apart = (pl.col("arrive_at") > pl.col("depart_at").cum_max().shift()).fill_null(True)
    merged = (
        stops.sort("arrive_at")
        .group_by("vehicle_id", stop=is_apart.cum_sum().over("vehicle_id").cast(pl.Int64), maintain_order=True)
        .agg(pl.col("arrive_at").min(), pl.col("depart_at").max())
    )
    inside, visit = pl.col("inside"), pl.struct("unit", "stop", "inside")
    rows = (
        fixes.with_row_index()
        .sort("timestamp")
        .join_asof(merged, left_on="timestamp", right_on="arrive_at", by="vehicle_id", check_sortedness=False)
        .sort("index")
        .with_columns(pl.col("stop").fill_null(0), inside=(pl.col("timestamp") <= pl.col("depart_at")).fill_null(False))
        .with_columns(arrives=inside & visit.is_first_distinct(), departs=inside & visit.is_last_distinct())
        .with_columns(cs.by_name("ignition", require_all=False) | inside)
    )
    drops.add("points: at a listed stop", rows["timestamp"], rows["inside"] & ~rows["arrives"] & ~rows["departs"])
    arrivals = rows.filter("arrives").with_columns(timestamp="arrive_at", stop=pl.col("stop") - 1)
    departures = rows.filter("departs").with_columns(timestamp="depart_at")
    kept = pl.concat([rows.filter(~inside), arrivals, departures]).sort("index", "stop")
    return kept.with_columns(unit=pl.struct("unit", "stop").rle_id().cast(pl.Int64)).select(fixes.columns)


def _optional(fixes: pl.DataFrame, name: str) -> Array:
    if name not in fixes.columns:
        return np.full(fixes.height, np.nan, np.float32)
    return fixes[name].cast(pl.Float32).to_numpy(writable=True)


@kernel
def _open_stays(at: Array, x: Array, y: Array, speed_kmh: Array, radius_m: float, opens: Array) -> None:
    """Also mark each fix that has left the current stay. Positions are complex numbers here.

    A vehicle that has got nowhere for a while is standing, and its fixes jitter. It leaves only with a long step, or
    once the average of its latest fixes has moved too.
    """
    anchor = centre = recent = 0j
    earlier, count, standing = 0, 0, False
    for fix in range(len(at)):
        here = complex(x[fix], y[fix])
        if opens[fix]:
            earlier = fix
        else:
            while at[earlier + 1] <= at[fix] - SETTLING_S:
                earlier += 1
            came_far = _beyond(here - complex(x[earlier], y[earlier]), 1.5 * radius_m)
            reports_standing = speed_kmh[fix] < STANDING_KMH and speed_kmh[fix - 1] < STANDING_KMH
            standing = standing or reports_standing or (at[earlier] <= at[fix] - SETTLING_S and not came_far)
            recent += (0.3 if at[fix] - at[fix - 1] < SETTLING_S / 2 else 0.55) * (here - recent)
            if standing:
                drifted = _beyond(recent - centre, radius_m) and not reports_standing
                opens[fix] = drifted or _beyond(here - centre, 4 * radius_m)
            else:
                opens[fix] = _beyond(here - anchor, radius_m)
        if opens[fix]:
            anchor = centre = recent = here
            count, standing = 0, False
        count += 1
        centre += (here - centre) * (1 / count)


@kernel
def _beyond(step: complex, radius_m: float) -> bool:
    return step.real**2 + step.imag**2 > radius_m**2
