"""OSRM's HTTP protocol, answered with learned, live times."""

from contextlib import suppress

import numpy as np

from roadeta.server.http import HttpError, Request, Response, too_big
from roadeta.server.osrm.line import encode_polyline
from roadeta.server.osrm.match import follow, match
from roadeta.server.osrm.nearest import find, nearest
from roadeta.server.osrm.openapi import PATHS
from roadeta.server.osrm.options import Options, read_options
from roadeta.server.osrm.route import pairs, route
from roadeta.server.osrm.table import fill, table
from roadeta.server.osrm.url import read_coordinates, refusal, split_path
from roadeta.server.served import Served
from roadeta.server.service import Service

__all__ = ["PATHS", "handle", "warm"]

_SERVICES = {"route": route, "table": table, "nearest": nearest, "match": match}


async def handle(service: Service, request: Request) -> Response:
    if request.method != "GET":
        raise HttpError(405, "MethodNotAllowed", "OSRM's services take GET.", ((b"allow", b"GET"),))
    name, text = split_path(request.path)
    if name not in _SERVICES:
        raise refusal("InvalidService", f"The services are {', '.join(_SERVICES)}.")
    coordinates, served = read_coordinates(text), service.current
    count, most = len(coordinates) // 2, service.settings.server.max_coordinates
    if count > most:
        raise too_big(f"There are over {most:,} coordinates", "max_coordinates")
    options = read_options(name, request.query, served.zone, served.model.codes)
    if count < 2 and name != "nearest":
        raise refusal("InvalidOptions", "Number of coordinates needs to be at least two.")
    for option, length in options.lengths.items():
        if length != count:
            raise refusal("InvalidOptions", f"{option} needs an element for each of {count} coordinates, not {length}.")
    return await _SERVICES[name](service, coordinates, options)


def warm(served: Served) -> None:
    """Asks each service about one road, so that no caller waits for kernels or for tables of the network."""
    network = served.model.network
    segment = np.full(2, served.model.router.mainland.argmax())
    positions = np.column_stack(network.locate(segment, np.array([0.1, 0.9]))[::-1])
    coordinates = read_coordinates(f"polyline6({encode_polyline(positions, 6)})")
    options, both = Options(steps=True), np.arange(2)
    pairs(served, [(coordinates, options)])
    with suppress(HttpError):  # the road may be shut, or too short to be matched
        fill(served, coordinates, Options(), both, both)
        find(served, coordinates[:2], options)
        follow(served, coordinates, options)
