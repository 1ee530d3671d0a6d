"""What one source looked like on one day, in the few figures that the data checks compare."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import Day
from roadeta.core.paths import Paths
from roadeta.roads.network import Network
from roadeta.tables.times import local

SLOTS_PER_HOUR = 2
SLOTS = 24 * SLOTS_PER_HOUR
SPEED_NOISE = 0.04  # how much a slot's log speed varies between like days, however many drive in it


class Profile(NamedTuple):
    """One source on one day."""

    rows: int
    duplicate_share: float
    matched_share: float  # of the distinct rows
    reported_kmh: float  # the mean of the points' own speed column while moving, or NaN
    counts: Array  # [SLOTS]: observations by local time of day
    log_speed: Array  # [SLOTS]: their mean log speed, relative to free flow; 0 where there are none
    log_speed_variance: float  # between single observations
    from_slot: int = 0  # on the first day of a log, the slots before this one are unknown rather than empty

    @property
    def speed_weights(self) -> Array:
        """[SLOTS]: the inverse variance of `log_speed`."""
        return self.counts / (self.log_speed_variance + self.counts * SPEED_NOISE**2 + 1e-9)


class UsualSpeeds:
    """How the log speed of some days runs through the day."""

    def __init__(self, days: Sequence[Profile]) -> None:
        weights, speeds = np.array([day.speed_weights for day in days]), np.array([day.log_speed for day in days])
        levels = np.average(speeds, axis=1, weights=weights)
        self.level = float(np.median(levels))
        self.variance = 1 / (weights.sum(axis=0) + 4)  # a slot in which nobody drove is within 0.5 or so of the level
        self.rhythm = (weights * (speeds - levels[:, None])).sum(axis=0) * self.variance
        misfit = (weights * (speeds - levels[:, None] - self.rhythm) ** 2).sum()
        freedom = np.count_nonzero(weights) - np.count_nonzero(weights.sum(axis=0))
        self.dispersion = max(misfit / max(freedom, 1), 1)  # how much more these days vary than the weights say

    def excess(self, day: Profile) -> tuple[float, float]:
        """By how much a day's log speed is above the usual at the same times of day, and its standard error."""
        weights = self._weights(day, 0)
        return float(np.average(day.log_speed - self.rhythm, weights=weights)) - self.level, weights.sum() ** -0.5

    def squared_errors(self, day: Profile, shift: int = 0) -> Array:
        """[SLOTS]: how badly a day, whatever its level, fits the rhythm moved later by so many slots."""
        weights, errors = self._weights(day, shift), day.log_speed - np.roll(self.rhythm, shift)
        return weights * (errors - np.average(errors, weights=weights)) ** 2

    def _weights(self, day: Profile, shift: int) -> Array:
        return day.speed_weights / (1 + day.speed_weights * np.roll(self.variance, shift))


def profile_of(day: Day, source: str, network: Network, zone: str) -> Profile:
    """The profile of a source that has rows on this day."""
    rows = day.counts[f"{source} read"]
    duplicates = sum(count for reason, count in day.dropped.items() if reason.startswith(f"{source}: duplicate"))
    with_speed = day.counts.get(f"{source} with speed", 0)

    seen = (day.trips() if source == "trips" else day.labels()).filter(source=source).collect()
    free_flow_s = Paths.from_frame(seen).total(network.free_flow_s)
    log_speed = np.log(np.clip(free_flow_s / np.maximum(seen["duration_s"].to_numpy(), 1e-3), 0.05, 5))
    time = local(pl.col("start_at"), zone).dt
    slot = seen.select((time.hour().cast(pl.Int32) * 60 + time.minute()) * SLOTS_PER_HOUR // 60).to_series().to_numpy()
    counts = np.bincount(slot, minlength=SLOTS)
    return Profile(
        rows=rows,
        duplicate_share=duplicates / rows,
        matched_share=day.counts[f"{source} kept"] / max(rows - duplicates, 1),
        reported_kmh=day.counts[f"{source} speed sum"] / with_speed if with_speed else np.nan,
        counts=counts,
        log_speed=np.bincount(slot, log_speed, SLOTS) / np.maximum(counts, 1),
        log_speed_variance=float(log_speed.var()) if len(log_speed) else 0.0,
    )
