"""Finds a day whose clock is off by whole hours: its busy times and its congestion both come at the wrong time.

Evidence is twice the log likelihood ratio of a wrong clock against a right one. It has three parts: the volume through
the day, the hours that a shift empties at one end of the day, and the speeds.
"""

from collections.abc import Sequence

import numpy as np

from roadeta.checks.day_profile import SLOTS, SLOTS_PER_HOUR, Profile, UsualSpeeds
from roadeta.core.arrays import Array

ENOUGH_EVIDENCE = 25.0
VOLUME_NOISE = 0.15  # how much a slot's volume varies between like days, until those days tell more
JITTER_SLOTS = 0.3  # and how much a whole day runs early or late
OUTLIER = 20.0  # a slot counts less and less beyond this squared error, since an outage fits no clock


def clock_shift_h(day: Profile, like_days: Sequence[Profile]) -> int:
    """By how many hours a day runs later than days like it; 0 unless the evidence is clear."""
    volumes, speeds = _UsualVolumes(like_days, day.counts.mean()), UsualSpeeds(like_days)
    unshifted = _robust(speeds.squared_errors(day)).sum()
    found = {0: ENOUGH_EVIDENCE}
    for hours in (*range(-12, 0), *range(1, 13)):
        shift = hours * SLOTS_PER_HOUR
        through_day, at_end = volumes.evidence(day.counts, shift)
        shifted = _robust(speeds.squared_errors(day, shift)).sum()
        by_speed = (unshifted - shifted) / max(speeds.dispersion, shifted / SLOTS)
        total = through_day + at_end + by_speed
        # An outage at midnight, or drivers who start late, move one part. A wrong clock has none of them against it.
        if min(through_day, by_speed) > -3 - 0.2 * total:
            found[hours] = total
    return max(found, key=found.__getitem__)


class _UsualVolumes:
    """The mean and variance of each slot's `_level`, for a day with `per_slot` observations on average."""

    def __init__(self, days: Sequence[Profile], per_slot: float) -> None:
        counts = np.ma.masked_array([day.counts for day in days], [np.arange(SLOTS) < day.from_slot for day in days])
        scaled = counts / counts.mean(axis=1, keepdims=True) * per_slot
        levels = _level(np.where(scaled.mask, scaled.mean(axis=0).filled(per_slot), scaled))
        self.mean = np.median(levels, axis=0)
        errors = levels - self.mean
        prior = 1 + (_level(np.array(per_slot * (1 + VOLUME_NOISE))) - _level(np.array(per_slot))) ** 2
        self.variance = np.maximum((_smooth((errors**2).sum(axis=0)) + prior) / len(days), 1) * (1 + 1 / len(days))

        # A fleet that keeps no fixed hours moves its whole day about, which then says little about the clock.
        slope = _smooth(np.roll(self.mean, 1) - np.roll(self.mean, -1)) / 2
        information = max((slope**2 / self.variance).sum(), 1e-9)
        late_slots = (errors * slope / self.variance).sum(axis=1) / information
        self.looseness = 1 + information * ((late_slots**2).sum() + JITTER_SLOTS**2) / len(days)

    def evidence(self, counts: Array, shift: int) -> tuple[float, float]:
        """For a shift by so many slots: from the volume through the day, and from the end that the shift uncovers."""
        level = _level(counts)
        right = _robust((level - self.mean) ** 2 / self.variance)
        wrong = _robust((level - np.roll(self.mean, shift)) ** 2 / np.roll(self.variance, shift))
        end = np.arange(SLOTS) < shift if shift > 0 else np.arange(SLOTS) >= SLOTS + shift
        dispersion = max(wrong[~end].mean(), 1)
        through_day = (right - wrong)[~end].sum()
        # That end is empty on the first day of a wrong clock, and filled from the neighbouring day after that.
        at_end = right[end].sum() - min(wrong[end].sum(), _robust(level[end] ** 2).sum())
        return through_day / (max(dispersion, self.looseness) if through_day > 0 else dispersion), at_end / dispersion


def _level(counts: Array) -> Array:
    """A scale on which counts vary by about 1: a square root for small ones, and steps of 5% for large ones."""
    return 40 * np.arcsinh(np.sqrt(counts) / 20)


def _robust(squared_errors: Array) -> Array:
    return OUTLIER * np.log1p(squared_errors / OUTLIER)


def _smooth(values: Array) -> Array:
    return (np.roll(values, 1) + values + np.roll(values, -1)) / 3
