"""Turns a file of any format, or a frame of any library, into Polars frames of the wanted columns."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.tables import files, text
from roadeta.tables.header import Wanted
from roadeta.tables.limits import MAX_TITLE_ROWS, MAX_WORKBOOK_BYTES

FRAME = "The frame"  # what messages call a table that has no file

# Each library has its own errors for a file that is cut short, or is not what its ending says.
_DAMAGE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pl.exceptions.PolarsError)


def batches(part: Any, wanted: Wanted, settings: Settings, rows: int) -> Iterator[pl.DataFrame]:
    """A file or frame in order, at most `rows` at a time. An empty table gives one empty frame."""
    has_rows = False
    for frame in _read_file(part, wanted, settings, rows) if isinstance(part, str) else [_from_frame(part, wanted)]:
        if frame.height:
            has_rows = True
            yield from frame.iter_slices(rows) if frame.height > rows else [frame]
    if not has_rows:
        yield frame


def header_of(part: Any, wanted: Wanted, settings: Settings) -> list[str]:
    """The names of a table's columns, whether or not they are the wanted ones."""
    if not isinstance(part, str):
        return _frame_header(part)
    with _reading(part) as path:
        match _format(path, settings):
            case "parquet":
                return list(pl.scan_parquet(path, glob=False).collect_schema())
            case "arrow":
                return list(pl.read_ipc_schema(path))
            case "json":
                return text.json_schema(path, settings.encoding).names()
            case "excel":
                return _best_sheet(path, wanted, settings)[0].names
            case "geo":
                return _best_layer(path, wanted, settings)[0]
            case _:
                return text.delimited_header(path, wanted, settings.encoding)[0].names


def _format(path: Path, settings: Settings) -> str:
    ending = files.ending(path)
    if ending == ".json":
        with text.open_text(path, settings.encoding) as stream:
            return "geo" if '"FeatureCollection"' in stream.read(4096) else "json"
    formats = {
        "parquet": files.PARQUET,
        "arrow": files.ARROW,
        "json": files.JSON,
        "excel": files.EXCEL,
        "geo": files.GEO,
    }
    return next((name for name, endings in formats.items() if ending in endings), "delimited")


@contextmanager
def _reading(name: str) -> Iterator[Path]:
    path = files.fetch(name)
    if not path.is_file():
        raise InputError(f"{name} is not an ordinary file. Save what it holds to one first.")
    if not path.stat().st_size:
        raise InputError(f"{name} is empty.")
    try:
        yield path
    except InputError:
        raise
    except _DAMAGE as error:
        raise _unreadable(name, error) from error


def _unreadable(name: str | Path, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0][:300]
    return InputError(f"Cannot read {name}: {cause}. Is it whole, and in the format that its ending says?")


def _read_file(name: str, wanted: Wanted, settings: Settings, rows: int) -> Iterator[pl.DataFrame]:
    with _reading(name) as path:
        match _format(path, settings):
            case "parquet":
                yield from _read_parquet(path, wanted, rows)
            case "arrow":
                yield _from_frame(pl.read_ipc(path.read_bytes()), wanted, name)
            case "json":
                yield from text.read_json(path, wanted, settings.encoding)
            case "excel":
                yield _read_excel(path, wanted, settings)
            case "geo":
                yield _read_geo(path, wanted, settings)
            case _:
                yield from text.read_delimited(path, wanted, settings.encoding)


def _read_parquet(path: Path, wanted: Wanted, rows: int) -> Iterator[pl.DataFrame]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        schema = file.schema_arrow
        if b"geo" in (schema.metadata or {}):
            import geopandas

            yield _from_frame(geopandas.read_parquet(path), wanted, str(path))
            return
        columns = list(dict.fromkeys(wanted.require(schema.names, str(path)).values()))
        if not file.metadata.num_rows:
            yield _from_arrow(schema.empty_table().select(columns))
        for batch in file.iter_batches(rows, columns=columns, use_threads=False):
            yield _from_arrow(batch)


def _from_arrow(table: Any) -> pl.DataFrame:
    """Polars knows no zone such as `+05:30`, and only the instants matter."""
    import pyarrow as pa

    fields = [
        field.with_type(pa.timestamp(field.type.unit, "UTC")) if getattr(field.type, "tz", None) else field
        for field in table.schema
    ]
    return pl.DataFrame(table.cast(pa.schema(fields)))


def _best_sheet(path: Path, wanted: Wanted, settings: Settings) -> tuple[text.Header, pl.DataFrame]:
    import fastexcel

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(f"{path} unzips to over {MAX_WORKBOOK_BYTES:,} bytes, the limit. Save it as CSV.")
    sheets = {}
    try:
        workbook = fastexcel.read_excel(path)
        for name in _chosen(workbook.sheet_names, path, settings):
            cells = workbook.load_sheet(name, header_row=None, dtypes="string").to_polars()
            top = cells.head(MAX_TITLE_ROWS + 1).fill_null("").rows()
            sheets[name] = text.find_header(top, wanted), cells
    except fastexcel.FastExcelError as error:
        raise _unreadable(path, error) from error
    return sheets[_only_fit({name: header.fit for name, (header, _) in sheets.items()}, path)]


def _read_excel(path: Path, wanted: Wanted, settings: Settings) -> pl.DataFrame:
    header, cells = _best_sheet(path, wanted, settings)
    if cells.is_empty():
        raise InputError(f"{path} is empty.")
    names = dict.fromkeys(wanted.require(header.names, str(path)).values())
    rows = text.without_empty_rows(cells.slice(header.data_row))
    return text.trimmed(rows.select(pl.nth(header.names.index(name)).alias(name) for name in names))


def _best_layer(path: Path, wanted: Wanted, settings: Settings) -> tuple[list[str], str]:
    import pyogrio

    try:
        layers = _chosen([name for name, _ in pyogrio.list_layers(path)], path, settings)
        headers = {name: [*pyogrio.read_info(path, layer=name)["fields"], "geometry"] for name in layers}
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise _unreadable(path, error) from error
    layer = _only_fit({name: wanted.fit(header) for name, header in headers.items()}, path)
    return headers[layer], layer


def _read_geo(path: Path, wanted: Wanted, settings: Settings) -> pl.DataFrame:
    import geopandas

    _, layer = _best_layer(path, wanted, settings)
    return _from_frame(geopandas.read_file(path, layer=layer, datetime_as_string=True), wanted, str(path))


def _chosen(sheets: list[str], path: Path, settings: Settings) -> list[str]:
    """The sheets or layers that the `sheet` setting leaves. A file with just one needs no choice."""
    if not sheets:
        raise InputError(f"{path} is empty.")
    if not settings.sheet or len(sheets) == 1:
        return sheets
    if chosen := [name for name in sheets if name in settings.sheet]:
        return chosen
    raise InputError(f"{path} has no sheet called {' or '.join(settings.sheet)}. It has: {', '.join(sheets)}.")


def _only_fit(fits: dict[str, tuple[bool, int]], path: Path) -> str:
    complete = [name for name, (has_all, _) in fits.items() if has_all]
    if len(complete) > 1:
        raise InputError(f"{path} has several sheets that fit: {', '.join(complete)}. Pick one with --set sheet=NAME.")
    return max(fits, key=fits.__getitem__)


def _frame_header(frame: Any) -> list[str]:
    if isinstance(frame, pl.DataFrame):
        return frame.columns
    if isinstance(frame, pl.LazyFrame):
        return frame.collect_schema().names()
    return [str(name) for name in _flat_pandas(frame).columns]


def _from_frame(frame: Any, wanted: Wanted, name: str = FRAME) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    columns = dict.fromkeys(wanted.require(_frame_header(frame), name).values())
    if isinstance(frame, pl.LazyFrame):
        return frame.select(pl.selectors.by_name(*columns)).collect()
    frame = _flat_pandas(frame).rename(columns=str)
    return pl.DataFrame([_from_pandas(frame[column]).alias(column) for column in columns])


def _flat_pandas(frame: Any) -> Any:
    """A pandas frame whose named index has become columns, and whose active geometry is called `geometry`."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A table is a path, or a Polars, pandas or GeoPandas frame, not a {type(frame).__name__}.")
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    active = getattr(frame, "active_geometry_name", None)
    return frame.rename_geometry("geometry") if active and "geometry" not in frame.columns else frame


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.name == "geometry":
        lon_lat = column.to_crs(4326) if column.crs else column
        return pl.Series(lon_lat.to_wkb().tolist(), dtype=pl.Binary, strict=False)
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert("UTC")
    if column.dtype != object:
        return pl.Series(column)
    import pyarrow as pa

    try:
        if not any(hasattr(cell, "tzinfo") for cell in column.dropna().head(1)):
            return pl.Series(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        pass
    # Shapes, mixed types, and times that may mix zones: each has a text form that we read.
    return pl.Series(
        [None if gone else str(cell) for cell, gone in zip(column, column.isna(), strict=True)], dtype=pl.String
    )
