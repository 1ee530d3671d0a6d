"""The `table` service."""

from collections.abc import Awaitable
from functools import partial

import numpy as np
import orjson

from roadeta.core.arrays import Array
from roadeta.core.status import Status
from roadeta.roads import earth
from roadeta.roads.routing.snap import Snapper, Starts
from roadeta.scoring.typed import cells
from roadeta.server.http import Response, too_big
from roadeta.server.osrm.objects import METRES, SECONDS, reply, waypoints_of
from roadeta.server.osrm.options import Options
from roadeta.server.osrm.places import as_places, limited, limits_of, no_segment, starts_of
from roadeta.server.osrm.steps import Json
from roadeta.server.osrm.url import refusal
from roadeta.server.served import Served
from roadeta.server.service import Service

HEAVY_CELLS = 40_000  # some tens of milliseconds


def table(service: Service, coordinates: list[float], options: Options) -> Awaitable[Response]:
    count, most = len(coordinates) // 2, service.settings.server.max_coordinates
    rows, columns = (np.arange(count) if own is None else own for own in (options.sources, options.destinations))
    if max(rows.max(), columns.max()) >= count:
        raise refusal("InvalidOptions", f"sources and destinations are numbered from 0 to {count - 1}.")
    if max(len(rows), len(columns)) > most:
        raise too_big(f"There are over {most:,} sources or destinations", "max_coordinates")
    work = partial(fill, coordinates=coordinates, options=options, rows=rows, columns=columns)
    return service.run(work, heavy=len(rows) * len(columns) > HEAVY_CELLS)


def fill(served: Served, coordinates: list[float], options: Options, rows: Array, columns: Array) -> Response:
    at = served.now() if options.depart_at is None else options.depart_at
    scorer, snapper, places = limited(served, as_places(coordinates), limits_of(served.model, options))
    starts = starts_of(np.full(len(rows), options.en_route))
    snapped, waypoints = _snapped(served, snapper, places, None, options)
    sources, source_waypoints = snapped, waypoints
    if starts:
        sources, source_waypoints = _snapped(served, snapper, places, starts_of(np.ones(len(places), bool)), options)
    codes = options.codes(scorer.common_codes)
    _, mean_s, distance_m = cells(scorer, places[rows], places[columns], at, starts=starts, attributes=codes)

    answer: Json = {}
    if options.fallback_speed:
        row, column = np.nonzero(np.isnan(mean_s))
        origins, destinations = (sources, snapped) if options.fallback_coordinate == "snapped" else (places, places)
        distance_m[row, column] = earth.distance_m(*origins[rows[row]].T, *destinations[columns[column]].T)
        mean_s[row, column] = distance_m[row, column] / options.fallback_speed
        answer["fallback_speed_cells"] = np.column_stack([row, column]).tolist()
    if "duration" in (options.annotations or ("duration",)):
        answer["durations"] = _rows((mean_s * options.scale_factor).round(SECONDS))
    if "distance" in options.annotations:
        answer["distances"] = _rows(distance_m.round(METRES))
    ends = {
        "sources": [source_waypoints[row] for row in rows.tolist()],
        "destinations": [waypoints[column] for column in columns.tolist()],
    }
    return reply(scorer.model, options, answer, ends)


def _snapped(
    served: Served, snapper: Snapper, places: Array, starts: Starts | None, options: Options
) -> tuple[Array, list[Json]]:
    """The nearest of the roads on which each place's routes may begin and end."""
    network, found = served.model.network, snapper.candidates(places[:, 0], places[:, 1], starts)
    if (lost := found.status != Status.OK).any():
        raise no_segment(served.model, int(lost.argmax()))
    snapped = np.column_stack(network.locate(found.segment[:, 0], found.fraction[:, 0]))
    return snapped, waypoints_of(network, places, snapped, found.segment[:, 0], options.generate_hints)


def _rows(values: Array) -> list[orjson.Fragment]:
    """As JSON a row at a time, since orjson keeps every other thread waiting while it writes."""
    return [
        orjson.Fragment(orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)) for row in np.ascontiguousarray(values)
    ]
