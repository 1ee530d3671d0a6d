"""A leg as the protocol's steps: a manoeuvre, and the way to the next one."""

from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from roadeta.core.arrays import Array, pointers, ranges
from roadeta.roads.network import ROAD_CLASSES, Network
from roadeta.server.osrm.line import Line, geometry
from roadeta.server.osrm.manoeuvres import Road, manoeuvre

SIGHT_M = 15.0  # a road's direction is judged this far from its junction, past the rounding of the corner

Json = dict[str, Any]


class _Arms(NamedTuple):
    """The roads that meet at junction `j`, clockwise from north, are `ptr[j]:ptr[j + 1]`."""

    ptr: Array
    bearing: Array  # away from the junction
    segment: Array  # that leaves by it or, if none does, that comes by it
    leaves: Array  # bool
    out: Array  # [segments]: the arm by which each leaves its tail
    back: Array  # [segments]: the arm by which each reaches its head


class _Crossing(NamedTuple):
    """A place where a line goes from one segment to the next."""

    piece: int  # the first after it
    intersection: Json
    before: Road
    after: Road
    others: list[Road]


@lru_cache(maxsize=2)
def road_names(network: Network) -> list[str]:
    return network.name.fill_null("").to_list()


def steps_of(network: Network, line: Line, form: str) -> list[Json]:
    positions, names = line.positions(), road_names(network)
    places, last = positions.round(6).tolist(), len(line.point)
    first_bearing, last_bearing = _piece_bearings(network, line.point[[0, -1]])
    starts = [0]
    steps = [
        _step(
            {"type": "depart", "bearing_before": 0, "bearing_after": first_bearing},
            {"location": places[0], "bearings": [first_bearing], "entry": [True], "out": 0},
        )
    ]
    for piece, intersection, before, after, others in _crossings(network, line, places):
        circling = steps[-1]["maneuver"] if steps[-1]["maneuver"]["type"] == "roundabout" else None
        if circling and (not after.roundabout or any(road.enterable and not road.roundabout for road in others)):
            circling["exit"] += 1
        if not (told := manoeuvre(before, after, others)):
            steps[-1]["intersections"].append(intersection)
            continue
        came, goes = (intersection["bearings"][intersection[way]] for way in ("in", "out"))
        move = {"type": told[0], "modifier": told[1], "bearing_before": (came + 180) % 360, "bearing_after": goes}
        if circling or told[0] == "roundabout":
            move["exit"] = circling["exit"] if circling else 0
        starts.append(piece)
        steps.append(_step(move, intersection))
    if steps[-1]["maneuver"]["type"] == "roundabout":  # the leg ends on it
        del steps[-1]["maneuver"]["exit"]
    steps.append(
        _step(
            {"type": "arrive", "bearing_before": last_bearing, "bearing_after": 0},
            {"location": places[-1], "bearings": [(last_bearing + 180) % 360], "entry": [True], "in": 0},
        )
    )

    bounds, segments = [*starts, last, last], line.segment[[*starts, -1]].tolist()
    metres, seconds = (_parts(values, bounds, digits) for values, digits in ((line.metres, 1), (line.seconds, 2)))
    for number, (step, (low, high)) in enumerate(zip(steps, pairwise(bounds), strict=True)):
        segment = segments[number + (step["maneuver"]["type"] == "roundabout")]  # it is named for its exit
        step["name"] = names[segment]
        step["mode"] = "ferry" if ROAD_CLASSES[network.road_class[segment]] == "ferry" else "driving"
        step["geometry"] = geometry(positions[low : high + 1] if high > low else positions[[low, low]], form)
        step |= {"distance": metres[number], "duration": seconds[number], "weight": seconds[number]}
    return steps


def summary_of(steps: list[Json]) -> str:
    """The two names that are followed farthest, in the order of driving."""
    metres = Counter[str]()
    for step in steps:
        if step["name"] and step["distance"]:
            metres[step["name"]] += step["distance"]
    longest = dict(metres.most_common(2))
    return ", ".join(name for name in metres if name in longest)


def _step(move: Json, intersection: Json) -> Json:
    return {"maneuver": move | {"location": intersection["location"]}, "intersections": [intersection]}


def _parts(values: Array, bounds: list[int], digits: int) -> list[float]:
    """The sums between the bounds, rounded so that they add up to the rounded whole."""
    return np.diff(np.append(0, np.cumsum(values))[bounds].round(digits)).round(digits).tolist()


def _crossings(network: Network, line: Line, places: list[list[float]]) -> list[_Crossing]:
    """Junctions, and the via points within a leg at which it turns round or changes roads."""
    arms, segment, point = _arms(network), line.segment, line.point
    piece = np.flatnonzero((segment[1:] != segment[:-1]) | (point[1:] < point[:-1])) + 1
    before, after = segment[piece - 1], segment[piece]
    junction = network.head[before]
    meet = (junction == network.tail[after]) & (point[piece] == network.shape_ptr[after])
    ptr, arm = ranges(arms.ptr[junction], arms.ptr[junction + 1])
    own, came = arms.segment[arm], np.repeat(before, np.diff(ptr))
    enterable = arms.leaves[arm] & network.turn_legal[network.turn_between(came, own)]
    bearings, entries = arms.bearing[arm].tolist(), enterable.tolist()
    roads = _roads(network, own, (arms.bearing[arm] - arms.bearing[arms.back[came]]) % 360 - 180, entries)
    befores = _roads(network, before, np.zeros(len(before), int), [True] * len(before))
    ways = (ways - arms.ptr[junction] for ways in (arms.back[before], arms.out[after]))

    found = []
    rows = zip(*(values.tolist() for values in (piece, meet, ptr[:-1], ptr[1:], *ways)), befores, strict=True)
    for at, is_junction, low, high, way_in, way_out, road in rows:
        if is_junction:
            entry, here = entries[low:high], roads[low:high]
            entry[way_out] = True  # a matched trace may have made a turn that is banned
            intersection = {"bearings": bearings[low:high], "entry": entry, "in": way_in, "out": way_out}
            onto, others = here[way_out], [each for way, each in enumerate(here) if way not in (way_in, way_out)]
        else:
            was, goes = _piece_bearings(network, point[at - 1 : at + 1])
            intersection = {"bearings": [(was + 180) % 360, goes], "entry": [False, True], "in": 0, "out": 1}
            (onto,), others = (
                _roads(network, segment[at : at + 1], np.array([(goes - was + 180) % 360 - 180]), [True]),
                [],
            )
        found.append(_Crossing(at, intersection | {"location": places[at]}, road, onto, others))
    return found


def _roads(network: Network, segments: Array, angles: Array, enterable: list[bool]) -> list[Road]:
    names = map(road_names(network).__getitem__, segments.tolist())
    kinds = map(ROAD_CLASSES.__getitem__, network.road_class[segments].tolist())
    return list(map(Road, names, kinds, network.roundabout[segments].tolist(), angles.tolist(), enterable))


def _piece_bearings(network: Network, point: Array) -> list[int]:
    x, y = network.shape_x, network.shape_y
    return _degrees(x[point + 1] - x[point], y[point + 1] - y[point]).tolist()


def _degrees(east: Array, north: Array) -> Array:
    return np.rint(np.degrees(np.arctan2(east, north))).astype(np.int32) % 360


@lru_cache(maxsize=2)
def _arms(network: Network) -> _Arms:
    every, lone = np.arange(network.segment_count), np.flatnonzero(network.reverse < 0)
    segment, leaves = np.append(every, lone), np.arange(len(every) + len(lone)) < len(every)
    sight = np.minimum(SIGHT_M / network.length_m[segment], 0.5)
    x, y = network.project(*network.locate(segment, np.where(leaves, sight, 1 - sight)))
    point = np.where(leaves, network.shape_ptr[segment], network.shape_ptr[segment + 1] - 1)
    junction = np.where(leaves, network.tail[segment], network.head[segment])
    bearing = _degrees(x - network.shape_x[point], y - network.shape_y[point])
    order = np.lexsort([bearing, junction])
    arm = np.argsort(order)
    back = arm[network.reverse]
    back[lone] = arm[len(every) :]
    ptr = pointers(np.bincount(junction))
    return _Arms(ptr, bearing[order], segment[order], leaves[order], arm[: len(every)], back)
