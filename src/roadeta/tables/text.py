"""Reads text, compressed or not, a block at a time, and delimited text as tables."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.tables.header import Opened, Wanted, find_header
from roadeta.tables.limits import MAX_CELL_CHARS, MAX_TITLE_ROWS, MAX_WHOLE_BYTES

BLOCK_CHARS = 8_000_000
FORMULA = r"'*[-=+@\t\r]"  # how a cell starts if a spreadsheet would run it, or if it looks protected from that
_HEAD_CHARS = 131_000

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))


def open_bytes(path: Path) -> Any:
    """The file's bytes, decompressed."""
    ending = path.suffix.lower()
    if ending == ".zst":
        import pyarrow as pa

        return io.BufferedReader(pa.input_stream(path, compression="zstd"))
    if ending == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(members) != 1:
                raise InputError(f"{path} holds {len(members)} files. Unzip it, and name the folder.")
            return archive.open(members[0])
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    return openers.get(ending, open)(path, "rb")


def open_text(path: Path, encoding: str) -> IO[str]:
    """Bytes that do not fit the encoding become U+FFFD, which matters only in columns that we use."""
    stream = open_bytes(path)
    marked = json.detect_encoding(stream.peek(4))
    return io.TextIOWrapper(stream, encoding if marked == "utf-8" else marked, errors="replace")


def whole(stream: IO[Any], path: Path) -> Any:
    """All of a file that cannot be read in parts."""
    parts = [stream.read(BLOCK_CHARS)]
    while part := stream.read(BLOCK_CHARS):
        if len(parts) * BLOCK_CHARS >= MAX_WHOLE_BYTES:
            raise InputError(f"{path} holds over {MAX_WHOLE_BYTES:,} bytes, the limit. Save it as CSV or Parquet.")
        parts.append(part)
    return parts[0][:0].join(parts)


def open_delimited(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    """The separator is the one under which a row names the wanted columns. Every cell is read as text."""
    with open_text(path, settings.encoding) as text:
        head = text.read(_HEAD_CHARS)
    lines = list(islice(io.StringIO(head), MAX_TITLE_ROWS + 1))
    if "\0" in "".join(lines[:1]):
        raise InputError(f"{path} is not text in {settings.encoding}. Give it its format's ending, or set `encoding`.")
    readings = []
    for separator in [separator for separator in ",;\t| " if separator in head] or ",":
        reader = csv.reader(_squeezed(lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in reader]
        header, data_row = find_header([row for row, _ in rows], wanted)
        rank = wanted.fit(header)[0], separator != " " and len(header) > 1, wanted.fit(header), len(header)
        readings.append((rank, header, separator, rows[data_row - 1][1] if data_row else 0))
        if all(rank[:2]):
            break
    _, header, separator, skipped = max(readings, key=lambda reading: reading[0])

    def read(columns: list[str]) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        with open_text(path, settings.encoding) as text:
            list(islice(text, skipped))
            for block in blocks(text, path):
                # One column more than the header has catches rows whose cells have slipped. They keep only their id.
                cells = without_empty_rows(_split(block, text, separator, len(header) + 1))
                frame, extra = named(cells, header, columns), cells.to_series(-1)
                if extra.count() and (slipped := extra.str.contains(r"\S").fill_null(False)).any():
                    if frame.height > 1 and slipped.all():
                        raise InputError(f"The rows of {path} have more cells than its header. Quote {separator!r}.")
                    lost = frame.drop(wanted.find(header).get("id", []))
                    frame = frame.with_columns(column.set(slipped, None) for column in lost)
                if "'" in block:
                    frame = frame.select(pl.all().str.replace(f"^'({FORMULA})", "$1"))
                yield decoded(frame, block, path)

    return Opened(header, read)


def named(cells: pl.DataFrame, header: list[str], columns: list[str]) -> pl.DataFrame:
    """These columns of a grid of text, without the spaces around cells. What is then empty is null."""
    trimmed = {name: pl.nth(header.index(name)).str.strip_chars() for name in columns}
    return cells.select(pl.when(cell != "").then(cell).alias(name) for name, cell in trimmed.items())


def without_empty_rows(cells: pl.DataFrame) -> pl.DataFrame:
    if cells.is_empty() or cells.to_series().str.contains(r"\S").all(ignore_nulls=False):
        return cells
    return cells.filter(pl.any_horizontal(pl.all().str.contains(r"\S")))


def _split(block: str, rest: IO[str], separator: str, width: int) -> pl.DataFrame:
    """Polars reads strict CSV. The csv module also takes `12" pipe`, and follows a quoted cell into the `rest`."""
    schema = dict.fromkeys(map(str, range(width)), pl.String)

    def parse(rows: str) -> pl.DataFrame:
        rows = f"{separator.join(schema)}\n{rows}"
        return pl.read_csv(rows.encode(), separator=separator, schema=schema, truncate_ragged_lines=True)

    block = "".join(_squeezed(block.split("\n"))) if separator == " " else block
    if '"' not in block or not (block.count('"') % 2 or (separator != " " and f'{separator} "' in block)):
        try:
            return parse(block)
        except pl.exceptions.ComputeError:
            pass
    lines, strict = list(io.StringIO(block)), io.StringIO()
    reader = csv.reader(chain(lines, rest), delimiter=separator, skipinitialspace=True, strict=True)
    writer = csv.writer(strict, delimiter=separator)
    while (start := reader.line_num) < len(lines):
        try:
            writer.writerow(next(reader))
        except csv.Error:
            if reader.line_num > start + 1:  # it could hide whole rows
                raise ValueError(f'a quote (") is never closed in the row {lines[start][:80]!r}') from None
            writer.writerows(csv.reader([lines[start].rstrip("\n")], delimiter=separator, skipinitialspace=True))
    return parse(strict.getvalue())


def decoded(frame: pl.DataFrame, block: str, path: Path) -> pl.DataFrame:
    for cells in frame.select(pl.selectors.string()) if "\ufffd" in block else ():
        if cells.str.contains("\ufffd").any():
            raise InputError(
                f"{path}, column {cells.name!r}: the text is in another encoding. "
                "Save it as UTF-8, or name the encoding, such as --set encoding=cp1252."
            )
    return frame


def blocks(text: IO[str], path: Path) -> Iterator[str]:
    """Whole lines."""
    while block := text.read(BLOCK_CHARS):
        if len(rest := text.readline(MAX_CELL_CHARS)) == MAX_CELL_CHARS:
            raise InputError(f"{path} has a row longer than the limit of {MAX_CELL_CHARS:,} characters.")
        yield block + rest


def _squeezed(lines: list[str]) -> Iterator[str]:
    """Columns that are lined up with spaces have several between them."""
    return (" ".join(line.split()) + "\n" for line in lines)
