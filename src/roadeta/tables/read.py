"""The one reader: users' files and frames in, checked Polars frames out.

Frames have our column names (see `kinds`), times as Unix seconds and speeds in km/h. Points always have a
`vehicle_id`. Kinds that are answered row by row keep every row, and have `bad_time` where a time could not be read.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings, Source
from roadeta.tables import files, formats
from roadeta.tables.convert import Converter, typed_columns
from roadeta.tables.header import Wanted
from roadeta.tables.kinds import KINDS, Type
from roadeta.tables.rows import complete, drop_unusable
from roadeta.tables.spelling import Spelling

CHUNK_ROWS = 1_000_000
LIVE_KINDS = ("trips", "feed", "points")


class Table(NamedTuple):
    """Rows that were read, and what a person should know about the reading."""

    frame: pl.DataFrame
    dropped: Counter[str]
    notes: list[str]  # each is given once per file, with the chunk in which it arose


def read_table(
    source: Source,
    kind: str,
    settings: Settings,
    zone: str = "UTC",
    attributes: Sequence[str] = (),
    *,
    allow_empty: bool = False,
) -> Table:
    """Read a source, or a list of them, whole. A source with no usable row is refused unless `allow_empty`."""
    chunks = list(read_chunks(source, kind, settings, zone, attributes, allow_empty=allow_empty))
    if len(chunks) == 1:
        return chunks[0]
    return Table(
        pl.concat([chunk.frame for chunk in chunks], how="diagonal_relaxed"),
        sum((chunk.dropped for chunk in chunks), Counter()),
        [note for chunk in chunks for note in chunk.notes],
    )


def read_chunks(
    source: Source,
    kind: str,
    settings: Settings,
    zone: str = "UTC",
    attributes: Sequence[str] = (),
    *,
    rows: int = CHUNK_ROWS,
    allow_empty: bool = False,
) -> Iterator[Table]:
    """`read_table` in order, at most `rows` rows of the input at a time. Files may differ in optional columns."""
    parts = list_parts(source)
    wanted = Wanted.of(KINDS[kind], settings, attributes)

    def every_column() -> Iterator[tuple[Type, pl.Series]]:
        for part in parts:
            for batch in formats.batches(part, wanted, settings, CHUNK_ROWS):
                yield from typed_columns(batch, wanted, _name(part)).values()

    spelling = Spelling(settings, every_column)
    said: set[str] = set()
    useless = Table(pl.DataFrame(), Counter(), [])  # what came before the first usable row
    found_rows = False
    for part, vehicle in zip(parts, _vehicles(parts), strict=True):
        converter = Converter(wanted, _name(part), zone, spelling)
        for batch in formats.batches(part, wanted, settings, rows):
            frame, notes = converter.convert(batch)
            frame = complete(frame, wanted.kind, _name(part), vehicle, settings.sample_interval_s)
            frame, dropped = (frame, Counter[str]()) if wanted.kind.keeps_rows else drop_unusable(frame, wanted.kind)
            table = Table(frame, dropped, [note for note in notes if note not in said])
            said.update(notes)
            if not found_rows:
                table = useless = Table(frame, useless.dropped + dropped, useless.notes + table.notes)
                found_rows = frame.height > 0
            if found_rows:
                yield table
    if not found_rows:
        if not allow_empty:
            raise InputError(_nothing_usable(parts, kind, useless))
        yield useless


def detect_kind(source: Source, settings: Settings, among: Sequence[str] = LIVE_KINDS) -> str:
    """Which of these kinds the source's first table is, by its columns."""
    part = list_parts(source)[0]
    candidates = [Wanted.of(KINDS[kind], settings) for kind in among]
    headers = {wanted: formats.header_of(part, wanted, settings) for wanted in candidates}
    best = max(candidates, key=lambda wanted: wanted.fit(headers[wanted]))
    found = best.require(headers[best], _name(part))
    is_timed = not found.keys().isdisjoint(("duration_s", "duration_min", "arrive_at"))
    if best.kind.name == "trips" and not is_timed and not settings.sample_interval_s and "points" in among:
        return "points"  # their geometry is a point
    return best.kind.name


def list_parts(source: Source) -> list[Any]:
    """Every file (by name, and once) and frame that a source or a list of sources stands for."""
    parts: dict[str | int, Any] = {}
    for one in source if isinstance(source, list | tuple) else [source]:
        if one is not None:
            parts |= {file: file for file in files.list_files(one)} if files.is_name(one) else {id(one): one}
    if not parts:
        raise InputError("No table was given.")
    return list(parts.values())


def _name(part: Any) -> str:
    return part if isinstance(part, str) else formats.FRAME


def _vehicles(parts: list[Any]) -> list[str]:
    """A name for the one vehicle in each part: the file's, with its folder if another file shares it."""
    stems = [PurePosixPath(part).stem if isinstance(part, str) else f"frame {n + 1}" for n, part in enumerate(parts)]
    uses = Counter(stems)
    return [stem if uses[stem] == 1 else str(part) for stem, part in zip(stems, parts, strict=True)]


def _nothing_usable(parts: list[Any], kind: str, table: Table) -> str:
    name = _name(parts[0]) + (f" (and {len(parts) - 1} more)" if len(parts) > 1 else "")
    if not table.dropped:
        return f"{name} is empty: it has no rows of {kind}."
    reasons = "; ".join(f"{count:,} with {reason.partition(': ')[2]}" for reason, count in table.dropped.most_common())
    hint = ["Are lat and lon in degrees, and not swapped?"] if "coordinates" in reasons else []
    return " ".join([f"{name} has no usable row of {kind}: {reasons}.", *table.notes[:5], *hint])
