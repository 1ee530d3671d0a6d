"""What every source hands to the builder: lines with tags."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, ranges
from roadeta.roads import earth
from roadeta.roads.vehicles import Tags

SHORTEST_STEP_M = 0.01  # nodes that coincide must not make a segment of no length


class Lines(NamedTuple):
    """Row `i` of `table` runs through `points[ptr[i]:ptr[i + 1]]`."""

    table: pl.DataFrame
    ptr: Array
    points: pl.DataFrame  # node (null for a mere bend), lat, lon, and what later stages add

    def take(self, rows: Array) -> "Lines":
        ptr, points = ranges(self.ptr[rows], self.ptr[rows + 1])
        return Lines(self.table[rows], ptr, self.points[points])

    def flip(self, flipped: Array) -> "Lines":
        """Reverse the points of the lines where this mask is true."""
        line, point = owners(self.ptr), np.arange(self.ptr[-1])
        mirror = self.ptr[line] + self.ptr[line + 1] - 1 - point
        return self._replace(points=self.points[np.where(flipped[line], mirror, point)])

    def ends(self, column: str) -> tuple[Array, Array]:
        """A column of `points` at each line's first point, and at its last."""
        return self.points[column].gather(self.ptr[:-1]).to_numpy(), self.points[column][self.ptr[1:] - 1].to_numpy()

    def total(self, per_point: Array) -> Array:
        return np.add.reduceat(per_point, self.ptr[:-1])

    def measure(self) -> "Lines":
        """Add `step_m`, from each point to the next, stretched to fit the table's `length_m` where it has one."""
        lat, lon = self.points["lat"].to_numpy(), self.points["lon"].to_numpy()
        step_m = np.maximum(earth.distance_m(lat, lon, np.roll(lat, -1), np.roll(lon, -1)), SHORTEST_STEP_M)
        step_m[self.ptr[1:] - 1] = 0
        if "length_m" in self.table.columns:
            stretch = self.table["length_m"].to_numpy() / self.total(step_m)
            step_m *= np.where(np.isfinite(stretch) & (stretch > 0), stretch, 1)[owners(self.ptr)]
        return self._replace(points=self.points.with_columns(step_m=step_m))


class Restriction(NamedTuple):
    """An OSM relation of type `restriction`."""

    tags: Tags
    from_ways: list[int]
    via_nodes: list[int]
    via_ways: list[int]
    to_ways: list[int]


@dataclass
class RawMap:
    """Tags are stored once for each distinct set, so that the rules run once for each."""

    ways: Lines  # its table: way_id, name, link_id, tags (into `way_tags`); optional length_m
    way_tags: list[Tags]
    directed: bool  # each line is one direction already, and stays whole, even if our vehicle may not use it
    merge: bool  # lines may be joined where no other road meets them
    nodes: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"node": pl.Int64, "tags": pl.UInt32}))
    node_tags: list[Tags] = field(default_factory=list)
    restrictions: list[Restriction] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)


def distinct_tags(frame: pl.DataFrame, keys: Iterable[str]) -> tuple[pl.Series, list[Tags]]:
    """Number each row by the values in its tag columns, and give the tags that each number stands for."""
    columns = sorted(set(keys) & set(frame.columns))
    if not columns:
        return pl.zeros(len(frame), pl.UInt32, eager=True), [{}]
    tags = frame.select(pl.col(columns).cast(pl.String))
    distinct = tags.unique(maintain_order=True)
    numbers = tags.join(distinct.with_row_index(), columns, "left", nulls_equal=True, maintain_order="left")["index"]
    return numbers, [{key: value for key, value in row.items() if value} for row in distinct.iter_rows(named=True)]
