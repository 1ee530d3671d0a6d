"""Reads a table with one row for each direction of a road: a user's links, or the edges of an osmnx graph."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from roadeta.core.arrays import pointers
from roadeta.core.errors import InputError
from roadeta.roads import earth
from roadeta.roads.raw import Lines, RawMap, distinct_tags
from roadeta.roads.rules import FERRIES, NEVER_DRIVEN, PATHS, ROADS, WAY_KEYS
from roadeta.tables.shapes import LINE

SAME_NODE_M = 2.0  # coordinates rounded to five decimals can differ by 1.6 m; carriageways lie further apart
OPTIONAL: dict[str, Any] = {
    "way_id": pl.Int64,
    "link_id": pl.String,
    "name": pl.String,
    "length_m": pl.Float64,
    "geometry": LINE,
}


def read_links(links: pl.DataFrame) -> RawMap:
    """`links` has both ends' positions and maybe their nodes, any of `OPTIONAL`, and any OSM tags."""
    if not {"from_node", "to_node"} <= set(links.columns):
        links = _with_nodes(links)
    links = links.with_columns(
        (pl.col(name) if name in links.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in OPTIONAL.items()
    )
    if "speed_kmh" in links.columns:
        links = links.with_columns(maxspeed=pl.coalesce(pl.col("^maxspeed$"), pl.col("speed_kmh").cast(pl.String)))
    if "highway" in links.columns:
        links = links.with_columns(_known_classes(pl.col("highway")))
    if "duration" in links.columns:
        # On other roads it is the table's own travel time, and would give each link a set of tags to itself.
        is_ferry = pl.col("route").is_in(FERRIES) if "route" in links.columns else pl.lit(False)
        links = links.with_columns(pl.when(is_ferry).then("duration"))
    links, repeated = _without_repeats(links)
    on_earth = pl.all_horizontal(pl.col("from_lat", "to_lat").abs() <= 90, pl.col("from_lon", "to_lon").abs() <= 180)
    usable = links.filter(on_earth).drop_nulls(["from_node", "to_node"])
    dropped = +Counter({"links: no valid ends": len(links) - len(usable), "links: repeated rows": repeated})
    numbers, tags = distinct_tags(usable, WAY_KEYS)
    ways = _shapes(usable)._replace(table=usable.select("way_id", "link_id", "name", "length_m", tags=numbers))
    return RawMap(ways, tags, directed=True, merge=False, dropped=dropped)


def _with_nodes(links: pl.DataFrame) -> pl.DataFrame:
    """Ends within `SAME_NODE_M` of each other are one node. Nodes are numbered from 1, from south to north."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    ends = np.vstack([links.select(f"{end}_lat", f"{end}_lon").to_numpy() for end in ("from", "to")])
    places, place = np.unique(ends, axis=0, return_inverse=True)
    lat, lon = np.radians(places).T
    on_sphere = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    pairs = KDTree(on_sphere).query_pairs(SAME_NODE_M / earth.EARTH_RADIUS_M, output_type="ndarray")
    _, node = connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(places),) * 2), directed=False)
    from_node, to_node = node[place].astype(np.int64).reshape(2, -1) + 1
    return links.with_columns(from_node=from_node, to_node=to_node)


def _known_classes(highway: pl.Expr) -> pl.Expr:
    """Whoever made the table chose its rows as roads, so a class that OSM lacks is a road of unknown class."""
    kinds = highway.str.to_lowercase().str.strip_chars().str.split(";")
    return kinds.list.filter(pl.element().is_in(sorted(ROADS | PATHS | NEVER_DRIVEN))).list.join(";")


def _without_repeats(links: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The links, each id once, and how many rows merely repeated another."""
    is_repeat = pl.col("link_id").is_not_null() & ~pl.col("link_id").is_first_distinct()
    clashes = links.filter(pl.col("link_id").is_duplicated()).drop_nulls("link_id").unique().filter(is_repeat)
    if len(clashes):
        raise InputError(
            f"The links table has link_id {clashes['link_id'].min()!r} more than once. "
            "Give each direction of a road its own id."
        )
    distinct = links.filter(~is_repeat)
    return distinct, len(links) - len(distinct)


def _shapes(links: pl.DataFrame) -> Lines:
    """A link with no geometry is straight. Both directions of a road often share one geometry, drawn one way."""
    straight = pl.concat_list(pl.concat_arr(f"{end}_lon", f"{end}_lat").cast(LINE.inner) for end in ("from", "to"))
    shapes = links.select(pl.when(pl.col("geometry").list.len() > 1).then("geometry").otherwise(straight)).to_series()
    lon, lat = shapes.explode().to_numpy().reshape(-1, 2).T
    if not (np.all(np.abs(lat) <= 90) and np.all(np.abs(lon) <= 180)):
        raise InputError("The links' geometry is not in degrees of longitude and latitude. Save it in WGS 84.")
    lines = Lines(links, pointers(shapes.list.len().to_numpy()), pl.DataFrame({"lat": lat, "lon": lon}))

    (first_lat, last_lat), (first_lon, last_lon) = lines.ends("lat"), lines.ends("lon")
    start = links["from_lat"].to_numpy(), links["from_lon"].to_numpy()
    lines = lines.flip(earth.distance_m(*start, last_lat, last_lon) < earth.distance_m(*start, first_lat, first_lon))
    node = pl.repeat(None, len(lat), dtype=pl.Int64, eager=True)
    node.scatter(lines.ptr[:-1], links["from_node"]).scatter(lines.ptr[1:] - 1, links["to_node"])
    return lines._replace(points=lines.points.with_columns(node=node))
