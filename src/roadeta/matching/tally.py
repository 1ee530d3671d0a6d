"""Counts the rows that are dropped, by reason."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

import numpy as np
import polars as pl

from roadeta.core.arrays import Array


@dataclass
class Tally:
    """Only rows from `since` until `until` count. Those around them are context, and another batch's to count."""

    since: float = -inf
    until: float = inf
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, reason: str, at: pl.Series, dropped: Array | pl.Series) -> None:
        """Count the rows, with times `at`, where `dropped` is true."""
        times = at.to_numpy()[np.asarray(dropped)]
        if count := np.count_nonzero((times >= self.since) & (times < self.until)):
            self.counts[reason] += int(count)
