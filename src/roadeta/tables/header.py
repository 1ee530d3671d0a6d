"""Tells which of a table's columns is which, by their names and the `columns` setting."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from roadeta.core.errors import InputError
from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings
from roadeta.tables.kinds import Kind


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader looks for."""

    kind: Kind
    attributes: tuple[str, ...] = ()
    renames: tuple[tuple[str, str], ...] = ()  # the `columns` setting as a mapping
    positions: tuple[str, ...] = ()  # the `columns` setting as a list

    @classmethod
    def of(cls, kind: Kind, settings: Settings, attributes: Sequence[str] = ()) -> "Wanted":
        if isinstance(settings.columns, dict):
            return cls(kind, tuple(attributes), renames=tuple(settings.columns.items()))
        return cls(kind, tuple(attributes), positions=tuple(settings.columns))

    def find(self, header: Sequence[str]) -> dict[str, str]:
        """Our name for each column that we can use, and the table's name for it."""
        return _find(self, tuple(header))

    def unmet(self, header: Sequence[str]) -> list[str]:
        """The kind's needs that a table with this header does not meet."""
        found = self.find(header).keys()
        return [need for need in self.kind.needs if not any(set(way.split()) <= found for way in need.split("|"))]

    def fit(self, header: Sequence[str]) -> tuple[bool, int]:
        """How much a row looks like the header: the greater, the more."""
        return not self.unmet(header), len(self.find(header))

    def require(self, header: Sequence[str], name: str) -> dict[str, str]:
        """`find`, for the header of the table called `name`, which must have every required column just once."""
        found = self.find(header)
        if unmet := self.unmet(header):
            raise InputError(self._lacks(unmet, header, name))
        for theirs in found.values():
            if header.count(theirs) > 1:
                raise InputError(f"{name} has two columns called {theirs!r}. Remove or rename one.")
        return found

    def _lacks(self, unmet: list[str], header: Sequence[str], name: str) -> str:
        found = self.find(header)
        wants = [[[c for c in way.split() if c not in found] for way in need.split("|")] for need in unmet]
        missing = "; and ".join(
            ", ".join(first) + (f" (or {' or '.join(', '.join(way) for way in others)})" if others else "")
            for first, *others in wants
        )
        present = ", ".join(repr(column[:40]) for column in header[:30] if column) or "none"
        if self.positions and tuple(header) != self.positions:
            present += f". The {len(self.positions)} names in the `columns` setting do not fit it"
        return (
            f"{name} lacks the column {missing}, which a {self.kind.name} table needs. Its columns are: {present}. "
            f"Name yours with --set columns.{wants[0][0][0]}=YOUR_COLUMN or, if it has no header, "
            "name them all in order with --set columns=first,second,..."
        )


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without case, spaces or punctuation: `Speed (km/h)` and `speed_kmh` agree."""
    return re.sub(r"[\W_]+", "", name.casefold())


@lru_cache(maxsize=256)
def _find(wanted: Wanted, header: tuple[str, ...]) -> dict[str, str]:
    """The `columns` setting comes first, then our own names, then synonyms that nothing else has taken."""
    theirs = {plain(name): name for name in reversed(header) if name}
    known = {name: name for name in wanted.kind.columns}
    attributes = {name: attribute_column(name) for name in wanted.attributes}
    names = known | attributes

    def look_up(name: str) -> str | None:
        return name if name in header else theirs.get(plain(name))

    # People write the mapping in either direction, and one mapping serves tables of several kinds.
    found: dict[str, str] = {}
    for key, value in wanted.renames:
        if column := look_up(value):
            found |= {names[key]: column} if key in names else {}
        elif value in names and (column := look_up(key)):
            found[names[value]] = column
    renamed = set(found.values())
    for name, ours in (*known.items(), *attributes.items()):
        if (column := look_up(name)) and column not in renamed:
            found.setdefault(ours, column)
    synonyms = _synonyms(wanted.kind)
    for synonym in sorted(theirs.keys() & synonyms.keys(), key=synonyms.__getitem__):
        if theirs[synonym] not in found.values():
            found.setdefault(synonyms[synonym][1], theirs[synonym])
    return found


@cache
def _synonyms(kind: Kind) -> dict[str, tuple[int, str]]:
    """The rank of each synonym, and our name for it."""
    ranked: dict[str, tuple[int, str]] = {}
    for name, column in kind.columns.items():
        words = column.synonyms.split()
        if column.type == "time":
            words += [f"{word}_{unit}" for unit in ("utc", "local", "s", "ms") for word in (name, *words)]
        for word in words:
            ranked.setdefault(plain(word), (len(ranked), name))
    return ranked
