"""Finds the roads that a table of closures means."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
import shapely

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.matching.routes import follow_given
from roadeta.roads.closures import TOUCH_M, Closures
from roadeta.roads.index import nearby
from roadeta.roads.network import Network

MAX_CLOSURES = 20_000
MAX_LINES_KM = 20_000
# A line drawn by hand follows the nearest road that is within this distance and angle of it, tried at this spacing.
BESIDE_M, ASKEW_DEGREES, SPACING_M = 25.0, 35.0, 4.0
OVERSHOOT_M = 15.0  # it may run this far past a junction, or stop this far short of it, and still mean the junction
CANDIDATES = 12  # both directions of the six roads at a large junction
NAMED = 5  # in an error
STRETCH: dict[str, Any] = {"row": pl.Int64, "segment": pl.Int64, "start": pl.Float64, "end": pl.Float64}


def match_closures(table: pl.DataFrame, network: Network) -> Closures:
    """A table of the kind `closures`. A row goes by its `link_id`, or else its nodes, or else its geometry."""
    if table.height > MAX_CLOSURES:
        raise InputError(f"{table.height:,} closures are over the limit of {MAX_CLOSURES:,}. Leave out the past ones.")
    table = table.with_columns(row=pl.int_range(pl.len()))
    found = pl.concat([pl.DataFrame(schema=STRETCH), *_stretches(table, network)], how="vertical_relaxed")
    found = found.filter(pl.col("end") > pl.col("start"))
    _refuse_unmatched(table.filter(~pl.col("row").is_in(found["row"].implode()))["id"])
    columns = found.join(table, on="row", maintain_order="left").sort("segment", maintain_order=True)
    columns = columns.select(
        *list(STRETCH)[1:],
        pl.col("start_at").fill_null(-np.inf),
        pl.col("end_at").fill_null(np.inf),
        pl.col("speed_kmh").fill_null(0),
    )
    return Closures(network, *(column.to_numpy() for column in columns))


def _refuse_unmatched(ids: pl.Series) -> None:
    if len(ids):
        names = ", ".join(map(repr, ids.head(NAMED))) + (f" and {len(ids) - NAMED:,} more" if len(ids) > NAMED else "")
        raise InputError(
            f"No road matches the closure{'s' * (len(ids) > 1)} {names}. Give a line along a road or an area, in "
            "longitude and latitude; or a link_id of the map; or a from_node and the next node that a vehicle reaches."
        )


def _stretches(table: pl.DataFrame, network: Network) -> Iterator[pl.DataFrame]:
    by_link, by_nodes = pl.col("link_id").is_not_null(), pl.col("from_node", "to_node").is_not_null()
    linked, rest = table.filter(by_link), table.filter(~by_link)
    noded, drawn = rest.filter(pl.all_horizontal(by_nodes)), rest.filter(~pl.all_horizontal(by_nodes))
    for rows, form, ids in (linked, "links", ["link_id"]), (noded, "nodes", ["from_node", "to_node"]):
        if rows.height:
            yield _along_routes(rows["row"].to_numpy(), rows.select(pl.concat_list(ids).alias(form))[form], network)
    if drawn.height:
        shapes = shapely.transform(
            shapely.from_wkb(drawn["geometry"].to_numpy()), lambda at: np.column_stack(network.project(*at.T[::-1]))
        )
        parts, owner = shapely.get_parts(shapes, return_index=True)
        row, dimensions = drawn["row"].to_numpy()[owner], shapely.get_dimensions(parts)
        yield _along_lines(row[dimensions == 1], parts[dimensions == 1], network)
        yield _in_areas(row[dimensions == 2], shapely.make_valid(parts[dimensions == 2]), network)


def _along_routes(row: Array, routes: pl.Series, network: Network) -> pl.DataFrame:
    paths = follow_given(routes, network)[0]
    step = np.arange(len(paths.segment))
    return pl.DataFrame([row[paths.owner_of(step)], paths.segment, *paths.driven(step)], STRETCH, orient="col")


def _along_lines(row: Array, lines: Array, network: Network) -> pl.DataFrame:
    """Both directions of the road that each line follows, but not the roads that it crosses."""
    if (km := shapely.length(lines).sum() / 1000) > MAX_LINES_KM:
        raise InputError(f"The closures' lines are {km:,.0f} km long; the limit is {MAX_LINES_KM:,}.")
    points, line = shapely.get_coordinates(shapely.segmentize(lines, SPACING_M), return_index=True)
    piece = np.flatnonzero(line[1:] == line[:-1])
    x, y = (points[piece] + points[piece + 1]).T / 2
    segment, fraction, away_m = nearby(network.index, x, y, BESIDE_M, CANDIDATES)
    heading = np.arctan2(*(points[piece + 1] - points[piece]).T)[:, None]
    is_parallel = np.abs(np.cos(network.bearings(segment.clip(0), fraction) - heading)) > np.cos(
        np.radians(ASKEW_DEGREES)
    )
    away_m = np.where(is_parallel, away_m, np.inf)
    piece_of, slot = np.nonzero(np.isfinite(away_m) & (away_m <= away_m.min(axis=1, keepdims=True) + TOUCH_M))
    segment, along = segment[piece_of, slot], fraction[piece_of, slot]
    hits = {"row": row[line[piece[piece_of]]], "segment": segment, "along": along, "m": network.length_m[segment]}
    start, end, slack = pl.col("start"), pl.col("end"), (OVERSHOOT_M / pl.col("m")).clip(upper_bound=0.5)
    spans = pl.DataFrame(hits).group_by("row", "segment", "m").agg(start=pl.min("along"), end=pl.max("along"))
    is_overshoot = (end < slack) | (start > 1 - slack)
    return spans.filter(~is_overshoot | is_overshoot.all().over("row"), end > start).select(
        "row",
        "segment",
        pl.when(start < slack, ~is_overshoot).then(0).otherwise(start).alias("start"),
        pl.when(end > 1 - slack, ~is_overshoot).then(1).otherwise(end).alias("end"),
    )


def _in_areas(row: Array, areas: Array, network: Network) -> pl.DataFrame:
    """Each road from where it first enters an area to where it last leaves it."""
    if not len(areas):
        return pl.DataFrame(schema=STRETCH)
    roads = _roads(network)
    area, segment = roads.query(areas, "intersects")
    lines, (start, end) = roads.geometries[segment], np.repeat([[0.0], [1.0]], len(segment), 1)
    shapely.prepare(areas)
    cut = np.flatnonzero(~shapely.covers(areas[area], lines))
    points, own = shapely.get_coordinates(shapely.intersection(lines[cut], areas[area[cut]]), return_index=True)
    along = shapely.line_locate_point(lines[cut[own]], shapely.points(points), normalized=True).round(6)
    start[cut], end[cut] = 1, 0
    np.minimum.at(start, cut[own], along)
    np.maximum.at(end, cut[own], along)
    found = pl.DataFrame([row[area], segment, start, end], STRETCH, orient="col")
    return found.filter((end - start) * network.length_m[segment] > TOUCH_M)


@lru_cache(maxsize=2)
def _roads(network: Network) -> shapely.STRtree:
    points = np.column_stack([network.shape_x, network.shape_y])
    return shapely.STRtree(shapely.from_ragged_array(shapely.GeometryType.LINESTRING, points, (network.shape_ptr,)))
