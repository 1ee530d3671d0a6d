"""The one reader: users' files and frames in, checked Polars frames out.

Frames have our column names (see `kinds`), times as Unix seconds and speeds in km/h. Points always have a
`vehicle_id`. Kinds that are answered row by row keep every row, and have `bad_time` where a time could not be read.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings, Source
from roadeta.tables import files
from roadeta.tables.convert import Converter, typed_columns
from roadeta.tables.formats import batches, header_of, name_of
from roadeta.tables.header import Wanted
from roadeta.tables.kinds import KINDS, Type
from roadeta.tables.rows import as_closures, complete, drop_unusable, feed_known_at
from roadeta.tables.shapes import Centre
from roadeta.tables.spelling import DoubtError, Spelling

CHUNK_ROWS = 1_000_000
LIVE_KINDS = ("trips", "feed", "points")
_LOGS = (*LIVE_KINDS, "stops")  # unlike questions, maps and closures, they can do without a file


class Table(NamedTuple):
    """Rows that were read, and what a person should know about the reading."""

    frame: pl.DataFrame
    dropped: Counter[str]
    notes: list[str]  # each is given once, with the chunk in which it arose


def read_table(
    source: Source, kind: str, settings: Settings, zone: str = "UTC", attributes: Sequence[str] = (), **options: Any
) -> Table:
    """Read a source, or a list of them, whole. The options are those of `read_chunks`."""
    chunks = list(read_chunks(source, kind, settings, zone, attributes, **options))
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
    centre: Centre | None = None,
    set_aside: dict[str, str] | None = None,
) -> Iterator[Table]:
    """The source in order, at most `rows` rows of it at a time. Files may differ in optional columns.

    A source with no usable row is refused unless `allow_empty`. The map's `centre` settles the scale and order of
    coordinates. Among logs, a file that cannot be read is noted, and entered in `set_aside` with the cause.
    """
    parts, set_aside = list_parts(source), {} if set_aside is None else set_aside
    wanted = Wanted.of(KINDS[kind], settings, attributes)
    spelling = Spelling(settings, lambda: _every_column(parts, wanted, settings))
    dropped, notes, done = Counter[str](), dict[str, str](), 0

    def frames(part: Any, vehicle: str) -> Iterator[pl.DataFrame]:
        name, frame = name_of(part), None
        converter = Converter(wanted, name, zone, spelling, centre, notes)
        try:
            for batch in batches(part, wanted, settings, rows):
                frame = complete(converter.convert(batch), wanted.kind, name, vehicle, settings.sample_interval_s)
                frame = as_closures(frame, name, done) if kind == "closures" else frame
                yield frame if wanted.kind.keeps_rows else drop_unusable(frame, wanted.kind, dropped)
        except InputError as error:
            if kind not in _LOGS or len(parts) == 1 or not files.is_name(part) or isinstance(error, DoubtError):
                raise
            set_aside[name] = f"{error}{'' if frame is None else ' Any rows before that were read.'}"
        if frame is None and kind == "closures" and files.is_name(part) and files.ending(part) not in files.JSON:
            raise InputError(f"{name} is empty, as after a failed export. With no closures, it still needs a header.")
        if frame is None or name in set_aside:
            notes[name] = f"Set aside the file {name}. {set_aside.setdefault(name, f'{name} is empty.')}"

    last, said, found = None, 0, chain.from_iterable(map(frames, parts, vehicle_names(parts)))
    for last in _with_known_at(found) if kind == "feed" else found:
        if last.height:
            yield Table(last, dropped.copy(), list(islice(notes.values(), said, None)))
            said, done = len(notes), done + last.height
            dropped.clear()
    if not done and kind == "closures":
        yield Table(as_closures(pl.DataFrame(), "", 0), Counter(), [])
    elif last is None:
        raise InputError(max(set_aside.values(), key=len))
    elif not done and not allow_empty:
        raise InputError(_nothing_usable(parts, kind, dropped, list(notes.values())))
    elif not done or ((dropped or len(notes) > said) and not wanted.kind.keeps_rows):
        yield Table(last.clear(), dropped, list(notes.values())[said:])


def _every_column(parts: list[Any], wanted: Wanted, settings: Settings) -> Iterator[tuple[Type, pl.Series]]:
    for part in parts:
        with suppress(InputError):  # it is reported when the file's turn comes
            for batch in batches(part, wanted, settings, CHUNK_ROWS):
                yield from typed_columns(batch, wanted, name_of(part)).values()


def _with_known_at(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """A feed's interval shows only across rows, which may be in many files."""
    first, rows = [], 0
    while rows < CHUNK_ROWS and (frame := next(frames, None)) is not None:
        first.append(frame)
        rows += frame.height
    known_at = feed_known_at(first) if rows else []
    return (frame.with_columns(known_at) if known_at else frame for frame in chain(first, frames))


def detect_kind(source: Source, settings: Settings, among: Sequence[str] = LIVE_KINDS, default: str = "") -> str:
    """Which of these kinds the source's first readable table is, by its columns. With none, `default` if given."""
    candidates, errors = [Wanted.of(KINDS[kind], settings) for kind in among], []
    for part in list_parts(source):
        try:
            header = header_of(part, candidates[0]._replace(others=tuple(KINDS[kind] for kind in among)), settings)
            best = max(candidates, key=lambda wanted: wanted.fit(header))
            is_timed = best.require(header, name_of(part)).keys() & {"duration_s", "duration_min", "arrive_at"}
        except InputError as error:
            errors.append(error)
            continue
        has_fixes = best.kind.name == "trips" and not is_timed and not settings.sample_interval_s and "points" in among
        return "points" if has_fixes else best.kind.name  # their geometry is a point, or has its own times
    if default:
        return default
    raise errors[0]


def list_parts(source: Source) -> list[Any]:
    """Every file (by name, and once) and frame that a source or a list of sources stands for."""
    parts: dict[str | int, Any] = {}
    for one in source if isinstance(source, list | tuple) else [source]:
        if one is not None:
            parts |= {file: file for file in files.list_files(one)} if files.is_name(one) else {id(one): one}
    if not parts:
        raise InputError("No table was given.")
    return list(parts.values())


def vehicle_names(parts: list[Any]) -> list[str]:
    """A name for the one vehicle in each part: the file's, with its folder if another file shares it."""
    stems = [PurePosixPath(part).stem if isinstance(part, str) else f"frame {n + 1}" for n, part in enumerate(parts)]
    uses = Counter(stems)
    return [stem if uses[stem] == 1 else str(part) for stem, part in zip(stems, parts, strict=True)]


def _nothing_usable(parts: list[Any], kind: str, dropped: Counter[str], notes: list[str]) -> str:
    name = name_of(parts[0]) + (f" (and {len(parts) - 1} more)" if len(parts) > 1 else "")
    if not dropped:
        return " ".join([f"{name} is empty: it has no rows of {kind}.", *notes[:5]])
    reasons = "; ".join(f"{count:,} with {reason.partition(': ')[2]}" for reason, count in dropped.most_common())
    hint = ["Are lat and lon in degrees, and not swapped?"] if "coordinates" in reasons else []
    return " ".join([f"{name} has no usable row of {kind}: {reasons}.", *notes[:5], *hint])
