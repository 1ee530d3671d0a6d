"""Observation frames as drives, and as evidence of live traffic."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners
from roadeta.core.calendar import first_slot_after, slot_of
from roadeta.core.observations import attribute_column
from roadeta.core.paths import Paths
from roadeta.inference.estimator import Estimator, LiveStore
from roadeta.live.series import LiveSeries, Sightings, join_series, to_events
from roadeta.roads.timed_paths import TimedPaths, Timetable

ROWS_AT_ONCE = 200_000
# A whole trip says little about any one road, and less still if we had to guess its route.
TRIP_WEIGHT = 0.3
SPAN_SCATTER = 0.25  # the route head knows that of trips and feed rows, but not of the stretch between two fixes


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
    duration_s, planned = (frame[name].to_numpy(writable=True) for name in ("duration_s", "planned"))
    return drives._replace(
        duration_s=duration_s.astype(np.float32), planned=planned, whole=(frame["source"] == "trips").to_numpy()
    )


def live_events(frame: pl.DataFrame, estimator: Estimator, attributes: Attributes) -> LiveSeries:
    """Compare each observation with the usual. A row's part in the result depends on that row alone."""
    frame = frame.filter(pl.col("segments").list.len() > 0).sort("known_at", maintain_order=True)
    return join_series([_events(part, estimator, attributes) for part in frame.iter_slices(ROWS_AT_ONCE)])


def _events(frame: pl.DataFrame, estimator: Estimator, attributes: Attributes) -> LiveSeries:
    drives = timed_observations(frame, estimator.timetable, attributes)
    step_s = estimator.step_times(drives)
    usual_s = np.bincount(owners(drives.ptr), step_s, drives.size)
    whole, fed = drives.whole, (frame["source"] == "feed").to_numpy()
    judged, scatter = whole | fed, np.full(drives.size, SPAN_SCATTER)
    times = estimator.drive_times(drives.where(judged), LiveStore())
    usual_s[judged], scatter[judged] = (
        times.quantile(0.5),
        np.log((times.quantile(0.75) + 1) / (times.quantile(0.25) + 1)) / 2 + 0.01,
    )
    minutes = np.minimum(drives.duration_s + usual_s, 4 * usual_s + 120) / 120
    weight = np.where(fed, np.sqrt(frame["vehicles"].fill_null(1).clip(0, 100).to_numpy()), minutes)
    known_at = frame["known_at"].to_numpy()
    late_s = known_at - frame["start_at"].to_numpy() - drives.duration_s
    seen = Sightings(
        usual_s,
        scatter,
        known_at,
        late_s,
        weight * np.where(whole, TRIP_WEIGHT, 1),
        attributes.typical(drives.attributes),
    )
    return to_events(drives, step_s, seen, estimator.watch.node)
