"""One trace, matched with hindsight: the paths that it drove, and where each of its fixes lies along them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, ranges
from roadeta.core.observations import attribute_column
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import Traces, cut_traces
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.lines import MADE_UP_SPEED_MS
from roadeta.matching.matcher import join, matcher_for
from roadeta.roads import earth
from roadeta.roads.network import Network

TICK_S = 0.001  # keeps fixes of one second in order


class Run(NamedTuple):
    """A stretch of the trace that one path joins."""

    path: Paths
    fix: Array  # ascending: those that lie on it
    along_m: Array  # [fixes]: from the path's start, never falling
    moved: Array  # bool [fixes]: it is not close by the one before


def match_trace(
    network: Network, settings: MatchSettings, places: Array, at: Array | None, error_m: Array | None
) -> list[Run]:
    """`places` are [fixes, 2]. Their times and their GPS errors are optional."""
    count = len(places)
    if at is None:
        steps_s = earth.distance_m(*places[:-1].T, *places[1:].T) / MADE_UP_SPEED_MS
        at = np.append(0, np.cumsum(steps_s.clip(max=settings.max_gap_s - 1)))
    columns = {"timestamp": at + TICK_S * np.arange(count), "lat": places[:, 0], "lon": places[:, 1]}
    # A change of attribute opens a stay, so the path goes all the way to the last fix.
    columns |= {"unit": np.zeros(count, np.int64), attribute_column("last"): np.arange(count) == count - 1}
    traces = cut_traces(pl.DataFrame(columns), network, settings, DropCounts())
    moves = matcher_for(network, settings).match(
        traces.stays, error_m=None if error_m is None else error_m[traces.ptr[:-1]]
    )
    chains = np.split(np.arange(len(moves.stay)), np.flatnonzero(~moves.follows))
    runs = (
        _run(network, traces, places, moves.stay[rows], moves.paths.take(rows[1:])) for rows in chains if len(rows) > 1
    )
    return [run for run in runs if run.along_m[-1] > 0]


def _run(network: Network, traces: Traces, places: Array, stay: Array, moves: Paths) -> Run:
    """The later fixes of a stay lie as far on as they are from its first, but not past the next stay."""
    path = join(moves, np.arange(len(moves.start)) == 0)
    length_m, step = network.length_m[path.segment].astype(float), np.cumsum(np.diff(moves.ptr) - 1)
    reached_m = (np.cumsum(length_m) - length_m)[step] + moves.end * length_m[step] - path.start * length_m[0]
    reached_m = np.maximum.accumulate(np.append(0, reached_m)).clip(max=path.total(network.length_m))
    _, fix = ranges(traces.ptr[stay], traces.ptr[stay + 1])
    own = np.repeat(np.arange(len(stay)), np.diff(traces.ptr)[stay])
    first = traces.ptr[stay[own]]
    onward_m = earth.distance_m(*places[first].T, *places[fix].T)
    along_m = np.minimum(reached_m[own] + onward_m, np.append(reached_m[1:], reached_m[-1])[own])
    return Run(path, fix, np.maximum.accumulate(along_m), fix == first)
