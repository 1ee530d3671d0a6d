"""Cuts lines where they meet, and joins them where nothing else does."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, pointers, ranges
from roadeta.roads.hashing import mix, occurrence
from roadeta.roads.raw import Lines

# Lines are joined only if they agree on all of these.
ALIKE = ("road_class", "speed_kmh", "roundabout", "end_only", "closed", "no_stopping", "shut")


def cross_antimeridian(ways: Lines) -> Lines:
    """OSM cuts a road there, with a node at 180 and another at -180. Lead the second one's ways on to the first."""
    ends = np.concatenate([ways.ptr[:-1], ways.ptr[1:] - 1])
    at = ways.points[ends].with_columns(point=ends, is_last=np.arange(len(ends)) >= len(ways.table))
    west = at.filter(lon=180).group_by("lat").agg(twin=pl.col("node").min())
    east = at.filter(lon=-180).join(west, "lat").filter(pl.col("node") != pl.col("twin"))
    if east.is_empty():
        return ways
    copies = 1 + np.bincount(east["point"].to_numpy(), minlength=len(ways.points))
    moved = pointers(copies)
    points = ways.points.with_columns(
        lon=pl.when(pl.col("node").is_in(east["node"].implode())).then(180).otherwise("lon")
    )
    points = points[owners(moved)]
    node = points["node"].scatter(moved[east["point"].to_numpy()] + east["is_last"].to_numpy(), east["twin"])
    return Lines(ways.table, moved[ways.ptr], points.with_columns(node))


def split(ways: Lines, pinned: Array) -> Lines:
    """Cut at nodes that occur twice or are `pinned`, and leave out the steps to and from missing nodes."""
    node, way = pl.col("node"), pl.col("way")
    points = ways.points.with_columns(way=owners(ways.ptr))
    points = points.filter(node.ne_missing(node.shift()) | way.ne_missing(way.shift()))
    located = pl.col("lat").is_not_null()
    is_step = (located & located.shift(-1) & (way == way.shift(-1))).fill_null(False)
    is_cut = node.is_duplicated() | node.is_in(pl.Series(pinned, dtype=pl.Int64).implode())
    first = points.select((is_step & (is_cut | ~is_step.shift(1, fill_value=False))).arg_true()).to_series()
    last = points.select((is_step.shift(1, fill_value=False) & (is_cut | ~is_step)).arg_true()).to_series()
    ptr, kept = ranges(first.to_numpy().astype(np.int64), last.to_numpy().astype(np.int64) + 1)
    return Lines(ways.table[points["way"].gather(first)], ptr, points.drop("way")[kept])


def opposites(lines: Lines) -> Array:
    """For each line, another with the same points backwards, or -1."""
    line = owners(lines.ptr)
    position = np.arange(len(line)) - lines.ptr[line]
    points = lines.points.select(pl.col("lat", "lon") + 0.0, pl.col("node").fill_null(-1))
    point = mix(*(column.to_numpy() for column in points))
    forwards = lines.total(mix(point, position))
    backwards = lines.total(mix(point, np.diff(lines.ptr)[line] - 1 - position))
    offered = pl.DataFrame({"shape": forwards, "copy": occurrence(forwards)}).with_row_index()
    wanted = offered.select("copy", shape=backwards)
    found = wanted.join(offered, ["shape", "copy"], "left", maintain_order="left")["index"].cast(pl.Int32)
    return np.where(forwards == backwards, -1, found.fill_null(-1).to_numpy())


def merge(lines: Lines, pinned: Array) -> Lines:
    """Join measured, directed lines through every node that offers no choice and is not `pinned`."""
    before = _predecessors(lines, pinned)
    first, position, in_ring = _chains(before)
    if in_ring.any():
        # A ring that meets no other road still needs one junction: its lowest node.
        tail = pl.Series(lines.ends("node")[0][in_ring]).to_frame("node")
        lowest = tail.group_by(pl.Series("ring", first[in_ring])).min()["node"].to_numpy()
        return merge(lines, np.concatenate([pinned, lowest]))

    order = np.lexsort((position, first))
    starts_chain = position[order] == 0
    ends_chain = np.roll(starts_chain, -1)
    ptr, points = ranges(lines.ptr[order], lines.ptr[order + 1] - 1 + ends_chain)
    table = lines.table.with_columns(chain=first, metres=lines.total(lines.points["step_m"].to_numpy()))
    longest = table.sort("chain", "metres", "way_id").filter(ends_chain)
    return Lines(longest.drop("chain", "metres"), np.append(ptr[:-1][starts_chain], ptr[-1]), lines.points[points])


def _predecessors(lines: Lines, pinned: Array) -> Array:
    """The line that each line continues, or -1 if it begins a segment."""
    nodes, ends = np.unique(np.concatenate(lines.ends("node")), return_inverse=True)
    tail, head = np.split(ends, 2)
    opposite = opposites(lines)
    entering, leaving = (np.bincount(end, minlength=len(nodes)) for end in (head, tail))
    two_way = np.bincount(tail[opposite >= 0], minlength=len(nodes))
    is_through = (entering == leaving) & (((leaving == 1) & (two_way == 0)) | ((leaving == 2) & (two_way == 2)))
    is_through &= ~np.isin(nodes, pinned)

    # At such a node one line enters, or two do, and one of those is our own opposite.
    line = np.flatnonzero(is_through[tail])
    by_head, start = np.argsort(head, kind="stable"), pointers(entering)[tail[line]]
    before = by_head[start + (by_head[start] == opposite[line])]
    traits = lines.table.select(ALIKE).to_numpy()
    is_through[tail[line][(traits[line] != traits[before]).any(axis=1)]] = False
    predecessors = np.full(len(tail), -1)
    predecessors[line] = np.where(is_through[tail[line]], before, -1)
    return predecessors


def _chains(before: Array) -> tuple[Array, Array, Array]:
    """Each line's chain (its first line, or a ring's lowest), its position there, and whether the chain is a ring.

    Every round doubles how far back each unfinished line looks.
    """
    first, position = np.where(before < 0, np.arange(len(before)), before), (before >= 0).astype(np.int64)
    lowest = np.arange(len(before))
    active = np.flatnonzero(before >= 0)
    for _ in range(len(before).bit_length() + 1):
        active = active[before[first[active]] >= 0]
        behind = first[active]
        position[active] += position[behind]
        lowest[active] = np.minimum(lowest[active], lowest[behind])
        first[active] = first[behind]
    in_ring = before[first] >= 0
    return np.where(in_ring, lowest, first), position, in_ring
