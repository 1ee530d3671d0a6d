"""Turns a file of any format, or a frame of any library, into Polars frames of the wanted columns."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.tables import files, text
from roadeta.tables.header import EVERY_LINK, INDEX_NAMES, Opened, Wanted, choose, find_header, plain
from roadeta.tables.limits import MAX_COLUMNS, MAX_TITLE_ROWS, MAX_WHOLE_BYTES

_PARQUET_ROWS = 1_000_000


def name_of(part: Any) -> str:
    return part if isinstance(part, str) else "The frame"


def batches(part: Any, wanted: Wanted, settings: Settings, rows: int) -> Iterator[pl.DataFrame]:
    """A file or frame in order, at most `rows` at a time. A header alone gives an empty frame, an empty file none."""
    with _opened(part, wanted, settings) as (own, read, in_folders):
        if not own:
            return
        found = wanted.require([*own, *in_folders], name_of(part))
        constants = {key: pl.lit(value, pl.String) for key, value in in_folders.items() if key in found.values()}
        is_wide = found.get("link_id") == EVERY_LINK
        size = max(1, rows // len(own)) if is_wide else rows
        for frame in read([name for name in own if is_wide or name in found.values()]):
            for piece in frame.iter_slices(size) if frame.height > size else [frame]:
                piece = piece.with_columns(**constants) if constants else piece
                yield _lengthened(piece, found) if is_wide else piece


def header_of(part: Any, wanted: Wanted, settings: Settings) -> list[str]:
    """The names of a table's columns, whether or not they are the wanted ones."""
    with _opened(part, wanted, settings) as (own, _, in_folders):
        return own and [*own, *in_folders]


@contextmanager
def _opened(part: Any, wanted: Wanted, settings: Settings) -> Iterator[tuple[list[str], Any, dict[str, str | None]]]:
    """`Opened`, and the columns that only the names of its folders hold."""
    if not isinstance(part, str):
        yield *_open_frame(part, wanted, settings), {}
        return
    path = files.fetch(part)
    if not path.is_file():
        raise InputError(f"{part} is not an ordinary file. Save what it holds to one first.")
    try:
        opener = _OPENERS.get(files.ending(path), text.open_delimited)
        header, read = opener(path, wanted, settings) if path.stat().st_size else Opened([], lambda _: [])
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{part} has more columns than the limit of {MAX_COLUMNS:,}.")
        yield header, read, {key: value for key, value in files.partitions(part).items() if key not in header}
    except (InputError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # each library has errors of its own for a damaged file
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise InputError(f"Cannot read {part}: {cause}. Is it whole, and in the format of its ending?") from error


def _lengthened(wide: pl.DataFrame, found: dict[str, str]) -> pl.DataFrame:
    """A feed with a column for each link, as a row for each reading."""
    unit = next(ours for ours, theirs in found.items() if theirs == EVERY_LINK and ours != "link_id")
    times = [name for name in wide.columns if name in found.values()]
    long = wide.unpivot(index=times, variable_name="link_id", value_name=unit)
    return long.rename({name: "timestamp" for name in times if plain(name) in INDEX_NAMES})


def _open_json(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    with text.open_text(path, settings.encoding) as stream:
        is_layer = '"FeatureCollection"' in stream.read(4096)
    return (_open_layer if is_layer else text.open_json)(path, wanted, settings)


def _open_gtfs_realtime(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    from google.protobuf.json_format import MessageToJson
    from google.transit.gtfs_realtime_pb2 import FeedMessage

    with text.open_bytes(path) as stream:
        message = FeedMessage.FromString(text.whole(stream, path))
    document = MessageToJson(message, preserving_proto_field_name=True, indent=None)
    return text.open_document(document if message.entity else "", path, wanted, settings)


def _open_parquet(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    if b"geo" in ((schema := file.schema_arrow).metadata or {}):
        import geopandas

        return _open_frame(geopandas.read_parquet(path), wanted, settings)

    def read(columns: list[str]) -> Iterator[pl.DataFrame]:
        tables = file.iter_batches(_PARQUET_ROWS, columns=columns, use_threads=False)
        return map(_from_arrow, tables if file.metadata.num_rows else [schema.empty_table().select(columns)])

    return Opened(schema.names, read)


def _open_arrow(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    (table := pa.ipc.open_file(path).read_all()).validate(full=True)
    return Opened(table.column_names, lambda columns: [_from_arrow(table.select(columns))])


def _from_arrow(table: Any) -> pl.DataFrame:
    """Polars knows no zone such as `+05:30`, and only the instants matter."""
    fields = [f.with_type(pa.timestamp(f.type.unit, "UTC")) if getattr(f.type, "tz", None) else f for f in table.schema]
    return pl.DataFrame(table.cast(pa.schema(fields)))


def _open_sheet(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    import fastexcel

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WHOLE_BYTES:
                raise InputError(f"{path} unzips to over {MAX_WHOLE_BYTES:,} bytes, the limit. Save it as CSV.")
    book = fastexcel.read_excel(path)
    sheets = {name: book.load_sheet(name, header_row=None, dtypes="string").to_polars() for name in book.sheet_names}
    tops = {name: find_header(sheets[name][: MAX_TITLE_ROWS + 1].fill_null("").rows(), wanted) for name in sheets}
    name = choose({name: wanted.fit(header) for name, (header, _) in tops.items()}, "sheet", str(path), settings)
    header, data_row = tops[name]
    return Opened(header, lambda columns: [text.named(text.filled(sheets[name][data_row:]), header, columns)])


def _open_layer(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    import pyogrio

    layers = [name for name, _ in pyogrio.list_layers(path)]
    fits = {name: wanted.fit([*pyogrio.read_info(path, layer=name)["fields"], "geometry"]) for name in layers}
    layer = pyogrio.read_dataframe(path, choose(fits, "layer", str(path), settings), datetime_as_string=True)
    return _open_frame(layer, wanted, settings)


def _open_gpx(path: Path, wanted: Wanted, settings: Settings) -> Opened:
    """A file's tracks are one vehicle's, unless they overlap in time. GPX times are in UTC."""
    import pyogrio

    with text.open_bytes(path) as stream:
        points = pyogrio.read_dataframe(text.whole(stream, path), "track_points", datetime_as_string=True)
    spans = points.dropna(subset="time").groupby("track_fid")["time"].agg(["min", "max"]).sort_values("min")
    if (spans["min"].to_numpy()[1:] < spans["max"].to_numpy()[:-1]).any():
        points["vehicle_id"] = f"{path} track " + (points["track_fid"] + 1).astype(str)
    return _open_frame(points.rename(columns={"time": "time_utc"}), wanted, settings)


def _open_frame(frame: Any, wanted: Wanted, settings: Settings) -> Opened:
    if isinstance(frame, pl.DataFrame):
        frame = frame if wanted.fit(frame.columns)[0] else text.as_rows(frame, wanted, name_of(frame), settings)
        return Opened(frame.columns, lambda _: [frame])
    if isinstance(frame, pl.LazyFrame):
        return Opened(list(frame.collect_schema()), lambda names: [frame.select(cs.by_name(names)).collect()])
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A table is a path, or a Polars, pandas or GeoPandas frame, not a {type(frame).__name__}.")
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    if getattr(frame, "active_geometry_name", None) and "geometry" not in frame.columns:
        frame = frame.rename_geometry("geometry")
    frame = frame.rename(columns=str)
    return Opened(list(frame), lambda names: [pl.DataFrame({name: _from_pandas(frame[name]) for name in names})])


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.name == "geometry":
        lon_lat = column.to_crs(4326) if column.crs else column
        return pl.Series(lon_lat.to_wkb().tolist(), dtype=pl.Binary, strict=False)
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert("UTC")
    if column.dtype != object:
        return pl.Series(column)
    with suppress(pa.ArrowException, OverflowError):
        if not any(hasattr(cell, "tzinfo") for cell in column.dropna().head(1)):
            return pl.Series(pa.array(column, from_pandas=True))
    # Shapes, mixed types, and times that may mix zones: each has a text form that we read.
    texts = [None if gone else str(cell) for cell, gone in zip(column, column.isna(), strict=True)]
    return pl.Series(texts, dtype=pl.String)


_OPENERS = {
    **dict.fromkeys(files.PARQUET, _open_parquet),
    **dict.fromkeys(files.ARROW, _open_arrow),
    **dict.fromkeys(files.JSON, _open_json),
    **dict.fromkeys(files.EXCEL, _open_sheet),
    **dict.fromkeys(files.GEO, _open_layer),
    ".gpx": _open_gpx,
    ".pb": _open_gtfs_realtime,
}
