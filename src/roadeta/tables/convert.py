"""Gives the columns of one file our names and types, and notes the cells that could not be read."""

import time

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.tables import cells as read
from roadeta.tables.header import Wanted, plain
from roadeta.tables.kinds import Type
from roadeta.tables.shapes import holds_positions, line
from roadeta.tables.spelling import Spelling
from roadeta.tables.times import read_times

_READERS = {
    "text": read.text,
    "key": read.key,
    "keys": read.keys,
    "node": read.node,
    "nodes": read.nodes,
    "degrees": read.degrees,
    "flag": read.flag,
    "attribute": read.attribute,
    "line": line,
}
_FLOAT32_SECONDS = 2**24  # the last whole number before float32 skips some
_NOW = r"(?i)^\s*now\s*$"
_ROUNDED = r"^[0-9][.,][0-9]{1,5}E\+[0-9]+$"
_NOT_UNIX = {"a spreadsheet's day numbers": (30_000, 60_000), "dates without separators": (19_700_101, 21_000_101)}


def typed_columns(batch: pl.DataFrame, wanted: Wanted, name: str) -> dict[str, tuple[Type, pl.Series]]:
    """The cells of each wanted column, by our name, with a separate date joined to its time of day."""
    known = wanted.kind.columns
    columns: dict[str, tuple[Type, pl.Series]] = {
        ours: (known[ours].type if ours in known else "attribute", batch.get_column(theirs))
        for ours, theirs in wanted.require(batch.columns, name).items()
    }
    if "lat" in columns and "lon" in columns and "geometry" in columns:
        # Beside a geometry, `x` and `y` are likely to be in its own projection.
        for unused in ("lat", "lon") if plain(columns["lat"][1].name) == "y" else ("geometry",):
            del columns[unused]
    if "date" in columns:
        _, dates = columns.pop("date")
        if "timestamp" in known:
            columns.setdefault("timestamp", ("time", dates))
        for ours, (type_, cells) in columns.items():
            if type_ == "time" and cells.dtype in (pl.String, pl.Time):
                columns[ours] = type_, _on_dates(cells, dates)
    return columns


def _on_dates(times: pl.Series, dates: pl.Series) -> pl.Series:
    # Excel holds a time of day as a time on its day zero, and a date as a midnight.
    clocks = read.text(times).str.strip_prefix("1899-12-31 ")
    days = read.text(dates).str.replace(r"[ T]00:00:00(\.0+)?$", "")
    return (days + " " + clocks).zip_with(clocks.str.contains(r"^\d\d?:\d\d"), clocks).alias(times.name)


def _refuse_false_unix_times(cells: pl.Series, seconds: Array) -> None:
    """Some numbers can be read as Unix time, and would be the wrong time."""
    latest = np.fmax.reduce(seconds, initial=0)
    if cells.dtype == pl.Float32 and latest > _FLOAT32_SECONDS:
        raise InputError("32-bit floats round these times to minutes. Export them again as 64-bit numbers")
    if cells.dtype == pl.String and "E+" in read.first_cell(cells) and cells.str.contains(_ROUNDED).all():
        raise InputError("a spreadsheet has rounded these times to six digits. Export them again, with every digit")
    for notation, (low, high) in _NOT_UNIX.items():
        if low <= latest <= high and np.nanmin(seconds) >= low:
            raise InputError(
                f"numbers such as {latest:.10g} look like {notation}, but numbers are read as Unix time. "
                "Save the column as dates and times"
            )


class Converter:
    """Converts the batches of one file, in order."""

    def __init__(self, wanted: Wanted, name: str, zone: str, spelling: Spelling) -> None:
        self._wanted, self._name, self._zone, self._spelling = wanted, name, zone, spelling
        self._rows_before, self._now = 0, time.time()
        self._polyline_is_geometry: bool | None = None
        self._noted: set[str] = set()
        self._notes: list[str] = []

    def convert(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        """The batch with `bad_time` added, and any new notes."""
        self._notes = []
        columns = typed_columns(batch, self._wanted, self._name)
        if "polyline" in columns and "geometry" not in columns:
            if self._polyline_is_geometry is None:
                self._polyline_is_geometry = holds_positions(columns["polyline"][1])
            if self._polyline_is_geometry:
                columns["geometry"] = "line", columns.pop("polyline")[1]

        converted = []
        bad_time = np.zeros(batch.height, bool)
        for ours, (type_, cells) in columns.items():
            try:
                values = self._read(type_, cells).alias(ours)
            except InputError as error:
                raise InputError(f"{self._name}, column {cells.name!r}: {error}.") from error
            except pl.exceptions.PolarsError as error:
                raise InputError(f"{self._name}: column {cells.name!r} holds {cells.dtype}, not {ours}.") from error
            if values.null_count() > cells.null_count():
                unreadable = self._unreadable(cells, values)
                if type_ == "time" or ours.startswith(("service_", "travel_s", "travel_min")):  # null would mean none
                    bad_time |= unreadable.to_numpy()
            converted.append(values)
        self._rows_before += batch.height
        return pl.DataFrame([*converted, pl.Series("bad_time", bad_time)]), self._notes

    def _read(self, type_: Type, cells: pl.Series) -> pl.Series:
        match type_:
            case "as_given":
                return cells
            case "time":
                return self._read_times(cells)
            case "number":
                return read.number(cells, self._spelling.mark_for)
            case "seconds":
                return read.seconds(cells, self._spelling.mark_for)
            case _:
                return _READERS[type_](cells)

    def _read_times(self, cells: pl.Series) -> pl.Series:
        is_now = None
        if self._wanted.kind.keeps_rows and cells.dtype == pl.String and cells.str.contains(_NOW).any():
            is_now = cells.str.contains(_NOW).fill_null(False)
            cells = cells.clone().scatter(is_now.arg_true(), None)
        zone = "UTC" if plain(cells.name).endswith("utc") else self._zone
        seconds, at_clock_change = read_times(cells, zone, self._spelling.order_for)
        if at_clock_change:
            self._note(
                f"{cells.name} clock",
                f"{self._name}, column {cells.name!r}: a clock change in {zone} skips or repeats some local times, "
                "so their rows cannot be used. Times with an offset avoid this.",
            )
        if not self._rows_before:
            _refuse_false_unix_times(cells, seconds)
        return pl.Series(seconds if is_now is None else np.where(is_now, self._now, seconds), nan_to_null=True)

    def _unreadable(self, cells: pl.Series, values: pl.Series) -> pl.Series:
        """The cells that held something, and gave nothing."""
        lost = values.is_null() & cells.is_not_null()
        if cells.dtype == pl.String or cells.dtype.is_float():
            lost &= ~cells.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(read.BLANKS).fill_null(True)
        if lost.any():
            row = lost.arg_true()[0]
            example = cells.slice(row, 1)
            shown = str((example.cast(pl.String) if cells.dtype.is_temporal() else example).to_list()[0])[:60]
            self._note(
                cells.name,
                f"{self._name}, column {cells.name!r}: some cells cannot be read, "
                f"the first being {shown!r} in data row {self._rows_before + row + 1:,}.",
            )
        return lost

    def _note(self, topic: str, note: str) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            self._notes.append(note)
