"""Counts the rows that are dropped, by reason."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

import numpy as np
import polars as pl

from roadeta.core.arrays import Array


@dataclass
class DropCounts:
    """Only rows from `since` until `until` count. Those around them are context, and another batch's to count."""

    since: float = -inf
    until: float = inf
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, reason: str, at: pl.Series, dropped: Array | pl.Series) -> None:
        """Count the rows, with times `at`, where `dropped` is true."""
        times = at.to_numpy()[np.asarray(dropped)]
        if count := np.count_nonzero((times >= self.since) & (times < self.until)):
            self.counts[reason] += int(count)


def nothing_matched(kind: str, dropped: Counter[str]) -> str:
    """The message for a source of which no row could be used."""
    reasons = [(reason.partition(": "), count) for reason, count in dropped.most_common()]
    listed = ", ".join(f"{why} ({count:,})" for (source, _, why), count in reasons if source == kind)
    return (
        f"No row of the {kind} could be used: {listed}. "
        "Check that the map covers them, that lat and lon are not swapped, and that ids are the map's own."
    )
