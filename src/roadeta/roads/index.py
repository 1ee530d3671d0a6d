"""A spatial index: which segments are near a point?

Roads are cut into straight pieces no longer than a cell, each filed under the cell of its middle. The grid wraps round
like a torus, so its size follows the amount of road and not the area: cells far apart share a bucket.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array, owners, pointers, ranges
from roadeta.core.threads import map_blocks

if TYPE_CHECKING:
    from roadeta.roads.network import Network

CELL_M = 40.0
FIRST_RADIUS_M = 60.0  # a wide search starts here, and doubles only while it has too few segments


class Index(NamedTuple):
    """Bucket `b` holds the pieces `bucket_ptr[b]:bucket_ptr[b + 1]`. A two-way road is filed once."""

    columns: int  # powers of two
    rows: int
    bounds: Array  # float64: the least x and y, then the greatest
    bucket_ptr: Array  # int32
    line: Array  # float32 [pieces, 4]: x and y of its start, then the step to its end
    fraction: Array  # float32 [pieces, 2]: how far along its segment it starts and ends
    segment: Array  # int32 [pieces]
    twin: Array  # int32 [segments]: the opposite direction if that is indexed too, or -1


class Nearby(NamedTuple):
    """[points, count] arrays, nearest first, padded with segment -1 at an infinite distance."""

    segment: Array
    fraction: Array
    distance_m: Array


def build_index(network: "Network", include: Array | None = None) -> Index:
    """Index every segment, or those where the mask `include` is true."""
    include = np.ones(network.segment_count, bool) if include is None else include
    twin = np.where((network.reverse >= 0) & include[network.reverse], network.reverse, np.int32(-1))
    filed = np.flatnonzero(include & ((twin < 0) | (twin > np.arange(len(twin)))))
    segment, line, fraction = _cut(network, filed)

    centres = line[:, :2] + line[:, 2:] / 2
    low, high = (centres.min(0), centres.max(0)) if len(centres) else (np.zeros(2), np.zeros(2))
    size = 2 ** np.ceil(np.log2((high - low) / CELL_M + 2)).astype(np.int64)
    while size.prod() > max(4 * len(segment), 4096):
        size[size.argmax()] //= 2
    columns, rows = size.tolist()
    column, row = (np.floor(centres / CELL_M).astype(np.int64) % size).T
    bucket = row * columns + column
    order = np.argsort(bucket, kind="stable")
    return Index(
        columns,
        rows,
        np.concatenate([low - CELL_M, high + CELL_M]),
        pointers(np.bincount(bucket, minlength=columns * rows)).astype(np.int32),
        line[order].astype(np.float32),
        fraction[order].astype(np.float32),
        segment[order].astype(np.int32),
        twin,
    )


def _cut(network: "Network", segments: Array) -> tuple[Array, Array, Array]:
    """The `segment`, `line` and `fraction` of the pieces of these segments."""
    ptr, point = ranges(network.shape_ptr[segments], network.shape_ptr[segments + 1] - 1)
    x, y, along = network.shape_x, network.shape_y, network.shape_m
    parts = (np.hypot(x[point + 1] - x[point], y[point + 1] - y[point]) // CELL_M).astype(np.int64) + 1
    _, part = ranges(np.zeros_like(parts), parts)
    segment, point, parts = (np.repeat(values, parts) for values in (segments[owners(ptr)], point, parts))
    east, north, gain = ((values[point + 1] - values[point]) / parts for values in (x, y, along))
    line = np.column_stack([x[point] + part * east, y[point] + part * north, east, north])
    start_m = along[point] + part * gain
    return segment, line, np.column_stack([start_m, start_m + gain]) / network.length_m[segment, None]


def nearby(index: Index, x: Array, y: Array, radius_m: float, count: int) -> Nearby:
    """`nearest_segments` for many points, on every core."""
    x, y, shape = np.array(x, np.float64), np.array(y, np.float64), (len(x), count)
    found = Nearby(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.full(shape, np.inf, np.float32))
    map_blocks(lambda start, stop: _fill_rows(index, x, y, float(radius_m), found, start, stop), len(x), 20_000)
    return found


@njit(cache=True, nogil=True)
def _fill_rows(index: Index, x: Array, y: Array, radius_m: float, found: Nearby, start: int, stop: int) -> None:
    for i in range(start, stop):
        nearest_segments(index, x[i], y[i], radius_m, found.segment[i], found.fraction[i], found.distance_m[i])


@njit(cache=True, nogil=True)
def nearest_segments(
    index: Index, x: float, y: float, radius_m: float, segment: Array, fraction: Array, distance_m: Array
) -> int:
    """Fill the three buffers (int32, float32, float32) with the nearest segments in the radius, and say how many.

    Each segment appears once, at its closest point, nearest first. The directions of a road count as two.
    """
    west, south, east, north = index.bounds[0], index.bounds[1], index.bounds[2], index.bounds[3]
    if not (west - radius_m <= x <= east + radius_m and south - radius_m <= y <= north + radius_m):
        return 0
    reach = min(radius_m, FIRST_RADIUS_M)
    while True:
        count = _search(index, x, y, reach, segment, fraction, distance_m)
        total = count
        for i in range(count):
            total += index.twin[segment[i]] >= 0
        if total >= len(segment) or reach >= radius_m:
            break
        reach = min(radius_m, 2 * reach)

    # `_search` found one direction of each road, with squared distances. Spread them out, from the back.
    slot = total
    for i in range(count - 1, -1, -1):
        road, along, away = segment[i], fraction[i], np.sqrt(distance_m[i])
        if index.twin[road] >= 0:
            slot -= 1
            if slot < len(segment):
                segment[slot], fraction[slot], distance_m[slot] = index.twin[road], 1 - along, away
        slot -= 1
        if slot < len(segment):
            segment[slot], fraction[slot], distance_m[slot] = road, along, away
    return min(total, len(segment))


@njit(cache=True, nogil=True)
def _search(index: Index, x: float, y: float, reach: float, segment: Array, fraction: Array, squared: Array) -> int:
    """Keep the nearest filed segments within `reach` by insertion sort."""
    margin = reach + CELL_M / 2
    first_column, first_row = int(np.floor((x - margin) / CELL_M)), int(np.floor((y - margin) / CELL_M))
    last_column = min(int(np.floor((x + margin) / CELL_M)), first_column + index.columns - 1)
    last_row = min(int(np.floor((y + margin) / CELL_M)), first_row + index.rows - 1)
    line, limit, count = index.line, reach * reach, 0
    for row in range(first_row, last_row + 1):
        for column in range(first_column, last_column + 1):
            bucket = (row & (index.rows - 1)) * index.columns + (column & (index.columns - 1))
            for piece in range(index.bucket_ptr[bucket], index.bucket_ptr[bucket + 1]):
                to_x, to_y, step_x, step_y = x - line[piece, 0], y - line[piece, 1], line[piece, 2], line[piece, 3]
                share = min(max((to_x * step_x + to_y * step_y) / (step_x**2 + step_y**2 + 1e-12), 0.0), 1.0)
                away = (to_x - share * step_x) ** 2 + (to_y - share * step_y) ** 2
                if away > limit:
                    continue
                slot = 0
                while slot < count and segment[slot] != index.segment[piece]:
                    slot += 1
                if slot == count:
                    count = min(count + 1, len(segment))
                    slot = count - 1
                elif squared[slot] <= away:
                    continue
                while slot > 0 and squared[slot - 1] > away:
                    segment[slot], fraction[slot] = segment[slot - 1], fraction[slot - 1]
                    squared[slot] = squared[slot - 1]
                    slot -= 1
                start, end = index.fraction[piece, 0], index.fraction[piece, 1]
                segment[slot], squared[slot] = index.segment[piece], away
                fraction[slot] = min(start + share * (end - start), 1.0)
                if count == len(segment):
                    limit = squared[count - 1]
    return count
