"""Closures in scoring: reading them, and what they do to routes that have been timed."""

from copy import copy

import numpy as np

from roadeta.core.arrays import Array, pointers, row_sums
from roadeta.core.paths import Paths
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.roads.closures import Closures
from roadeta.tables.read import read_table

AT_THE_END_M = 30.0  # an end this near to a shut stretch, by road, counts as inside it


def read_closures(model: TrainedModel, settings: Settings) -> Closures | None:
    if settings.closures is None:
        return None
    from roadeta.matching.closures import match_closures  # loads Shapely

    table = read_table(settings.closures, "closures", settings, settings.timezone or model.zone).frame
    return match_closures(table, model.network)


def with_closures(model: TrainedModel, settings: Settings) -> TrainedModel:
    """The model on a map with the closures of the settings, if there are any. It shares the model's caches."""
    if closures := read_closures(model, settings):
        model = copy(model)
        model.planning = model.planning.under(closures)
    return model


def meet_closures(
    closures: Closures, paths: Paths, planned: Array, depart_at: Array, step_s: Array
) -> tuple[Array, Array]:
    """The seconds that slowed roads add to each step, and which paths are blocked, given the steps' own seconds.

    A planned path may begin and end on shut roads. Anywhere else it has one only because no way is left.
    """
    step, stretch, before_m, inside_m = closures.overlaps(paths)
    path, step_m = paths.owner_of(step), closures.network.length_m[paths.segment] * paths.fractions()
    entered_at = depart_at[path] + _before(step_s, paths, step) + step_s[step] * before_m / step_m[step]
    inside_s = step_s[step] * inside_m / step_m[step]
    speed_kmh, binds = closures.speed_kmh[stretch], closures.in_force(stretch, entered_at, entered_at + inside_s)

    delay_s, slowed = np.zeros(len(step_s)), binds & (speed_kmh > 0)
    slow_s = np.minimum(
        3.6 * inside_m[slowed] / speed_kmh[slowed], (closures.end_at[stretch] - entered_at + inside_s)[slowed]
    )
    np.maximum.at(delay_s, step[slowed], slow_s - inside_s[slowed])

    step, path, before_m, inside_m = (part[binds & (speed_kmh == 0)] for part in (step, path, before_m, inside_m))
    open_m = (step_m - np.bincount(step, inside_m, len(step_m))).clip(0)
    from_start_m = _before(open_m, paths, step) + np.minimum(before_m, open_m[step])
    to_end_m = row_sums(open_m, paths.ptr)[path] - from_start_m
    crosses = ~planned[path] | (np.minimum(from_start_m, to_end_m) > AT_THE_END_M)
    return delay_s, np.bincount(path[crosses], minlength=len(planned)) > 0


def _before(per_step: Array, paths: Paths, step: Array) -> Array:
    """The sum over the earlier steps of each one's path. Whole thousandths add up the same in any batch."""
    running = pointers((1000 * per_step).astype(np.int64))
    return (running[step] - running[paths.ptr[paths.owner_of(step)]]) / 1000
