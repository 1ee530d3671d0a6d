"""Reads delimited text and JSON, compressed or not, a block at a time."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import polars as pl

from roadeta.core.errors import InputError
from roadeta.tables.header import Wanted
from roadeta.tables.limits import MAX_CELL_CHARS, MAX_COLUMNS, MAX_TITLE_ROWS

BLOCK_CHARS = 8_000_000
SEPARATORS = ",;\t| "
_UNDECODED = "\ufffd"
_HEAD_CHARS = 131_000  # within what the csv module takes as one field


class Header(NamedTuple):
    """Where the names of a table's columns are."""

    fit: tuple[bool, int]
    names: list[str]
    data_row: int  # the first row below them


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> Header:
    """The row that best names the wanted columns, below any titles; or else the names in the `columns` setting."""
    rows = [[cell.strip() for cell in row] for row in rows[: MAX_TITLE_ROWS + 1]]
    best = Header((False, -1), [], 0)
    for number, row in enumerate(rows):
        if any(map(_is_word, row)) or (any(row) and not best.names):
            best = max(best, Header(wanted.fit(row), list(row), number + 1), key=lambda header: header.fit)
        if best.fit[0]:
            return best
    width = len(wanted.positions)
    for number, row in enumerate(rows):
        if width and len(row) >= width and any(row[:width]) and not any(row[width:]):
            # Every row of data has a number in it, so a row of words alone is a header that the setting replaces.
            return Header(
                wanted.fit(wanted.positions), list(wanted.positions), number + all(map(_is_word, row[:width]))
            )
    return best


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell[:2]))


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """The file's text. Bytes that do not fit the encoding become U+FFFD, which matters only in columns that we use."""
    with ExitStack() as stack:
        stream = io.BufferedReader(stack.enter_context(_open_bytes(path, stack)))
        if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        elif stream.peek(3).startswith(codecs.BOM_UTF8):
            encoding = "utf-8-sig"
        yield io.TextIOWrapper(stream, encoding, errors="replace")


def _open_bytes(path: Path, stack: ExitStack) -> Any:
    match path.suffix.lower():
        case ".gz":
            return gzip.open(path)
        case ".bz2":
            return bz2.open(path)
        case ".xz":
            return lzma.open(path)
        case ".zst":
            import pyarrow as pa

            return pa.input_stream(path, compression="zstd")
        case ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(members) != 1:
                raise InputError(f"{path} holds {len(members)} files. Unzip it, and name the folder.")
            return archive.open(members[0])
        case _:
            return path.open("rb")


def delimited_header(path: Path, wanted: Wanted, encoding: str) -> tuple[Header, str, int]:
    """A delimited file's header, its separator, and how many lines come before the data."""
    with open_text(path, encoding) as text:
        lines = list(islice(io.StringIO(text.read(_HEAD_CHARS)), MAX_TITLE_ROWS + 1))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    if "\0" in lines[0]:
        raise InputError(f"{path} is not text in {encoding}. Give it the ending of its format, or set `encoding`.")
    readings = []
    for separator in [separator for separator in SEPARATORS if any(separator in line for line in lines)] or ",":
        reader = csv.reader(
            _squeeze(lines) if separator == " " else lines,
            delimiter=separator,
            skipinitialspace=True,
        )
        rows, line_numbers = [], [0]
        for row in reader:
            rows.append(row)
            line_numbers.append(reader.line_num)
        header = find_header(rows, wanted)
        readings.append((header, separator, line_numbers[header.data_row]))
    best = max(
        readings,
        key=lambda reading: (reading[0].fit, reading[1] != " " and len(reading[0].names) > 1, len(reading[0].names)),
    )
    if len(best[0].names) > MAX_COLUMNS:
        raise InputError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}.")
    return best


def read_delimited(path: Path, wanted: Wanted, encoding: str) -> Iterator[pl.DataFrame]:
    """The wanted columns as text, under the file's names. Rows with nothing in them are left out."""
    header, separator, skipped = delimited_header(path, wanted, encoding)
    found = wanted.require(header.names, str(path))
    places = {name: str(header.names.index(name)) for name in found.values()}
    # One column more than the header has catches rows whose cells have slipped to the right. They keep only their id.
    schema = dict.fromkeys(map(str, range(len(header.names) + 1)), pl.String)
    yield pl.DataFrame(schema=dict.fromkeys(places, pl.String))
    with open_text(path, encoding) as text:
        for _ in range(skipped):
            text.readline()
        for block in _blocks(text, path, quoted=True):
            frame = _split(block, separator, schema, path)
            slipped = frame.to_series(-1).str.contains(r"\S").fill_null(False)
            if frame.height > 1 and slipped.all():
                raise InputError(f"The rows of {path} have more cells than its header. Is a {separator!r} unquoted?")
            frame = frame.select(pl.col(place).alias(name) for name, place in places.items())
            if slipped.any():
                lost = [cells for cells in frame if cells.name != found.get("id")]
                frame = frame.with_columns(cells.set(slipped, None) for cells in lost)
            yield _decoded(trimmed(frame), block, path)


def _split(block: str, separator: str, schema: Mapping[str, Any], path: Path) -> pl.DataFrame:
    if separator == " ":
        block = "\n".join(_squeeze(block.split("\n")))
    elif f'{separator} "' in block:
        block = re.sub(rf'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", block)
    lines = f"{separator.join(schema)}\n{block}".encode()
    try:
        return without_empty_rows(pl.read_csv(lines, separator=separator, schema=schema, truncate_ragged_lines=True))
    except pl.exceptions.ComputeError as error:
        raise _stray_quote(path) from error


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """Without the spaces around cells. What is then empty is null."""
    return cells.select(pl.all().str.strip_chars()).select(pl.when(pl.all() != "").then(pl.all()).name.keep())


def without_empty_rows(cells: pl.DataFrame) -> pl.DataFrame:
    filled = pl.all().str.contains(r"\S")
    if cells.is_empty() or cells.to_series().str.contains(r"\S").all(ignore_nulls=False):
        return cells
    return cells.filter(pl.any_horizontal(filled))


def _stray_quote(path: Path) -> InputError:
    return InputError(f'{path} has a stray quote ("). Put the cell that holds it in quotes, and double it.')


def _decoded(frame: pl.DataFrame, block: str, path: Path) -> pl.DataFrame:
    if _UNDECODED in block:
        for cells in frame.select(pl.selectors.string()):
            if cells.str.contains(_UNDECODED).any():
                raise InputError(
                    f"{path}, column {cells.name!r}: the text is in another encoding. "
                    "Save it as UTF-8, or name the encoding, such as --set encoding=cp1252."
                )
    return frame


def json_schema(path: Path, encoding: str) -> pl.Schema:
    """Every key in a JSON file of records, with a type that holds all its values."""
    shapes = [
        pl.read_ndjson(block.encode(), infer_schema_length=None).clear() for block in _json_blocks(path, encoding)
    ]
    if not shapes:
        raise InputError(f"{path} is empty.")
    return pl.concat(shapes, how="diagonal_relaxed").schema


def read_json(path: Path, wanted: Wanted, encoding: str) -> Iterator[pl.DataFrame]:
    """The wanted keys of JSON Lines, or of one JSON list of records."""
    schema = json_schema(path, encoding)
    used = {name: schema[name] for name in wanted.require(schema.names(), str(path)).values()}
    for block in _json_blocks(path, encoding):
        yield _decoded(pl.read_ndjson(block.encode(), schema=used), block, path)


def _json_blocks(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as text:
        for number, block in enumerate(_blocks(text, path, quoted=False)):
            if number == 0 and block.lstrip().startswith("["):
                yield pl.read_json(_strict_json(block + text.read()).encode(), infer_schema_length=None).write_ndjson()
            elif block.strip():
                yield _strict_json(block)


def _strict_json(block: str) -> str:
    """Python writes `NaN` and `Infinity`, which JSON does not have."""
    if "NaN" not in block and "Infinity" not in block:
        return block
    return re.sub(r'("(?:[^"\\]|\\.)*+")|NaN|-?Infinity', lambda found: found[1] or "null", block)


def _blocks(text: IO[str], path: Path, *, quoted: bool) -> Iterator[str]:
    """Whole rows. In `quoted` text, a line break between quotes does not end a row."""
    while block := text.read(BLOCK_CHARS):
        parts, quotes, extra = [block], block.count('"'), 0
        while (not parts[-1].endswith("\n") or (quoted and quotes % 2)) and (line := text.readline(MAX_CELL_CHARS)):
            parts.append(line)
            quotes += line.count('"')
            extra += len(line)
            if extra >= MAX_CELL_CHARS:
                raise InputError(
                    f"{path} has a row longer than the limit of {MAX_CELL_CHARS:,} characters, "
                    'or a quote (") that is never closed.'
                )
        if quoted and quotes % 2:
            raise _stray_quote(path)
        yield "".join(parts)


def _squeeze(lines: list[str]) -> Iterator[str]:
    """Columns that are lined up with spaces have several between them."""
    return (" ".join(line.split()) for line in lines)
