"""Turns finished segments into a Network: their order, shapes and turns."""

import numpy as np
import polars as pl
import tzfpy

from roadeta.core.arrays import Array, owners, pointers, ranges
from roadeta.core.errors import InputError
from roadeta.roads import earth
from roadeta.roads.junctions import opposites
from roadeta.roads.network import Network, no_timed_bans, points_at
from roadeta.roads.raw import Lines

# The columns of a table of segments that pass into the Network as they are.
ATTRIBUTES = pl.Schema(
    {
        "key": pl.UInt64,
        "speed_kmh": pl.Float32,
        "has_limit": pl.Boolean,
        "road_class": pl.Int8,
        "lanes": pl.Float32,
        "roundabout": pl.Boolean,
        "signals": pl.Int16,
        "stop_signs": pl.Int16,
        "crossings": pl.Int16,
        "end_only": pl.Boolean,
        "closed": pl.Boolean,
        "no_stopping": pl.Boolean,
    }
)
MOST_SEGMENTS_AT_A_JUNCTION = 500  # turns grow with its square
MOST_ROAD_KM = 5_000_000  # the spatial index grows with it
HEADING_OVER_M = 12.0  # a turn's angle looks this far along each road, past the kinks that kerbs put in it


def assemble(segments: Lines) -> Network:
    """`segments` has the `ATTRIBUTES`, `name` and `link_id`; its points have `way` and `step_m`."""
    segments, tail, head, centre = _arrange(segments)
    ptr, points = segments.ptr, segments.points
    lat, lon = points["lat"].to_numpy(writable=True), points["lon"].to_numpy(writable=True)
    x, y = earth.project(lat, lon, centre)
    _check_length(segments, x + 1j * y)
    along = np.cumsum(points["step_m"].shift(fill_value=0).to_numpy())
    shape_m = (along - along[ptr[:-1]][owners(ptr)]).astype(np.float32)
    from_node, to_node = segments.ends("node")
    reverse = opposites(segments)
    attributes = {name: segments.table[name].cast(kind).to_numpy(writable=True) for name, kind in ATTRIBUTES.items()}

    turn_ptr, turn_to = _turns(tail, head, from_node)
    turn_from = owners(turn_ptr)
    turn_is_u = turn_to == reverse[turn_from]
    leaving, arriving = _headings(ptr, shape_m, x + 1j * y)
    timezone = tzfpy.get_tz(*_nearest(lon, lat, x, y)) or "UTC"
    return Network(
        **attributes,
        from_node=from_node.copy(),
        to_node=to_node.copy(),
        tail=tail,
        head=head,
        length_m=shape_m[ptr[1:] - 1],
        oneway=reverse < 0,
        curvature=_curvature(ptr, x + 1j * y),
        reverse=reverse,
        name=segments.table["name"],
        link_id=segments.table["link_id"],
        shape_ptr=ptr,
        shape_node=points["node"].fill_null(-1).to_numpy(writable=True),
        shape_way=points["way"].fill_null(-1).to_numpy(writable=True),
        shape_lat=lat,
        shape_lon=lon,
        shape_x=x,
        shape_y=y,
        shape_m=shape_m,
        turn_ptr=turn_ptr,
        turn_from=turn_from.astype(np.int32),
        turn_to=turn_to.astype(np.int32),
        turn_angle=np.where(turn_is_u, np.float32(180), earth.wrap_degrees(arriving[turn_from] - leaving[turn_to])),
        turn_legal=~(attributes["closed"][turn_from] | attributes["closed"][turn_to]),
        turn_is_u=turn_is_u,
        ban_ptr=np.zeros(1, np.int64),
        ban_segment=np.zeros(0, np.int32),
        **no_timed_bans(),
        centre=centre,
        timezone=timezone,
        dropped={},
    )


def _arrange(segments: Lines) -> tuple[Lines, Array, Array, tuple[float, float]]:
    """Number junctions along a Z-order curve and sort segments by them, so that searches stay in the CPU's cache."""
    _, sample, ends = np.unique(np.concatenate(segments.ends("node")), return_index=True, return_inverse=True)
    lat, lon = (np.concatenate(segments.ends(column))[sample] for column in ("lat", "lon"))
    centre = earth.middle(lat, lon)
    position = np.array(earth.project(lat, lon, centre))
    position -= position.min(axis=1, keepdims=True)
    cell = (position * (65_535 / max(position.max(), 1))).astype(np.uint32)
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        cell = (cell | cell << shift) & mask
    number = np.empty(len(sample), np.int32)
    number[np.argsort(cell[0] | cell[1] << 1, kind="stable")] = np.arange(len(sample))
    tail, head = np.split(number[ends], 2)
    order = np.lexsort((segments.table["key"].to_numpy(), tail))
    return segments.take(order), tail[order], head[order], centre


def _check_length(segments: Lines, position: Array) -> None:
    step_km = np.abs(np.diff(position, append=0)) / 1000
    step_km[segments.ptr[1:] - 1] = 0
    if step_km.sum() > MOST_ROAD_KM:
        lat, lon = segments.points.select("lat", "lon")[int(step_km.argmax()) :][:2]
        raise InputError(
            f"The map has {step_km.sum():,.0f} km of road, and the limit is {MOST_ROAD_KM:,}. Check its coordinates: "
            f"one road runs straight from {lat[0]}, {lon[0]} to {lat[1]}, {lon[1]}. Or cut out a smaller area."
        )


def _turns(tail: Array, head: Array, from_node: Array) -> tuple[Array, Array]:
    """`turn_ptr` and `turn_to`."""
    leaving = np.bincount(tail, minlength=head.max() + 1)
    first = pointers(leaving)
    if leaving.max() > MOST_SEGMENTS_AT_A_JUNCTION:
        raise InputError(
            f"{leaving.max():,} roads leave node {from_node[first[leaving.argmax()]]}, and the limit is "
            f"{MOST_SEGMENTS_AT_A_JUNCTION}. Check that from_node and to_node hold a separate id for each junction."
        )
    return ranges(first[head], first[head + 1])


def _headings(ptr: Array, shape_m: Array, position: Array) -> tuple[Array, Array]:
    """Degrees anticlockwise from east at which each segment sets out, and arrives. Positions are complex numbers."""

    def position_at(along_m: Array) -> Array:
        point, share = points_at(ptr, shape_m, np.arange(len(ptr) - 1), along_m)
        return position[point] + share * (position[point + 1] - position[point])

    length_m = shape_m[ptr[1:] - 1]
    reach_m = np.minimum(HEADING_OVER_M, length_m / 2)
    leaving = position_at(reach_m) - position[ptr[:-1]]
    arriving = position[ptr[1:] - 1] - position_at(length_m - reach_m)
    return np.angle(leaving, deg=True).astype(np.float32), np.angle(arriving, deg=True).astype(np.float32)


def _curvature(ptr: Array, position: Array) -> Array:
    step, segment = np.diff(position), owners(ptr)
    moves = (segment[:-1] == segment[1:]) & (step != 0)
    step, segment = step[moves], segment[:-1][moves]
    bend = np.abs(np.angle(step[1:] * step[:-1].conj(), deg=True)) * (segment[1:] == segment[:-1])
    return np.bincount(segment[1:], bend, len(ptr) - 1).astype(np.float32)


def _nearest(lon: Array, lat: Array, x: Array, y: Array) -> tuple[float, float]:
    """The point of road nearest the centre, which may itself be at sea."""
    point = np.argmin(x * x + y * y)
    return float(lon[point]), float(lat[point])
