"""A timed path as straight pieces between the map's points, and the three forms in which the protocol draws one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from roadeta.core.arrays import Array, owners, ranges
from roadeta.core.paths import Paths
from roadeta.roads.earth import wrap_degrees
from roadeta.roads.network import Network

SLIVER_M = 0.05  # less than six decimals of a degree can tell
SCREEN_PIXELS = (1024, 640)  # a simplified line is within a pixel of the full one, when it fills such a screen
LEAST_PIXEL_DEGREES = 5e-6  # half a metre, as at a web map's zoom 18
_SHIFTS = 5 * np.arange(7)  # five bits to a character: enough for 360 degrees with six decimals


class Line(NamedTuple):
    """[pieces], at least one."""

    segment: Array
    point: Array  # of the network's shapes: a piece lies between it and the next
    start: Array  # [pieces, 2]: longitude and latitude
    end: Array
    metres: Array
    seconds: Array

    @classmethod
    def of(cls, network: Network, path: Paths, step_s: Array, duration_s: float) -> "Line":
        """Of one path. The seconds of its steps are scaled to add up to its duration."""
        ptr, point = ranges(network.shape_ptr[path.segment], network.shape_ptr[path.segment + 1] - 1)
        step, length_m = owners(ptr), network.length_m[path.segment].astype(float)
        start, end = (np.column_stack([network.shape_lon[at], network.shape_lat[at]]) for at in (point, point + 1))
        metres = network.shape_m[point + 1].astype(float) - network.shape_m[point]
        pace = step_s / np.maximum(length_m * path.fractions(), SLIVER_M)
        whole = cls(path.segment[step], point, start, end, metres, metres * pace[step])
        line = whole.between(path.start[0] * length_m[0], metres.sum() - (1 - path.end[0]) * length_m[-1])
        return line._replace(seconds=line.seconds * (duration_s / max(line.seconds.sum(), 1e-12)))

    @classmethod
    def joined(cls, lines: Sequence["Line"]) -> "Line":
        return lines[0] if len(lines) == 1 else cls(*map(np.concatenate, zip(*lines, strict=True)))

    def between(self, from_m: float, to_m: float) -> "Line":
        reached_m, last = np.cumsum(self.metres), len(self.metres) - 1
        low, high = np.minimum(np.searchsorted(reached_m, [from_m + SLIVER_M, to_m - SLIVER_M]), last)
        segment, point, start, end, metres, seconds = (values[low : max(low, high) + 1] for values in self)
        outer_m = np.array([[from_m], [max(from_m, to_m)]]) - (reached_m[low : low + len(metres)] - metres)
        since, until = shares = (outer_m / np.maximum(metres, 1e-9)).clip(0, 1)
        start, end = wrap_degrees(start + shares[:, :, None] * wrap_degrees(end - start))
        return Line(segment, point, start, end, metres * (until - since), seconds * (until - since))

    def locate(self, along_m: Array) -> tuple[Array, Array]:
        """The positions at these distances from its start, and their segments."""
        reached_m = np.cumsum(self.metres)
        piece = np.minimum(np.searchsorted(reached_m, along_m), len(reached_m) - 1)
        left = ((reached_m[piece] - along_m) / np.maximum(self.metres[piece], 1e-9)).clip(0, 1)[:, None]
        end = self.end[piece]
        return wrap_degrees(end - left * wrap_degrees(end - self.start[piece])), self.segment[piece]

    def positions(self) -> Array:
        """[pieces + 1, 2]"""
        return np.concatenate([self.start, self.end[-1:]])


def geometry(positions: Array, form: str) -> Any:
    if form == "geojson":
        return {"type": "LineString", "coordinates": positions.round(6)}
    return encode_polyline(positions, 6 if form == "polyline6" else 5)


def encode_polyline(positions: Array, digits: int) -> str:
    """Latitude first. Each number is the change from the last, with its sign in the lowest bit."""
    whole = np.rint(positions[:, ::-1] * 10**digits).astype(np.int64)
    whole[1:] -= whole[:-1].copy()
    left = ((whole << 1) ^ (whole >> 63)).reshape(-1, 1) >> _SHIFTS
    characters = (left & 31) + 32 * (left > 31) + 63
    return characters[(left > 0) | (_SHIFTS == 0)].astype(np.uint8).tobytes().decode()


def simplified(positions: Array) -> Array:
    scale = np.array([max(np.cos(np.radians(positions[0, 1])), 0.01), 1])
    flat = positions * scale
    pixel = (np.ptp(flat, axis=0) / SCREEN_PIXELS).max(initial=LEAST_PIXEL_DEGREES)
    kept = shapely.get_coordinates(shapely.simplify(shapely.linestrings(flat), pixel, preserve_topology=False))
    return kept / scale if len(kept) > 1 else positions
