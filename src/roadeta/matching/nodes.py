"""Lists of node ids become paths, whether they name every node or only the junctions."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from roadeta.core.arrays import Array, owners
from roadeta.core.paths import Paths
from roadeta.core.status import Status
from roadeta.roads.network import ROAD_CLASSES, Network

NO_NODE = -1  # what the network calls a bend without an id
MAX_HOPS = 256  # segments between two listed nodes; also ends the walk round a ring road with no exit

# OSRM 6.0 prints numbers to ten digits, so ids from here on come back as the nearest multiple of ten.
ROUNDED_FROM = 10**10
ROUNDED_IDS = "node ids look rounded to ten digits, as OSRM 6.0 prints them: use another version, or give the geometry"

# Counting references to the arrays of `NodeIndex`, or passing them all to a helper, would cost far more than the walk.
kernel = njit(cache=True, nogil=True, _nrt=False, forceinline=True)  # type: ignore[call-overload]


class NodeIndex(NamedTuple):
    """What the walk reads. A point is an index into the network's shapes."""

    shape_ptr: Array
    shape_node: Array
    shape_m: Array
    point_segment: Array  # int32 [points]
    turn_ptr: Array
    turn_to: Array
    reverse: Array
    onward: Array  # int32 [segments]: where a driver who meets no real choice goes next, or -1
    sorted_node: Array  # every named point, by node id
    sorted_point: Array
    legs_overlap: bool  # `a, a` and `a, b, a, b` are joins between OSRM's legs, not a loop and two U-turns


def follow_nodes(ptr: Array, nodes: Array, roads: NodeIndex) -> tuple[Paths, Array]:
    """The path and status of each list `nodes[ptr[i]:ptr[i + 1]]`, none of which is empty."""
    count = len(ptr) - 1
    status, steps = np.zeros(count, np.uint8), np.empty(2 * len(nodes) + 2 * MAX_HOPS, np.int32)
    paths = Paths(np.zeros(count + 1, np.int64), steps, np.zeros(count, np.float32), np.zeros(count, np.float32))
    while not _follow_all(roads, ptr, nodes, paths, status):
        paths = paths._replace(segment=np.empty(4 * len(paths.segment), np.int32))
    return paths._replace(segment=paths.segment[: paths.ptr[-1]]), status


def looks_rounded(frame: pl.DataFrame, status: Array, network: Network) -> Array:
    """bool [rows]: the row's `nodes` could not be followed, and are what rounding would make of the map's ids."""
    rounded = np.zeros(frame.height, bool)
    rows = np.flatnonzero((status == Status.UNKNOWN_NODE) | (status == Status.BROKEN_ROUTE))
    if "nodes" not in frame.columns or not len(rows) or not len(known := roads_by_id(network).sorted_node):
        return rounded
    listed = frame["nodes"].gather(rows).to_frame().with_columns(row=rows).explode("nodes").drop_nulls()
    node, row = listed["nodes"].to_numpy(), listed["row"].to_numpy()
    is_long = node >= ROUNDED_FROM
    is_near = np.searchsorted(known, node - 5 * is_long) < np.searchsorted(known, node + 5 * is_long, "right")
    rounded[row[is_long]] = True
    rounded[row[~is_near | (is_long & (node % 10 != 0))]] = False
    return rounded


@lru_cache(maxsize=2)
def roads_by_id(network: Network) -> NodeIndex:
    """For lists of the map's own ids. They may come from OSRM if the map has ids between its junctions."""
    has_bends = np.count_nonzero(network.shape_node != NO_NODE) > 2 * network.segment_count
    return name_roads(network, network.shape_node, legs_overlap=bool(has_bends))


def name_roads(network: Network, shape_node: Array, *, legs_overlap: bool) -> NodeIndex:
    """For lists that call the network's shape points by these names."""
    named = np.flatnonzero(shape_node != NO_NODE)
    named = named[np.argsort(shape_node[named], kind="stable")]
    return NodeIndex(
        network.shape_ptr,
        shape_node,
        network.shape_m,
        owners(network.shape_ptr).astype(np.int32),
        network.turn_ptr,
        network.turn_to,
        network.reverse,
        _onward(network),
        shape_node[named],
        named,
        legs_overlap,
    )


def _onward(network: Network) -> Array:
    """Other tools' junction lists pass over driveways and private roads, so those are no choice on a public road."""
    minor = (network.road_class == ROAD_CLASSES.index("service")) | network.closed
    rank = np.where(minor, 2, network.end_only)
    before, after = network.turn_from, network.turn_to
    choice = (rank[after] <= rank[before]) & (after != network.reverse[before])
    onward = np.full(network.segment_count, -1, np.int32)
    onward[before[choice]] = after[choice]
    onward[np.bincount(before[choice], minlength=network.segment_count) > 1] = -1
    return onward


@kernel
def _follow_all(roads: NodeIndex, ptr: Array, nodes: Array, paths: Paths, status: Array) -> bool:
    """Fill `paths` and `status`. False if `paths.segment` is too short."""
    for row in range(len(status)):
        listed = nodes[ptr[row] : ptr[row + 1]]
        length, paths.start[row], paths.end[row] = _follow(roads, listed, paths.segment[paths.ptr[row] :])
        if length < 0:
            return False
        if length == 0:
            status[row] = Status.BROKEN_ROUTE.value
            for node in listed:
                first, last = _occurrences(roads, node)
                if first == last:
                    status[row] = Status.UNKNOWN_NODE.value
        paths.ptr[row + 1] = paths.ptr[row] + length
    return True


@kernel
def _follow(roads: NodeIndex, nodes: Array, steps: Array) -> tuple[int, float, float]:
    """Write one list's segments. Returns how many (0 if it breaks, -1 if `steps` is too short) and the end fractions.

    A path can turn round only at a junction, so a U-turn between two of them moves to the nearer one.
    """
    count, point, start, i = 0, -1, 0.0, 1
    early_turn = 0.0  # the last two steps are a U-turn made at this fraction, in the first half of a segment
    while i < len(nodes):
        if point >= 0 and _is_next(roads, point, nodes[i]):
            point, i = point + 1, i + 1
            continue
        if _repeats(roads, nodes, i, point):
            i += 1 if nodes[i] == nodes[i - 1] else 2
            continue
        if count + MAX_HOPS + 1 > len(steps):
            return -1, 0.0, 0.0
        leave, reach = _best_way(roads, point, nodes[i - 1], nodes[i])
        if leave < 0 or nodes[i] == NO_NODE:
            return 0, 0.0, 0.0
        segment, fraction = roads.point_segment[leave], _fraction(roads, leave)
        if count == 0:
            start = fraction
        elif leave != point and fraction > 0.5:  # it turned back, having driven less than half
            early_turn = 1 - fraction
            if count == 1:
                count, start, early_turn = 0, fraction, 0.0
        elif leave != point and early_turn > 0:
            count, early_turn = count - 2, 0.0
        if leave != point:
            steps[count] = segment
            count += 1
        while segment != roads.point_segment[reach] or reach <= leave:
            if early_turn > 0:
                count, early_turn = count - 2, 0.0
            segment, leave = roads.onward[segment], -1
            steps[count] = segment
            count += 1
        point, i = reach, i + 1
    if count == 0:
        return _stand(roads, nodes, steps)
    if early_turn > 0:
        return count - 1, start, early_turn
    return count, start, _fraction(roads, point)


@kernel
def _is_next(roads: NodeIndex, point: int, node: int) -> bool:
    """The commonest step in a list of all nodes: on to the next point of the same segment."""
    is_last = point + 1 == roads.shape_ptr[roads.point_segment[point] + 1]
    return not is_last and node != NO_NODE and roads.shape_node[point + 1] == node


@kernel
def _repeats(roads: NodeIndex, nodes: Array, i: int, point: int) -> bool:
    """OSRM's legs overlap by one node, or by the two nodes on either side of a waypoint."""
    if nodes[i] == nodes[i - 1]:
        return roads.legs_overlap or _best_way(roads, point, nodes[i], nodes[i])[0] < 0
    return (
        roads.legs_overlap
        and 1 < i < len(nodes) - 1
        and nodes[i] == nodes[i - 2]
        and nodes[i + 1] == nodes[i - 1]
        and point > 0
        and roads.shape_node[point - 1] == nodes[i]
    )


@kernel
def _best_way(roads: NodeIndex, point: int, node: int, target: int) -> tuple[int, int]:
    """The shortest way on from `point`, or from `node` if that is -1: the points where it leaves and arrives."""
    first, last, turning = 0, 0, False
    if point >= 0:
        segment = roads.point_segment[point]
        turning = point == roads.shape_ptr[segment + 1] - 1
        if turning:
            first, last = roads.turn_ptr[segment], roads.turn_ptr[segment + 1]
        else:
            reach, _ = _seek(roads, point, target, 0, np.inf)
            if reach >= 0:
                return point, reach
    if not turning:
        first, last = _occurrences(roads, node)
    best_leave, best_reach, best_m = -1, -1, np.inf
    for hops in (0, MAX_HOPS):  # a way found directly bounds the longer searches
        for option in range(first, last):
            leave = roads.shape_ptr[roads.turn_to[option]] if turning else roads.sorted_point[option]
            ends_here = hops and roads.onward[roads.point_segment[leave]] < 0
            if ends_here or not (turning or _may_leave(roads, point, leave)):
                continue
            reach, metres = _seek(roads, leave, target, hops, best_m)
            if reach >= 0:
                best_leave, best_reach, best_m = leave, reach, metres
    return best_leave, best_reach


@kernel
def _may_leave(roads: NodeIndex, point: int, leave: int) -> bool:
    """Between junctions, a route can only go on or turn back. Nothing leaves from the last point of a segment."""
    segment = roads.point_segment[leave]
    if leave == roads.shape_ptr[segment + 1] - 1:
        return False
    return point < 0 or leave == point or segment == roads.reverse[roads.point_segment[point]]


@kernel
def _seek(roads: NodeIndex, point: int, target: int, hops: int, limit_m: float) -> tuple[int, float]:
    """The next point after `point` that is `target`, and how far on it lies; -1 if none is nearer than the limit."""
    segment, metres = roads.point_segment[point], -float(roads.shape_m[point])
    for _ in range(hops + 1):
        last = roads.shape_ptr[segment + 1] - 1
        for ahead in range(point + 1, last + 1):
            if roads.shape_node[ahead] == target:
                metres += roads.shape_m[ahead]
                return (ahead if metres < limit_m else -1), metres
        metres += roads.shape_m[last]
        segment = roads.onward[segment]
        if segment < 0 or metres >= limit_m:
            break
        point = roads.shape_ptr[segment]
    return -1, metres


@kernel
def _stand(roads: NodeIndex, nodes: Array, steps: Array) -> tuple[int, float, float]:
    """A list that names a single node is a path of no length."""
    first, last = _occurrences(roads, nodes[0])
    if first == last:
        return 0, 0.0, 0.0
    if len(steps) == 0:
        return -1, 0.0, 0.0
    point = roads.sorted_point[first]
    steps[0] = roads.point_segment[point]
    return 1, _fraction(roads, point), _fraction(roads, point)


@kernel
def _occurrences(roads: NodeIndex, node: int) -> tuple[int, int]:
    first = last = int(np.searchsorted(roads.sorted_node, node))
    while last < len(roads.sorted_node) and roads.sorted_node[last] == node:
        last += 1
    return first, last


@kernel
def _fraction(roads: NodeIndex, point: int) -> float:
    last = roads.shape_ptr[roads.point_segment[point] + 1] - 1
    return float(roads.shape_m[point] / roads.shape_m[last])
