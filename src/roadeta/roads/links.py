"""Reads a table with one row for each direction of a road: a user's links, or the edges of an osmnx graph."""

from collections import Counter

import numpy as np
import polars as pl

from roadeta.core.arrays import pointers
from roadeta.core.errors import InputError
from roadeta.roads import earth
from roadeta.roads.raw import Lines, RawMap, distinct_tags
from roadeta.roads.rules import WAY_KEYS
from roadeta.tables.shapes import LINE

OPTIONAL = {"way_id": pl.Int64, "link_id": pl.String, "name": pl.String, "length_m": pl.Float64, "geometry": LINE}


def read_links(links: pl.DataFrame) -> RawMap:
    """`links` has both ends' nodes and positions, any of `OPTIONAL`, and any OSM tags."""
    links = links.with_columns(
        (pl.col(name) if name in links.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in OPTIONAL.items()
    )
    if "speed_kmh" in links.columns:
        links = links.with_columns(maxspeed=pl.coalesce(pl.col("^maxspeed$"), pl.col("speed_kmh").cast(pl.String)))
    _check_ids(links["link_id"].drop_nulls())
    on_earth = pl.all_horizontal(pl.col("from_lat", "to_lat").abs() <= 90, pl.col("from_lon", "to_lon").abs() <= 180)
    usable = links.filter(on_earth).drop_nulls(["from_node", "to_node"])
    dropped = +Counter({"links: no valid ends": len(links) - len(usable)})
    numbers, tags = distinct_tags(usable, WAY_KEYS)
    ways = _shapes(usable)._replace(table=usable.select("way_id", "link_id", "name", "length_m", tags=numbers))
    return RawMap(ways, tags, directed=True, merge=False, dropped=dropped)


def _check_ids(link_id: pl.Series) -> None:
    repeated = link_id.filter(link_id.is_duplicated())
    if len(repeated):
        raise InputError(
            f"The links table has link_id {repeated[0]!r} more than once. Give each direction of a road its own id."
        )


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
