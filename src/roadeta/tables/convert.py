"""Gives the columns of one file our names and types, and notes the cells that could not be read."""

import re
import time
from dataclasses import dataclass, field
from math import nan

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.tables import cells as read
from roadeta.tables.header import Wanted, plain
from roadeta.tables.kinds import Type
from roadeta.tables.shapes import Centre, fit_to_map, holds_positions, line, outline
from roadeta.tables.spelling import Spelling
from roadeta.tables.times import AT_CLOCK_CHANGE, EARLIEST_NUMBER, local, read_times

_READERS = {"text": read.text, "key": read.key, "keys": read.keys, "node": read.node, "nodes": read.nodes}
_READERS |= {"degrees": read.degrees, "flag": read.flag, "attribute": read.attribute, "line": line, "shape": outline}
_NEED_A_CLOCK = ("timestamp", "depart_at", "arrive_at", "arrive_by")
_DAY = r"([A-Za-z]+,? )?\w+[-/. ]+\w+[-/., ]+\d{1,4}"
_MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
_TIME_OF_DAY = r"^\d\d?:\d\d"
_LIST_OF_TIMES = r"^\[|^[\d.]{9,}[,; ]+\d{9}|:\d\d\S*[,;] ?\d{4}-"
_TIME_IN_A_LIST = r"\d[\w.:+-]*( \d\d:[\w.:+-]+)?"
_YEAR_TO_MINUTE = r"\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])([01]\d|2[0-3])[0-5]\d|20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d"
_YEARS_AHEAD_S = 5 * 365 * 86_400  # no plan or clock error reaches this far


def typed_columns(batch: pl.DataFrame, wanted: Wanted, name: str) -> dict[str, tuple[Type, pl.Series]]:
    """The cells of each wanted column, by our name, with a separate date joined to its time of day."""
    known = wanted.kind.columns
    columns: dict[str, tuple[Type, pl.Series]] = {
        ours: (known[ours].type if ours in known else "attribute", batch.get_column(theirs))
        for ours, theirs in wanted.require(batch.columns, name).items()
    }
    main = "timestamp" if "timestamp" in known else "depart_at"
    dates, clocks = (columns.pop(part, (None, None))[1] for part in ("date", "time_of_day"))
    if any(cells is not None and (cells.dtype.is_nested() or cells.dtype == pl.Binary) for cells in (dates, clocks)):
        raise InputError(f"{name}: its column of dates or of times of day must hold text, one in each cell.")
    first = read.first_cell(columns[main][1]) if clocks is not None and main in columns else ""
    if clocks is not None and re.fullmatch(f"{_DAY}({_MIDNIGHT})?", first):
        dates, columns[main] = columns[main][1], ("time", clocks)
    if dates is not None:
        if main == "timestamp":
            columns.setdefault(main, ("time", dates))
        for ours, (type_, cells) in columns.items():
            if type_ == "time" and cells.dtype in (pl.String, pl.Time):
                columns[ours] = type_, _on_dates(cells, dates)
    return columns


def _on_dates(times: pl.Series, dates: pl.Series) -> pl.Series:
    # Excel holds a time of day as a time on its day zero, and a date as a midnight.
    clocks = read.text(times).str.strip_prefix("1899-12-31 ")
    days = read.text(dates).str.replace(_MIDNIGHT, "")
    if clocks.str.contains(r"^0\d{3}(\d\d)?$").any():  # a count of seconds would have no zero in front
        clocks = clocks.str.replace(r"^(\d\d)(\d\d)(\d\d)$", "$1:$2:$3").str.replace(r"^(\d\d)(\d\d)$", "$1:$2")
    return (days + " " + clocks).zip_with(clocks.str.contains(_TIME_OF_DAY), clocks).alias(times.name)


def _refuse_doubtful_times(cells: pl.Series, seconds: Array, ours: str) -> None:
    """Some columns could be read as times, and would be the wrong times."""
    first = read.first_cell(cells)
    if cells.dtype == pl.Float32:
        raise InputError("32-bit floats round these times to minutes. Export them again as 64-bit numbers")
    if "E+" in first and cells.str.contains(r"^[0-9][.,][0-9]{1,5}E\+[0-9]+$").all():
        raise InputError("a spreadsheet has rounded these times to six digits. Export them again, with every digit")
    is_small = re.fullmatch(r"\d+(\.\d+)?", first) and 0 < float(first) < EARLIEST_NUMBER and np.isnan(seconds).all()
    if is_small or (re.fullmatch(_YEAR_TO_MINUTE, first) and int(first) > time.time() + _YEARS_AHEAD_S):
        doubt = "may be a date without separators, a time of day, a spreadsheet's day number or Unix time"
        raise InputError(f"{first} {doubt}. Write the column as 2024-05-31 14:03")
    if ours in _NEED_A_CLOCK and re.fullmatch(_DAY, first) and not cells.cast(pl.String).str.contains(":").any():
        advice = f"give --set 'columns.date={cells.name}' --set columns.{ours}=THAT_COLUMN"
        raise InputError(f"{first!r} has no time of day. Add one or, if another column holds it, {advice}")


@dataclass
class Converter:
    """Converts the batches of one file, in order."""

    wanted: Wanted
    name: str
    zone: str
    spelling: Spelling
    centre: Centre | None
    notes: dict[str, str]  # gets the first on each topic
    rows_before: int = 0
    now: float = field(default_factory=time.time)
    changes: dict[str, pl.Expr] = field(default_factory=dict)

    def convert(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The batch with `bad_time` added."""
        kind, columns = self.wanted.kind.name, typed_columns(batch, self.wanted, self.name)
        if "polyline" in columns and "geometry" not in columns and holds_positions(columns["polyline"][1]):
            columns["geometry"] = "line", columns.pop("polyline")[1]

        converted, bad_time = [], np.zeros(batch.height, bool)
        for ours, (type_, cells) in columns.items():
            try:
                values = self._read(ours, type_, cells, ours == "timestamp" and "geometry" in columns)
            except InputError as error:
                raise type(error)(f"{self.name}, column {cells.name!r}: {error}.") from error
            except pl.exceptions.PolarsError as error:
                raise InputError(f"{self.name}: column {cells.name!r} holds {cells.dtype}, not {ours}.") from error
            converted.append(values if values.name == ours else values.alias(ours))
            if values.null_count() > cells.null_count():
                # A link would take a default in place of what is lost, and a closure would shut the wrong road.
                has_default = type_ == "number" or (type_ == "line" and "from_lat" in columns)
                lost = self._unreadable(cells, values, is_fatal=kind == "closures" or (kind == "links" and has_default))
                if type_ == "time" or ours.startswith(("service_", "travel_s", "travel_min")):  # null would mean none
                    bad_time |= lost.to_numpy()
        frame = pl.DataFrame([*converted, pl.Series("bad_time", bad_time)])
        if kind == "trips" and "arrive_at" in columns and (frame["arrive_at"] < frame["depart_at"]).any():
            frame = self._past_midnight(frame, batch[self.wanted.find(batch.columns)["arrive_at"]])
        if self.centre and not self.rows_before:
            self.changes = fit_to_map(frame, self.centre, may_be_off=self.wanted.kind.keeps_rows)
            self.notes |= {change: f"To fit the map, {change}." for change in self.changes}
        self.rows_before += batch.height
        return frame.with_columns(*self.changes.values()) if self.changes else frame

    def _read(self, ours: str, type_: Type, cells: pl.Series, has_lines: bool) -> pl.Series:
        match type_:
            case "time" if has_lines and cells.dtype == pl.List:
                return read.each(cells, lambda times: self._times(ours, times.alias(cells.name)), pl.Float64())
            case "time" if has_lines and re.search(_LIST_OF_TIMES, read.first_cell(cells)):
                return self._read(ours, type_, cells.str.extract_all(_TIME_IN_A_LIST), has_lines)
            case "time":
                return self._times(ours, cells)
            case "number":
                return read.number(cells, self.spelling.mark_for, ours.rpartition("_")[2])
            case "seconds":
                return read.seconds(cells, self.spelling.mark_for)
            case _:
                return cells if type_ == "as_given" else _READERS[type_](cells)

    def _zone_of(self, cells: pl.Series) -> str:
        return "UTC" if re.search("^utc|utc$", plain(cells.name)) else self.zone

    def _times(self, ours: str, cells: pl.Series) -> pl.Series:
        now = self.now if self.wanted.kind.keeps_rows else nan
        seconds = read_times(cells, self._zone_of(cells), self.spelling.order_for, now)
        if (at_clock_change := seconds == AT_CLOCK_CHANGE).any():
            seconds[at_clock_change] = nan
            problem = f"a clock change in {self.zone} skips or repeats some local times, so their rows cannot be used"
            self._note(cells, problem, ". Times with an offset avoid this.")
        if not self.rows_before and not isinstance(cells.dtype, pl.Datetime):
            _refuse_doubtful_times(cells, seconds, ours)
        return pl.Series(ours, seconds, nan_to_null=True)

    def _past_midnight(self, trips: pl.DataFrame, arrivals: pl.Series) -> pl.DataFrame:
        """A time of day that is over 12 hours before the departure's is on the next day."""
        is_clock = read.text(arrivals).str.contains(rf"{_TIME_OF_DAY}|^1899|^\d{{4,6}}$")
        is_early = is_clock & (trips["arrive_at"] < trips["depart_at"] - 12 * 3600)
        clocks = trips.select(local(pl.col("arrive_at"), zone := self._zone_of(arrivals)).dt.replace_time_zone(None))
        next_day = read_times(clocks.to_series().dt.offset_by("1d"), zone, self.spelling.order_for)
        return trips.with_columns(arrive_at=pl.when(is_early).then(next_day).otherwise("arrive_at"))

    def _unreadable(self, cells: pl.Series, values: pl.Series, *, is_fatal: bool) -> pl.Series:
        """The cells that held something, and gave nothing."""
        lost = values.is_null() & cells.is_not_null()
        if cells.dtype == pl.String or cells.dtype.is_float():
            lost &= ~cells.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(read.BLANKS).fill_null(True)
        if lost.any():
            example = cells.slice(row := lost.arg_true()[0], 1)
            shown = str((example.cast(pl.String) if cells.dtype.is_temporal() else example).to_list()[0])[:60]
            where = f", the first being {shown!r} in data row {self.rows_before + row + 1:,}."
            self._note(cells, "some cells cannot be read", where)
            if is_fatal:
                raise InputError(" ".join([*self.notes.values(), "Correct it, or leave it empty."]))
        return lost

    def _note(self, cells: pl.Series, problem: str, detail: str) -> None:
        self.notes.setdefault(topic := f"{self.name}, column {cells.name!r}: {problem}", topic + detail)
