"""Hashes that are stored in models, and so must never change with a library's version."""

import hashlib

import numpy as np
import polars as pl
from numba import njit

from roadeta.core.arrays import Array, pointers

ROWS_AT_ONCE = 50_000  # so that the work stays in the processor's cache
NULL = np.uint64(0x7FF4_6E75_6C6C_0000)  # the bits of a NaN, other than the one that stands for all NaNs


def mix(*columns: Array) -> Array:
    """A uint64 hash of each row of these 64-bit columns, by SplitMix64."""
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state += column.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state


def hash_text(texts: pl.Series) -> Array:
    """A uint64 hash of each string."""
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8").copy()


def hash_rows(frame: pl.DataFrame) -> Array:
    """A uint64 hash of each row's values. The widths of numbers do not matter, nor whether text is categorical."""
    parts = (mix(*map(_cell_bits, part)) for part in frame.iter_slices(ROWS_AT_ONCE))
    return np.concatenate([np.zeros(0, np.uint64), *parts])


def vehicle_keys(frame: pl.DataFrame) -> Array:
    """A uint64 hash of each row's `vehicle_id`, or 0 where it has none. Observations hold it as `vehicle_key`."""
    if "vehicle_key" in frame.columns:
        return frame["vehicle_key"].to_numpy()
    if "vehicle_id" not in frame.columns:
        return np.zeros(frame.height, np.uint64)
    return _cell_bits(frame["vehicle_id"]) * frame["vehicle_id"].is_not_null().to_numpy()


def _cell_bits(cells: pl.Series) -> Array:
    """uint64: a number's own bits, or a hash of anything longer."""
    dtype = cells.dtype
    if dtype.is_float():
        numbers = cells.to_numpy().astype(np.float64) + 0.0  # which makes -0.0 into 0.0
        bits = np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)
    elif dtype.is_integer() or dtype.is_temporal() or dtype == pl.Boolean:
        bits = cells.to_physical().cast(pl.Int64, wrap_numerical=True).fill_null(0).to_numpy().view(np.uint64)
    elif dtype == pl.Struct:
        bits = hash_rows(cells.struct.unnest())
    elif dtype in (pl.List, pl.Array):
        lists = cells.arr.to_list() if dtype == pl.Array else cells
        items = lists.explode(empty_as_null=False, keep_nulls=False)
        bits = _fold(hash_rows(items.to_frame()), pointers(lists.list.len().fill_null(0).to_numpy()))
    else:
        texts = (cells.bin.encode("hex") if dtype == pl.Binary else cells.cast(pl.String)).fill_null("")
        utf8 = np.frombuffer(texts.str.join().cast(pl.Binary).item(), np.uint8)
        bits = _fold(utf8, pointers(texts.str.len_bytes().to_numpy()))
    return np.where(cells.is_null().to_numpy(), NULL, bits) if cells.has_nulls() else bits


@njit(cache=True, nogil=True)
def _fold(values: Array, ptr: Array) -> Array:
    """FNV-1a over each ragged row."""
    hashes = np.empty(len(ptr) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for index in range(ptr[row], ptr[row + 1]):
            state = (state ^ np.uint64(values[index])) * np.uint64(0x100000001B3)
        hashes[row] = state
    return hashes


def occurrence(values: Array, *tie_breaks: Array) -> Array:
    """Number the rows that share a value 0, 1, 2..., in the order of the tie-breaks and then of the rows."""
    numbers = np.zeros(len(values), np.int64)
    shared = np.flatnonzero(pl.Series(values).is_duplicated())
    shared = shared[np.lexsort([column[shared] for column in reversed((values, *tie_breaks))])]
    numbers[shared] = np.arange(len(shared)) - np.searchsorted(values[shared], values[shared])
    return numbers
