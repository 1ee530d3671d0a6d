"""Reads times, however they are spelled, as Unix seconds. Polars reads the common spellings, and dateutil the rest."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache, partial
from itertools import product
from math import inf, nan
from typing import cast
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl
from dateutil.parser import parse

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.tables.cells import FEW, degrees, first_cell
from roadeta.tables.spelling import FIELDS, SHORT_DATE, DateOrder, in_order, needs_order, only_order

OrderFor = Callable[[str], DateOrder]  # asked about a date such as `01/02/2024`

LATEST = 4_102_444_800  # the year 2100. Times before 1970 or after it are placeholders or mistakes.
EARLIEST_NUMBER = 1e8  # 1973: a smaller number may be a time of day, a spreadsheet's day or 20240531
AT_CLOCK_CHANGE = -inf  # stands for a local time that a clock change skips or repeats
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_EARLIEST_IN_FINE_UNITS = 5e8  # 1985: an earlier number of milliseconds would look like 200805311403

_COMMON = re.compile(
    r"(\d{4}-\d\d-\d\d|\d\d?(?P<mark>[-/.])\d\d?(?P=mark)(?P<year>\d{4}|\d\d))"
    r"(?P<separator>[T ])\d\d?:\d\d(?P<seconds>:[\d.]+)?(?P<half> [AP]M)?(?P<offset>Z|[-+][\d:]+)?"
)
_CLOCK = r"(\d,?(?: (?:at|AT))?[ Tt]+\d\d?)[:.]([0-5]\d)(?:[:.]([0-5]\d(?:[.,]\d+)?))?"  # after a date
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d|^(19|20)\d{6}[T ]|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC"


def read_times(cells: pl.Series, zone: str, order_for: OrderFor, now: float = nan) -> Array:
    """NaN where there is none, or `AT_CLOCK_CHANGE`. Times without an offset are local to `zone`."""
    if (dtype := cells.dtype).is_numeric():
        return _unix(cells.to_numpy())
    if isinstance(dtype, pl.Datetime):
        return _from_datetimes(cells, zone)
    cells = cells if dtype == pl.String else cells.cast(pl.String)
    read = partial(_instant, zone=zone, order_for=order_for, now=now)
    if len(cells) <= FEW:
        return np.array([read(cell or "") for cell in cells.to_list()], float)
    if layout := _layout(first_cell(cells), order_for):
        seconds = _from_datetimes(cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False), zone)
    else:
        seconds = _unix(cells.cast(pl.Float64, strict=False).to_numpy())
    if (left := np.isnan(seconds)).sum() > cells.null_count():
        seconds[left] = _by_the_hour(cells.filter(left), read)
    return seconds


def parse_time(value: datetime | date | float | str, zone: str) -> float:
    """One time from a flag or a setting. A date is its first instant, and `now` is now."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.timestamp()
    if isinstance(value, date) and not isinstance(value, datetime):
        return datetime.combine(value, time(), ZoneInfo(zone)).timestamp()
    spelled, now = str(value).strip(), datetime.now().timestamp()
    seconds = _instant(spelled, zone, lambda day: only_order([day], "Write it as YYYY-MM-DD HH:MM."), now)
    if seconds == AT_CLOCK_CHANGE and ":" not in spelled:  # some zones change their clocks at midnight
        return parse_time(f"{spelled} 01:00", zone)
    if seconds == AT_CLOCK_CHANGE:
        raise InputError(f"A clock change skips or repeats {spelled} in {zone}. Add its offset, such as +01:00.")
    if np.isnan(seconds):
        raise InputError(f"{value!r} is not a time. Write it as 2024-05-31 14:03, with an offset if it is not local.")
    return seconds


def local(seconds: pl.Expr, zone: str) -> pl.Expr:
    """Unix seconds as times in a zone, to the millisecond."""
    microseconds = (seconds * 1e3).round().cast(pl.Int64, strict=False) * 1000
    return microseconds.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)


def _layout(example: str, order_for: OrderFor) -> str | None:
    """The `strptime` layout of a common spelling."""
    if not (found := _COMMON.fullmatch(example)) or (found["mark"] and not needs_order(found[1])):
        return None
    day = "%Y-%m-%d"
    if found["mark"]:
        day = FIELDS[order_for(found[1])].replace(" ", found["mark"]).replace("y", "Y" if found["year"][2:] else "y")
    clock = f"{'%I' if found['half'] else '%H'}:%M{':%S%.f' if found['seconds'] else ''}"
    return f"{day}{found['separator']}{clock}{' %p' if found['half'] else ''}{'%#z' if found['offset'] else ''}"


def _unix(numbers: Array) -> Array:
    """Seconds, milliseconds, microseconds or nanoseconds: each number's size says which."""
    values = numbers.astype(np.float64, copy=False)
    seconds = np.where((values >= EARLIEST_NUMBER) & (values < LATEST), values, nan)
    for scale in _PER_SECOND.values() if np.isnan(seconds).any() else ():
        fits = (values >= _EARLIEST_IN_FINE_UNITS * scale) & (values < LATEST * scale)
        seconds[fits] = values[fits] / scale
    return seconds


def _from_datetimes(cells: pl.Series, zone: str) -> Array:
    dtype = cast(pl.Datetime, cells.dtype)
    placed = cells if dtype.time_zone else cells.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    seconds = placed.to_numpy().view(np.int64) / _PER_SECOND[dtype.time_unit]  # a null is far before 1970
    seconds[(seconds < 0) | (seconds >= LATEST)] = nan
    if placed.null_count() > cells.null_count():
        seconds[(placed.is_null() & cells.is_not_null()).to_numpy()] = AT_CLOCK_CHANGE
    return seconds


def _by_the_hour(cells: pl.Series, read: Callable[[str], float]) -> Array:
    """dateutil is slow, so it reads each distinct hour once, and the minutes and seconds are added to that."""
    _, minute, second = cells.str.extract_groups(_CLOCK).struct.unnest()
    hours = cells.str.replace(_CLOCK, "${1}:00").fill_null("")
    starts = hours.replace_strict({hour: read(hour) for hour in hours.unique().sort()}, return_dtype=pl.Float64)
    return (starts + 60 * degrees(minute).fill_null(0) + degrees(second).fill_null(0)).to_numpy()


def _instant(cell: str, zone: str, order_for: OrderFor, now: float) -> float:
    cell = " ".join(cell.upper().split()) if len(cell) < 100 else ""
    if cell == "NOW":
        return now
    if re.fullmatch(r"[0-9]+([.,][0-9]+)?(E\+?[0-9]+)?", cell):
        return float(_unix(np.array([float(cell.replace(",", "."))]))[0])
    if found := re.search(SHORT_DATE, cell):
        day = in_order(found[1]).get(order_for(found[1]) if needs_order(found[1]) else "day_first")
        cell = cell.replace(found[1], str(day), 1)
    if not (moment := _parsed(cell, zone)):
        return nan
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=ZoneInfo(zone))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            return AT_CLOCK_CHANGE
    return seconds if 0 <= (seconds := moment.timestamp()) < LATEST else nan


@lru_cache(maxsize=20_000)
def _parsed(cell: str, zone: str) -> datetime | None:
    """The time in a cell that has a whole date, with its year first or its month in letters."""
    if not re.search(_DATE, cell := re.sub(r"([AP])\.M\.?", r"\1M", cell)):
        return None
    cell = re.sub(_CLOCK, lambda clock: f"{clock[1]}:{clock[2]}:{clock[3] or '00'}", cell, count=1)
    cell = re.sub(r"(:[\d.]+ ?(?:[AP]M )?)[A-Z]{3,5} ?(?=[-+]\d)", r"\1", cell)  # to dateutil, GMT+2 lies west
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[\d.]+(Z|[-+]\d\d:\d\d)?", cell):
            return datetime.fromisoformat(cell)
        # What the cell lacks is taken from the default, so two defaults agree only on a whole date.
        one, other = (parse(cell, default=datetime(n, n, n), tzinfos=partial(_offset, zone)) for n in (1, 2))
        return one if one.isoformat() == other.isoformat() else None
    except (ValueError, ArithmeticError):
        return None


def _offset(zone: str, name: str | None, offset: int | None) -> int | None:
    """An abbreviation such as `CST` means what it does in `zone`, or else must mean one thing everywhere."""
    if offset is not None or name is None:
        return offset
    (meaning,) = _abbreviations(zone).get(name) or _abbreviations(None).get(name, set())  # else a ValueError
    return meaning


@cache
def _abbreviations(zone: str | None) -> dict[str, set[int]]:
    """The offsets that each abbreviation stands for in a zone, or in any, in winter or summer."""
    offsets: dict[str, set[int]] = {}
    for key, month in product([zone] if zone else available_timezones(), (1, 7)):
        moment = datetime(2024, month, 15, tzinfo=ZoneInfo(key))
        offsets.setdefault(str(moment.tzname()), set()).add(int((moment.utcoffset() or timedelta()).total_seconds()))
    return offsets
