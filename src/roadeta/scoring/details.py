"""What `--geometry` and `--explain` add to ETAs, gathered while they are answered."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.status import Status
from roadeta.inference.estimator import Trips
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.scoring.answers import Answers
from roadeta.scoring.explain import explain, in_order, part_rows
from roadeta.scoring.geometry import path_lines

NONE = np.zeros(0, np.int64)


class Details:
    """Rows are those of the table that is being scored. Each is added at most once."""

    def __init__(self, model: TrainedModel, store: LiveStore, *, geometry: bool, explained: bool) -> None:
        self.model, self.store, self.geometry, self.explained = model, store, geometry, explained
        self._lines = [(NONE, pl.Series("geometry", [], pl.Binary))]
        self._parts = [part_rows(NONE, "start", NONE, NONE)]

    def add(self, rows: Array, trips: Trips, answers: Answers) -> None:
        """A `Watch`."""
        if self.geometry:
            found = np.flatnonzero(answers.status == Status.OK)
            self._lines.append((rows[found], path_lines(trips.take(found).paths, self.model.network)))
        if self.explained and len(moving := np.flatnonzero(answers.distance_m > 0)):
            parts = explain(self.model, trips.take(moving), answers.times.mean_s[moving], self.store)
            self._parts.append(parts.with_columns(row=rows[moving].astype(np.int64)[parts["row"].to_numpy()]))
        self.add_part(rows[answers.distance_m == 0], "start", 0)

    def add_part(self, rows: Array, part: str, seconds: Array | float) -> None:
        """Seconds that no traffic changes."""
        if self.explained and len(rows):
            seconds = np.full(len(rows), seconds, float)
            self._parts.append(part_rows(rows, part, seconds, seconds))

    def lines(self, count: int) -> pl.Series:
        rows, lines = zip(*self._lines, strict=True)
        order = np.full(count, np.nan)
        order[np.concatenate(rows)] = np.arange(sum(map(len, rows)))
        return pl.concat(lines).gather(pl.Series(order, nan_to_null=True).cast(pl.UInt32))

    def parts(self, keys: list[pl.Series]) -> pl.DataFrame:
        """The `--explain` table. `keys` are the caller's own columns."""
        parts = in_order(self._parts)
        return pl.DataFrame(keys)[parts["row"]].hstack(parts.drop("row").cast({"part": pl.String}))
