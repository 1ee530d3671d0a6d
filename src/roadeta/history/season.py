"""Seasons and trend: a Gaussian process over the days' levels, a level being how much slower than usual a day ran.

Its kernel is a sum, as in a structural time series: a trend, a drift, a smooth year, the same week of last year, and
noise. The size of each is fitted by marginal likelihood, so a log that shows none gets none.
"""

from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import KINDS, MOMENT_HOUR, SLOTS_PER_DAY

FEWEST_DAYS = 56  # from the first to the last. In less, a season cannot be told from a few bad days
MOST_DAYS = 1500
YEAR_DAYS, WEEKS_DAYS = 365.25, 364  # the second keeps the weekday, as Thanksgiving does
TREND_DAYS = 365  # past the data, the trend flattens within about this long
TABLE_DAYS = 4 * WEEKS_DAYS  # are worked out past the data. Later ones repeat the last year of them
# Prior deviations, in logs of time: of a year's trend, the drift, the smooth year, the same week, and a day's own.
PRIOR = np.array([0.04, 0.015, 0.02, 0.01, 0.03])
DRIFT_DAYS, SMOOTH_DAYS, WEEK_DAYS = 60, 25, 3
TRIP_DEVIATION = 0.3
HOURS = 48


class Season(NamedTuple):
    start: Array  # int64 scalar: the slot at which day 0 begins
    log_factor: Array  # float32 [days]
    sensitivity: Array  # float32 [HOURS]: how much of that shows in each hour. Empty streets have no season
    # What it was fitted on, for a warm start on a shorter window to build on
    level: Array  # [days with data]
    day: Array
    rows: Array

    @classmethod
    def none(cls) -> "Season":
        no_days = np.zeros(0, np.int64)
        return cls(np.array(0), np.zeros(1, np.float32), np.ones(HOURS, np.float32), np.zeros(0), no_days, no_days)

    def factor(self, slots: Array, moments: Array) -> Array:
        """float32: on the usual seconds in each slot."""
        if len(self.log_factor) == 1:
            return np.ones(len(slots), np.float32)
        day, days = np.maximum(slots - self.start, 0) // SLOTS_PER_DAY, len(self.log_factor)
        day = np.where(day < days, day, days - WEEKS_DAYS + (day - days) % WEEKS_DAYS)
        return np.exp(self.log_factor[day] * self.sensitivity[MOMENT_HOUR[moments]])


def fit_season(slots: Array, moments: Array, surprise: Array, earlier: Season) -> Season:
    """From each drive's log of observed over usual time. The `earlier` one lends the levels of days before these."""
    first = slots.argmin()
    start = earlier.start if len(earlier.day) else slots[first] - moments[first] % SLOTS_PER_DAY
    kind, hour = moments // SLOTS_PER_DAY % KINDS, MOMENT_HOUR[moments]
    surprise = surprise - _means(kind.astype(int) * HOURS + hour, surprise)[kind.astype(int) * HOURS + hour]
    day, which, rows = np.unique((slots - start) // SLOTS_PER_DAY, return_inverse=True, return_counts=True)
    own, level = day, _means(which, surprise)
    _, mine, theirs = np.intersect1d(day, earlier.day, return_indices=True)
    if len(mine):
        before = earlier.day < day[0]
        shift = np.average(level[mine] - earlier.level[theirs], weights=rows[mine])
        parts = (earlier.level + shift, level), (earlier.day, day), (earlier.rows, rows)
        level, day, rows = (np.append(old[before], new) for old, new in parts)
    level, day, rows = (values[-MOST_DAYS:] for values in (level, day, rows))
    start, own, day = np.array(start + day[0] * SLOTS_PER_DAY), own - day[0], day - day[0]
    if day[-1] < FEWEST_DAYS:
        return Season.none()._replace(start=start, level=level, day=day, rows=rows)

    log_factor = _predict(day, level, rows)
    today = log_factor[np.maximum(own, 0)][which]
    log_factor, today = log_factor - today.mean(), today - today.mean()
    # A ridge regression for each hour, towards 1.
    strength = (TRIP_DEVIATION / 0.3) ** 2 + np.sum(today**2) / HOURS / 4
    slope = (np.bincount(hour, today * surprise, HOURS) + strength) / (np.bincount(hour, today**2, HOURS) + strength)
    slope = (slope / np.average(slope[hour], weights=today**2 + 1e-12)).clip(0, 2)
    return Season(start, log_factor.astype(np.float32), slope.astype(np.float32), level, day, rows)


def _means(group: Array, values: Array) -> Array:
    return np.bincount(group, values) / np.maximum(np.bincount(group), 1)


def _predict(day: Array, level: Array, rows: Array) -> Array:
    """The posterior mean of every day from the first until TABLE_DAYS after the last."""
    from scipy.linalg import cho_factor, cho_solve
    from scipy.optimize import minimize

    # A blizzard is no season, so a day may stray from its month by only so much.
    month = np.array([np.median(level[np.abs(day - each) <= 15]) for each in day])
    most = 3 * 1.48 * np.median(np.abs(level - month)) + 1e-3
    level = level.clip(month - most, month + most)
    kernels = np.concatenate([_kernels(day, day), np.eye(len(day))[None]])
    known = np.diag(TRIP_DEVIATION**2 / rows) + 0.1**2

    def solve(log_size: Array) -> tuple[Array, tuple[Array, bool]]:
        variance = (PRIOR * np.exp(log_size)) ** 2
        return variance, cho_factor(known + np.tensordot(variance, kernels, 1))

    def loss(log_size: Array) -> tuple[float, Array]:
        variance, factor = solve(log_size)
        weights = cho_solve(factor, level)
        slopes = np.tensordot(kernels, cho_solve(factor, np.eye(len(day))) - np.outer(weights, weights))
        value = weights @ level / 2 + np.log(np.diag(factor[0])).sum() + log_size @ log_size
        return value, variance * slopes + 2 * log_size

    variance, factor = solve(minimize(loss, np.zeros(len(PRIOR)), jac=True, method="L-BFGS-B", tol=1e-4).x)
    return np.tensordot(variance[:-1], _kernels(np.arange(day[-1] + 1 + TABLE_DAYS), day), 1) @ cho_solve(factor, level)


def _kernels(asked: Array, day: Array) -> Array:
    """[kernels, asked, days with data]"""
    years = [(np.minimum(each, day[-1]) + _flattened(each - day[-1]) - day.mean()) / YEAR_DAYS for each in (asked, day)]
    lag = np.arange(asked[-1] + day[-1] + 1)

    def periodic(period: float, width: float) -> Array:
        return np.exp(-0.5 * (np.sin(np.pi * lag / period) * period / np.pi / width) ** 2)

    by_lag = np.stack([np.exp(-lag / DRIFT_DAYS), periodic(YEAR_DAYS, SMOOTH_DAYS), periodic(WEEKS_DAYS, WEEK_DAYS)])
    return np.concatenate([np.outer(*years)[None], by_lag[:, np.abs(asked[:, None] - day)]])


def _flattened(days_past: Array) -> Array:
    return TREND_DAYS * np.tanh(np.maximum(days_past, 0) / TREND_DAYS)
