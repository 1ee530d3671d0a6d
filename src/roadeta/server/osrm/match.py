"""The `match` service."""

from collections.abc import Awaitable
from itertools import pairwise

import numpy as np

from roadeta.core.arrays import Array
from roadeta.inference.pieces import live_matching
from roadeta.matching.one_trace import Run, match_trace
from roadeta.roads import earth
from roadeta.roads.index import nearby
from roadeta.scoring.legs import driven
from roadeta.scoring.scorer import Scorer
from roadeta.scoring.typed import step_seconds
from roadeta.server.http import HttpError, Response
from roadeta.server.osrm.line import Line
from roadeta.server.osrm.objects import RANGE, legs_of, reply, route_numbers, route_object, waypoints_of
from roadeta.server.osrm.options import Options
from roadeta.server.osrm.places import as_places, leg_bounds
from roadeta.server.osrm.steps import Json
from roadeta.server.osrm.url import refusal
from roadeta.server.served import Served
from roadeta.server.service import Service
from roadeta.tables.times import LATEST

HEAVY_FIXES = 100  # the most that OSRM's server takes by default
ERRORS_M = (1.0, 150.0)  # the middle of a road is drawn no better, and a worse fix is not looked for any farther
SLACK_M = 20.0  # of length that GPS errors alone explain


def match(service: Service, coordinates: list[float], options: Options) -> Awaitable[Response]:
    leg_bounds(options, count := len(coordinates) // 2)
    if (at := options.timestamps) is not None:
        if (np.diff(at) < 0).any():
            raise refusal("InvalidValue", "Timestamps need to be monotonically increasing.")
        if at[-1] >= LATEST:
            raise refusal("InvalidValue", "Timestamps are Unix seconds, before the year 2100.")
    return service.run(lambda served: follow(served, coordinates, options), heavy=count > HEAVY_FIXES)


def follow(served: Served, coordinates: list[float], options: Options) -> Response:
    now, scorer, places, model = served.now(), served.scorer(), as_places(coordinates), served.model
    at, settings = options.timestamps, live_matching(model)
    error_m = options.radiuses
    if error_m is not None:
        error_m = np.where(np.isnan(error_m), settings.gps_error_m, error_m.clip(*ERRORS_M))
    if not (runs := match_trace(model.network, settings, places, at, error_m)):
        raise _failure(served, places)
    if options.waypoints is not None and (len(runs) > 1 or not np.isin(options.waypoints, runs[0].fix).all()):
        raise refusal("NoMatch", "The trace splits, or one of waypoints could not be matched.")

    at = np.full(len(places), now) if at is None else at.astype(float)
    depart_at = at if options.depart_at is None else at - at[0] + options.depart_at
    matchings, tracepoints = [], list[Json | None]([None] * len(places))
    for number, run in enumerate(runs):
        matching, points = _matching(scorer, run, places, min(depart_at[run.fix[0]], LATEST), options)
        matchings.append(matching)
        for fix, point in points.items():
            tracepoints[fix] = point | {"matchings_index": number}
    return reply(model, options, {"matchings": matchings}, {"tracepoints": tracepoints})


def _matching(
    scorer: Scorer, run: Run, places: Array, depart_at: float, options: Options
) -> tuple[Json, dict[int, Json]]:
    """The run as a route, and the tracepoints of its fixes."""
    network = scorer.model.network
    found = driven(scorer, run.path, depart_at, options.codes(scorer.common_codes))
    times = found.answers.times
    whole = Line.of(network, run.path, step_seconds(scorer.model, found), times.mean_s[0])
    chosen = None if options.waypoints is None else np.isin(run.fix, options.waypoints)
    kept = run.moved | (not options.tidy) | (False if chosen is None else chosen)
    fix, along_m = run.fix[kept], run.along_m[kept]
    bounds = np.arange(len(fix)) if chosen is None else np.flatnonzero(chosen[kept])
    lines = [whole.between(*stretch) for stretch in pairwise(along_m[bounds])]
    (numbers,) = route_numbers(times.mean_s, found.answers.distance_m, [times.quantile(at) for at in RANGE.values()])
    matching = route_object(options, numbers, legs_of(network, options, lines), lines)
    matching["confidence"] = _confidence(run, places)

    snapped, segment = whole.locate(along_m)
    points = waypoints_of(network, places[fix], snapped[:, ::-1], segment, options.generate_hints)
    index = {bound: number for number, bound in enumerate(bounds.tolist())}
    return matching, {
        own: point | {"waypoint_index": index.get(number)}
        for number, (own, point) in enumerate(zip(fix.tolist(), points, strict=True))
    }


def _confidence(run: Run, places: Array) -> float:
    """A rough score: the share of the run's fixes that were matched, times how well the two lengths agree."""
    moved = places[run.fix[run.moved]]
    lengths_m = SLACK_M + np.array([earth.distance_m(*moved[:-1].T, *moved[1:].T).sum(), run.along_m[-1]])
    return round(float(len(run.fix) / (np.ptp(run.fix) + 1) * lengths_m.min() / lengths_m.max()), 3)


def _failure(served: Served, places: Array) -> HttpError:
    network, radius_m = served.model.network, served.model.settings.matching.radius_m
    if (nearby(network.index, *network.project(*places.T), radius_m, 1).segment < 0).all():
        return refusal("NoSegment", "Could not find a matching segment for any coordinate.")
    return refusal("NoMatch", "Could not match the trace: no path joins its fixes, or they do not move.")
