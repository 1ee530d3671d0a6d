"""Snapping under a caller's limits on the direction of each point's road, and on how far off it may be."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, find_sorted
from roadeta.core.status import Status
from roadeta.roads import earth
from roadeta.roads.index import Nearby, nearby
from roadeta.roads.network import Network
from roadeta.roads.routing.snap import LAST_RESORTS, Candidates, Snapper, Starts

SEARCHED = 256  # the nearest segments, among which one must meet the limits: a few blocks of a city
CLEAR_M = 2.0  # of a junction, at which a route could set off or arrive in any direction
APART_DEGREES = 1e-11  # a micrometre


class Limits(NamedTuple):
    """[points]"""

    bearing: Array  # degrees clockwise from north
    tolerance: Array  # degrees either way; 180 allows any
    radius_m: Array

    def take(self, rows: Array) -> "Limits":
        return Limits(*(values[rows] for values in self))

    def clear(self, network: Network, found: Nearby) -> Nearby:
        """With the points that have a bearing moved off the very ends of their segments."""
        margin = np.minimum(CLEAR_M / network.length_m[found.segment], 0.5) * (self.tolerance < 180)[:, None]
        return found._replace(fraction=found.fraction.clip(margin, 1 - margin))

    def allow(self, network: Network, found: Nearby) -> Array:
        """bool [points, segments]"""
        bearing = np.rint(np.degrees(network.bearings(found.segment.clip(0), found.fraction)))
        on_course = np.abs(earth.wrap_degrees(bearing - self.bearing[:, None])) <= self.tolerance[:, None]
        return (found.segment >= 0) & on_course & (found.distance_m <= self.radius_m[:, None])


def nearest_open(
    snapper: Snapper, places: Array, limits: Limits | None, count: int = SEARCHED, among: Array | None = None
) -> Nearby:
    """The roads that a route may use, motorways included, near each place and within its limits. `among` is a mask."""
    network = snapper.network
    found = nearby(network.index, *network.project(*places.T), snapper.settings.max_snap_m, SEARCHED)
    found = limits.clear(network, found) if limits else found
    allowed = (limits.allow(network, found) if limits else found.segment >= 0) & ~network.closed[found.segment]
    allowed &= True if among is None else among[found.segment]
    return _kept(found, allowed, _allowed_first(allowed)[:, :count])


@dataclass(frozen=True, eq=False)
class LimitedSnapper(Snapper):
    """Knows its points by their positions, so it can stand in for the `plain` one in any planner."""

    plain: Snapper
    position: Array  # complex, ascending: latitude and longitude
    limits: Limits

    @classmethod
    def of(cls, plain: Snapper, places: Array, limits: Limits) -> tuple["LimitedSnapper", Array]:
        """Also the places to ask it about. Any that coincide are moved apart, since their limits may differ."""
        places = places.copy()
        _, first = np.unique(places[:, 0] + 1j * places[:, 1], return_index=True)
        repeats = np.delete(np.arange(len(places)), first)
        places[repeats, 0] -= np.copysign(APART_DEGREES * repeats, places[repeats, 0])
        order = np.argsort(position := places[:, 0] + 1j * places[:, 1])
        return cls(plain.network, plain.mainland, plain.settings, plain, position[order], limits.take(order)), places

    def candidates(self, lat: Array, lon: Array, starts: Starts | None = None) -> Candidates:
        """The usual ones that meet the limits or, if none does, the nearest roads that do; and a last resort."""
        usual = self.plain.candidates(lat, lon, starts)
        limits = self.limits.take(find_sorted(self.position, lat + 1j * lon))
        found = limits.clear(self.network, Nearby(usual.segment, usual.fraction, usual.distance_m))
        allowed = limits.allow(self.network, found)
        order = _allowed_first(allowed)
        found, last_resort = _kept(found, allowed, order), np.take_along_axis(usual.last_resort, order, 1)
        places = np.column_stack([lat, lon])
        if len(rows := np.flatnonzero(found.segment[:, 0] < 0)):
            farther = nearest_open(self, places[rows], limits.take(rows), order.shape[1])
            farther.segment[farther.distance_m > farther.distance_m[:, :1] + self.settings.snap_window_m] = -1
            for part, other in zip(found, farther, strict=True):
                part[rows] = other
            last_resort[rows] = False
        if len(rows := np.flatnonzero(~(self.mainland[found.segment] & (found.segment >= 0)).any(axis=1))):
            slots = np.s_[rows, -LAST_RESORTS:]
            farther = nearest_open(self, places[rows], limits.take(rows), LAST_RESORTS, self.mainland)
            found.segment[slots], found.fraction[slots], found.distance_m[slots] = farther
            last_resort[slots] = True
        status = np.where(found.segment[:, 0] >= 0, Status.OK, Status.OFF_MAP).astype(np.uint8)
        return Candidates(*found, last_resort, status, usual.under_way)


def _allowed_first(allowed: Array) -> Array:
    return np.argsort(~allowed, axis=1, kind="stable")


def _kept(found: Nearby, allowed: Array, order: Array) -> Nearby:
    segment = np.where(allowed, found.segment, np.int32(-1))
    distance_m = np.where(allowed, found.distance_m, np.float32(np.inf))
    return Nearby(*(np.take_along_axis(values, order, 1) for values in (segment, found.fraction, distance_m)))
