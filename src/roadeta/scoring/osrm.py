"""Speed and turn files that make OSRM's durations agree with our ETAs.

True speeds would not. OSRM adds turn penalties of its own, and its best route is quicker than the routes that people
drive. So our router plays OSRM on made-up trips, and the speeds are adjusted until its durations match the model's.
"""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners
from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from roadeta.core.outcome import Outcome
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.roads.closures import Closures
from roadeta.roads.network import Network
from roadeta.scoring.answers import Questions, answer
from roadeta.scoring.conditions import Conditions
from roadeta.scoring.waits import waits_at_ends
from roadeta.tables.write import atomic_path

TRIPS = 20_000
ROUNDS = 6
PRIOR_TRIPS = 3.0  # a road's own correction counts for half once this many trips use it
SHORTEST_TRIP_M = 500.0
MAX_KMH = 160


class _Trips(NamedTuple):
    ends: Array  # [4, trips], as `ENDS`
    eta_s: Array


def export_osrm(model: TrainedModel, settings: Settings, conditions: Conditions, closures: Closures | None) -> Outcome:
    """The frame holds the speed file's rows. Closures change the speeds of their own roads alone: 0 is shut."""
    network = model.network
    if network.link_id.null_count() < network.segment_count or (network.shape_node == -1).any():
        raise InputError(
            "OSRM needs the id of every OSM node along a road, and this model's map lacks them. "
            "Train on the OSM extract that OSRM uses."
        )
    at, as_of, attributes, store, _, notes = conditions
    segment_s, turn_s = model.estimator.road_times(at, as_of, attributes, store)
    own_s = _own_penalties(network)
    start_s = np.maximum(segment_s + waits_at_ends(model, turn_s - own_s), segment_s / 2)
    # OSRM keeps through traffic off private roads by the weights of their turns, which a turn file would replace.
    listed = network.turn_legal & ~network.turn_is_u & ~network.end_only[network.turn_to]
    listed &= settings.turns_out is not None
    osrm_turn_s = np.where(listed, np.round(_shared_out(model, own_s, turn_s), 1), own_s)
    speed_kmh, error = _calibrate(model, start_s, osrm_turn_s, _sample_trips(model, conditions))
    if closures:
        seconds = closures.during(at, at).slowed(3.6 * network.length_m / speed_kmh)
        speed_kmh = np.rint(3.6 * network.length_m / seconds).clip(np.isfinite(seconds)).astype(np.int32)

    speeds = _speed_rows(network, speed_kmh)
    files = [(settings.out, speeds), (settings.turns_out, _turn_rows(network, osrm_turn_s, listed))]
    summary = [f"On made-up trips, best routes at these speeds are typically within {error:.0%} of our ETAs.", *notes]
    with ExitStack() as drafts:
        for path, rows in files:
            if path is not None:
                rows.write_csv(drafts.enter_context(atomic_path(path)), include_header=False, float_precision=1)
                summary.append(f"Wrote {rows.height:,} rows to {path}.")
    summary.append("OSRM's car profile may add a minute at each gate. The manual's page on OSRM has one that does not.")
    return Outcome(speeds, summary)


def _own_penalties(network: Network) -> Array:
    """[turns]: close to the seconds that OSRM's car profile adds, for a turn and for the signs on the way to it."""
    sharpness = np.abs(network.turn_angle) / 180
    exits = np.bincount(network.tail, minlength=network.junction_count)
    entries = np.bincount(network.head, minlength=network.junction_count)
    at_crossroads = (exits + entries > 4) | (exits != entries)
    turning_s = 7.5 / (1 + np.exp(6.5 - 13 * sharpness)) + 1 / (1 + np.exp(3.25 - 13 * sharpness))
    signs_s = 2.0 * (network.signals + network.stop_signs)[network.turn_from]
    return turning_s * at_crossroads[network.head[network.turn_from]] + 20.0 * network.turn_is_u + signs_s


def _shared_out(model: TrainedModel, own_s: Array, turn_s: Array) -> Array:
    """[turns]: the model's differences between the turns at a segment's end, around the mean of OSRM's own penalties.

    OSRM keeps a turn file's penalties for good. If they held the waits, any later speed file would count those twice.
    """
    before = model.network.turn_from
    mean_s = waits_at_ends(model, own_s)
    shifted_s = np.maximum(turn_s + (mean_s - waits_at_ends(model, turn_s))[before], 0)
    return shifted_s * (mean_s / np.maximum(waits_at_ends(model, shifted_s), 1e-6))[before]


def _sample_trips(model: TrainedModel, conditions: Conditions) -> _Trips:
    """Trips where the fleet drives, of the lengths that it drives, with the model's ETA for each."""
    from scipy.spatial import KDTree

    network, rng = model.network, np.random.default_rng(0)
    weight = np.minimum(network.length_m, 200) * (model.coverage + 0.1).astype(float) * ~network.closed
    segment = rng.choice(network.segment_count, TRIPS, p=weight / weight.sum())
    lat, lon = network.locate(segment, rng.random(TRIPS))
    place = np.column_stack(network.project(lat, lon))
    longest_m = max(model.estimator.gnn.shape.length_m[1], 10 * SHORTEST_TRIP_M)
    away_m = SHORTEST_TRIP_M * (longest_m / SHORTEST_TRIP_M) ** rng.triangular(0, 0.5, 1, TRIPS)
    angle = rng.uniform(0, 2 * np.pi, TRIPS)
    _, other = KDTree(place).query(place + away_m[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]))
    # Half go the other way, so that origins and destinations are spread alike.
    origin, destination = rng.permuted(np.stack([np.arange(TRIPS), other]), axis=0)
    ends = np.stack([lat[origin], lon[origin], lat[destination], lon[destination]])

    at, as_of = np.full(TRIPS, conditions.at), np.full(TRIPS, conditions.as_of)
    questions = Questions(
        pl.DataFrame(dict(zip(ENDS, ends, strict=True))), at, as_of, np.tile(conditions.attributes, (TRIPS, 1))
    )
    eta_s = answer(model, questions, conditions.store).times.quantile(0.5)
    return _Trips(ends[:, eta_s > 0], eta_s[eta_s > 0])


def _calibrate(model: TrainedModel, segment_s: Array, turn_s: Array, trips: _Trips) -> tuple[Array, float]:
    """Whole km/h for each segment, and the median share by which the best routes then miss the ETAs.

    Each round plans the trips, and scales every road by what the trips on it lack: first all roads alike, then each
    supersegment. Shortcuts that look too good attract trips, and so are slowed in the next round.
    """
    network = model.network
    for done in range(ROUNDS + 1):
        speed_kmh = np.clip(np.rint(3.6 * network.length_m / segment_s), 1, MAX_KMH)
        driven_s = 3.6 * network.length_m / speed_kmh
        paths = model.router.planner(driven_s, turn_s).plan(*trips.ends).paths
        turn, trip = network.turns_along(paths), owners(paths.ptr)
        step_s = driven_s[paths.segment] * paths.fractions()
        total_s = np.bincount(trip, step_s + np.append(turn_s, 0)[turn], len(trips.eta_s))
        lack = np.log(trips.eta_s / np.maximum(total_s, 1)).clip(-1, 1)
        if done == ROUNDS:
            break
        overall = np.median(lack)
        chain, chains = model.supersegment[paths.segment], int(model.supersegment.max()) + 1
        prior_s = PRIOR_TRIPS * np.bincount(model.supersegment, driven_s)
        own = np.bincount(chain, step_s * (lack - overall)[trip], chains) / (
            np.bincount(chain, step_s, chains) + prior_s
        )
        segment_s = segment_s * np.exp(overall + own[model.supersegment])
    return speed_kmh.astype(np.int32), float(np.median(np.abs(np.expm1(lack))))


def _speed_rows(network: Network, speed_kmh: Array) -> pl.DataFrame:
    """A row for each pair of adjacent nodes, in each direction that can be driven."""
    segment = owners(network.shape_ptr)
    point = np.flatnonzero((segment[:-1] == segment[1:]) & ~network.closed[segment[1:]])
    node = network.shape_node
    rows = pl.DataFrame({"from_node": node[point], "to_node": node[point + 1], "speed_kmh": speed_kmh[segment[point]]})
    return rows.unique(["from_node", "to_node"], keep="first", maintain_order=True)


def _turn_rows(network: Network, turn_s: Array, listed: Array) -> pl.DataFrame:
    """OSRM names a turn by its junction and the nodes next to it."""
    last, first = network.shape_ptr[network.turn_from[listed] + 1] - 1, network.shape_ptr[network.turn_to[listed]]
    nodes = {"from_node": last - 1, "via_node": last, "to_node": first + 1}
    rows = pl.DataFrame({name: network.shape_node[point] for name, point in nodes.items()})
    return rows.with_columns(turn_s=turn_s[listed]).unique(list(nodes), keep="first", maintain_order=True)
