"""The rows of live data as they were read, held by the hour in which they became known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, find_sorted
from roadeta.core.calendar import SLOTS_PER_DAY

HOUR_SLOTS = 12
RECENT_ROWS = 20_000  # so many of the rows that came last say what time it is
STRAY_SLOTS, STRAY_SHARE = 7 * SLOTS_PER_DAY, 0.05  # a few rows this far from all others have a wrong date


class _Run(NamedTuple):
    """Some of an hour's rows, in the order of their coming."""

    rows: pl.DataFrame
    hashes: Array  # ascending

    def followed_by(self, more: "_Run") -> "_Run":
        rows = pl.concat([self.rows, more.rows], how="diagonal_relaxed", rechunk=True)
        return _Run(rows, np.sort(np.append(self.hashes, more.hashes)))


class RowLog:
    """Rows of one kind, without repeats. Each has the `slot` of the first snapshot that may know it, and a `hash`.

    Each of an hour's runs is over twice as long as the next, so a few rows cost little however many are held.
    """

    def __init__(self) -> None:
        self._hours: dict[int, list[_Run]] = {}

    def add(self, rows: pl.DataFrame) -> Array:
        """Hold the rows that are new, and return their slots."""
        slot, every = rows["slot"].to_numpy(), rows["hash"].to_numpy()
        slots = [np.zeros(0, np.int64)]
        for hour, own in _by_hour(slot):
            runs, (hashes, first) = self._hours.setdefault(hour, []), np.unique(every[own], return_index=True)
            for run in runs:
                is_new = find_sorted(run.hashes, hashes) < 0
                hashes, first = hashes[is_new], first[is_new]
            if len(new := own[np.sort(first)]):
                runs.append(_Run(rows if len(new) == len(slot) else rows[new], hashes))
                slots.append(slot[new])
            while len(runs) > 1 and len(runs[-2].hashes) <= 2 * len(runs[-1].hashes):
                runs[-2:] = [runs[-2].followed_by(runs[-1])]
        return np.concatenate(slots)

    def between(self, first: int, last: int) -> pl.DataFrame:
        """The rows of these slots, both included. If there are none, it may have no columns."""
        frames = [run.rows for hour in self.counts(first, last) for run in self._hours[hour]]
        if not frames:
            return pl.DataFrame()
        rows = pl.concat(frames, how="diagonal_relaxed")
        slot = rows["slot"].to_numpy()
        return rows.filter((slot >= first) & (slot <= last)).rechunk()

    def counts(self, first: float = -np.inf, last: float = np.inf) -> dict[int, int]:
        """The number of rows in each hour that has any and meets these slots, in order."""
        hours = sorted(hour for hour in self._hours if first - HOUR_SLOTS < hour * HOUR_SLOTS <= last)
        return {hour: sum(len(run.hashes) for run in self._hours[hour]) for hour in hours}

    def forget(self, first: int, last: int) -> None:
        """The hours that lie wholly within these slots."""
        for hour in self.counts(first + HOUR_SLOTS - 1, last - HOUR_SLOTS + 1):
            del self._hours[hour]


class Present:
    """What time it is, by the rows that came last. It takes three in four of them to move it forward."""

    def __init__(self) -> None:
        self._slots = np.zeros(0, np.int32)

    def note(self, slots: Array) -> None:
        sample = slots[:: 1 + len(slots) // RECENT_ROWS]
        self._slots = np.append(self._slots, sample.astype(np.int32))[-RECENT_ROWS:]

    def has_seen(self, hour: int) -> bool:
        return bool((self._slots // HOUR_SLOTS == hour).any())

    def slot(self) -> int:
        quarter = len(self._slots) // 4
        return int(np.partition(self._slots, quarter)[quarter]) if len(self._slots) else 0


def stray_hours(counts: dict[int, int]) -> list[int]:
    """Of hours in order, with their numbers of rows: those in small groups that lie far from the rest."""
    hours, rows = np.array([*counts], np.int64), np.array([*counts.values()], np.int64)
    group = np.cumsum(np.diff(hours, prepend=hours[:1]) * HOUR_SLOTS > STRAY_SLOTS)
    return list(hours[np.bincount(group, rows)[group] < STRAY_SHARE * rows.sum()].tolist())


def _by_hour(slot: Array) -> Iterator[tuple[int, Array]]:
    hour = slot // HOUR_SLOTS
    order = np.argsort(hour, kind="stable")
    for some in np.split(order, np.flatnonzero(np.diff(hour[order])) + 1) if len(hour) else []:
        yield int(hour[some[0]]), some
