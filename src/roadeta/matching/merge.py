"""Puts paths that were found in separate groups back in the order of their rows."""

import numpy as np

from roadeta.core.arrays import Array, pointers, ranges
from roadeta.core.paths import Paths


def merge_paths(parts: list[tuple[Array, Paths]], count: int) -> Paths:
    """Each part is ascending row numbers and their paths. Rows that no part names are empty."""
    if len(parts) == 1 and len(parts[0][0]) == count:
        return parts[0][1]
    lengths, start, end = np.zeros(count, np.int64), np.zeros(count, np.float32), np.zeros(count, np.float32)
    for rows, paths in parts:
        lengths[rows], start[rows], end[rows] = np.diff(paths.ptr), paths.start, paths.end
    ptr = pointers(lengths)
    segment = np.empty(ptr[-1], np.int32)
    for rows, paths in parts:
        segment[ranges(ptr[rows], ptr[rows + 1])[1]] = paths.segment
    return Paths(ptr, segment, start, end)
