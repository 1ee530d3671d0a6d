"""Hashes that are stored in models, and so must never change with a library's version."""

import hashlib

import numpy as np
import polars as pl

from roadeta.core.arrays import Array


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


def occurrence(values: Array, *tie_breaks: Array) -> Array:
    """Number the rows that share a value 0, 1, 2..., in the order of the tie-breaks and then of the rows."""
    numbers = np.zeros(len(values), np.int64)
    shared = np.flatnonzero(pl.Series(values).is_duplicated())
    shared = shared[np.lexsort([column[shared] for column in reversed((values, *tie_breaks))])]
    numbers[shared] = np.arange(len(shared)) - np.searchsorted(values[shared], values[shared])
    return numbers
