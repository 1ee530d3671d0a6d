"""Finds a table's header, and tells which column is which, by their names and the `columns` setting."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings
from roadeta.tables.kinds import ROUTE_FORMS, Column, Kind

PARENT = "parent."  # before the fields of a JSON record whose list gave the rows
EVERY_LINK = "*"  # in the `columns` setting: a feed has one column for each link
INDEX_NAMES = ("", "unnamed0", "index")  # what pandas and R leave above an index

Fit = tuple[bool, int]  # whether a header has all that is needed, and how many of our columns


class Opened(NamedTuple):
    """A table of any format."""

    header: list[str]  # none if the file is empty
    read: Callable[[list[str]], Iterable[pl.DataFrame]]  # gives at least these columns, in at least one frame


class Wanted(NamedTuple):
    """The columns that a reader looks for."""

    kind: Kind
    attributes: tuple[str, ...] = ()
    renames: tuple[tuple[str, str], ...] = ()  # the `columns` setting as a mapping
    positions: tuple[str, ...] = ()  # the `columns` setting as a list
    others: tuple[Kind, ...] = ()  # that the table may be instead

    @classmethod
    def of(cls, kind: Kind, settings: Settings, attributes: Sequence[str] = ()) -> "Wanted":
        if isinstance(settings.columns, dict):
            return cls(kind, tuple(attributes), renames=tuple(settings.columns.items()))
        return cls(kind, tuple(attributes), positions=tuple(settings.columns))

    def find(self, header: Sequence[str]) -> dict[str, str]:
        """Our name for each column that we can use, and the table's name for it."""
        return _find(self, tuple(header))

    def fit(self, header: Sequence[str]) -> Fit:
        """How much a row looks like the header: the greater, the more."""
        return _fit(self, tuple(header))

    def require(self, header: Sequence[str], name: str) -> dict[str, str]:
        """`find`, for the header of the table called `name`, which must have every required column just once."""
        found = self.find(header)
        if not self.fit(header)[0]:
            raise InputError(self._lacks(header, name) if header else f"{name} is empty.")
        for theirs in header if EVERY_LINK in found.values() else found.values():
            if header.count(theirs) > 1:
                raise InputError(f"{name} has two columns called {theirs!r}. Remove or rename one.")
        return found

    def _lacks(self, header: Sequence[str], name: str) -> str:
        wants = _wants(self.kind, self.find(header))
        missing = "; and ".join(first + f" (or {' or '.join(others)})" * bool(others) for first, *others in wants)
        present = ", ".join(repr(column[:40]) for column in header[:30] if column) or "none"
        if self.positions and tuple(header) != self.positions:
            present += f". The {len(self.positions)} names in the `columns` setting do not fit it"
        wide = " For a column per link, give their unit: --set 'columns.speed_kmh=*', or speed_mph or travel_time_s."
        return (
            f"{name} lacks the column {missing}, which a {self.kind.name} table needs. Its columns are: {present}. "
            f"Name yours with --set columns.{wants[0][0].partition(',')[0]}=YOUR_COLUMN or, if it has no header, "
            f"name them all in order with --set columns=first,second,...{wide * (self.kind.name == 'feed')}"
        )


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[list[str], int]:
    """The row that best names the columns, or else the names in the `columns` setting; and the first row of data."""
    rows = [[cell.strip() for cell in row] for row in rows]
    best, width = (list[str](), 0), len(wanted.positions)
    for number, row in enumerate(rows):
        has_names = any(map(_is_word, row)) or (any(row) and not row[0])
        if (any(row) and not best[0]) or (has_names and wanted.fit(row) > wanted.fit(best[0])):
            best = list(row), number + 1
            if wanted.fit(row)[0]:
                return best
    for number, row in enumerate(rows):
        if width and len(row) >= width and any(row[:width]) and not any(row[width:]):
            # Every row of data has a number in it, so a row of words alone is a header that the setting replaces.
            return list(wanted.positions), number + all(map(_is_word, row[:width]))
    return best


def choose(fits: dict[str, Fit], what: str, name: str, settings: Settings) -> str:
    """Which of a file's sheets, layers or lists is the table."""
    if settings.sheet and len(fits) > 1 and fits.keys().isdisjoint(settings.sheet):
        raise InputError(f"{name} has no {what} called {' or '.join(settings.sheet)}. It has: {', '.join(fits)}.")
    fits = {part: fit for part, fit in fits.items() if part in settings.sheet} or fits
    if len(complete := [part for part, (has_all, _) in fits.items() if has_all]) > 1:
        raise InputError(f"{name} has several {what}s that fit: {', '.join(complete)}. Pick one with --set sheet=NAME.")
    return max(fits, key=fits.__getitem__)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without case, spaces or punctuation: `Speed (km/h)` and `speed_kmh` agree."""
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(maxsize=256)
def _synonyms(name: str, column: Column) -> list[str]:
    words, units = column.synonyms.split(), ("utc", "local", "s", "ms") if column.type == "time" else ()
    return [plain(word) for word in [*words, *(word + unit for unit in units for word in (name, *words))]]


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell[:2]))


def _wants(kind: Kind, found: dict[str, str]) -> list[list[str]]:
    """For each need that is not met, the columns that each of its alternatives lacks."""
    lacks = [[", ".join(c for c in way.split() if c not in found) for way in need.split("|")] for need in kind.needs]
    return list(filter(all, lacks))


@lru_cache(maxsize=256)
def _fit(wanted: Wanted, header: tuple[str, ...]) -> Fit:
    found = {kind: _find(wanted._replace(kind=kind), header) for kind in (wanted.kind, *wanted.others)}
    return max((not _wants(kind, columns), len(columns)) for kind, columns in found.items())


@lru_cache(maxsize=256)
def _find(wanted: Wanted, header: tuple[str, ...]) -> dict[str, str]:
    """The `columns` setting comes first, then our own names, then synonyms that nothing else has taken."""
    names = [*((name, name) for name in wanted.kind.columns), *((a, attribute_column(a)) for a in wanted.attributes)]
    whole, *nested = _tiers(header)
    ours = dict(names)

    # People write the mapping in either direction, and one mapping serves tables of several kinds.
    found: dict[str, str] = {}
    for key, value in wanted.renames:
        if column := value if value in header else whole.get(plain(value)):
            found |= {ours[key]: column} if key in ours else {}
        elif value in ours and (column := whole.get(plain(key))):
            found[ours[value]] = column
    for theirs in ({key: name for key, name in whole.items() if not name.startswith(PARENT)}, *nested):
        taken = set(found.values())
        for name, our_name in names:
            if (column := name if name in header else theirs.get(plain(name))) and column not in taken:
                found.setdefault(our_name, column)
        for name, known in wanted.kind.columns.items():
            for synonym in _synonyms(name, known):
                if synonym in theirs and theirs[synonym] not in found.values():
                    found.setdefault(name, theirs[synonym])
    return _as_wide(found, wanted, header) or _without_spares(found)


def _tiers(header: tuple[str, ...]) -> list[dict[str, str]]:
    """Columns by their plain names: first whole, then by ever shorter tails of nested names such as `gps.lat`.

    A parent's fields come last, so a response's own time never stands for its records'. A shared tail is no name.
    """
    tiers: dict[tuple[int, int], dict[str, str]] = {}
    for name in header:
        path, parents = re.split(r"\.(?=[^\W\d])", name, maxsplit=10), name.count(PARENT)
        for start in range(not parents, len(path)):
            tier, tail = tiers.setdefault((parents, max(start, 1)), {}), plain("".join(path[start:]))
            tier[tail] = "" if tail in tier else name
    nested = [{tail: name for tail, name in tier.items() if name} for _, tier in sorted(tiers.items())]
    return [{plain(name): name for name in reversed(header) if plain(name)}, *nested]


def _as_wide(found: dict[str, str], wanted: Wanted, header: tuple[str, ...]) -> dict[str, str]:
    """A feed with a column for each link has its times under a known name, or first and under none, as an index."""
    unit = next((key for key, value in wanted.renames if value == EVERY_LINK and key in wanted.kind.columns), None)
    if not unit or wanted.kind.name != "feed" or len(header) < 2 or found.keys() & {"link_id", "from_node"}:
        return {}
    times = {"timestamp": header[0]} if plain(header[0]) in INDEX_NAMES else {}
    return times | found | {"link_id": EVERY_LINK, unit: EVERY_LINK}


def _without_spares(found: dict[str, str]) -> dict[str, str]:
    """Of two forms of one position, one is read."""
    spares: tuple[str, ...] = ()
    if "lat" in found and "lon" in found:
        # Beside a geometry, `x` and `y` are likely to be in its own projection.
        is_projected = plain(found["lat"]) == "y" and re.search("geom|wkt", found.get("geometry", "").lower())
        spares = ("lat", "lon") if is_projected else ("geometry", "polyline", "trace_id")
    elif found.keys() & {"origin_lat", *ROUTE_FORMS}:
        spares = ("origin", "dest")
    return {ours: theirs for ours, theirs in found.items() if ours not in spares}
