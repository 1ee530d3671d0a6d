"""Reads JSON records as rows, however they are nested or wrapped."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import from_json, to_json

from roadeta.core.settings import Settings
from roadeta.tables.header import PARENT, Opened, Wanted, choose
from roadeta.tables.limits import MAX_CELL_CHARS
from roadeta.tables.text import blocks, decoded, open_text, whole


def open_json(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    """JSON Lines, or one document. A key may first appear anywhere, so all of the file is read for its header."""
    with open_text(path, settings.encoding) as text:
        first = next(filter(str.strip, iter(lambda: text.readline(MAX_CELL_CHARS), "")), "")
        if not (first.lstrip().startswith("{") and first.endswith("\n") and first.rstrip().endswith("}")):
            return open_document(first + whole(text, path), path, wanted, settings)

    def parsed(schema: Any = None) -> Iterator[tuple[pl.DataFrame, str]]:
        with open_text(path, settings.encoding) as text:
            for block in filter(str.strip, blocks(text, path)):
                try:
                    yield pl.read_ndjson(block.encode(), schema=schema, infer_schema_length=None), block
                except pl.exceptions.ComputeError:
                    lines = b"\n".join(map(_strict_line, filter(str.strip, io.StringIO(block))))
                    yield pl.read_ndjson(lines, schema=schema, infer_schema_length=None), block

    shapes = [(last := found)[0].clear() for found in parsed()]
    shape = pl.concat(shapes, how="diagonal_relaxed")

    def read(columns: list[str]) -> Iterator[pl.DataFrame]:
        schema = (
            shape.select(pl.selectors.by_name(columns)).schema if set(columns) <= {*shape.columns} else shape.schema
        )
        for frame, block in [last] if len(shapes) == 1 else parsed(schema):
            yield decoded(as_rows(frame, wanted, str(path), settings)[columns], block, path)

    return Opened(as_rows(shape, wanted, str(path), settings).columns, read)


def open_document(document: str, path: Path, wanted: Wanted, settings: Settings) -> Opened:
    """One JSON record, or a list of them."""
    records = from_json(document) if document.strip() else []
    frame = pl.read_json(to_json(records, inf_nan_mode="null"), infer_schema_length=None)
    frame = as_rows(frame, wanted, str(path), settings)
    return Opened(frame.columns, lambda columns: [decoded(frame[columns], document, path)])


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
