"""The mean time and the distance of every route in a table: what `score` would give, at a small part of its cost."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, slot_of
from roadeta.core.status import Status
from roadeta.inference.estimator import Estimator
from roadeta.inference.mode import inference
from roadeta.live.series import REACH_SLOTS
from roadeta.model.batch import Batch
from roadeta.model.gnn import Gnn
from roadeta.model.route_head import MEAN_WIDTH, End, LiveSums, Pair, Sums
from roadeta.roads.routing.table import Legs, Table
from roadeta.roads.timed_paths import MOST_AHEAD, TimedPaths, to_km
from roadeta.scoring.conditions import Conditions
from roadeta.scoring.legs import Book, Wanted, add_legs, steps_of

# So many that their activations stay in the processor's cache.
PAIRS_AT_ONCE, MOVES_AT_ONCE = 4096, 8192
LANES = 8  # vectors are padded to a multiple of this, so that they add without a remainder


class Vectors(NamedTuple):
    """What the route head adds up, side by side in one array. The first column is metres."""

    values: Array  # float32 [moves, width]
    shapes: list[torch.Size]  # of one route's `Sums`, then of its `LiveSums` if live data has a say

    def split(self, sums: Tensor) -> tuple[Sums, LiveSums | None]:
        widths = [shape.numel() for shape in self.shapes]
        columns = list(sums[:, 1 : 1 + sum(widths)].split(widths, dim=1))
        # The head works on narrow parts a column at a time, which is quickest if each column is contiguous.
        columns = [part.T.contiguous().T if part.shape[1] < LANES else part for part in columns]
        parts = [part if shape else part[:, 0] for part, shape in zip(columns, self.shapes, strict=True)]
        usual, live = parts[: len(Sums._fields)], parts[len(Sums._fields) :]
        return Sums(*usual), LiveSums(*live) if live else None


@inference()
def pair_times(
    estimator: Estimator, table: Table, origins: Array, destinations: Array, conditions: Conditions
) -> tuple[Array, Array]:
    """Seconds and metres, as [destinations, origins], NaN where there is no route. Places are [n, 2]: lat and lon."""
    answered = table.status == Status.OK
    mean_s, distance_m = np.full((2, answered.size), np.nan)
    if not answered.any():
        return mean_s.reshape(answered.shape), distance_m.reshape(answered.shape)
    timetable, network = estimator.timetable, estimator.timetable.network
    first, second = steps_of(table.first.paths, timetable), steps_of(table.second.paths, timetable)
    first_leg, second_leg = table.first_leg.ravel(), table.second_leg.ravel()
    every_first = np.arange(len(first.duration_ms), dtype=np.int32)
    depart_ms = np.full(len(every_first), int(conditions.at % SLOT_S * 1000))
    hub_ms = (depart_ms + first.duration_ms).take(first_leg)

    wanted = Wanted(network.turn_count + network.segment_count)
    wanted.add(first, every_first, depart_ms)
    wanted.add(second, second_leg, hub_ms)
    row, move, slot = wanted.entries()
    vectors = _move_vectors(estimator, move, slot, conditions)
    book = Book(row, vectors.values)
    to_hub = np.zeros((len(every_first), book.vectors.shape[1]), np.float32)
    add_legs(first, book, every_first, depart_ms, to_hub)

    clock = estimator.clocks(
        timetable.calendar.moments(slot_of(np.array([conditions.at]))), conditions.attributes
    ).state
    starts = _Ends.of(estimator, table.first, 0, origins, clock)
    ends = _Ends.of(estimator, table.second, 1, destinations, clock)
    size = max(PAIRS_AT_ONCE // len(origins), 1) * len(origins)  # whole destinations, whose pairs share second legs
    for start in range(0, answered.size, size):
        block = slice(start, start + size)
        sums = to_hub.take(first_leg[block], axis=0)
        add_legs(second, book, second_leg[block], hub_ms[block], sums)
        outer = starts.take(first_leg[block]), ends.take(second_leg[block])
        mean_s[block] = _mean_s(estimator.gnn, *outer, *vectors.split(torch.from_numpy(sums)))
        distance_m[block] = sums[:, 0]
    mean_s[distance_m == 0] = 0
    mean_s[~answered.ravel()] = distance_m[~answered.ravel()] = np.nan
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
        tower = head.destination if side else head.origin
        towers = tower(End(roads.state[segment[leg]], torch.from_numpy(km)), clock.expand(len(leg), -1))
        numbers = np.vstack([roads.ends_s[segment[leg], side].numpy(), km.T, legs.snap_m[leg]])
        return cls(row, towers[:, :MEAN_WIDTH].contiguous().numpy(), numbers)

    def take(self, leg: Array) -> tuple[Tensor, Tensor]:
        row = self.row.take(leg)
        return torch.from_numpy(self.towers.take(row, axis=0)), torch.from_numpy(self.numbers.take(row, axis=1))


def _mean_s(
    gnn: Gnn, origin: tuple[Tensor, Tensor], destination: tuple[Tensor, Tensor], sums: Sums, live: LiveSums | None
) -> Array:
    (towers, start), (more_towers, end) = origin, destination
    pair = Pair(start[0] + end[0], (end[1:3] - start[1:3]).T, torch.ones_like(end[0]), torch.maximum(start[3], end[3]))
    factor = gnn.mean_factor(gnn.head.describe(sums, pair), sums, towers.add_(more_towers), live)
    return (((sums.usual_s if live is None else live.live_s) + pair.seconds) * factor).numpy()


def _move_vectors(estimator: Estimator, move: Array, slot: Array, conditions: Conditions) -> Vectors:
    """The model's word on each move, made this many slots after the departure's."""
    store, blocks = conditions.store, []
    snapshot = store.snapshots(np.array([conditions.as_of]))
    is_live = len(store.events.slot) > 0 and slot_of(np.array([conditions.at])) - snapshot < REACH_SLOTS
    if is_live:
        estimator.encode(snapshot, store)
    for start in range(0, len(move), MOVES_AT_ONCE):
        drives = _one_step_drives(estimator, move[start:][:MOVES_AT_ONCE], slot[start:][:MOVES_AT_ONCE], conditions)
        live = estimator.live(drives, store) if is_live else None
        summary = estimator.gnn.summarise(estimator.roads, Batch.of(drives), live)
        parts = [*summary.sums._replace(state=estimator.gnn.head.for_mean(summary.sums.state)), *(summary.live or ())]
        columns = torch.column_stack([torch.from_numpy(estimator.timetable.network.length_m[drives.segment]), *parts])
        blocks.append(functional.pad(columns, (0, -columns.shape[1] % LANES)))
    return Vectors(torch.cat(blocks).numpy(), [part.shape[1:] for part in parts])


def _one_step_drives(estimator: Estimator, move: Array, slot: Array, conditions: Conditions) -> TimedPaths:
    network, count = estimator.timetable.network, len(move)
    snapshot = conditions.store.snapshots(np.array([conditions.as_of]))
    slot = slot + slot_of(np.array([conditions.at]))
    return TimedPaths(
        ptr=np.arange(count + 1),
        segment=np.append(network.turn_to, np.arange(network.segment_count, dtype=np.int32))[move],
        turn=np.where(move < network.turn_count, move, -1).astype(np.int32),
        fraction=np.ones(count, np.float32),
        moment=estimator.timetable.calendar.moments(slot),
        ahead=np.clip(slot - snapshot, 0, MOST_AHEAD).astype(np.int16),
        snapshot=np.repeat(snapshot, count),
        attributes=np.tile(conditions.attributes, (count, 1)),
        ends=np.zeros((count, 4), np.float32),
        whole=np.ones(count, np.bool_),
        planned=np.ones(count, np.bool_),
        snap_m=np.zeros(count, np.float32),
        duration_s=np.full(count, np.nan, np.float32),
    )
