"""Finds positions that all lie the same distance and direction from the roads, as in another datum such as GCJ-02.

It tries every shift on a grid, and keeps the best ones for ever more of the positions (successive halving).
"""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.settings.matching import MatchSettings
from roadeta.roads.index import nearby
from roadeta.roads.network import Network

REACH_M, STEP_M = 1500.0, 20.0  # GCJ-02 is off by up to 700 m, and BD-09 by about 1,400 m
CELL_M = 30.0  # one position counts in each such square, so that a depot is not most of the evidence
MAPPED_M = 150.0  # a position this near to a road lies where the map has roads
FAR_M = 30.0  # any position farther from a road than this is simply off it
FEWEST_POSITIONS, MOST_POSITIONS = 100, 1500
ROUNDS = ((24, 3000), (100, 100), (MOST_POSITIONS, 1))  # how many positions judge the shifts, and how many shifts stay
TOLERATED_ERRORS = 3.0  # the matcher copes with an offset of this many GPS errors
RING_M = 40.0
# A fit is clear if the mean distance from the roads is lower, by both this share and this over the root of the number
# of positions, than with no shift and than anywhere on a ring around it. The second is about four standard errors.
CLEAR_SHARE, CHANCE_M = 0.1, 60.0
PLAINLY_RIGHT = 0.75  # of that distance on the ring. With no shift and a fit this good, there is no need to search


def positions_of(rows: pl.DataFrame) -> pl.DataFrame:
    """The `lat` and `lon` of fixes and of trips' ends."""
    forms = [pl.DataFrame(schema={"lat": pl.Float64, "lon": pl.Float64})]
    for prefix in ("", "origin_", "dest_"):
        if f"{prefix}lat" in rows and f"{prefix}lon" in rows:
            forms.append(rows.select(lat=f"{prefix}lat", lon=f"{prefix}lon"))
    if "geometry" in rows:
        for end in (pl.col("geometry").list.first(), pl.col("geometry").list.last()):
            forms.append(rows.select(lat=end.arr.get(1), lon=end.arr.get(0)))
    return pl.concat(forms, how="vertical_relaxed").drop_nulls()


def offset_problem(positions: pl.DataFrame, network: Network, settings: MatchSettings) -> str | None:
    """What to tell the user, if the positions have a constant offset."""
    x, y = network.project(positions["lat"].to_numpy(), positions["lon"].to_numpy())
    offset = constant_offset(x + 1j * y, network, TOLERATED_ERRORS * settings.gps_error_m)
    if offset is None:
        return None
    east = f"{abs(offset.real):.0f} m {'east' if offset.real >= 0 else 'west'}"
    north = f"{abs(offset.imag):.0f} m {'north' if offset.imag >= 0 else 'south'}"
    return (
        f"The positions have a constant offset of {abs(offset):.0f} m from the roads ({east}, {north}). "
        "Are they in another datum than the map, such as GCJ-02 or BD-09? Convert both to WGS 84."
    )


def constant_offset(places: Array, network: Network, tolerated_m: float) -> complex | None:
    """From the roads to the places, which are complex numbers in metres. None unless it is clear."""
    places = _spread_out(places, network)
    if len(places) < FEWEST_POSITIONS:
        return None
    unshifted, around = _fit(places, network, 0)
    if unshifted < PLAINLY_RIGHT * around:
        return None
    shifts = _grid(REACH_M, STEP_M)
    for count, kept in ROUNDS:
        shifts = shifts[np.argsort(_misfit(places[:count], network, shifts))[:kept]]
    shifts = shifts + _grid(STEP_M * 0.6, STEP_M / 10)
    best = complex(shifts[_misfit(places[:500], network, shifts).argmin()])
    at_best, around = _fit(places, network, best)
    rival = min(unshifted, around)  # a fit that is as good a little to one side is chance, or one straight road
    is_clear = rival - at_best > max(CLEAR_SHARE * rival, CHANCE_M / np.sqrt(len(places)))
    return best if is_clear and abs(best) > tolerated_m else None


def _spread_out(places: Array, network: Network) -> Array:
    """A sample in random order. Places beyond the map would favour any shift that brings them onto it."""
    places = places[np.isfinite(places)]
    places = np.random.default_rng(0).permutation(places[np.unique(np.round(places / CELL_M), return_index=True)[1]])
    for radius_m in (MAPPED_M, REACH_M):
        near = places[_distance_m(places, network, radius_m) < radius_m]
        if len(near) >= FEWEST_POSITIONS:
            break
    return near[:MOST_POSITIONS]


def _fit(places: Array, network: Network, shift: complex) -> tuple[float, float]:
    """The `_misfit` of a shift, and the least on a ring around it."""
    around = shift + RING_M * np.exp(2j * np.pi * np.arange(12) / 12)
    misfit = _misfit(places, network, np.append(shift, around))
    return float(misfit[0]), float(misfit[1:].min())


def _misfit(places: Array, network: Network, shifts: Array) -> Array:
    """[shifts]: the mean distance from the roads, once the shift is undone."""
    return _distance_m((places - shifts[:, None]).ravel(), network, FAR_M).reshape(len(shifts), -1).mean(axis=1)


def _distance_m(places: Array, network: Network, most_m: float) -> Array:
    return np.minimum(nearby(network.index, places.real, places.imag, most_m, 1).distance_m[:, 0], most_m)


def _grid(reach_m: float, step_m: float) -> Array:
    steps = np.arange(-reach_m, reach_m + step_m / 2, step_m)
    shifts = (steps[:, None] + 1j * steps).ravel()
    return shifts[np.abs(shifts) <= reach_m]
