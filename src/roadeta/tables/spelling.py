"""Settles what one cell cannot: the order of day, month and year, and the decimal mark.

Each is settled once, from every row of every file, so that the answer does not depend on where chunks end.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import Literal

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.tables.cells import DecimalMark, decimal_marks
from roadeta.tables.kinds import Type

DateOrder = Literal["day_first", "month_first", "year_first"]

FIELDS: dict[DateOrder, str] = {"day_first": "%d %m %y", "month_first": "%m %d %y", "year_first": "%y %m %d"}
_TEXT = (pl.String, pl.Categorical, pl.Enum)
_NEXT_YEAR = date.today().year + 1
SHORT_DATE = r"^(?:[A-Za-z]+,? |[0-9:]+ )?([0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?(?:[0-9]{4}|[0-9]{2}))(?:[\s,T]|$)"


class DoubtError(InputError):
    """The input can be read in two ways. No file is at fault, so none is set aside."""


class Spelling:
    """`columns` goes through the whole input again. It is called only if a doubtful cell turns up."""

    def __init__(self, settings: Settings, columns: Callable[[], Iterator[tuple[Type, pl.Series]]]) -> None:
        self._settings, self._columns = settings, columns
        self._order: DateOrder | None = settings.date_order

    def order_for(self, example: str) -> DateOrder:
        if self._order is None:
            times = (
                cells.cast(pl.String) for type_, cells in self._columns() if type_ == "time" and cells.dtype in _TEXT
            )
            hours = (cells.str.splitn(":", 2).struct[0].unique() for cells in times)
            days = {
                day for cells in hours for day in cells.str.strip_chars().str.extract(SHORT_DATE).drop_nulls().unique()
            }
            self._order = only_order(sorted({example, *days}))
        return self._order

    def mark_for(self, example: str) -> DecimalMark:
        if self._settings.decimal or len(self._marks) == 1:
            return self._settings.decimal or next(iter(self._marks))
        raise DoubtError(
            f"{example!r} may have a decimal mark or a thousands mark. "
            "Say which mark is the decimal one with --set decimal=point or --set decimal=comma"
        )

    @cached_property
    def _marks(self) -> set[DecimalMark]:
        numbers = (column for column in self._columns() if column[0] in ("number", "seconds", "degrees"))
        return {mark for type_, cells in numbers for mark in decimal_marks(cells, are_degrees=type_ == "degrees")}


@lru_cache(maxsize=4096)
def in_order(short_date: str) -> dict[DateOrder, date]:
    """What a date such as `11/06/24` is in each order that fits. A year in front cannot lie beyond the next."""
    fields, readings = re.findall(r"\d+", short_date), dict[DateOrder, date]()
    for order, layout in FIELDS.items():
        with suppress(ValueError):
            day = datetime.strptime(" ".join(fields), layout.replace("y", "Y" if fields[2][2:] else "y"))
            readings |= {order: day.date()} if order != "year_first" or 2000 <= day.year <= _NEXT_YEAR else {}
    return readings


def needs_order(short_date: str) -> bool:
    """Even `31/05/2024` does, so that dates in both orders are noticed. `03/03/2024` does not."""
    return len(readings := in_order(short_date)) == 1 or len(set(readings.values())) > 1


def only_order(short_dates: Sequence[str], advice: str = "") -> DateOrder:
    """The one order that fits all the dates. In a wrong one, a run of days can turn into a run of years."""
    readings = {day: in_order(day) for day in short_dates if in_order(day)}
    possible = sorted({order for reading in readings.values() for order in reading})
    fitting = [order for order in possible if all(order in reading for reading in readings.values())]

    def is_yearly(order: DateOrder) -> bool:
        years, days = zip(*((reading[order].year, reading[order].day) for reading in readings.values()), strict=True)
        return len(set(years)) > max(2, len(set(days)))

    orders = [order for order in fitting if not is_yearly(order)] or fitting
    if len(orders) == 1:
        return orders[0]
    advice = advice or "Say which with " + " or ".join(f"--set date_order={order}" for order in orders or possible)
    if not orders:
        proofs = {tuple(reading): day for day, reading in readings.items() if len(reading) < len(possible)}
        raise DoubtError(f"no one order of day and month fits {' and '.join(map(repr, proofs.values()))}. {advice}")
    day = next(filter(needs_order, readings), short_dates[0])
    raise DoubtError(f"{day!r} may be {' or '.join(f'{readings[day][o]:%d %B %Y}' for o in orders)}. {advice}")
