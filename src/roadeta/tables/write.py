"""Writes tables so that a file appears whole or not at all, here or on S3. The ending picks the format."""

import gzip
import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from roadeta.core.errors import InputError
from roadeta.core.scratch import scratch_folder
from roadeta.tables.files import ending, is_s3, s3
from roadeta.tables.limits import MAX_SHEET_ROWS
from roadeta.tables.shapes import as_wkt
from roadeta.tables.text import FORMULA

TABLE_ENDINGS = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".csv.gz", ".tsv.gz", ".jsonl.gz")
GEO_ENDINGS = (".gpkg", ".geojson")

_ISO = "%Y-%m-%dT%H:%M:%S%.f"
_PIECE_BYTES = 10_000_000
_SHEET_DIGITS = 10**15  # a spreadsheet rounds whole numbers from here on
_WKB = {"geometry": {"encoding": "WKB", "geometry_types": []}}
_GEOPARQUET = json.dumps({"version": "1.0.0", "primary_column": "geometry", "columns": _WKB})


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
        with scratch_folder() as scratch:
            yield (draft := scratch / PurePosixPath(path).name)
            with s3(path) as store:
                for file in filter(Path.is_file, [draft, *sorted(draft.rglob("*"))]):
                    store.put_file(str(file), str(path).rstrip("/") + str(file).removeprefix(str(draft)))
        return
    target = Path(path).expanduser().resolve()
    if target.is_dir() and not replace_folder and any(target.iterdir()):
        raise InputError(f"{path} is a folder that is not empty. Name a new one.")
    # The nearest folder that exists is on the target's file system, and a failure leaves no new folders behind.
    with scratch_folder(next(parent for parent in target.parents if parent.exists()), ".roadeta-") as scratch:
        yield (draft := scratch / (Path(path).name if Path(path).suffix else target.name))
        if draft.suffix.lower() == ".geojson" and (disk := shutil.disk_usage(scratch)).total and not disk.free:
            raise OSError("No space left on device")  # GDAL cuts the file short without a word
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.copymode(target, draft)
        if target.is_dir() and draft.is_dir() and replace_folder:
            target.rename(scratch / f"{target.name}.old")
        draft.replace(target)


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    write_chunks([frame], path)


def write_chunks(frames: Iterable[pl.DataFrame], path: str | Path) -> None:
    """Write one or more frames with the same columns as one table, holding one at a time.

    A `geometry` of WKB lines, in degrees, is WKT in text. With one, the table may also be a map layer.
    """
    check_out(path, TABLE_ENDINGS + GEO_ENDINGS)
    writers = {".parquet": _write_parquet, ".xlsx": _write_sheet, **dict.fromkeys(GEO_ENDINGS, _write_layer)}
    with atomic_path(path) as draft:
        writers.get(draft.suffix.lower(), _write_text)(iter(frames), draft)


def write_geo(layers: Mapping[str, Any], path: str | Path) -> None:
    """Write GeoDataFrames as the layers of a GeoPackage. GeoJSON holds only the first."""
    check_out(path, GEO_ENDINGS)
    with atomic_path(path) as draft:
        for name in list(layers)[: 1 if draft.suffix.lower() == ".geojson" else None]:
            layers[name].to_file(draft, layer=name, use_arrow=True)


def _pieces(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each is copied as it is written, so none may be large."""
    for frame in frames:
        rows = 1 + _PIECE_BYTES * frame.height // (1 + int(frame.estimated_size()))
        yield from frame.iter_slices(rows) if frame.height else [frame]


def _write_layer(frames: Iterator[pl.DataFrame], path: Path) -> None:
    """GeoJSON cannot be appended to safely, so the rows wait in Parquet until all are there."""
    import pyogrio

    _write_parquet((_flat(_iso_times(frame)) for frame in frames), waiting := path.with_suffix(".parquet"))
    if "geometry" not in (file := pq.ParquetFile(waiting)).schema_arrow.names:
        raise InputError(f"This table has no geometry to write as a layer. Use one of: {', '.join(TABLE_ENDINGS)}.")
    rows = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    pyogrio.write_arrow(rows, path, geometry_name="geometry", geometry_type="Unknown", crs="EPSG:4326")


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first = next(frames)
    schema = first.clear().to_arrow().schema
    if first.schema.get("geometry") == pl.Binary:
        schema = schema.with_metadata({"geo": _GEOPARQUET})
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as writer:
        for frame in _pieces(chain([first], frames)):
            if changed := [column for column, dtype in first.schema.items() if frame.schema[column] != dtype]:
                raise InputError(f"The input files store {changed[0]} as different types. Use one at a time.")
            writer.write_table(frame.to_arrow())


def _write_text(frames: Iterator[pl.DataFrame], path: Path) -> None:
    # A spreadsheet would run an id such as `=1+1`. The reader takes the added mark off again.
    texts = cs.string() - cs.by_name("geometry", require_all=False)
    runs = texts.str.contains(f"^{FORMULA}") & ~texts.str.contains(r"^[-+]?\d+(\.\d+)?$")
    protected = pl.when(runs).then("'" + texts).otherwise(texts).name.keep()
    separator = {".csv": ",", ".tsv": "\t"}.get(ending(path))
    with gzip.open(path, "wb", 6) if path.suffix.lower() == ".gz" else path.open("wb") as stream:
        for number, frame in enumerate(map(_as_text, _pieces(frames))):
            rows = io.BytesIO()
            if separator:
                _flat(frame).with_columns(protected).write_csv(rows, separator=separator, include_header=not number)
            else:
                frame.write_ndjson(rows)
            stream.write(rows.getbuffer())


def _write_sheet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(book := io.BytesIO(), {"constant_memory": True, "tmpdir": path.parent}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.add_write_handler(str, type(sheet).write_string)  # or some text would become formulas and links
        written = 0
        for frame in frames:
            if written + frame.height > MAX_SHEET_ROWS:
                raise InputError(f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write .parquet or .csv instead.")
            rows = _flat(_as_text(frame)).with_columns(cs.float().fill_nan(None)).iter_rows()
            for number, row in enumerate(rows if written else chain([frame.columns], rows), written + bool(written)):
                cells = [c if isinstance(c, int | float) and abs(c) < _SHEET_DIGITS else c and str(c) for c in row]
                if sheet.write_row(number, 0, cells):
                    raise InputError("A sheet's cell holds at most 32,767 characters. Write .csv instead.")
            written += frame.height
    path.write_bytes(book.getbuffer())  # a ZipFile on a full disk would complain again when it is collected


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    has_lines = frame.schema.get("geometry") == pl.Binary
    return _iso_times(frame.with_columns(geometry=as_wkt(frame["geometry"])) if has_lines else frame)


def _iso_times(frame: pl.DataFrame) -> pl.DataFrame:
    """Times as text with their offset, which a spreadsheet's own times cannot hold."""
    return frame.with_columns(
        cs.datetime(time_zone="*").dt.to_string(f"{_ISO}%:z"), cs.datetime(time_zone=None).dt.to_string(_ISO)
    )


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists as their items with spaces between, as the reader takes them, and categories as plain text."""
    lists, categories = cs.list().cast(pl.List(pl.String)), cs.categorical() | cs.enum()
    return frame.with_columns(lists.list.join(" "), categories.cast(pl.String))
