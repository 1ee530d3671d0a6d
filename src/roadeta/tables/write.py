"""Writes tables so that a file appears whole or not at all, here or on S3. The ending picks the format."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
import polars.selectors as cs

from roadeta.core.errors import InputError
from roadeta.tables.files import is_s3, s3
from roadeta.tables.limits import MAX_SHEET_ROWS

TABLE_ENDINGS = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".csv.gz", ".tsv.gz", ".jsonl.gz")
GEO_ENDINGS = (".gpkg", ".geojson")

_ISO = "%Y-%m-%dT%H:%M:%S%.f"
_SHEET_DIGITS = 10**15  # a spreadsheet rounds whole numbers from here on
_SHEET_CELL_CHARS = 32_767


def check_out(path: str | Path | None, endings: Sequence[str] | None = TABLE_ENDINGS) -> None:
    """Refuse, before any work, a file that could not be written. With `endings=None`, any ending will do."""
    if path is None:
        return
    if endings and not str(path).lower().endswith(tuple(endings)):
        raise InputError(f"Cannot tell a format from the name {path}. End it with one of: {', '.join(endings)}.")
    if is_s3(path):
        return
    if "://" in str(path):
        raise InputError(f"Cannot write to {path}: the only URLs that are written start with s3://.")
    target = Path(path).expanduser().absolute()
    folder = next(parent for parent in target.parents if parent.exists())
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write to.")


@contextmanager
def atomic_path(path: str | Path, *, replace_folder: bool = False) -> Iterator[Path]:
    """Where to create a file or folder, which is moved to `path` if the block ends well, and removed if not.

    A folder at `path` that holds anything is replaced only if `replace_folder` is set.
    """
    if is_s3(path):
        with tempfile.TemporaryDirectory(prefix="roadeta-") as scratch:
            draft = Path(scratch, PurePosixPath(path).name)
            yield draft
            _upload(draft, str(path).rstrip("/"))
        return
    target = Path(path).expanduser().resolve()
    if target.is_dir() and not replace_folder and any(target.iterdir()):
        raise InputError(f"{path} is a folder that is not empty. Name a new one.")
    # The nearest folder that exists is on the target's file system, and a failure leaves no new folders behind.
    nearest = next(parent for parent in target.parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=".roadeta-", dir=nearest) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.copymode(target, draft)
        if target.is_dir() and draft.is_dir() and replace_folder:
            target.rename(Path(scratch, f"{target.name}.old"))
        draft.replace(target)


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    write_chunks([frame], path)


def write_chunks(frames: Iterable[pl.DataFrame], path: str | Path) -> None:
    """Write one or more frames with the same columns as one table, holding one at a time."""
    check_out(path)
    name = str(path).lower().removesuffix(".gz")
    with atomic_path(path) as draft:
        if name.endswith(".parquet"):
            _write_parquet(iter(frames), draft)
        elif name.endswith(".xlsx"):
            _write_sheet(frames, draft)
        else:
            with gzip.open(draft, "wb", 6) if str(path).lower().endswith(".gz") else draft.open("wb") as stream:
                for number, frame in enumerate(frames):
                    for piece in frame.iter_slices(100_000) if frame.height else [frame]:
                        stream.write(_as_text(piece, name, with_header=number == 0).encode())
                        number += 1


def write_geo(layers: Mapping[str, Any], path: str | Path) -> None:
    """Write GeoDataFrames as the layers of a GeoPackage. GeoJSON holds only the first."""
    check_out(path, GEO_ENDINGS)
    with atomic_path(path) as draft:
        if str(path).lower().endswith(".geojson"):
            name, layer = next(iter(layers.items()))
            layer.to_file(draft, layer=name, driver="GeoJSON", use_arrow=True)
        else:
            for name, layer in layers.items():
                layer.to_file(draft, layer=name, driver="GPKG", use_arrow=True)


def _upload(draft: Path, url: str) -> None:
    with s3(url) as store:
        for file in sorted(draft.rglob("*")) if draft.is_dir() else [draft]:
            if file.is_file():
                store.put_file(str(file), url if file == draft else f"{url}/{file.relative_to(draft).as_posix()}")


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first, second = next(frames), next(frames, None)
    if second is None:
        first.write_parquet(path)
        return
    import pyarrow.parquet as pq

    schema = first.schema
    with pq.ParquetWriter(path, first.clear().to_arrow().schema, compression="zstd", use_dictionary=False) as writer:
        frames = chain([first, second], frames)
        del first, second
        for frame in frames:
            if changed := [name for name, dtype in schema.items() if frame.schema[name] != dtype]:
                raise InputError(f"The input files store {changed[0]} as different types. Use one at a time.")
            writer.write_table(frame.to_arrow())


def _as_text(frame: pl.DataFrame, name: str, *, with_header: bool) -> str:
    frame = _iso_times(frame)
    if name.endswith((".jsonl", ".ndjson")):
        return frame.write_ndjson()
    # A spreadsheet would run a street called `=1+1`. Ids are the user's own, and must come back as they were given.
    prose = cs.string() - cs.matches(r"(^|_)id$")
    frame = _flat(frame.with_columns(prose.str.replace(r"^([=+@\t\r]|-[^\d.]|-.*[^\d.])", "'$1")))
    return frame.write_csv(separator="\t" if name.endswith(".tsv") else ",", include_header=with_header)


def _write_sheet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        written = 0
        for frame in frames:
            if written + frame.height > MAX_SHEET_ROWS:
                raise InputError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write .parquet or .csv instead.")
            rows = _flat(_iso_times(frame)).with_columns(cs.float().fill_nan(None)).iter_rows()
            for number, row in enumerate(rows if written else chain([frame.columns], rows), written + bool(written)):
                for column, cell in enumerate(row):
                    _write_cell(sheet, number, column, cell)
            written += frame.height


def _write_cell(sheet: Any, row: int, column: int, cell: object) -> None:
    """Never by `sheet.write`, which turns some text into formulas and links."""
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float) and abs(cell) < _SHEET_DIGITS:
        sheet.write_number(row, column, cell)
    elif cell is not None:
        if len(str(cell)) > _SHEET_CELL_CHARS:
            raise InputError(f"A sheet's cell holds at most {_SHEET_CELL_CHARS:,} characters. Write .csv instead.")
        sheet.write_string(row, column, str(cell))


def _iso_times(frame: pl.DataFrame) -> pl.DataFrame:
    """Times as text with their offset, which a spreadsheet's own times cannot hold."""
    return frame.with_columns(
        cs.datetime(time_zone="*").dt.to_string(f"{_ISO}%:z"), cs.datetime(time_zone=None).dt.to_string(_ISO)
    )


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists as their items with spaces between, as the reader takes them."""
    return frame.with_columns(cs.list().cast(pl.List(pl.String)).list.join(" "))
