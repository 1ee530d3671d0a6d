"""The mean time and the distance of every route in a table: what `score` would give, at a small part of its cost."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S
from roadeta.core.status import Status
from roadeta.inference.calibration import Kind, Method
from roadeta.inference.estimator import Departures, Estimator, has_a_say, split_sums
from roadeta.inference.mode import inference
from roadeta.inference.route_clock import Slots, Steps, drive, sum_width
from roadeta.inference.served_roads import FINISH, SMOOTH_START
from roadeta.live.store import LiveStore
from roadeta.model.route_head import MEAN_WIDTH, End, Pair
from roadeta.roads.routing.table import Legs, Table
from roadeta.roads.timed_paths import to_km

PAIRS_AT_ONCE = 4096  # so many that their activations stay in the processor's cache


class Departure(NamedTuple):
    at: float
    as_of: float
    attributes: Array
    store: LiveStore


class Origins(NamedTuple):
    position: Array  # [origins, 2]: lat and lon
    under_way: Array
    vehicle_key: Array


@inference()
def pair_times(
    estimator: Estimator, table: Table, origins: Origins, destinations: Array, departure: Departure
) -> tuple[Array, Array]:
    """Seconds and metres, as [destinations, origins], NaN where there is no route."""
    answered = table.status == Status.OK
    mean_s, distance_m = np.full((2, answered.size), np.nan)
    network, gnn, no_steps = estimator.timetable.network, estimator.gnn, np.zeros(0, np.float32)
    tables = estimator.tables_for_mean
    first, second = (
        Steps(paths.ptr, paths.segment, network.turns_along(paths), paths.fractions())
        for paths in (table.first.paths, table.second.paths)
    )
    head, kind = gnn.head, np.where(origins.under_way, Kind.UNDER_WAY, Kind.PLANNED)
    is_learned = estimator.calibration.method[kind] == Method.LEARNED
    pairs, count = np.flatnonzero(answered), len(origins.position)
    first_leg, second_leg = table.first_leg.take(pairs), table.second_leg.take(pairs)
    used = np.full(len(table.first.place), -1, np.int32)
    used[first_leg] = first_leg
    size = max(PAIRS_AT_ONCE // count, 1) * count  # whole destinations, whose pairs share second legs

    def attempt(slots: Slots, clock: Tensor) -> tuple[Array, None]:
        legs = len(table.first.place)
        every = np.zeros(max(legs, len(table.second.place)), np.int64)  # all legs meet the same slots
        slots = slots._replace(first=every, entries=slots.entries[every], forecast=every, ahead=slots.ahead[every])
        hub_ms = np.full(legs, int(departure.at % SLOT_S * 1000))
        to_hub = np.zeros((legs, sum_width(tables, slots)), np.float32)
        drive(tables, first, slots, used, hub_ms, to_hub, no_steps)
        starts = _Ends.of(estimator, table.first, 0, origins.position, clock)
        ends = _Ends.of(estimator, table.second, 1, destinations, clock)
        latest_ms = 0
        for begin in range(0, len(pairs), size):
            block = slice(begin, begin + size)
            columns, now_ms = to_hub.take(first_leg[block], axis=0), hub_ms.take(first_leg[block])
            drive(tables, second, slots, second_leg[block], now_ms, columns, no_steps)
            sums, driving_s, live = split_sums(columns, tables)
            (towers, start), (more_towers, end) = starts.take(first_leg[block]), ends.take(second_leg[block])
            origin = pairs[block] % count
            under_way = torch.from_numpy(origins.under_way[origin]).float()
            ends_s = (start[0] * (1 - under_way) + end[0]) * float(slots.season[0])
            snap_m = torch.maximum(start[3], end[3])
            pair = Pair(ends_s, (end[1:3] - start[1:3]).T, torch.ones_like(ends_s), snap_m, under_way)
            pair, corrected = estimator.trust(sums, pair, kind[origin])
            towers = more_towers.addcmul_(towers, 1 - head.under_way(pair)[:, None])
            log_mean = head.log_mean(head.describe(sums, pair), sums, towers)
            log_mean *= torch.from_numpy(corrected * is_learned[origin])
            mean_s[pairs[block]] = gnn.mean_s(log_mean, driving_s + head.ends_seconds(pair), live).numpy()
            distance_m[pairs[block]], latest_ms = sums.facts[:, 0].numpy(), max(latest_ms, now_ms.max())
        return np.array([latest_ms]), None

    if answered.any():
        at, snapshot = np.array([departure.at]), departure.store.snapshots(np.array([departure.as_of]))
        store = departure.store if has_a_say(snapshot, at)[0] else None
        # A few hours of the clock cost next to nothing, and spare all but the largest maps a second attempt.
        estimator.on_the_clock(Departures(at, departure.attributes[None], snapshot, store), np.array([10_800]), attempt)
        by_origin = mean_s.reshape(answered.shape)
        by_origin *= estimator.pace(origins.vehicle_key, snapshot.repeat(count), at / SLOT_S - snapshot, store)
    mean_s[distance_m == 0] = 0
    return mean_s.reshape(answered.shape), distance_m.reshape(answered.shape)


class _Ends(NamedTuple):
    """What the route head is told about the outer ends of legs. Legs share a row if they share a place and segment."""

    row: Array  # [legs]
    towers: Array  # [rows, MEAN_WIDTH]
    numbers: Array  # [4, rows]: the seconds that the end adds, km east and north, and the snap distance

    @classmethod
    def of(cls, estimator: Estimator, legs: Legs, side: int, places: Array, clock: Tensor) -> "_Ends":
        """`side` is 0 for origins and 1 for destinations."""
        roads, head, paths = estimator.roads, estimator.gnn.head, legs.paths
        segment = paths.segment[paths.ptr[1:] - 1 if side else paths.ptr[:-1]]
        _, leg, row = np.unique(legs.place * len(roads.state) + segment, return_index=True, return_inverse=True)
        lat, lon = places[legs.place[leg]].T
        km = to_km(lat, lon, estimator.timetable.centre)
        end, clock = End(roads.state[segment[leg]], torch.from_numpy(km)), clock.expand(len(leg), -1)
        towers = head.destination(end, clock) if side else head.start(end, torch.ones(len(leg)), clock)
        ends_s = roads.ends_s[segment[leg], FINISH if side else SMOOTH_START]
        numbers = np.vstack([ends_s.numpy(), km.T, legs.snap_m[leg]])
        return cls(row, towers[:, :MEAN_WIDTH].contiguous().numpy(), numbers)

    def take(self, leg: Array) -> tuple[Tensor, Tensor]:
        row = self.row.take(leg)
        return torch.from_numpy(self.towers.take(row, axis=0)), torch.from_numpy(self.numbers.take(row, axis=1))
