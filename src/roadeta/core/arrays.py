"""Flat arrays, and ragged ones stored as values plus `ptr`: row `i` is `values[ptr[i]:ptr[i + 1]]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def pointers(counts: Array) -> Array:
    """The `ptr` of rows with these lengths."""
    ptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=ptr[1:])
    return ptr


def owners(ptr: Array) -> Array:
    """The row of each value."""
    return np.repeat(np.arange(len(ptr) - 1), np.diff(ptr))


def row_sums(values: Array, ptr: Array) -> Array:
    """float64: the sum of each row."""
    sums, filled = np.zeros(len(ptr) - 1), ptr[1:] > ptr[:-1]
    sums[filled] = np.add.reduceat(values, ptr[:-1][filled], dtype=np.float64)
    return sums


def ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """`arange(start, stop)` for each pair, as `(ptr, values)`."""
    counts = stops - starts
    ptr = pointers(counts)
    return ptr, np.arange(ptr[-1]) + np.repeat(starts - ptr[:-1], counts)


def compact(keys: Array, size: int) -> tuple[Array, Array]:
    """`np.unique(keys, return_inverse=True)` for keys in `range(size)`, without sorting."""
    present = np.zeros(size, bool)
    present[keys] = True
    distinct = np.flatnonzero(present)
    position = np.empty(size, np.int64)
    position[distinct] = np.arange(len(distinct))
    return distinct, position[keys]


def find_sorted(values: Array, wanted: Array) -> Array:
    """Where each of the wanted lies among these ascending values, or -1."""
    if not len(values):
        return np.full(len(wanted), -1)
    at = np.searchsorted(values, wanted).clip(max=len(values) - 1)
    return np.where(values[at] == wanted, at, -1)
