"""The checks that need no matching, made on rows as they are read: stray dates, and a constant offset."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import polars.selectors as cs

from roadeta.checks.offset import offset_problem, positions_of
from roadeta.checks.strays import stray_dates
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.matching.drop_counts import Tally
from roadeta.matching.observe import TIME_COLUMN
from roadeta.roads.network import Network
from roadeta.tables.period import period
from roadeta.tables.times import local

SAMPLED_ROWS = 10_000  # of each source, for their positions
STRAY = "a stray date"


def local_day(kind: str, zone: str) -> pl.Expr:
    return local(pl.col(TIME_COLUMN[kind]).floor(), zone).dt.date().alias("day")


@dataclass
class Screen:
    """`add` every chunk, and then ask for the `verdict`. Memory grows with days times vehicles, not with rows."""

    network: Network
    settings: Settings
    zone: str
    _counts: list[pl.DataFrame] = field(default_factory=list)
    _positions: dict[str, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))

    def add(self, kind: str, rows: pl.DataFrame) -> None:
        """The rows have their `local_day`."""
        if rows.is_empty():
            return
        clocks = cs.expand_selector(rows, cs.by_name("vehicle_id", "link_id", "from_node", require_all=False))
        clock = pl.col(clocks[0]).cast(pl.String) if clocks else pl.lit(None, pl.String)
        counts = rows.group_by("day", *clocks[:1]).len()
        self._counts.append(counts.select("day", "len", clock=clock, kind=pl.lit(kind)))
        sample = positions_of(rows.sample(min(rows.height, SAMPLED_ROWS), seed=0))
        self._positions[kind].append(sample)
        if sum(map(len, self._positions[kind])) > 4 * SAMPLED_ROWS:
            self._positions[kind] = [pl.concat(self._positions[kind]).sample(2 * SAMPLED_ROWS, seed=0)]

    def verdict(self, tally: Tally) -> set[date]:
        """The stray dates, whose rows are counted as dropped. A constant offset raises `InputError`."""
        for kind, positions in self._positions.items():
            if problem := offset_problem(pl.concat(positions), self.network, self.settings.matching):
                raise InputError(f"{kind}: {problem}")
        if not self._counts:
            return set()
        daily = pl.concat(self._counts).group_by("kind", "day")
        counts = daily.agg(rows=pl.sum("len"), clocks=pl.col("clock").drop_nulls().n_unique())
        today, last = (
            datetime.fromtimestamp(at, ZoneInfo(self.zone)).date()
            for at in (time.time(), min(time.time(), period(self.settings, self.zone)[1]))
        )
        # However thin, the days just before the run are how a log resumes after an outage.
        strays = stray_dates(counts, today, [last, last - timedelta(days=1), *self.settings.nightly.accept])
        for kind, rows in counts.filter(pl.col("day").is_in(list(strays))).select("kind", "rows").iter_rows():
            tally.dropped[f"{kind}: {STRAY}"] += rows
        if strays:
            dates = f"{min(strays)}" if len(strays) == 1 else f"{len(strays):,} from {min(strays)} to {max(strays)}"
            tally.notes.append(
                f"Stray dates, as from a wrong clock: {dates}. If one is real, add it to nightly.accept."
            )
        return strays
