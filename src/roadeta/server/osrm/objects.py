"""The protocol's objects: waypoints, legs, routes and the reply."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from roadeta.core.arrays import Array
from roadeta.inference.trained import TrainedModel
from roadeta.roads import earth
from roadeta.roads.network import Network
from roadeta.server.http import Response
from roadeta.server.osrm.line import Line, geometry, simplified
from roadeta.server.osrm.options import Options
from roadeta.server.osrm.steps import Json, road_names, steps_of, summary_of

RANGE = {"eta_s": 0.5, "p10_s": 0.1, "p90_s": 0.9}  # our fields of a route, named as in `score`
SECONDS, METRES = 2, 1  # decimals


def reply(model: TrainedModel, options: Options, answer: Json, waypoints: Json) -> Response:
    """NaN becomes null."""
    if not options.skip_waypoints:
        answer |= waypoints
    whole = {"code": "Ok", **answer, "model_version": model.version}
    return Response(orjson.dumps(whole, option=orjson.OPT_SERIALIZE_NUMPY))


def waypoints_of(network: Network, asked: Array, found: Array, segment: Array, hints: bool = True) -> list[Json]:
    """Places are [places, 2]: lat and lon."""
    names, away_m = road_names(network), earth.distance_m(*asked.T, *found.T).round(2)
    waypoints = [
        {"hint": "", "name": names[own], "location": location, "distance": distance}
        for own, location, distance in zip(
            segment.tolist(), found[:, ::-1].round(6).tolist(), away_m.tolist(), strict=True
        )
    ]
    return waypoints if hints else without_hints(waypoints)


def without_hints(waypoints: list[Json]) -> list[Json]:
    for waypoint in waypoints:
        del waypoint["hint"]
    return waypoints


def leg_object(network: Network, options: Options, duration: float, distance: float, line: Line | None) -> Json:
    leg: Json = {"duration": duration, "distance": distance, "weight": duration, "summary": "", "steps": []}
    if line is None:
        return leg
    if options.steps:
        leg["steps"] = steps_of(network, line, options.geometries)
        leg["summary"] = summary_of(leg["steps"])
    if options.annotations:
        leg["annotation"] = _annotation(network, line, options.annotations)
    if options.overview == "by_legs":
        leg["geometry"] = geometry(line.positions(), options.geometries)
    return leg


def route_object(options: Options, numbers: Sequence[float], legs: list[Json], lines: Sequence[Line]) -> Json:
    """`numbers` are the duration, the distance and those of `RANGE`, rounded."""
    duration, distance, eta_s, p10_s, p90_s = numbers
    route: Json = {
        "duration": duration,
        "distance": distance,
        "weight": duration,
        "weight_name": "duration",
        "eta_s": eta_s,
        "p10_s": p10_s,
        "p90_s": p90_s,
        "legs": legs,
    }
    if options.overview in ("simplified", "full"):
        positions = Line.joined(lines).positions()
        route["geometry"] = geometry(
            positions if options.overview == "full" else simplified(positions), options.geometries
        )
    return route


def route_numbers(mean_s: Array, distance_m: Array, range_s: Sequence[Array]) -> list[list[float]]:
    """For `route_object`, by row."""
    return np.array([mean_s, distance_m.round(METRES), *range_s]).T.round(SECONDS).tolist()


def legs_of(network: Network, options: Options, lines: Sequence[Line]) -> list[Json]:
    totals = [(float(line.seconds.sum()), float(line.metres.sum())) for line in lines]
    return [
        leg_object(network, options, round(seconds, SECONDS), round(metres, METRES), line)
        for line, (seconds, metres) in zip(lines, totals, strict=True)
    ]


def _annotation(network: Network, line: Line, names: Sequence[str]) -> Json:
    """`nodes` are the map's points at both ends of each piece. A bend that has no id is 0."""
    seconds = line.seconds.round(3)
    known: dict[str, Any] = {
        "duration": seconds,
        "weight": seconds,
        "distance": line.metres.round(3),
        "speed": (line.metres / np.maximum(line.seconds, 1e-9)).round(1),
        "nodes": network.shape_node[np.append(line.point, line.point[-1] + 1)].clip(0),
        "datasources": np.zeros(len(seconds), np.int32),
    }
    sources = {"metadata": {"datasource_names": ["roadeta"]}} if "datasources" in names else {}
    return {name: known[name] for name in names} | sources
