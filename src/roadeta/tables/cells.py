"""Reads numbers, ids, lists and attributes however they are stored. A cell that cannot be read becomes null."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl

from roadeta.core.errors import InputError
from roadeta.tables.limits import MAX_ROUTE_POINTS

DecimalMark = Literal["point", "comma"]

FEW = 16  # up to this many cells, Python is done before Polars has begun
FEW_TO_LIST = 2000  # likewise, to find the distinct ones
# What exports write in place of nothing.
BLANKS = ["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]
_FLAGS = dict.fromkeys(["1", "on", "yes", "y", "t", "valid", "a"], True)  # NMEA marks fixes A or V
_FLAGS |= dict.fromkeys(["0", "off", "no", "n", "f", "invalid", "v"], False)
_ATTRIBUTE_WORDS = {"true": "1", "false": "0", "nan": None, "null": None, "#n/a": None, "\\n": None}
_UNITS = {"m": "m|met(er|re)s?", "kmh": "km/?h|kph", "s": "s|secs?|seconds", "min": "mins?|minutes", "mi": "mi|miles?"}
_PADDING = " \t\r\n\xa0\0"
_WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]00?")
_EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 or 1.234
_PROOF: dict[DecimalMark, str] = {
    "point": r"^[-+]?(\d*|\d{1,3}(,\d{3})+)\.\d+$|^[-+]?\d{1,3}(,\d{3}){2,}$",
    "comma": r"^[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+$|^[-+]?\d{1,3}(\.\d{3}){2,}$",
}


def text(cells: pl.Series) -> pl.Series:
    """Text without the spaces around it. Whole numbers have no `.0`."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype == pl.List:  # osmnx keeps a list where merged ways disagree
        return cells.cast(pl.List(pl.String)).list.join(";")
    return cells.cast(pl.String).str.strip_chars(_PADDING).replace("", None)


def first_cell(cells: pl.Series) -> str:
    """The first text in a column. Nearly every file spells the rest alike, which is much faster to read as such."""
    first = (cells.drop_nulls() if cells.has_nulls() else cells).first()
    return "" if first is None else str(first)


def key(cells: pl.Series) -> pl.Series:
    """Ids that must agree between tables, one of which may have passed through floats."""
    return _respell(cells, _key)


def attribute(cells: pl.Series) -> pl.Series:
    """One spelling for each value: `1`, `1.0`, `"1"` and `True` all give `"1"`."""
    return _respell(cells.dt.total_microseconds() / 1e6 if cells.dtype == pl.Duration else cells, attribute_value)


def attribute_value(value: object) -> str | None:
    """`attribute`, for one value."""
    word = _key(unicodedata.normalize("NFC", str(value)))
    return word and _ATTRIBUTE_WORDS.get(word.lower(), word)


def flag(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Boolean:
        return cells
    return attribute(cells).str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def degrees(cells: pl.Series) -> pl.Series:
    """Coordinates have no thousands, so a comma in one is a decimal mark."""
    if cells.dtype.is_numeric():
        return _finite(cells)
    cells = cells.cast(pl.String)
    points = cells.str.replace(",", ".", literal=True) if "," in first_cell(cells) else cells
    numbers = points.cast(float, strict=False)
    if numbers.null_count() > cells.null_count():
        numbers = _tidy(cells).str.replace(",", ".", literal=True).str.strip_suffix("°").cast(float, strict=False)
    return _finite(numbers)


def number(cells: pl.Series, mark_for: Callable[[str], DecimalMark], unit: str = "") -> pl.Series:
    """Numbers with either decimal mark, and maybe their `unit`. `mark_for` is asked about one such as `1,234`."""
    if cells.dtype.is_numeric():
        return _finite(cells)
    plain = cells.cast(pl.String).cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count() and not cells.cast(pl.String).str.contains(_EITHER_MARK).any():
        return _finite(plain)
    cells = _tidy(cells).str.replace(rf"(?i)(\d)\s*({_UNITS.get(unit, unit)})$", "$1")
    doubtful = cells.str.contains(_EITHER_MARK)
    is_comma_meant = doubtful.any() and mark_for(cells.filter(doubtful)[0]) == "comma"
    has_comma = (cells.str.contains(_PROOF["comma"]) & ~doubtful) | (doubtful & is_comma_meant)
    by_comma = cells.str.replace_many([".", ","], ["", "."])
    by_point = cells.str.replace_all(",", "").zip_with(cells.str.contains(_PROOF["point"]) | doubtful, cells)
    return _finite(by_comma.zip_with(has_comma, by_point).cast(pl.Float64, strict=False))


def decimal_marks(cells: pl.Series, *, are_degrees: bool) -> set[DecimalMark]:
    """The decimal marks that these cells prove their writer to use."""
    if cells.dtype != pl.String:
        return set()
    cells = _tidy(cells)
    telling = cells if are_degrees else cells.filter(~cells.str.contains(_EITHER_MARK))
    return {mark for mark, proof in _PROOF.items() if telling.str.contains(proof).any()}


def seconds(cells: pl.Series, mark_for: Callable[[str], DecimalMark]) -> pl.Series:
    """Lengths of time: numbers, durations, or `H:MM:SS`."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if (numbers := number(cells, mark_for, "s")).null_count() == cells.null_count():
        return numbers
    # Excel holds a length of time as a time on its day zero.
    clock = text(cells).str.extract_groups(r"^(?:0 days |1899-12-31 )?(\d+):(\d\d):(\d\d(?:\.\d+)?)$").struct.unnest()
    hours, minutes, rest = clock.cast(pl.Float64)
    return numbers.fill_null(hours * 3600 + minutes * 60 + rest)


def node(cells: pl.Series) -> pl.Series:
    """Node ids as whole numbers. Some tools print them as floats, and a table of links may use names."""
    if cells.dtype.is_integer():
        return cells.cast(pl.Int64, strict=False)
    cells = key(cells)
    ids = cells.cast(pl.Int64, strict=False)
    if ids.null_count() == cells.null_count():
        return ids
    floats = cells.cast(pl.Float64, strict=False)
    ids = ids.fill_null(floats.set((floats != floats.round()).fill_null(False), None).cast(pl.Int64, strict=False))
    names = cells.filter(floats.is_null() & cells.str.contains(r"\pL") & ~cells.str.to_lowercase().is_in(BLANKS))
    numbers = {name: int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1 for name in names.unique()}
    return ids.fill_null(cells.replace_strict(numbers, default=None, return_dtype=pl.Int64)) if numbers else ids


def nodes(cells: pl.Series) -> pl.Series:
    """Lists of node ids, or text such as `[1, 2]`, `1 2` or `1;2`."""
    if not cells.dtype.is_nested():
        cells = text(cells).str.extract_all(r"""[^\s,;|\[\](){}"']+""")
    return each(cells, node, pl.Int64())


def keys(cells: pl.Series) -> pl.Series:
    """Lists of link ids. Spaces separate them only in a cell that has no other separator, and no quotes."""
    if not cells.dtype.is_nested():
        cell = pl.lit(text(cells)).str.strip_chars("[]{}")
        separated = cell.str.extract_all(r""""[^"]*"|'[^']*'|[^\s,;|"'][^,;|]*""")
        ids = pl.when(cell.str.contains(r"""[,;|"']""")).then(separated).otherwise(cell.str.extract_all(r"\S+"))
        cells = pl.select(ids.list.eval(pl.element().str.strip_chars("\"'"))).to_series()
    return each(cells, key, pl.String())


def refuse_long_routes(lists: pl.Series) -> None:
    if lists.len() and (longest := np.fmax.reduce(lists.list.len().to_numpy())) > MAX_ROUTE_POINTS:
        raise InputError(f"a route has {longest:,.0f} points, over the limit of {MAX_ROUTE_POINTS:,}. Split it")


def each(lists: pl.Series, read: Callable[[pl.Series], pl.Series], dtype: pl.DataType) -> pl.Series:
    """Read every element of every list. A list with an element that cannot be read is null."""
    refuse_long_routes(lists := lists.arr.to_list() if lists.dtype == pl.Array else lists)
    if lists.dtype == pl.List(pl.Int64) and not dtype.is_float():
        lists = lists.cast(pl.List(dtype))
    else:
        lists = lists.list.eval(pl.element().map_batches(read, dtype, is_elementwise=True))
    has_gap = lists.list.contains(None)
    return pl.select(pl.when(~has_gap).then(lists)).to_series() if has_gap.any() else lists


def _finite(numbers: pl.Series) -> pl.Series:
    numbers = numbers if numbers.dtype == pl.Float64 else numbers.cast(pl.Float64)
    finite = np.isfinite(values := numbers.to_numpy())
    return numbers if finite.all() else pl.Series(np.where(finite, values, np.nan), nan_to_null=True)


def _tidy(cells: pl.Series) -> pl.Series:
    """Without spaces or apostrophes between thousands, and with an ordinary minus sign."""
    return cells.cast(pl.String).str.strip_chars().str.replace_all(r"[\s'’](\d{3})", "$1").str.replace("−", "-")


def _key(cell: str) -> str | None:
    cell = cell.strip(_PADDING)
    return (whole[1] if (whole := _WHOLE_FLOAT.fullmatch(cell)) else cell) or None


def _respell(cells: pl.Series, spell: Callable[[str], str | None]) -> pl.Series:
    """Such columns have few distinct values, and seldom one that changes."""
    if cells.dtype.is_integer() and len(cells) <= FEW:
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    if cells.dtype.is_numeric():
        return text(cells)
    cells = cells if cells.dtype == pl.String else cells.cast(pl.String)
    distinct = cells.unique().to_list() if len(cells) > FEW_TO_LIST else set(cells.to_list())
    changes = {cell: spelled for cell in distinct if cell is not None and (spelled := spell(cell)) != cell}
    return cells.replace(changes) if changes else cells
