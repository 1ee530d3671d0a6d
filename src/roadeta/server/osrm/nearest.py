"""The `nearest` service."""

from collections.abc import Awaitable

import numpy as np

from roadeta.roads.network import points_at
from roadeta.roads.routing.limits import nearest_open
from roadeta.server.http import HttpError, Response
from roadeta.server.osrm.objects import reply, waypoints_of
from roadeta.server.osrm.options import Options
from roadeta.server.osrm.places import as_places, limits_of, no_segment
from roadeta.server.osrm.url import refusal
from roadeta.server.served import Served
from roadeta.server.service import Service

MOST_ROADS = 100  # as in OSRM's server


def nearest(service: Service, coordinates: list[float], options: Options) -> Awaitable[Response]:
    if len(coordinates) != 2:
        raise refusal("InvalidOptions", "nearest takes one coordinate.")
    if not options.number:
        raise refusal("InvalidOptions", "number must be at least 1.")
    if options.number > MOST_ROADS:
        raise HttpError(413, "TooBig", f"number is over {MOST_ROADS}, the limit.")
    return service.run(lambda served: find(served, coordinates, options))


def find(served: Served, coordinates: list[float], options: Options) -> Response:
    """A two-way road is listed once."""
    model, network, place = served.model, served.model.network, as_places(coordinates)
    segment, fraction, _ = (part[0] for part in nearest_open(model.router.snapper, place, limits_of(model, options)))
    if not (count := np.count_nonzero(segment >= 0)):
        raise no_segment(model, 0)
    road = np.maximum(segment[:count], network.reverse[segment[:count]])
    first = np.sort(np.unique(road, return_index=True)[1])[: options.number]
    segment, fraction = segment[first], fraction[first]
    snapped = np.column_stack(network.locate(segment, fraction))
    waypoints = waypoints_of(network, place, snapped, segment, options.generate_hints)
    point, _ = points_at(network.shape_ptr, network.shape_m, segment, fraction * network.length_m[segment])
    for waypoint, nodes in zip(waypoints, network.shape_node[point[:, None] + [0, 1]].clip(0).tolist(), strict=True):
        waypoint["nodes"] = nodes
    return reply(model, options, {}, {"waypoints": waypoints})
