"""Settles what one cell cannot: the order of day and month, and the decimal mark.

Each is settled once, from every row of every file, so that the answer does not depend on where chunks end.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.tables.cells import DecimalMark, decimal_marks
from roadeta.tables.kinds import Type
from roadeta.tables.times import DateOrder, date_orders


class Spelling:
    """`columns` goes through the whole input again. It is called only if a doubtful cell turns up."""

    def __init__(self, settings: Settings, columns: Callable[[], Iterator[tuple[Type, pl.Series]]]) -> None:
        self._settings = settings
        self._columns = columns

    def order_for(self, example: str) -> DateOrder:
        if self._settings.date_order:
            return self._settings.date_order
        if len(self._orders) == 1:
            return next(iter(self._orders))
        cause = (
            f"the dates put both the day and the month first: {' and '.join(map(repr, self._orders.values()))}"
            if self._orders
            else f"the day cannot be told from the month in dates such as {example!r}"
        )
        raise InputError(f"{cause}. Say which with --set date_order=day_first or --set date_order=month_first")

    def mark_for(self, example: str) -> DecimalMark:
        if self._settings.decimal:
            return self._settings.decimal
        if len(self._marks) == 1:
            return next(iter(self._marks))
        raise InputError(
            f"{example!r} may have a decimal mark or a thousands mark. "
            "Say which mark is the decimal one with --set decimal=point or --set decimal=comma"
        )

    @cached_property
    def _orders(self) -> dict[DateOrder, str]:
        orders: dict[DateOrder, str] = {}
        for type_, cells in self._columns():
            if type_ == "time":
                orders = date_orders(cells) | orders
        return orders

    @cached_property
    def _marks(self) -> set[DecimalMark]:
        marks: set[DecimalMark] = set()
        for type_, cells in self._columns():
            if type_ in ("number", "seconds", "degrees"):
                marks |= decimal_marks(cells, are_degrees=type_ == "degrees")
        return marks
