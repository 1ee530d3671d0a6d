"""Tells the rows that were posted before. A row that is sent again would otherwise differ by its time of arrival."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array

REMEMBERED = 100_000  # at least so many of the latest rows, and about twice that at most


class Repeats:
    """For one thread."""

    def __init__(self) -> None:
        self._newer, self._older = set[int](), set[int]()

    def are_new(self, keys: Array) -> Array:
        return np.array([key not in self._newer and key not in self._older for key in keys.tolist()], bool)

    def remember(self, keys: Array) -> None:
        if len(self._newer) >= REMEMBERED:
            self._newer, self._older = set(), self._newer
        self._newer.update(keys[-REMEMBERED:].tolist())


def row_keys(frame: pl.DataFrame) -> Array:
    """Equal for rows that differ only in `known_at` and `as_of`, and in columns that they leave empty."""
    keys = np.zeros(frame.height, np.uint64)
    for cells in (cells for cells in frame if cells.name not in ("known_at", "as_of")):
        cells = cells.cast(pl.String) if cells.name == "id" else cells
        hashes = cells.hash(hash(cells.name) % 2**64).to_numpy()
        keys += hashes * cells.is_not_null().to_numpy() if cells.has_nulls() else hashes
    return keys
