"""Counts the rows that are dropped, by reason."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import SOURCE, Day
from roadeta.tables.read import Table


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


@dataclass
class Tally:
    """How many rows a command read and dropped, and what it has to say about them."""

    read: Counter[str] = field(default_factory=Counter)  # by kind
    dropped: Counter[str] = field(default_factory=Counter)  # by `kind: reason`
    notes: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by file

    def add(self, kind: str, table: Table) -> None:
        """Count a chunk as it came from the reader."""
        self.dropped.update(table.dropped)
        unusable = sum(count for reason, count in table.dropped.items() if reason.startswith(f"{kind}:"))
        self.read[kind] += table.frame.height + unusable

    def drop_days(self, days: Iterable[Day], why: str) -> None:
        """Count the rows of these days that nothing else has dropped."""
        for day in days:
            self.dropped += Counter({f"{kind}: {why}": day.counts.get(f"{kind} kept", 0) for kind in SOURCE.categories})

    def sentences(self, verb: str = "Dropped") -> list[str]:
        """One for each reason, the commonest first, and then the notes."""
        sentences = []
        for reason, count in self.dropped.most_common():
            kind, _, why = reason.partition(": ")
            total = f" of {self.read[kind]:,}" if self.read[kind] else ""
            sentences.append(f"{verb} {count:,}{total} {kind}{' rows' * kind.endswith('feed')}: {why}.")
        return [
            *sentences,
            *(f"Set aside the file {file}. {why}" for file, why in self.unreadable.items()),
            *self.notes,
        ]


def nothing_matched(kind: str, dropped: Counter[str]) -> str:
    """The message for a source of which no row could be used."""
    reasons = [(reason.partition(": "), count) for reason, count in dropped.most_common()]
    listed = ", ".join(f"{why} ({count:,})" for (source, _, why), count in reasons if source == kind)
    return (
        f"No row of the {kind} could be used: {listed}. "
        "Check that the map covers them, that lat and lon are not swapped, and that ids are the map's own."
    )
