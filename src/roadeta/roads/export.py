"""A network as tables for a GIS, and back again."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from roadeta.core.arrays import Array, owners, pointers
from roadeta.core.errors import InputError
from roadeta.roads.assemble import ATTRIBUTES, assemble
from roadeta.roads.network import NO_STOPPING_CLASSES, ROAD_CLASSES, Network
from roadeta.roads.raw import Lines
from roadeta.roads.restrictions import restrict
from roadeta.tables import shapes

FORMAT = 1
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
    return restrict(network, [tuple(map(renumbered.__getitem__, r)) for r in routes if renumbered.keys() >= set(r)])


def _checked(table: pl.DataFrame) -> pl.DataFrame:
    if table.is_empty():
        raise InputError("The map has no segments.")
    if (found := table[FORMAT_COLUMN].max()) != FORMAT:
        raise InputError(f"The map has format {found!r}, and this roadeta reads {FORMAT}. Run `roadeta network` again.")
    if "no_stopping" not in table.columns and "road_class" in table.columns:
        table = table.with_columns(no_stopping=pl.col("road_class").is_in(NO_STOPPING_CLASSES))
    required = pl.Schema(
        [("segment_id", pl.Int64), ("from_node", pl.Int64), ("to_node", pl.Int64), *ATTRIBUTES.items()]
    )
    optional = ["name", "link_id", "nodes", "ways", "banned_next"]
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
        raise InputError(f"Row {is_valid.argmin() + 1} of the map's segments has no valid {column}. Mend or delete it.")


def _per_point(text: pl.Series, ptr: Array) -> pl.Series:
    """The ids that `_joined` wrote; null where there are none, or where a redrawn line no longer fits them."""
    ids = text.str.split(" ").cast(pl.List(pl.Int64), strict=False)
    fits = ids.list.len().fill_null(0).to_numpy() == np.diff(ptr)
    column = pl.repeat(None, int(ptr[-1]), dtype=pl.Int64, eager=True)
    return column.scatter(np.flatnonzero(fits[owners(ptr)]), ids.filter(fits).explode().drop_nulls()).replace(-1, None)
