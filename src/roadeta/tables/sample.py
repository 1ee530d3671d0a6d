"""A look at an input that takes seconds, however large it is."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings, Source
from roadeta.tables import formats
from roadeta.tables.header import Wanted
from roadeta.tables.kinds import KINDS
from roadeta.tables.period import period
from roadeta.tables.read import list_parts, read_chunks
from roadeta.tables.shapes import Centre

MAX_FILES = 1_000
MAX_ROWS = 10_000_000
KEPT_SHARE = 0.05  # of each chunk, beyond its first `KEPT_ROWS`
KEPT_ROWS = 20_000


@dataclass(frozen=True)
class Sample:
    """What was seen of one kind of input, between `since` and `until`."""

    kind: str
    columns: dict[str, str]  # our name for each column of the first file read, and its own
    files: int
    is_whole: bool  # every row was read
    rows: int
    rows_outside: int  # of `since` and `until`
    quarters: pl.DataFrame  # the `rows` in each quarter of an hour, with the `first` and `last` time in it
    vehicles: int
    runs: pl.DataFrame  # some of the rows, with their `time`. A vehicle's fixes stay together.
    dropped: Counter[str]
    notes: list[str]


def take_sample(source: Source, kind: str, settings: Settings, zone: str, centre: Centre | None = None) -> Sample:
    """Read up to `MAX_ROWS` rows of up to `MAX_FILES` files, the last file first. `zone` is the place's."""
    parts = list_parts(source)
    chosen = parts[:: -(len(parts) // (MAX_FILES + 1) + 1)]
    since, until = period(settings, zone)
    time = pl.col("timestamp" if kind in ("points", "feed") else "depart_at")

    quarters, runs, notes, dropped = [], [], [], Counter[str]()
    vehicles: set[str] = set()
    rows = rows_read = 0
    is_whole, set_aside = len(chosen) == len(parts), dict[str, str]()
    reading = kind, settings, settings.timezone or zone, settings.attribute
    for table in read_chunks(chosen, *reading, centre=centre, set_aside=set_aside):
        if rows_read >= MAX_ROWS:
            is_whole = False
            break
        frame = table.frame.with_columns(time=time).filter(pl.col("time").is_between(since, until, "left"))
        rows, rows_read = rows + frame.height, rows_read + table.frame.height
        by_quarter = frame.group_by(quarter=pl.col("time") // 900)
        quarters.append(by_quarter.agg(rows=pl.len(), first=pl.min("time"), last=pl.max("time")))
        if "vehicle_id" in frame:
            vehicles.update(frame["vehicle_id"].drop_nulls().unique())
        runs.append(_thin(frame, max(KEPT_ROWS // len(chosen), int(frame.height * KEPT_SHARE), 200), kind))
        dropped += table.dropped
        notes += table.notes

    wanted = Wanted.of(KINDS[kind], settings, settings.attribute)
    plain_names = {attribute_column(name): name for name in settings.attribute}
    readable = next(part for part in chosen if formats.name_of(part) not in set_aside)
    found = wanted.find(formats.header_of(readable, wanted, settings))
    return Sample(
        kind=kind,
        columns={plain_names.get(ours, ours): theirs for ours, theirs in found.items()},
        files=len(parts),
        is_whole=is_whole,
        rows=rows,
        rows_outside=rows_read - rows,
        quarters=pl.concat(quarters),
        vehicles=len(vehicles),
        runs=pl.concat(runs, how="diagonal_relaxed"),
        dropped=dropped,
        notes=notes,
    )


def _thin(frame: pl.DataFrame, rows: int, kind: str) -> pl.DataFrame:
    """About `rows` rows from all over the frame. Points are kept or left by vehicle and ten minutes."""
    step = frame.height // rows
    if step <= 1:
        return frame
    if kind != "points":
        return frame.sample(rows, seed=0)
    return frame.filter(pl.struct("vehicle_id", pl.col("time") // 600).hash() % step == 0)
