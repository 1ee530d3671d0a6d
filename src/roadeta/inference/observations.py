"""Observation frames as timed paths, and as live series."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.calendar import first_slot_after, slot_of
from roadeta.core.observations import attribute_column
from roadeta.core.paths import Paths
from roadeta.inference.estimator import Estimator
from roadeta.inference.traffic import known_store
from roadeta.live.store import LiveStore
from roadeta.roads.timed_paths import TimedPaths, Timetable

ROWS_AT_ONCE = 200_000


class Attributes:
    """The values that each attribute had in training, in any letter case. Value `i` has the code `i + 1`, and 0 stands
    for them all.
    """

    def __init__(self, values: dict[str, list[str]], defaults: dict[str, str | None]) -> None:
        self.values, self.defaults = values, defaults
        self._codes = {name: {v.lower(): code for code, v in enumerate(own, 1)} for name, own in values.items()}
        self.default_codes = np.array([self.code(name, value) for name, value in defaults.items()], np.int32)

    def code(self, name: str, value: str | None) -> int:
        return 0 if value is None else self._codes[name].get(value.lower(), 0)

    def encode(self, frame: pl.DataFrame) -> Array:
        """int32 [rows, attributes]: 0 where the column is missing, or a value is null or new."""
        codes = np.zeros((len(frame), len(self.values)), np.int32)
        for index, name in enumerate(self.values):
            if (column := attribute_column(name)) in frame.columns:
                cells = frame[column].to_list()  # quicker than Polars for one row, and a trifle for millions
                code = {value: self.code(name, value) for value in set(cells)}
                codes[:, index] = np.fromiter(map(code.__getitem__, cells), np.int32, len(cells))
        return codes

    def typical(self, codes: Array) -> Array:
        """Whether each row could have the default values."""
        return ((codes == self.default_codes) | (codes == 0) | (self.default_codes == 0)).all(axis=1)


def timed_observations(frame: pl.DataFrame, timetable: Timetable, attributes: Attributes) -> TimedPaths:
    """Each gets the last snapshot that precedes it and knows nothing of it."""
    start_at = frame["start_at"].to_numpy()
    snapshot = np.minimum(slot_of(start_at), first_slot_after(frame["known_at"].to_numpy()) - 1)
    drives = timetable.drives(Paths.from_frame(frame), start_at, snapshot, attributes.encode(frame))
    own = {name: frame[name].to_numpy(writable=True) for name in ("planned", "under_way", "vehicle_key")}
    duration_s, whole = frame["duration_s"].to_numpy().astype(np.float32), (frame["source"] == "trips").to_numpy()
    return drives._replace(**own, duration_s=duration_s, whole=whole)


def observed_parts(
    frame: pl.DataFrame, timetable: Timetable, attributes: Attributes
) -> Iterator[tuple[pl.DataFrame, TimedPaths, Array]]:
    """Some of the rows that have a path at a time: as a frame, as drives, and whether each is typical."""
    rows = np.flatnonzero(frame["segments"].list.len().to_numpy() > 0)
    rows = rows[np.argsort(frame["known_at"].to_numpy()[rows], kind="stable")]
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = frame[rows[start : start + ROWS_AT_ONCE]]
        drives = timed_observations(part, timetable, attributes)
        yield part, drives, attributes.typical(drives.attributes)


def live_store(frame: pl.DataFrame, estimator: Estimator, attributes: Attributes) -> LiveStore:
    """Compare each observation with the usual. A row's part in the result depends on that row alone."""
    traffic, stores = estimator.traffic, []
    for part, drives, typical in observed_parts(frame, estimator.timetable, attributes):
        stores.append(known_store(part, drives, typical, *traffic.judge(part, drives, estimator), traffic.graph.node))
    return LiveStore.joined(stores)
