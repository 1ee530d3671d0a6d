"""Encoded polylines and geometries become paths.

A line drawn through the map's own points is walked like a list of nodes, so it is exact, U-turns included. Any other
line goes to the map matcher as a trace with made-up times.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit
from scipy.spatial import KDTree

from roadeta.core.arrays import Array, owners, pointers, ranges
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.core.status import Status
from roadeta.matching.matcher import Matcher, join
from roadeta.matching.merge import merge_paths
from roadeta.matching.nodes import NO_NODE, NodeIndex, follow_nodes, name_roads
from roadeta.matching.viterbi import Stays
from roadeta.roads import earth
from roadeta.roads.index import nearby
from roadeta.roads.network import Network, points_at

ROUNDING_M = 1.0  # five decimals move a position by less than this
END_CANDIDATES = 4
MATCHING = MatchSettings(gps_error_m=3.0, max_gap_s=1800.0, cache_mb=256)
MADE_UP_SPEED_MS = 8.0
MAX_STRETCH, MAX_STRETCH_M = 2.0, 200.0  # a path that is longer than its line by more than this is another route


class Lines(NamedTuple):
    """Line `i` runs through the positions `ptr[i]:ptr[i + 1]`. One that could not be read has none."""

    ptr: Array
    lat: Array
    lon: Array


class _Drawn(NamedTuple):
    """Lines in metres, none of them empty."""

    ptr: Array
    x: Array
    y: Array

    def take(self, rows: Array) -> "_Drawn":
        ptr, points = ranges(self.ptr[rows], self.ptr[rows + 1])
        return _Drawn(ptr, self.x[points], self.y[points])

    def steps_m(self) -> Array:
        """The distance to each position from the one before it in its line."""
        steps = np.hypot(np.diff(self.x, prepend=0), np.diff(self.y, prepend=0))
        steps[self.ptr[:-1]] = 0
        return steps

    def length_m(self) -> Array:
        return np.add.reduceat(self.steps_m(), self.ptr[:-1])


class _Places(NamedTuple):
    """The distinct positions in a network's shapes."""

    tree: KDTree
    roads: NodeIndex  # with each point named by its number in the tree
    drawn_m: Array  # [segments]: a links table may state lengths that differ from these


def from_geometries(column: pl.Series) -> Lines:
    """From lists of longitude and latitude."""
    lon, lat = column.explode().to_numpy().T
    return Lines(pointers(column.list.len().to_numpy()), lat, lon)


def from_polylines(column: pl.Series, centre: tuple[float, float]) -> Lines:
    """From encoded polylines. Each has five digits or six, whichever starts it nearer to the map's `centre`."""
    text = np.frombuffer(column.str.join().item().encode(), np.uint8)
    ptr, values = decode_polylines(pointers(column.str.len_bytes().to_numpy()), text)
    found = np.diff(ptr) > 0
    first = values[ptr[:-1][found]]
    five, six = (np.hypot(*(first / scale - centre).T) for scale in (1e5, 1e6))
    scale = np.repeat(np.where(five <= six, 1e5, 1e6), np.diff(ptr)[found])
    return Lines(ptr, values[:, 0] / scale, values[:, 1] / scale)


def match_lines(lines: Lines, network: Network) -> tuple[Paths, Array, Array]:
    """Each line's path, its status, and how far its ends lie from those of the path."""
    count = len(lines.ptr) - 1
    on_earth = (np.abs(lines.lat) <= 90) & (np.abs(lines.lon) <= 180)
    readable = (np.diff(lines.ptr) > 0) & (np.bincount(owners(lines.ptr)[~on_earth], minlength=count) == 0)
    status, snap_m = np.where(readable, Status.OK, Status.BAD_COORDINATES).astype(np.uint8), np.zeros(count)
    rows = np.flatnonzero(readable)
    ptr, points = ranges(lines.ptr[rows], lines.ptr[rows + 1])
    drawn = _Drawn(ptr, *network.project(lines.lat[points], lines.lon[points]))

    walked, paths = _walk(drawn, network)
    parts = [(rows[walked], paths)]
    left = np.setdiff1d(np.arange(len(rows)), walked, assume_unique=True)
    if len(left):
        status[rows[left]], paths = _match(drawn.take(left), network)
        matched = rows[left][status[rows[left]] == Status.OK]
        snap_m[matched] = _snap_m(lines, matched, paths, network)
        parts.append((matched, paths))
    return merge_paths(parts, count), status, snap_m


def _walk(drawn: _Drawn, network: Network) -> tuple[Array, Paths]:
    """The lines that go from point to point of the map, but for their ends, and their paths."""
    places = _places(network)
    away_m, place = places.tree.query(np.column_stack([drawn.x, drawn.y]), distance_upper_bound=ROUNDING_M)
    place[np.isinf(away_m)] = NO_NODE
    first, last = drawn.ptr[:-1], drawn.ptr[1:] - 1
    before_m = _extend(place, first, np.minimum(first + 1, last), drawn, network)
    beyond_m = _extend(place, last, np.maximum(last - 1, first), drawn, network)

    line = owners(drawn.ptr)
    on_points = np.bincount(line[place == NO_NODE], minlength=len(first)) == 0
    moves = np.diff(place, prepend=0) != 0
    moves[first] = True
    listed, rows = on_points[line] & moves, np.flatnonzero(on_points)
    ptr = pointers(np.bincount(line[listed], minlength=len(first))[rows])
    paths, status = follow_nodes(ptr, place[listed], places.roads)
    paths, rows = paths.take(np.flatnonzero(status == Status.OK)), rows[status == Status.OK]
    paths.start[:] += before_m[rows] / places.drawn_m[paths.segment[paths.ptr[:-1]]]
    paths.end[:] -= beyond_m[rows] / places.drawn_m[paths.segment[paths.ptr[1:] - 1]]
    # Rounding can swap two close points, which reads as U-turns. The lengths then disagree.
    agrees = np.isclose(paths.total(places.drawn_m), drawn.length_m()[rows], rtol=0.01, atol=4 * ROUNDING_M)
    return rows[agrees], paths.take(np.flatnonzero(agrees))


def _extend(place: Array, end: Array, inner: Array, drawn: _Drawn, network: Network) -> Array:
    """Move each `end` that lies between its `inner` neighbour and another point to that one. Returns how far."""
    moved_m = np.zeros(len(end))
    rows = np.flatnonzero((place[end] == NO_NODE) & (place[inner] != NO_NODE))
    found = nearby(network.index, drawn.x[end[rows]], drawn.y[end[rows]], ROUNDING_M, END_CANDIDATES)
    hit = found.segment >= 0
    rows, segment = rows[hit.nonzero()[0]], found.segment[hit]
    point, _ = points_at(network.shape_ptr, network.shape_m, segment, found.fraction[hit] * network.length_m[segment])
    named = _places(network).roads.shape_node
    for near, far in ((point, point + 1), (point + 1, point)):
        fits = named[near] == place[inner[rows]]
        line, to = rows[fits], far[fits]
        place[end[line]] = named[to]
        moved_m[line] = np.hypot(network.shape_x[to] - drawn.x[end[line]], network.shape_y[to] - drawn.y[end[line]])
    return moved_m


def _match(drawn: _Drawn, network: Network) -> tuple[Array, Paths]:
    """Each line's status, and the paths of those that are ok: the lines that match in one piece from end to end."""
    count, line = len(drawn.ptr) - 1, owners(drawn.ptr)
    first, last = drawn.ptr[:-1], drawn.ptr[1:] - 1
    at = np.cumsum(np.minimum(drawn.steps_m() / MADE_UP_SPEED_MS + 0.5, MATCHING.max_gap_s - 1))
    at = np.round(at - at[first][line], 3)
    no_heading = np.full(len(at), np.nan, np.float32)
    moves = _matcher(network).match(Stays(np.diff(line, prepend=-1) > 0, drawn.x, drawn.y, at, at, no_heading))

    reached = np.zeros(len(line), bool)
    reached[moves.stay] = True
    pieces = np.bincount(line[moves.stay[moves.origin < 0]], minlength=count)
    whole = (pieces == 1) & reached[first] & reached[last] & (last > first)
    driven = np.flatnonzero(whole[line[moves.stay]] & (moves.origin >= 0))
    paths = join(moves.paths.take(driven), np.diff(line[moves.stay[driven]], prepend=-1) > 0)
    close = paths.total(_places(network).drawn_m) <= MAX_STRETCH * drawn.length_m()[whole] + MAX_STRETCH_M

    status = np.full(count, Status.BROKEN_ROUTE, np.uint8)
    lost = np.flatnonzero(~reached)
    off_map = nearby(network.index, drawn.x[lost], drawn.y[lost], MATCHING.radius_m, 1).segment[:, 0] < 0
    status[line[lost[off_map]]] = Status.OFF_MAP
    status[np.flatnonzero(whole)[close]] = Status.OK
    return status, _trim(paths.take(np.flatnonzero(close)), network)


def _trim(paths: Paths, network: Network) -> Paths:
    """Drop a first or last step that only rounding put there: a line that ends at a junction does not turn there."""
    first, stop = paths.ptr[:-1], paths.ptr[1:]
    stub = paths.fractions() * network.length_m[paths.segment] < ROUNDING_M
    late = stub[first] & (stop - first > 1)
    early = stub[stop - 1] & (stop - first > 1 + late)
    ptr, steps = ranges(first + late, stop - early)
    start, end = np.where(late, np.float32(0), paths.start), np.where(early, np.float32(1), paths.end)
    return Paths(ptr, paths.segment[steps], start, end)


def _snap_m(lines: Lines, rows: Array, paths: Paths, network: Network) -> Array:
    first, last = lines.ptr[rows], lines.ptr[rows + 1] - 1
    origin = network.locate(paths.segment[paths.ptr[:-1]], paths.start)
    destination = network.locate(paths.segment[paths.ptr[1:] - 1], paths.end)
    return np.maximum(
        earth.distance_m(lines.lat[first], lines.lon[first], *origin),
        earth.distance_m(lines.lat[last], lines.lon[last], *destination),
    )


@lru_cache(maxsize=2)
def _places(network: Network) -> _Places:
    positions, place = np.unique(network.shape_x + 1j * network.shape_y, return_inverse=True)
    return _Places(
        KDTree(np.column_stack([positions.real, positions.imag]), balanced_tree=False),
        name_roads(network, place, legs_overlap=False),
        _Drawn(network.shape_ptr, network.shape_x, network.shape_y).length_m(),
    )


@lru_cache(maxsize=1)
def _matcher(network: Network) -> Matcher:
    return Matcher(network, MATCHING)


@njit(cache=True, nogil=True)
def decode_polylines(text_ptr: Array, text: Array) -> tuple[Array, Array]:
    """Whole-number latitudes and longitudes. Each is a change from the last, five bits to a character."""
    ptr, values = np.zeros(len(text_ptr), np.int64), np.empty(len(text), np.int64)
    for line in range(len(text_ptr) - 1):
        first = count = 2 * ptr[line]
        bits = shift = 0
        for character in text[text_ptr[line] : text_ptr[line + 1]]:
            if not 63 <= character <= 126 or shift > 35:
                shift = -1
                break
            bits |= ((character - 63) & 31) << shift
            shift += 5
            if character - 63 < 32:
                change = ~(bits >> 1) if bits & 1 else bits >> 1
                values[count] = change + (values[count - 2] if count - first >= 2 else 0)
                count, bits, shift = count + 1, 0, 0
        ptr[line + 1] = count // 2 if shift == 0 and count % 2 == 0 else ptr[line]
    return ptr, values[: 2 * ptr[-1]].reshape(-1, 2)
