"""A request's coordinates on the map, under its `bearings` and `radiuses`."""

from copy import copy

import numpy as np

from roadeta.core.arrays import Array
from roadeta.inference.trained import TrainedModel
from roadeta.roads.routing.limits import LimitedSnapper, Limits
from roadeta.roads.routing.snap import Snapper, Starts
from roadeta.scoring.scorer import Scorer
from roadeta.server.http import HttpError
from roadeta.server.osrm.options import ANY_BEARING, Options
from roadeta.server.osrm.url import refusal
from roadeta.server.served import Served


def as_places(coordinates: list[float]) -> Array:
    """[places, 2]: lat and lon."""
    return np.array(coordinates).reshape(-1, 2)[:, ::-1].copy()


def limits_of(model: TrainedModel, options: Options) -> Limits | None:
    """None if they rule out no road."""
    if options.bearings is None and options.radiuses is None:
        return None
    count = max(options.lengths.values())
    bearings = np.tile(ANY_BEARING, (count, 1)) if options.bearings is None else options.bearings
    radius_m = np.fmin(np.full(count, np.inf), np.nan if options.radiuses is None else options.radiuses)
    if (bearings[:, 1] == ANY_BEARING[1]).all() and (radius_m >= model.router.settings.max_snap_m).all():
        return None
    return Limits(bearings[:, 0], bearings[:, 1], radius_m)


def limited(served: Served, places: Array, limits: Limits | None) -> tuple[Scorer, Snapper, Array]:
    """A scorer that snaps within the limits, its snapper, and the places to ask them about."""
    scorer, snapper = served.scorer(), served.model.router.snapper
    if limits:
        snapper, places = LimitedSnapper.of(snapper, places, limits)
        scorer, model = copy(scorer), copy(scorer.model)
        scorer.model, model.planning = model, model.planning.snapping(snapper)
    return scorer, snapper, places


def starts_of(under_way: Array) -> Starts | None:
    return Starts(under_way, np.full(len(under_way), np.nan)) if under_way.any() else None


def no_segment(model: TrainedModel, index: int) -> HttpError:
    """VROOM reads the number from a message that begins in just this way."""
    within = f"No road within {model.router.settings.max_snap_m:g} m meets its radius and bearing."
    return refusal("NoSegment", f"Could not find a matching segment for coordinate {index}. {within}")


def leg_bounds(options: Options, count: int) -> list[int]:
    """The coordinates at which legs begin and end."""
    if (chosen := options.waypoints) is None:
        return list(range(count))
    if chosen.max() >= count:
        raise refusal("InvalidOptions", f"waypoints are numbered from 0 to {count - 1}.")
    if chosen[0] != 0 or chosen[-1] != count - 1 or (np.diff(chosen) <= 0).any():
        raise refusal("InvalidValue", "waypoints must ascend from the first coordinate to the last.")
    return chosen.tolist()
