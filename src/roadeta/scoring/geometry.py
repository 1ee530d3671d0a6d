"""Paths as lines in longitude and latitude."""

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit

from roadeta.core.arrays import Array, pointers
from roadeta.core.paths import Paths
from roadeta.roads.network import Network, points_at

WKB_HEADER = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("points", "<u4")])
LINESTRING = 2


def path_points(paths: Paths, network: Network) -> tuple[Array, Array]:
    """The points of each path, as `ptr` and [points, 2]. An empty path has none, and any other at least two."""
    found = np.flatnonzero(np.diff(paths.ptr))
    first, last = paths.ptr[found], paths.ptr[found + 1] - 1
    # Each step adds the points after its segment's first. The outer steps leave out those that are not driven.
    low, high = network.shape_ptr[paths.segment] + 1, network.shape_ptr[paths.segment + 1]
    outer = [(paths.segment[first], paths.start[found]), (paths.segment[last], paths.end[found])]
    low[first], high[last] = (
        points_at(network.shape_ptr, network.shape_m, segment, fraction * network.length_m[segment])[0] + 1
        for segment, fraction in outer
    )
    ptr = pointers(np.diff(pointers((high - low).clip(0))[paths.ptr]) + 2 * (np.diff(paths.ptr) > 0))
    points = np.empty((ptr[-1], 2))
    _copy_points(paths.ptr, low, high, network.shape_lon, network.shape_lat, ptr, points)
    points[ptr[found]], points[ptr[found + 1] - 1] = (np.column_stack(network.locate(*end)[::-1]) for end in outer)
    return ptr, points


def path_lines(paths: Paths, network: Network) -> pl.Series:
    """`geometry`: a WKB line for each path, or null for an empty one."""
    ptr, points = path_points(paths, network)
    header = np.zeros(len(ptr) - 1, WKB_HEADER)
    header["little_endian"], header["type"], header["points"] = 1, LINESTRING, np.diff(ptr)
    parts = _binary(header, np.arange(len(ptr)) * header.itemsize), _binary(points, ptr * 2 * points.itemsize)
    lines = pl.select(pl.when(pl.Series(np.diff(ptr) > 0)).then(parts[0] + parts[1]))
    return lines.to_series().alias("geometry")


def _binary(values: Array, offsets: Array) -> pl.Series:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.reshape(-1).view(np.uint8))]
    return pl.Series(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers))


@njit(cache=True, nogil=True)
def _copy_points(step_ptr: Array, low: Array, high: Array, lon: Array, lat: Array, ptr: Array, points: Array) -> None:
    for path in range(len(ptr) - 1):
        size = ptr[path] + 1
        for step in range(step_ptr[path], step_ptr[path + 1]):
            for point in range(low[step], high[step]):
                points[size, 0], points[size, 1] = lon[point], lat[point]
                size += 1
