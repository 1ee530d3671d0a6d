"""The columns of an input that are not used, and those of them that look like a vehicle's id or an attribute."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from roadeta.checks.findings import MIXED_UP_SHARE, Finding, too_fast_share
from roadeta.core.errors import InputError
from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings, Source
from roadeta.matching.observe import TIME_COLUMN
from roadeta.roads.network import Network
from roadeta.tables import formats
from roadeta.tables.header import EVERY_LINK, Wanted
from roadeta.tables.kinds import KINDS
from roadeta.tables.read import list_parts, read_chunks

MOST_FILES, MOST_ROWS, MOST_LISTED = 20, 100_000, 40
MOST_VALUES = 12  # of a likely attribute
ROWS_PER_VALUE = 5  # with fewer, a column names rows and not groups of them
MOST_CHANGES = 0.2  # an attribute keeps its value for several fixes in a row
MOST_CLASHES = 0.03  # one vehicle's trips seldom overlap, and its steps are seldom impossible


def about_unused(source: Source, kind: str, network: Network, settings: Settings, zone: str) -> Iterator[Finding]:
    parts = list_parts(source)
    wanted = Wanted.of(KINDS[kind], settings, [*settings.attribute, *settings.compare])
    header = next(_headers(parts, wanted, settings), [])
    used = wanted.find(header)
    unused = [name for name in header if name and name not in used.values()]
    if not unused or EVERY_LINK in used.values():
        return
    more = f", and {len(unused) - MOST_LISTED:,} more" * (len(unused) > MOST_LISTED)
    yield Finding(kind, "info", f"Not used: {', '.join(map(repr, unused[:MOST_LISTED]))}{more}.")
    if kind not in ("points", "trips"):
        return
    rows = _first_rows(
        parts[:: len(parts) // (MOST_FILES + 1) + 1], kind, unused[:MOST_LISTED], settings, zone, network
    )
    grouping = [
        name
        for name in unused
        if (column := attribute_column(name)) in rows
        and 2 <= rows[column].drop_nulls().n_unique() <= rows[column].count() / ROWS_PER_VALUE
    ]
    if "vehicle_id" not in used and (name := _likely_vehicle(rows, kind, grouping, network, settings)):
        yield Finding(
            kind, "info", f"{name!r} looks like the vehicle. Use it with --set {f'columns.vehicle_id={name}'!r}."
        )
        rows = rows.with_columns(vehicle_id=attribute_column(name))
        grouping.remove(name)
    for name in grouping:
        if _is_category(rows, kind, attribute_column(name)):
            values = rows[attribute_column(name)].drop_nulls().n_unique()
            advice = f"If they drive differently, give --attribute {name!r}."
            yield Finding(kind, "info", f"{name!r} looks like an attribute, with {values} values. {advice}")


def _headers(parts: list[Source], wanted: Wanted, settings: Settings) -> Iterator[list[str]]:
    """Of the files that can be read."""
    for part in parts:
        with suppress(InputError):
            wanted.require(header := formats.header_of(part, wanted, settings), "")
            yield header


def _first_rows(
    parts: list[Source], kind: str, names: Sequence[str], settings: Settings, zone: str, network: Network
) -> pl.DataFrame:
    """With those of these columns that can be read as text, which a nested one cannot."""

    def read(parts: list[Source], names: Sequence[str], rows: int) -> list[pl.DataFrame]:
        frames = []
        for part in parts:
            with suppress(InputError):
                frames.append(
                    next(read_chunks(part, kind, settings, zone, names, rows=rows, centre=network.centre)).frame
                )
        return [frame.with_columns(time=TIME_COLUMN[kind]) for frame in frames]

    each = MOST_ROWS // len(parts)
    frames = read(parts, names, each) or read(parts, [name for name in names if read(parts[:1], [name], 100)], each)
    return pl.concat([pl.DataFrame(schema={"time": pl.Float64}), *frames], how="diagonal_relaxed").sort("time")


def _likely_vehicle(
    rows: pl.DataFrame, kind: str, names: list[str], network: Network, settings: Settings
) -> str | None:
    """The column with the fewest values under which no vehicle is in two places at once."""

    def clashes(vehicle: pl.Expr) -> float:
        named = rows.with_columns(vehicle_id=vehicle).drop_nulls("vehicle_id")
        if kind == "points":
            return too_fast_share(named, network, settings)
        overlaps = pl.col("time") < (pl.col("time") + pl.col("duration_s")).shift().over("vehicle_id")
        return named.select(overlaps.mean().fill_null(0)).item()

    if not names or clashes(pl.col("vehicle_id") if "vehicle_id" in rows else pl.lit("")) <= MIXED_UP_SHARE:
        return None
    by_size = sorted(names, key=lambda name: rows[attribute_column(name)].n_unique())
    return next((name for name in by_size if clashes(pl.col(attribute_column(name))) < MOST_CLASHES), None)


def _is_category(rows: pl.DataFrame, kind: str, column: str) -> bool:
    value = pl.col(column)
    if rows[column].drop_nulls().n_unique() > MOST_VALUES:
        return False
    return kind == "trips" or rows.select((value != value.shift()).over("vehicle_id").mean() < MOST_CHANGES).item()
