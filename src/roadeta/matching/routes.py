"""A route in any form becomes a path: nodes, links, a line, or two ends that we plan between."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, pointers
from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from roadeta.core.paths import Paths
from roadeta.core.status import Status
from roadeta.matching.merge import merge_paths
from roadeta.matching.nodes import NO_NODE, follow_nodes, roads_by_id
from roadeta.roads.network import Network

if TYPE_CHECKING:
    from roadeta.roads.routing.planner import Routes

GIVEN_FORMS = ("nodes", "links", "geometry", "polyline")  # a row that has several uses the first

# Called with the frame's row numbers, and the `ENDS` of those rows as [rows, 4].
Plan = Callable[[Array, Array], "Routes"]


class Resolved(NamedTuple):
    """One entry per row. A path is empty exactly where the status is not ok."""

    paths: Paths
    status: Array  # uint8
    snap_m: Array  # float32: how far the ends lie from the path; 0 for nodes and links
    planned: Array  # bool
    ends: Array  # float64 [rows, 4], as `ENDS`: the row's own if planned, else those of its path


def resolve_routes(frame: pl.DataFrame, network: Network, plan: Plan) -> Resolved:
    """Find each row's path. The forms may be mixed, and a route that is given goes before one that we would plan."""
    columns = set(frame.columns)
    forms = [form for form in GIVEN_FORMS if form in columns]
    has_ends = columns.issuperset(ENDS)
    if not forms and not has_ends:
        raise InputError(f"No route found. Give the columns {', '.join(ENDS)}, or one of {', '.join(GIVEN_FORMS)}.")

    count = frame.height
    status = np.full(count, Status.BROKEN_ROUTE, np.uint8)
    snap_m, ends = np.zeros(count, np.float32), np.full((count, 4), np.nan)
    waiting = np.ones(count, bool)
    parts: list[tuple[Array, Paths]] = []
    for form in forms:
        column = frame[form]
        sizes = column.str.len_bytes() if form == "polyline" else column.list.len()
        rows = np.flatnonzero(waiting & (sizes.to_numpy() > 0))
        if len(rows):
            paths, status[rows], snap_m[rows] = follow_given(
                column if len(rows) == count else column.gather(rows), network
            )
            ends[rows], waiting[rows] = ends_of_paths(paths, network), False
            parts.append((rows, paths))

    planned = waiting & has_ends
    if len(rows := np.flatnonzero(planned)):
        ends[rows] = np.column_stack([frame[name].to_numpy()[rows] for name in ENDS])
        routes = plan(rows, ends[rows])
        status[rows], snap_m[rows] = routes.status, routes.snap_m
        parts.append((rows, routes.paths))
    return Resolved(merge_paths(parts, count), status, snap_m, planned, ends)


def follow_given(column: pl.Series, network: Network) -> tuple[Paths, Array, Array | float]:
    """The paths, statuses and snapping distances of routes in one form, none of them empty."""
    if column.name in ("nodes", "links"):
        ptr, values = pointers(column.list.len().to_numpy()), column.explode()
        if column.name == "nodes":
            nodes = (values.fill_null(NO_NODE) if values.has_nulls() else values).to_numpy(writable=True)
            return *follow_nodes(ptr, nodes, roads_by_id(network)), 0.0
        return *_follow_links(ptr, values, network), 0.0

    from roadeta.matching import lines  # loads the map matcher, which other forms do without

    read = lines.from_polylines(column, network.centre) if column.name == "polyline" else lines.from_geometries(column)
    return lines.match_lines(read, network)


def _follow_links(ptr: Array, links: pl.Series, network: Network) -> tuple[Paths, Array]:
    known, segments = _link_segments(network)
    segment = segments[links.cast(known, strict=False).to_physical().fill_null(len(segments) - 1).to_numpy()]
    row = owners(ptr)
    apart = (network.head[segment[:-1]] != network.tail[segment[1:]]) & (row[:-1] == row[1:])
    status = np.zeros(len(ptr) - 1, np.uint8)
    status[row[1:][apart]] = Status.BROKEN_ROUTE
    status[row[segment < 0]] = Status.UNKNOWN_LINK
    found = status == Status.OK
    whole = np.zeros(len(status), np.float32), np.ones(len(status), np.float32)
    return Paths(pointers(np.diff(ptr) * found), segment[found[row]], *whole), status


@lru_cache(maxsize=2)
def _link_segments(network: Network) -> tuple[pl.Enum, Array]:
    """The map's link ids, and the segment of each followed by -1."""
    segments = network.link_id.is_not_null().arg_true().to_numpy()
    return pl.Enum(network.link_id.drop_nulls()), np.append(segments, -1).astype(np.int32)


def ends_of_paths(paths: Paths, network: Network) -> Array:
    """[paths, 4], as `ENDS`."""
    ends = np.full((len(paths.start), 4), np.nan)
    found = np.flatnonzero(np.diff(paths.ptr))
    segments = paths.segment[np.column_stack([paths.ptr[found], paths.ptr[found + 1] - 1]).ravel()]
    fractions = np.column_stack([paths.start[found], paths.end[found]]).ravel()
    ends[found] = np.column_stack(network.locate(segments, fractions)).reshape(-1, 4)
    return ends
