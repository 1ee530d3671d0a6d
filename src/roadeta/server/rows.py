"""From the JSON rows of a request to the one reader, so that they mean what they would in a file."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, TypeVar

import polars as pl
from pydantic_core import to_json

from roadeta.core.errors import InputError
from roadeta.server.http import invalid, too_big
from roadeta.server.served import Served
from roadeta.tables.header import EVERY_LINK, Wanted
from roadeta.tables.kinds import KINDS
from roadeta.tables.read import Table, read_table

Row = dict[str, Any]
T = TypeVar("T")

MOST_NAMES, LONGEST_NAME = 1_000, 100  # of one request's columns. The reader remembers the headers that it has seen
MOST_CELLS = 10_000_000
MOST_RETRIES = 100  # enough to single out eight rows of 10,000
_TIMES, _NAMES = ("depart_at", "as_of", "timestamp", "known_at"), ("id", "vehicle_id", "trip_id", "en_route")
_KEYS = (str, int, bool)
_PLAIN_TIME = re.compile(r"now$|\d{4}-\d\d-\d\d[T ]\d\d:|\d{10}(\d{3})?(\.\d+)?$")
_DTYPES: dict[frozenset[type], Any] = {
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({str}): pl.String,
}


def rows_in(value: Any, what: str, limit: int, setting: str) -> list[Row]:
    """An entry that is no object becomes a row with nothing in it. Text is never taken for the name of a file."""
    if not isinstance(value, list) or (value and dict not in map(type, value)):
        raise invalid(f'Give {what} as a JSON list of objects, such as [{{"name": "value"}}].')
    if len(value) > limit:
        raise too_big(f"There are over {limit:,} {what}", setting)
    return [row if type(row) is dict else {} for row in value]


def header_of(rows: Iterable[Row]) -> tuple[str, ...]:
    names = set[str]().union(*rows)
    if len(names) > MOST_NAMES:
        raise invalid(f"The rows have over {MOST_NAMES:,} different names, the limit. Leave out those that are unused.")
    return tuple(sorted(name for name in names if len(name) <= LONGEST_NAME))


def wanted(served: Served, kind: str) -> Wanted:
    return Wanted.of(KINDS[kind], served.settings, list(served.model.attributes))


def frame_of(rows: Sequence[Row], looked_for: Wanted, header: Sequence[str] = ()) -> pl.DataFrame:
    """The columns that the reader will use."""
    header = header or header_of(rows)
    names = list(dict.fromkeys(looked_for.require(header, "The request").values()))
    names = list(header) if EVERY_LINK in names else names
    if len(names) * len(rows) > MOST_CELLS:
        raise invalid(f"The rows have over {MOST_CELLS:,} cells, the limit. Send fewer at a time.")
    return pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name in names])


def read_frame(frame: pl.DataFrame, kind: str, served: Served, zone: str | None = None) -> Table:
    model = served.model
    reading = served.settings, zone or served.zone, list(model.attributes)
    return read_table(frame, kind, *reading, centre=model.network.centre, allow_empty=True)


def with_now(rows: Iterable[Row], kind: str, found: dict[str, str], now: float) -> None:
    """Put the server's time in place of `now`. `found` has the rows' name for each of our columns."""
    names = [found[ours] for ours, column in KINDS[kind].columns.items() if column.type == "time" and ours in found]
    for row in rows:
        for name in names:
            if is_now(row.get(name)):
                row[name] = now


def is_now(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() == "now"


def are_plain(rows: list[Row], columns: Container[str], served: Served) -> bool:
    """Whether they have only these columns, and cells that mean the same whatever else is in their table.

    Such rows can be read together with other callers'.
    """
    attributes = served.model.attributes
    cells = ((name, cell) for row in rows for name, cell in row.items())
    return not served.settings.columns and all(
        _is_plain(name, cell) if name in columns else name in attributes and type(cell) in _KEYS for name, cell in cells
    )


def read_apart(
    parts: list[T], read: Callable[[list[T]], Table]
) -> tuple[list[Table], list[tuple[list[T], InputError]]]:
    """The reader refuses a whole column for one doubtful cell. Halve the parts until only those at fault are left."""
    tables, refused, waiting, retries = [], [], [parts], 0
    while waiting:
        try:
            tables.append(read(some := waiting.pop()))
        except InputError as error:
            if len(some) == 1 or (retries := retries + 1) > MOST_RETRIES:
                refused.append((some, error))
            else:
                waiting += [some[len(some) // 2 :], some[: len(some) // 2]]
    return tables, refused


def _is_plain(name: str, cell: Any) -> bool:
    if name in _TIMES:
        return bool(_PLAIN_TIME.match(str(cell)))
    return type(cell) in _KEYS if name in _NAMES else type(cell) in (float, int) and abs(cell) <= 360


def _column(name: str, cells: list[Any]) -> pl.Series:
    """Mixed cells, lists and objects become text, in which the reader judges each by itself."""
    if dtype := _DTYPES.get(frozenset(map(type, cells)) - {type(None)}):
        try:
            return pl.Series(name, cells, dtype)
        except (TypeError, OverflowError):  # a number of over 64 bits
            pass
    texts = [cell if cell is None or type(cell) is str else to_json(cell).decode() for cell in cells]
    return pl.Series(name, texts, pl.String)
