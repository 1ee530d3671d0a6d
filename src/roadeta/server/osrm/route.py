"""The `route` service. Requests between two places are answered together, and via points are timed as stops."""

from collections.abc import Awaitable
from functools import partial
from itertools import pairwise

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.status import Status
from roadeta.inference.trained import TrainedModel
from roadeta.matching.routes import ends_of_paths
from roadeta.roads.routing.limits import Limits
from roadeta.roads.routing.snap import Snapper
from roadeta.scoring.legs import tour
from roadeta.scoring.scorer import Scorer
from roadeta.scoring.typed import Journeys, journeys, step_seconds
from roadeta.server.http import HttpError, Response
from roadeta.server.osrm.line import Line
from roadeta.server.osrm.objects import (
    RANGE,
    leg_object,
    legs_of,
    reply,
    route_numbers,
    route_object,
    waypoints_of,
    without_hints,
)
from roadeta.server.osrm.options import Options
from roadeta.server.osrm.places import as_places, leg_bounds, limited, limits_of, no_segment, starts_of
from roadeta.server.osrm.url import refusal
from roadeta.server.served import Served
from roadeta.server.service import Service

HEAVY_PLACES = 25  # each leg is a call of the model, which waits for the one before

Asked = tuple[list[float], Options]


def route(service: Service, coordinates: list[float], options: Options) -> Awaitable[Response]:
    count = len(coordinates) // 2
    if options.waypoints is not None:
        leg_bounds(options, count)
    if count > 2:
        if options.continue_straight == "true":
            raise refusal("InvalidValue", "continue_straight=true is not supported. Give the via points bearings.")
        return service.run(partial(through, coordinates=coordinates, options=options), heavy=count > HEAVY_PLACES)
    if options.lengths and limits_of(service.current.model, options):
        return service.batched(limited_pairs, (coordinates, options))
    return service.batched(pairs, (coordinates, options))


def pairs(served: Served, asked: list[Asked]) -> list[Response | HttpError]:
    now, places = served.now(), as_places([number for coordinates, _ in asked for number in coordinates])
    return _pairs(served.scorer(), served.model.router.snapper, now, places, [options for _, options in asked])


def limited_pairs(served: Served, asked: list[Asked]) -> list[Response | HttpError]:
    now, places = served.now(), as_places([number for coordinates, _ in asked for number in coordinates])
    each = [options for _, options in asked]
    limits = Limits(*map(np.concatenate, zip(*(limits_of(served.model, own) or () for own in each), strict=True)))
    scorer, snapper, places = limited(served, places, limits)
    return _pairs(scorer, snapper, now, places, each)


def through(served: Served, coordinates: list[float], options: Options) -> Response:
    at = served.now() if options.depart_at is None else options.depart_at
    scorer, snapper, places = limited(served, as_places(coordinates), limits_of(served.model, options))
    model, network = scorer.model, scorer.model.network
    stops, found = tour(scorer, places, at, options.codes(scorer.common_codes), en_route=options.en_route)
    if len(failed := np.flatnonzero(stops.status != Status.OK)):
        raise _failure(model, snapper, places, stops.status[failed[0]], failed[0])

    each = [_line(model, leg, step_seconds(model, leg), 0) for leg in found]
    lines = [Line.joined(each[low:high]) for low, high in pairwise(leg_bounds(options, len(places)))]
    numbers = route_numbers(stops.mean_s, stops.distance_m, [stops.quantiles[level] for level in RANGE.values()])[-1]
    snapped = np.array([*(line.start[0] for line in each), each[-1].end[-1]])[:, ::-1]
    segment = np.array([*(line.segment[0] for line in each), each[-1].segment[-1]])
    answer = {"routes": [route_object(options, numbers, legs_of(network, options, lines), lines)]}
    waypoints = waypoints_of(network, places, snapped, segment, options.generate_hints)
    return reply(model, options, answer, {"waypoints": waypoints})


def _pairs(
    scorer: Scorer, snapper: Snapper, now: float, places: Array, each: list[Options]
) -> list[Response | HttpError]:
    """`places` are the origin and the destination of each request, by turns."""
    model, network, common = scorer.model, scorer.model.network, scorer.common_codes
    at = np.array([now if options.depart_at is None else options.depart_at for options in each])
    codes = np.array([options.codes(common) if options.attributes else common for options in each])
    starts = starts_of(np.array([options.en_route for options in each]))
    found = journeys(scorer, places.reshape(-1, 4), at, starts=starts, attributes=codes)
    paths, times = found.trips.paths, found.answers.times

    numbers = route_numbers(times.mean_s, found.answers.distance_m, [times.quantile(level) for level in RANGE.values()])
    outer = np.append(paths.segment, 0)[np.array([paths.ptr[:-1], paths.ptr[1:] - 1]).T.ravel()]
    waypoints = waypoints_of(network, places, ends_of_paths(paths, network).reshape(-1, 2), outer)
    is_divided = any(options.steps or options.annotations for options in each)
    step_s = step_seconds(model, found) if is_divided else np.zeros(len(paths.segment))
    responses: list[Response | HttpError] = []
    for row, (options, status, own) in enumerate(zip(each, found.answers.status.tolist(), numbers, strict=True)):
        if status:
            responses.append(_failure(model, snapper, places[2 * row : 2 * row + 2], status, 1))
            continue
        line = _line(model, found, step_s, row) if options.needs_lines else None
        legs, ends = [leg_object(network, options, own[0], own[1], line)], waypoints[2 * row : 2 * row + 2]
        answer = {"routes": [route_object(options, own, legs, (line,) if line else ())]}
        ends = ends if options.generate_hints else without_hints(ends)
        responses.append(reply(model, options, answer, {"waypoints": ends}))
    return responses


def _line(model: TrainedModel, found: Journeys, step_s: Array, row: int) -> Line:
    paths = found.trips.paths
    own_s = step_s[paths.ptr[row] : paths.ptr[row + 1]]
    return Line.of(model.network, paths.take(np.array([row])), own_s, found.answers.times.mean_s[row])


def _failure(model: TrainedModel, snapper: Snapper, places: Array, status: int, reached: int) -> HttpError:
    """Why there is no way to the place `reached`."""
    if status == Status.OFF_MAP:
        lost = snapper.candidates(places[:, 0], places[:, 1]).status != Status.OK
        return no_segment(model, int(lost.argmax()))
    cause = "Closures leave no way" if status == Status.CLOSED else "No route leads"
    return refusal("NoRoute", f"{cause} from coordinate {reached - 1} to coordinate {reached}.")
