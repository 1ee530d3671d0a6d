"""Reads delimited text and JSON, compressed or not, a block at a time."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa
from pydantic_core import from_json, to_json

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.tables.header import PARENT, Opened, Wanted, choose, find_header
from roadeta.tables.limits import MAX_CELL_CHARS, MAX_TITLE_ROWS, MAX_WHOLE_BYTES

BLOCK_CHARS = 8_000_000
FORMULA = r"'*[-=+@\t\r]"  # how a cell starts if a spreadsheet would run it, or if it looks protected from that
_HEAD_CHARS = 131_000
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DECOMPRESSORS[".zst"] = lambda path: io.BufferedReader(pa.input_stream(path, compression="zstd"))

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))


def open_bytes(path: Path) -> Any:
    """The file's bytes, decompressed."""
    if (ending := path.suffix.lower()) != ".zip":
        return _DECOMPRESSORS.get(ending, partial(open, mode="rb"))(path)
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files. Unzip it, and name the folder.")
        return archive.open(members[0])


def open_text(path: Path, encoding: str) -> IO[str]:
    """Bytes that do not fit the encoding become U+FFFD, which matters only in columns that we use."""
    stream = open_bytes(path)
    marked = json.detect_encoding(stream.peek(4))
    return io.TextIOWrapper(stream, encoding if marked == "utf-8" else marked, errors="replace")


def whole(stream: IO[Any], path: Path) -> Any:
    """All of a file that cannot be read in parts."""
    parts = [stream.read(BLOCK_CHARS)]
    while parts[-1]:
        if (len(parts) - 1) * BLOCK_CHARS >= MAX_WHOLE_BYTES:
            raise InputError(f"{path} holds over {MAX_WHOLE_BYTES:,} bytes, the limit. Save it as CSV or Parquet.")
        parts.append(stream.read(BLOCK_CHARS))
    return parts[-1].join(parts)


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
        with open_text(path, settings.encoding) as text:
            list(islice(text, skipped))
            for block in _blocks(text, path):
                # One column more than the header has catches rows whose cells have slipped. They keep only their id.
                cells = filled(_split(block, text, separator, len(header) + 1))
                frame, extra = named(cells, header, columns), cells.to_series(-1)
                if extra.count() and (slipped := extra.str.contains(r"\S").fill_null(False)).any():
                    if frame.height > 1 and slipped.all():
                        raise InputError(f"The rows of {path} have more cells than its header. Quote {separator!r}.")
                    lost = frame.drop(wanted.find(header).get("id", []))
                    frame = frame.with_columns(column.set(slipped, None) for column in lost)
                if "'" in block:
                    frame = frame.select(pl.all().str.replace(f"^'({FORMULA})", "$1"))
                yield _decoded(frame, block, path)

    return Opened(header, read)


def named(cells: pl.DataFrame, header: list[str], columns: list[str]) -> pl.DataFrame:
    """These columns of a grid of text, without the spaces around cells. What is then empty is null."""
    trimmed = {name: pl.nth(header.index(name)).str.strip_chars() for name in columns}
    return cells.select(pl.when(cell != "").then(cell).alias(name) for name, cell in trimmed.items())


def filled(cells: pl.DataFrame) -> pl.DataFrame:
    """Without the rows that have nothing in them."""
    if cells.is_empty() or cells.to_series().str.contains(r"\S").all(ignore_nulls=False):
        return cells
    return cells.filter(pl.any_horizontal(pl.all().str.contains(r"\S")))


def _split(block: str, rest: IO[str], separator: str, width: int) -> pl.DataFrame:
    """Polars reads a row to a line. The csv module also takes `12" pipe`, and follows a quote into the `rest`."""
    block = "".join(_squeezed(block.removesuffix("\n").split("\n"))) if separator == " " else block
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    parse = partial(pl.read_csv, separator=separator, schema=schema, truncate_ragged_lines=True)
    names = separator.join(schema) + "\n"
    with suppress(pl.exceptions.ComputeError):
        cells = parse((names + block).encode())
        if '"' not in block or (cells.height == block.count("\n", 0, -1) + 1 and f'{separator} "' not in block):
            return cells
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
    return parse((names + strict.getvalue()).encode())


def open_json(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    """JSON Lines, or one document. A key may first appear anywhere, so all of the file is read for its header."""
    with open_text(path, settings.encoding) as text:
        first = next(filter(str.strip, iter(lambda: text.readline(MAX_CELL_CHARS), "")), "")
        if not (first.lstrip().startswith("{") and first.endswith("\n") and first.rstrip().endswith("}")):
            return open_document(first + whole(text, path), path, wanted, settings)

    def parsed(schema: Any = None) -> Iterator[tuple[pl.DataFrame, str]]:
        with open_text(path, settings.encoding) as text:
            for block in filter(str.strip, _blocks(text, path)):
                try:
                    yield pl.read_ndjson(block.encode(), schema=schema, infer_schema_length=None), block
                except pl.exceptions.ComputeError:
                    lines = b"\n".join(map(_strict_line, filter(str.strip, io.StringIO(block))))
                    yield pl.read_ndjson(lines, schema=schema, infer_schema_length=None), block

    shapes = [(last := found)[0].clear() for found in parsed()]
    shape = pl.concat(shapes, how="diagonal_relaxed")

    def read(columns: list[str]) -> Iterator[pl.DataFrame]:
        schema = (shape[columns] if set(columns) <= set(shape.columns) else shape).schema
        for frame, block in [last] if len(shapes) == 1 else parsed(schema):
            yield _decoded(as_rows(frame, wanted, str(path), settings)[columns], block, path)

    return Opened(as_rows(shape, wanted, str(path), settings).columns, read)


def open_document(document: str, path: Path, wanted: Wanted, settings: Settings) -> Opened:
    """One JSON record, or a list of them."""
    records = from_json(document) if document.strip() else []
    frame = pl.read_json(to_json(records, inf_nan_mode="null"), infer_schema_length=None)
    frame = as_rows(frame, wanted, str(path), settings)
    return Opened(frame.columns, lambda columns: [_decoded(frame[columns], document, path)])


def as_rows(frame: pl.DataFrame, wanted: Wanted, name: str, settings: Settings) -> pl.DataFrame:
    """Nested fields as columns such as `gps.lat`. If some are still lacking, a row for each record of a list."""
    types = frame.schema.items()
    if inner := [key for key, type_ in types if isinstance(type_, pl.Struct) and "coordinates" not in dict(type_)]:
        return as_rows(frame.unnest(inner, separator="."), wanted, name, settings)
    lists = [key for key, type_ in types if isinstance(type_, pl.List) and isinstance(type_.inner, pl.Struct)]
    if not lists or wanted.fit(frame.columns)[0]:
        return frame
    outer, options = frame.drop(lists).rename(lambda key: PARENT + key), {}
    for key in lists:
        rows = pl.DataFrame([*outer, frame[key]]).explode(key, empty_as_null=False, keep_nulls=False).unnest(key)
        options[key] = as_rows(rows, wanted, name, settings)
    best = options[choose({key: wanted.fit(rows.columns) for key, rows in options.items()}, "list", name, settings)]
    return max(frame, best, key=lambda rows: wanted.fit(rows.columns))


def _strict_line(line: str) -> bytes:
    """Python writes `NaN`, which JSON lacks. A last line that is still being written is a row with nothing in it."""
    try:
        return to_json(from_json(line), inf_nan_mode="null")
    except ValueError:
        if line.endswith("\n"):
            raise ValueError(f"the line {line[:80].strip()!r} is not JSON") from None
        return b"{}"


def _decoded(frame: pl.DataFrame, block: str, path: Path) -> pl.DataFrame:
    for cells in frame.select(pl.selectors.string()) if "\ufffd" in block else ():
        if cells.str.contains("\ufffd").any():
            advice = "Save it as UTF-8, or name the encoding, such as --set encoding=cp1252"
            raise InputError(f"{path}, column {cells.name!r}: the text is in another encoding. {advice}.")
    return frame


def _blocks(text: IO[str], path: Path) -> Iterator[str]:
    """Whole lines. The first block may be empty."""
    for block in chain([text.read(BLOCK_CHARS)], iter(partial(text.read, BLOCK_CHARS), "")):
        if len(rest := text.readline(MAX_CELL_CHARS)) == MAX_CELL_CHARS:
            raise InputError(f"{path} has a row longer than the limit of {MAX_CELL_CHARS:,} characters.")
        yield block + rest


def _squeezed(lines: list[str]) -> Iterator[str]:
    """Columns that are lined up with spaces have several between them."""
    return (" ".join(line.split()) + "\n" for line in lines)
