"""The road network: segments and turns, in flat arrays."""

import hashlib
import json
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
import polars as pl
from numba import njit

from roadeta.core.arrays import Array, ranges
from roadeta.core.errors import InputError
from roadeta.core.paths import Paths
from roadeta.roads import earth
from roadeta.roads.hours import to_rows

if TYPE_CHECKING:
    from roadeta.roads.index import Index

FORMAT = 2

ROAD_CLASSES = (
    "motorway",
    "motorway_link",
    "trunk",
    "trunk_link",
    "primary",
    "primary_link",
    "secondary",
    "secondary_link",
    "tertiary",
    "tertiary_link",
    "unclassified",
    "residential",
    "living_street",
    "service",
    "ferry",
    "unknown",
)
NO_STOPPING_CLASSES = ("motorway", "motorway_link", "ferry")


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A segment is one direction of a road between junctions; a turn is a pair of segments that meet.

    Junctions are numbered so that near ones have near numbers, and segments are sorted by `tail`.
    """

    # [segments]
    key: Array  # uint64: a hash of the OSM way and end nodes, or of the link id, so the same in a newer map
    from_node: Array  # int64: the map's own ids
    to_node: Array
    tail: Array  # int32: the same junctions, numbered from 0
    head: Array
    length_m: Array  # float32, above 0
    speed_kmh: Array  # float32: the limit, or else the class's usual speed
    has_limit: Array  # bool. On a ferry: the map gives its duration, which `free_flow_s` then is
    road_class: Array  # int8, into ROAD_CLASSES
    lanes: Array  # float32: in this direction; 0 if the map does not say
    oneway: Array  # bool
    roundabout: Array  # bool
    signals: Array  # int16: how many are on it or at its end
    stop_signs: Array
    crossings: Array
    curvature: Array  # float32: degrees turned along it, left and right alike
    end_only: Array  # bool: private or destination-only, so a planned route may only begin or end on it
    closed: Array  # bool: for other vehicles, such as a bus lane. Never planned on: no turn onto or off it is legal
    no_stopping: Array  # bool: a tunnel, motorway or ferry, where no trip starts or ends
    reverse: Array  # int32: the segment with the same shape backwards, or -1
    name: pl.Series  # String, or null
    link_id: pl.Series  # String; null unless the map is a links table

    # Segment `s` runs through the points `shape_ptr[s]:shape_ptr[s + 1]`, both its ends included.
    shape_ptr: Array  # int64
    shape_node: Array  # int64: the map's id, or -1 for a bend that has none
    shape_way: Array  # int64: the OSM way that leaves the point (or reaches a segment's last point), or -1
    shape_lat: Array  # float64
    shape_lon: Array
    shape_x: Array  # float64: metres, as `project` gives
    shape_y: Array
    shape_m: Array  # float32: from 0 to the segment's `length_m`

    # Every pair that meets, legal or not. Those from segment `s` are `turn_ptr[s]:turn_ptr[s + 1]`.
    turn_ptr: Array  # int64
    turn_from: Array  # int32
    turn_to: Array  # int32, ascending and consecutive for each segment
    turn_angle: Array  # float32: degrees, right positive
    turn_legal: Array  # bool
    turn_is_u: Array  # bool

    # Sequences of three or more segments that a planned route may not contain: restrictions via ways.
    ban_ptr: Array  # int64
    ban_segment: Array  # int32

    # Legal turns that are banned at some hours, as `TimedBans` describes.
    timed_turn: Array
    timed_schedule: Array
    timed_hours: Array

    centre: tuple[float, float]  # lat, lon
    timezone: str
    dropped: dict[str, int]  # what the map had and the network has not, by reason

    def __repr__(self) -> str:
        return f"Network({self.segment_count:,} segments, {self.turn_count:,} turns, {self.timezone})"

    @property
    def segment_count(self) -> int:
        return len(self.key)

    @property
    def turn_count(self) -> int:
        return len(self.turn_to)

    @cached_property
    def junction_count(self) -> int:
        return int(max(self.tail.max(), self.head.max())) + 1

    @cached_property
    def free_flow_s(self) -> Array:
        """float32 seconds to drive each segment at `speed_kmh`."""
        return self.length_m * np.float32(3.6) / self.speed_kmh

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every array."""
        digest = hashlib.sha256()
        for values in self._of_type(np.ndarray).values():
            digest.update(np.ascontiguousarray(values).ravel().data)
        return digest.hexdigest()[:16]

    @cached_property
    def index(self) -> "Index":
        """The spatial index of all segments."""
        from roadeta.roads.index import build_index

        return build_index(self)

    def project(self, lat: Array, lon: Array) -> tuple[Array, Array]:
        """Positions as `x` and `y`, in metres."""
        return earth.project(lat, lon, self.centre)

    def locate(self, segment: Array, fraction: Array | float) -> tuple[Array, Array]:
        """The latitude and longitude at a fraction of the way along each segment."""
        point, share = points_at(self.shape_ptr, self.shape_m, segment, self.length_m[segment] * fraction)
        lat, lon = self.shape_lat, self.shape_lon
        east = earth.wrap_degrees(lon[point + 1] - lon[point])
        return lat[point] + share * (lat[point + 1] - lat[point]), earth.wrap_degrees(lon[point] + share * east)

    def bearings(self, segment: Array, fraction: Array) -> Array:
        """Radians clockwise from north, at a fraction of the way along each segment."""
        point, _ = points_at(self.shape_ptr, self.shape_m, segment, fraction * self.length_m[segment])
        return np.arctan2(self.shape_x[point + 1] - self.shape_x[point], self.shape_y[point + 1] - self.shape_y[point])

    def turn_between(self, before: Array, after: Array) -> Array:
        """int32: the turn from each segment onto the other, or -1 where they do not meet."""
        turn = self._turn_offset.take(before) + after.astype(np.int32, copy=False)
        turn[self.head.take(before) != self.tail.take(after)] = -1
        return turn

    @cached_property
    def _turn_offset(self) -> Array:
        """[segments]: what to add to a segment that follows each, to get the turn."""
        first = self.turn_ptr[:-1]
        return (first - np.append(self.turn_to, 0)[first]).astype(np.int32)

    def turns_along(self, paths: Paths) -> Array:
        """int32 [steps]: the turn that enters each step; -1 for a path's first, and where two steps do not meet."""
        turns = self.turn_between(np.roll(paths.segment, 1), paths.segment)
        turns[paths.ptr[paths.ptr < len(turns)]] = -1
        return turns

    def geometries(self, segments: Array | None = None) -> Array:
        """Shapely lines in WGS 84, for these segments or for all."""
        import shapely

        segments = np.arange(self.segment_count) if segments is None else np.asarray(segments, np.int64)
        ptr, points = ranges(self.shape_ptr[segments], self.shape_ptr[segments + 1])
        coordinates = np.column_stack([self.shape_lon[points], self.shape_lat[points]])
        return shapely.from_ragged_array(shapely.GeometryType.LINESTRING, coordinates, (ptr,))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "arrays.npz", allow_pickle=False, **self._of_type(np.ndarray))
        pl.DataFrame(self._of_type(pl.Series)).write_parquet(folder / "text.parquet")
        facts = {"format": FORMAT, "fingerprint": self.fingerprint, **self._of_type(str | tuple | dict)}
        (folder / "network.json").write_text(json.dumps(facts, indent=2))

    @classmethod
    def load(cls, folder: Path) -> "Network":
        try:
            facts = json.loads((folder / "network.json").read_text())
            text: dict[str, Any] = pl.read_parquet(folder / "text.parquet", glob=False).to_dict()
            with (folder / "arrays.npz").open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
        except (OSError, ValueError, EOFError, BadZipFile, pl.exceptions.PolarsError) as error:
            raise InputError(f"The network in {folder} is missing or damaged ({error}).") from error
        if (found := facts.pop("format")) == 1:
            arrays["no_stopping"] = np.isin(ROAD_CLASSES, NO_STOPPING_CLASSES)[arrays["road_class"]]
            arrays |= no_timed_bans()
            del facts["country"]
        elif found != FORMAT:
            raise InputError(f"The network in {folder} has format {found}; this roadeta reads {FORMAT}. Train again.")
        fingerprint, centre = facts.pop("fingerprint"), tuple(facts.pop("centre"))
        network = cls(**arrays, **text, **facts, centre=centre)
        vars(network)["fingerprint"] = fingerprint
        return network

    def _of_type(self, kind: Any) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, kind)}


def no_timed_bans() -> dict[str, Array]:
    """The `timed_` fields of a network that has none."""
    return {"timed_turn": np.zeros(0, np.int32), "timed_schedule": np.zeros(0, np.int32), "timed_hours": to_rows([])}


def points_at(shape_ptr: Array, shape_m: Array, segment: Array, along_m: Array) -> tuple[Array, Array]:
    """The shape point before a distance along each segment, and how far it lies towards the next, 0 to 1."""
    low, high = np.array(shape_ptr[segment], order="C"), shape_ptr[np.asarray(segment) + 1] - 1
    _bisect(shape_m, np.array(along_m, np.float64).ravel(), low.reshape(-1), high.ravel())
    before_m = shape_m[low]
    return low, ((along_m - before_m) / np.maximum(shape_m[low + 1] - before_m, 1e-6)).clip(0, 1)


@njit(cache=True, nogil=True)
def _bisect(shape_m: Array, along_m: Array, low: Array, high: Array) -> None:
    """Raise each `low` to the last point before its `high` that has been reached."""
    for row in range(len(low)):
        while high[row] - low[row] > 1:
            half = (low[row] + high[row]) // 2
            if shape_m[half] <= along_m[row]:
                low[row] = half
            else:
                high[row] = half
