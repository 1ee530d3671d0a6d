"""Many paths over a network's segments, in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from roadeta.core.arrays import Array, pointers, ranges, row_sums


class Paths(NamedTuple):
    """Path `i` drives `segment[ptr[i]:ptr[i + 1]]`. A path that could not be found is empty."""

    ptr: Array  # int64 [paths + 1]
    segment: Array  # int32 [steps]
    start: Array  # float32 [paths]: how far along its first segment a path starts, 0 to 1
    end: Array  # float32 [paths]: how far along its last segment it ends

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> "Paths":
        """Read the columns that `to_frame` writes."""
        lists = frame["segments"].rechunk().to_arrow()
        return cls(
            pointers(frame["segments"].list.len().fill_null(0).to_numpy()),
            lists.flatten().to_numpy(zero_copy_only=False, writable=True),
            frame["start_fraction"].to_numpy(writable=True),
            frame["end_fraction"].to_numpy(writable=True),
        )

    @classmethod
    def joined(cls, parts: Sequence["Paths"]) -> "Paths":
        """These, one after another."""
        ptrs, *columns = zip(*parts, strict=True)
        return cls(pointers(np.concatenate([ptr[1:] - ptr[:-1] for ptr in ptrs])), *map(np.concatenate, columns))

    def to_frame(self) -> pl.DataFrame:
        """One row per path: `segments`, `start_fraction` and `end_fraction`."""
        segments = pl.Series(pa.LargeListArray.from_arrays(self.ptr, self.segment))
        return pl.DataFrame({"segments": segments, "start_fraction": self.start, "end_fraction": self.end})

    def take(self, rows: Array) -> "Paths":
        """The paths with these indices."""
        ptr, steps = ranges(self.ptr[rows], self.ptr[rows + 1])
        return Paths(ptr, self.segment[steps], self.start[rows], self.end[rows])

    def fractions(self) -> Array:
        """The share of its segment that each step drives."""
        found = self.ptr[1:] > self.ptr[:-1]
        share = np.ones(len(self.segment), np.float32)
        share[self.ptr[1:][found] - 1] = self.end[found]
        share[self.ptr[:-1][found]] -= self.start[found]
        return np.maximum(share, 0)

    def owner_of(self, step: Array) -> Array:
        """The path of each of these steps."""
        return np.searchsorted(self.ptr, step, side="right") - 1

    def driven(self, step: Array) -> tuple[Array, Array]:
        """How far along its segment each of these steps starts, and ends."""
        path = self.owner_of(step)
        return self.start[path] * (step == self.ptr[path]), np.where(step + 1 == self.ptr[path + 1], self.end[path], 1)

    def total(self, per_segment: Array) -> Array:
        """Sum a per-segment quantity, such as `length_m`, over the driven part of each path."""
        return self.totals(per_segment)[0]

    def totals(self, *per_segment: Array) -> list[Array]:
        fractions = self.fractions()
        return [row_sums(values.take(self.segment) * fractions, self.ptr) for values in per_segment]
