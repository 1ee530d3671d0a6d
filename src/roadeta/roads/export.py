"""A network as tables for a GIS, and back again."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from roadeta.core.arrays import Array, owners, pointers
from roadeta.core.errors import InputError
from roadeta.roads.assemble import ATTRIBUTES, assemble
from roadeta.roads.conditions import split_clauses
from roadeta.roads.hours import from_row, read_hours, write_hours
from roadeta.roads.network import NO_STOPPING_CLASSES, ROAD_CLASSES, Network
from roadeta.roads.raw import Lines
from roadeta.roads.restrictions import restrict, turns_of
from roadeta.roads.timed_bans import Ban, ban_at_hours
from roadeta.tables import shapes

FORMAT = 2
FORMAT_COLUMN = "roadeta_format"
WGS84 = "epsg:4326"
TURN_REACH_M = 8.0  # how much of each road a turn's line shows


def segment_table(network: Network) -> pl.DataFrame:
    """One row per segment, with all that `read_segments` needs but the geometry. Lists are text, for a GeoPackage."""
    plain = ("from_node", "to_node", "link_id", "name", "length_m", "free_flow_s", "oneway", "curvature", *ATTRIBUTES)
    table = pl.DataFrame({name: getattr(network, name) for name in plain}).with_columns(
        key=pl.col("key").cast(pl.String),
        road_class=pl.Series(ROAD_CLASSES).gather(network.road_class),
        nodes=_joined(network.shape_ptr, network.shape_node),
        ways=_joined(network.shape_ptr, network.shape_way),
        banned_next=_banned_next(network),
        banned_at=_banned_at(network),
        **{FORMAT_COLUMN: FORMAT},
    )
    return table.insert_column(0, pl.Series("segment_id", range(len(table)), pl.Int32))


def _joined(ptr: Array, values: Array) -> pl.Series:
    return pl.Series(pa.LargeListArray.from_arrays(ptr, values)).cast(pl.List(pl.String)).list.join(" ")


def _banned_next(network: Network) -> pl.Series:
    """What may not follow each segment: `7;8 9` bans a turn onto 7, and going on by 8 to 9."""
    illegal = ~network.turn_legal
    starts = network.ban_ptr[:-1]
    turns = {"segment": network.turn_from[illegal], "next": pl.Series(network.turn_to[illegal]).cast(pl.String)}
    onward = _joined(network.ban_ptr - np.arange(len(network.ban_ptr)), np.delete(network.ban_segment, starts))
    bans = pl.concat([pl.DataFrame(turns), pl.DataFrame({"segment": network.ban_segment[starts], "next": onward})])
    return _by_segment(network, bans)


def _banned_at(network: Network) -> pl.Series:
    """The timed bans after each segment, spelled as OSM's conditions are: `7 @ (Mo-Fr 07:00-09:00)`."""
    hours = pl.Series([write_hours(from_row(row)) for row in network.timed_hours], dtype=pl.String)
    turn = network.timed_turn
    bans = pl.DataFrame({"segment": network.turn_from[turn], "onto": network.turn_to[turn]})
    return _by_segment(network, bans.with_columns(next=pl.format("{} @ ({})", "onto", hours[network.timed_schedule])))


def _by_segment(network: Network, bans: pl.DataFrame) -> pl.Series:
    bans = bans.group_by("segment").agg(pl.col("next").str.join(";"))
    return pl.repeat(None, network.segment_count, dtype=pl.String, eager=True).scatter(bans["segment"], bans["next"])


def segment_layer(network: Network) -> Any:
    """`segment_table` as a GeoDataFrame."""
    import geopandas

    return geopandas.GeoDataFrame(segment_table(network).to_pandas(), geometry=network.geometries(), crs=WGS84)


def turn_layer(network: Network) -> Any:
    """A GeoDataFrame of the legal turns, each drawn as a short line through its junction."""
    import geopandas
    import shapely

    legal = network.turn_legal
    before, after = network.turn_from[legal], network.turn_to[legal]
    table = {
        "from_segment": before,
        "to_segment": after,
        "from_node": network.from_node[before],
        "via_node": network.to_node[before],
        "to_node": network.to_node[after],
        "angle": network.turn_angle[legal],
        "u_turn": network.turn_is_u[legal],
    }
    every, reach = np.arange(network.segment_count), np.minimum(TURN_REACH_M / network.length_m, 0.5)
    near_end, end, near_start = (np.column_stack(network.locate(every, at)[::-1]) for at in (1 - reach, 1.0, reach))
    lines = shapely.linestrings(np.stack([near_end[before], end[before], near_start[after]], axis=1))
    return geopandas.GeoDataFrame(table, geometry=lines, crs=WGS84)


def read_segments(layer: Any) -> Network:
    """The network that `segment_layer` describes. Rows may have been deleted, and their attributes or shapes edited."""
    table = _checked(pl.from_pandas(layer.drop(columns=layer.geometry.name)))
    lines = shapes.line(pl.Series(layer.to_crs(WGS84).geometry.to_wkb().tolist(), dtype=pl.Binary))
    counts = lines.list.len().fill_null(0).to_numpy()
    _require("geometry", counts >= 2)
    ptr, (lon, lat) = pointers(counts), lines.explode().to_numpy().T
    node = _per_point(table["nodes"], ptr).scatter(ptr[:-1], table["from_node"]).scatter(ptr[1:] - 1, table["to_node"])
    points = pl.DataFrame({"node": node, "way": _per_point(table["ways"], ptr), "lat": lat, "lon": lon})
    network = assemble(Lines(table, ptr, points).measure())

    number = dict(zip(network.key.tolist(), range(network.segment_count), strict=True))
    renumbered = {str(old): number[key] for old, key in table.select("segment_id", "key").iter_rows()}
    bans = table.select("segment_id", "banned_next").drop_nulls().iter_rows()
    routes = [f"{first} {onward}".split() for first, text in bans for onward in text.split(";") if onward.strip()]
    network = restrict(network, [tuple(map(renumbered.__getitem__, r)) for r in routes if renumbered.keys() >= set(r)])
    return ban_at_hours(network, _timed_bans(table, network, renumbered))


def _timed_bans(table: pl.DataFrame, network: Network, renumbered: dict[str, int]) -> Iterator[Ban]:
    for row, first, text in table.select("segment_id", "banned_at").with_row_index().drop_nulls().iter_rows():
        for onto, when in split_clauses(text):
            if not onto.isdecimal() or (hours := read_hours(when.strip("()"))) is None:
                raise _invalid(row, "banned_at")
            if onto in renumbered:
                yield int(turns_of(network, [(renumbered[str(first)], renumbered[onto])])[0]), hours


def _checked(table: pl.DataFrame) -> pl.DataFrame:
    if table.is_empty():
        raise InputError("The map has no segments.")
    if (found := table[FORMAT_COLUMN].max()) not in (1, FORMAT):
        raise InputError(f"The map has format {found!r}, and this roadeta reads {FORMAT}. Run `roadeta network` again.")
    if "no_stopping" not in table.columns and "road_class" in table.columns:
        table = table.with_columns(no_stopping=pl.col("road_class").is_in(NO_STOPPING_CLASSES))
    if "banned_at" not in table.columns:
        table = table.with_columns(banned_at=None)
    required = pl.Schema(
        [("segment_id", pl.Int64), ("from_node", pl.Int64), ("to_node", pl.Int64), *ATTRIBUTES.items()]
    )
    optional = ["name", "link_id", "nodes", "ways", "banned_next", "banned_at"]
    if missing := [name for name in (*required, *optional) if name not in table.columns]:
        raise InputError(f"The map's segments lack the columns {', '.join(missing)}. Run `roadeta network` again.")
    classes = pl.col("road_class").replace_strict(ROAD_CLASSES, range(len(ROAD_CLASSES)), default=None)
    table = table.with_columns(classes, pl.col(optional).cast(pl.String)).cast(required, strict=False)
    for name in required:
        _require(name, table[name].is_not_null().to_numpy())
    for name in ("segment_id", "key"):
        _require(name, table[name].is_first_distinct().to_numpy())
    _require("speed_kmh", table["speed_kmh"].to_numpy() > 0)
    return table


def _require(column: str, is_valid: Array) -> None:
    if not is_valid.all():
        raise _invalid(int(is_valid.argmin()), column)


def _invalid(row: int, column: str) -> InputError:
    return InputError(f"Row {row + 1} of the map's segments has no valid {column}. Mend or delete it.")


def _per_point(text: pl.Series, ptr: Array) -> pl.Series:
    """The ids that `_joined` wrote; null where there are none, or where a redrawn line no longer fits them."""
    ids = text.str.split(" ").cast(pl.List(pl.Int64), strict=False)
    fits = ids.list.len().fill_null(0).to_numpy() == np.diff(ptr)
    column = pl.repeat(None, int(ptr[-1]), dtype=pl.Int64, eager=True)
    return column.scatter(np.flatnonzero(fits[owners(ptr)]), ids.filter(fits).explode().drop_nulls()).replace(-1, None)
