"""Reads times, however they are spelled, as Unix seconds."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.tables.cells import degrees, first_cell, text

DateOrder = Literal["day_first", "month_first"]

LATEST = 4_102_444_800  # the year 2100. Times before 1970 or after it are placeholders or mistakes.
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_EARLIEST_IN_FINE_UNITS = 5e8  # 1985: an earlier number of milliseconds would look like 200805311403

_COMMON = re.compile(
    r"(\d{4}-\d\d-\d\d|(?P<a>[0-3]?\d)(?P<mark>[-/.])(?P<b>[0-3]?\d)(?P=mark)\d{4})"
    r"((?P<separator>[T ])\d\d?:\d\d(?P<seconds>:[\d.]+)?(?P<half> [AP]M)?(?P<offset>Z|[-+][\d:]+)?)?"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAY_AND_MONTH = r"^(?<a>\d\d?)[-/.] ?(?<b>\d\d?)[-/.] ?(?<year>\d{4}|\d\d)\b"
# Each other way to write a date, and the same date with its year first.
_DATES = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ": "",
    r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)": "$1-$2-$3 $4:$5:",
    r"^(\d\d?)\.?[ -]([a-z]{3})[a-z]*\.?[ -](\d{4})": "$3-$2-$1",
    r"^(\d\d?)-([a-z]{3})-(\d\d)\b": "20$3-$2-$1",
    r"^([a-z]{3})[a-z]*\.? (\d\d?),? (\d{4})": "$3-$1-$2",
}
_SPELLING = (
    r"^(?<year>\d{4})[-/.](?<month>\d\d?|[a-z]{3})[-/.](?<day>\d\d?)"
    r"(?:(?:t|,? (?:at )?)(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?)?)?"
    r" ?(?:(?<half>[ap])\.?m\.?)? ?(?<utc>z|utc|gmt)?(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?)?$"
)


class Times(NamedTuple):
    """A column of times."""

    seconds: Array  # float64, NaN where there is none
    at_clock_change: int = 0  # how many are NaN because a clock change skips or repeats them


def read_times(cells: pl.Series, zone: str, order_for: Callable[[str], DateOrder]) -> Times:
    """Times without an offset are local to `zone`. `order_for` is asked about a date such as `01/02/2024`."""
    if cells.dtype.is_numeric():
        return Times(_unix(cells))
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime)
    if isinstance(cells.dtype, pl.Datetime):
        return _from_datetimes(cells, zone)

    cells = cells.cast(pl.String)
    if layout := _layout(first_cell(cells), order_for):
        datetimes = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
        seconds, skipped = _from_datetimes(datetimes, zone)
    else:
        seconds, skipped = _unix(degrees(cells)), 0
    left = np.isnan(seconds)
    if left.sum() > cells.null_count():
        seconds[left], skipped = _from_any_text(cells.filter(left), zone, order_for)
    return Times(seconds, skipped)


def date_orders(cells: pl.Series) -> dict[DateOrder, str]:
    """The orders of day and month that these cells prove, each with a date that proves it."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return {}
    days = text(cells).str.head(12).unique(maintain_order=True)
    parts = days.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int32, strict=False)
    parts = parts.with_columns(cell=days.str.extract(_DAY_AND_MONTH, 0))
    proofs: dict[DateOrder, pl.DataFrame] = {
        "day_first": parts.filter(pl.col("a").is_between(13, 31), pl.col("b").is_between(1, 12)),
        "month_first": parts.filter(pl.col("b").is_between(13, 31), pl.col("a").is_between(1, 12)),
    }
    return {order: proof["cell"][0] for order, proof in proofs.items() if proof.height}


def parse_time(value: datetime | date | float | str, zone: str) -> float:
    """One time from a flag or a setting. A date is its first instant, and `now` is now."""
    if isinstance(value, str) and value.strip().lower() == "now":
        return datetime.now().timestamp()
    if isinstance(value, datetime) and value.tzinfo:
        return value.timestamp()
    if isinstance(value, date) and not isinstance(value, datetime):
        return datetime.combine(value, time(), ZoneInfo(zone)).timestamp()

    def order_for(example: str) -> DateOrder:
        for order in date_orders(pl.Series([example])):
            return order
        raise InputError(f"Cannot tell the day from the month in {value!r}. Write it as YYYY-MM-DD HH:MM.")

    spelled = str(value).strip()
    seconds, at_clock_change = read_times(pl.Series([spelled]), zone, order_for)
    if at_clock_change and ":" not in spelled:  # some zones change their clocks at midnight
        return parse_time(f"{spelled} 01:00", zone)
    if at_clock_change:
        raise InputError(f"A clock change skips or repeats {spelled} in {zone}. Add its offset, such as +01:00.")
    if np.isnan(seconds[0]) or re.fullmatch(r"(19|20)\d\d(\d{4})?(\.0)?", spelled):  # 20240531 is no Unix time
        raise InputError(f"{value!r} is not a time. Write it as 2024-05-31 14:03, with an offset if it is not local.")
    return float(seconds[0])


def local(seconds: pl.Expr, zone: str) -> pl.Expr:
    """Unix seconds as times in a zone, to the millisecond."""
    microseconds = (seconds * 1e3).round().cast(pl.Int64, strict=False) * 1000
    return microseconds.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)


def _layout(example: str, order_for: Callable[[str], DateOrder]) -> str | None:
    """The `strptime` layout of a common spelling."""
    if not (found := _COMMON.fullmatch(example)):
        return None
    if not found["mark"]:
        day = "%Y-%m-%d"
    elif int(found["a"]) != int(found["b"]):
        day = found["mark"].join(["%d", "%m", "%Y"] if order_for(example) == "day_first" else ["%m", "%d", "%Y"])
    else:
        return None
    if not found["separator"]:
        return day
    clock = f"{'%I' if found['half'] else '%H'}:%M{':%S%.f' if found['seconds'] else ''}"
    return f"{day}{found['separator']}{clock}{' %p' if found['half'] else ''}{'%#z' if found['offset'] else ''}"


def _unix(numbers: pl.Series) -> Array:
    """Seconds, milliseconds, microseconds or nanoseconds: each cell's size says which."""
    values = numbers.to_numpy().astype(np.float64) if numbers.dtype.is_integer() else numbers.cast(float).to_numpy()
    seconds = _plausible(values)
    if np.isnan(seconds).any():
        for scale in _PER_SECOND.values():
            fits = (values >= _EARLIEST_IN_FINE_UNITS * scale) & (values < LATEST * scale)
            seconds[fits] = values[fits] / scale
    return seconds


def _plausible(seconds: Array) -> Array:
    return np.where((seconds >= 0) & (seconds < LATEST), seconds, np.nan)


def _from_datetimes(cells: pl.Series, zone: str) -> Times:
    dtype = cells.dtype
    assert isinstance(dtype, pl.Datetime)
    placed = cells if dtype.time_zone else cells.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    seconds = placed.to_numpy().view(np.int64) / _PER_SECOND[dtype.time_unit]  # a null is far before 1970
    return Times(_plausible(seconds), placed.null_count() - cells.null_count())


def _from_any_text(cells: pl.Series, zone: str, order_for: Callable[[str], DateOrder]) -> Times:
    spelled = _year_first(text(cells).str.to_lowercase().str.replace_all(r"\s+", " "), order_for)
    parts = spelled.str.extract_groups(_SPELLING).struct.unnest()

    def value(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    month = pl.col("month").replace(_MONTHS, [str(number) for number in range(1, 13)])
    day = pl.format("{}-{}-{}", "year", month, "day").str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(value("hour")).otherwise(value("hour") % 12 + 12 * (half == "p"))
    on_a_clock = (value("hour") < pl.when(half.is_null()).then(24).otherwise(13)) & (value("minute") < 60)
    clock = pl.when(on_a_clock, value("second") < 61).then(hour * 3600 + value("minute") * 60 + value("second"))
    offset = (value("hours") * 3600 + value("minutes") * 60) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    wall = day + pl.duration(microseconds=(clock * 1e6).round())
    is_local = pl.col("utc").is_null() & pl.col("sign").is_null()
    read = parts.select(
        local=pl.when(is_local).then(wall), fixed=pl.when(~is_local).then(wall.dt.epoch("us") / 1e6 - offset)
    )
    seconds, at_clock_change = _from_datetimes(read["local"], zone)
    others = np.fmax(_plausible(read["fixed"].to_numpy()), _unix(degrees(cells)))
    return Times(np.fmax(seconds, others), at_clock_change)


def _year_first(cells: pl.Series, order_for: Callable[[str], DateOrder]) -> pl.Series:
    for pattern, replacement in _DATES.items():
        cells = cells.str.replace(pattern, replacement)
    parts = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int32, strict=False)
    if parts["a"].null_count() == len(cells):
        return cells
    a, b = parts["a"], parts["b"]
    order_matters = (a != b) & ((a <= 12) | (b <= 12)) & (a <= 31) & (b <= 31) & (a * b > 0)
    order = order_for(cells.filter(order_matters)[0]) if order_matters.any() else "day_first"
    cells = cells.str.replace(_DAY_AND_MONTH, "$year-$b-$a" if order == "day_first" else "$year-$a-$b")
    return cells.str.replace(r"^(\d\d-\d\d?-\d\d?)\b", "20$1")
