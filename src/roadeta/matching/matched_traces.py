"""GPS points, matched with hindsight, with the parking marked. Labels, whole trips and `match` all start here."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, ranges
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import ATTRIBUTES, Traces, cut_out_stops, cut_traces
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.matcher import Moves, matcher_for
from roadeta.matching.stop_detection import Odometer, are_stops, find_halts, wandering
from roadeta.roads.index import nearby
from roadeta.roads.network import Network

QUEUE_M = 60.0  # how far back from a junction its queue usually reaches
PAST_JUNCTION_M = 10.0


class MatchedTraces(NamedTuple):
    """A row for each matched stay, in order. A row's path is the move from the row before, unless it starts a run."""

    traces: Traces
    stay: Array
    paths: Paths
    odometer: Odometer
    parked: Array  # bool


def match_traces(
    fixes: pl.DataFrame, network: Network, settings: MatchSettings, stops: pl.DataFrame | None, drops: DropCounts
) -> MatchedTraces:
    """Match sorted fixes. Matching runs on through a change of attribute, which only then ends the run."""
    traces = cut_traces(fixes if stops is None else cut_out_stops(fixes, stops, drops), network, settings, drops)
    moves = matcher_for(network, settings).match(traces.stays)
    stay, paths = moves.stay, moves.paths
    odometer = Odometer(
        ~moves.follows | (np.diff(traces.leg[stay], prepend=-1) != 0),
        traces.stays.arrive_at[stay],
        traces.stays.leave_at[stay],
        np.cumsum(paths.total(network.length_m), dtype=np.float64),
        np.cumsum(paths.total(network.free_flow_s), dtype=np.float64),
    )
    rows, halts = find_halts(odometer)
    kinds = traces.fixes[traces.ptr[stay[rows]]].with_columns(place=_place(moves, rows, network))
    stopped = are_stops(halts, kinds.select("place", ATTRIBUTES), settings)
    parked = traces.at_stop[stay]
    stopped |= parked[rows] | parked[halts.last]
    parked[ranges(rows[stopped], halts.last[stopped] + 1)[1]] = True
    parked |= wandering(traces.stays, settings.max_queue_s)[stay]
    _count_unmatched(traces, stay, network, settings, drops)
    return MatchedTraces(traces, stay, paths, odometer, parked)


def _place(moves: Moves, rows: Array, network: Network) -> Array:
    """Where a halt begins: 0 between junctions, 1 at one, 2 at a signal. A chain's first stay counts as between."""
    place = np.zeros(len(rows), np.int8)
    moved = moves.follows[rows]
    segment, fraction = moves.paths.segment[moves.paths.ptr[rows[moved] + 1] - 1], moves.paths.end[rows[moved]]
    approaching = (1 - fraction) * network.length_m[segment] < QUEUE_M
    at_junction = approaching | (fraction * network.length_m[segment] < PAST_JUNCTION_M)
    place[moved] = np.where(approaching & (network.signals[segment] > 0), 2, at_junction)
    return place


def _count_unmatched(
    traces: Traces, matched: Array, network: Network, settings: MatchSettings, drops: DropCounts
) -> None:
    lost = np.delete(np.arange(len(traces.leg)), matched)
    on_map = nearby(network.index, traces.stays.x[lost], traces.stays.y[lost], settings.radius_m, 1).segment[:, 0] >= 0
    traces.drop(drops, "points: off the map", lost[~on_map])
    traces.drop(drops, "points: a spike, or no path reaches it", lost[on_map])
