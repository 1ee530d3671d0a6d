"""The mean time and the distance of every route in a table: what `score` would give, at a small part of its cost."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.core.status import Status
from roadeta.model.batch import Batch
from roadeta.model.estimator import STEPS_AT_ONCE, Estimator
from roadeta.model.route_head import Ends, LiveSums, Sums
from roadeta.roads.routing.table import Table
from roadeta.scoring.conditions import Conditions
from roadeta.scoring.legs import Book, Wanted, add_legs, steps_of
from roadeta.traffic.clock import SLOT_S, slot_of
from roadeta.traffic.drives import MOST_AHEAD, Drives, to_km
from roadeta.traffic.evidence import REACH_SLOTS

PAIRS_AT_ONCE = 2048  # their activations stay in the processor's cache
LANES = 8  # vectors are padded to a multiple of this, so that they add without a remainder


class Vectors(NamedTuple):
    """What the route head adds up, side by side in one array. The first column is metres."""

    values: Array  # float32 [moves, width]
    shapes: list[torch.Size]  # of one route's `Sums`, then of its `LiveSums` if live data has a say

    def split(self, sums: Tensor) -> tuple[Sums, LiveSums | None]:
        widths = [shape.numel() for shape in self.shapes]
        columns = sums[:, 1 : 1 + sum(widths)].split(widths, dim=1)
        parts = [column.view(-1, *shape) for column, shape in zip(columns, self.shapes, strict=True)]
        usual, live = parts[: len(Sums._fields)], parts[len(Sums._fields) :]
        return Sums(*usual), LiveSums(*live) if live else None


@torch.inference_mode()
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

    head = _Head(estimator, table, origins, destinations, conditions)
    size = max(PAIRS_AT_ONCE // len(origins), 1) * len(origins)  # whole destinations, whose pairs share second legs
    for start in range(0, answered.size, size):
        block = slice(start, start + size)
        sums = to_hub.take(first_leg[block], axis=0)
        add_legs(second, book, second_leg[block], hub_ms[block], sums)
        mean_s[block] = head.mean_s(first_leg[block], second_leg[block], *vectors.split(torch.from_numpy(sums)))
        distance_m[block] = sums[:, 0]
    mean_s[distance_m == 0] = 0
    mean_s[~answered.ravel()] = distance_m[~answered.ravel()] = np.nan
    return mean_s.reshape(answered.shape), distance_m.reshape(answered.shape)


class _Head:
    """The route head, asked about routes by their two legs."""

    def __init__(
        self, estimator: Estimator, table: Table, origins: Array, destinations: Array, conditions: Conditions
    ) -> None:
        self._gnn, first, second = estimator.gnn, table.first, table.second
        tables, timetable = estimator.tables, estimator.timetable
        self._origin = tables.origin[first.paths.segment[first.paths.ptr[:-1]]]
        self._destination = tables.destination[second.paths.segment[second.paths.ptr[1:] - 1]]
        self._origin_km = torch.from_numpy(to_km(*origins.T, timetable.centre)[first.place])
        self._destination_km = torch.from_numpy(to_km(*destinations.T, timetable.centre)[second.place])
        self._snap_m = first.snap_m, second.snap_m
        moment = timetable.calendar.moments(slot_of(np.array([conditions.at])))
        self._clock = estimator._clocks(moment, conditions.attributes).state

    def mean_s(self, first_leg: Array, second_leg: Array, sums: Sums, live: LiveSums | None) -> Array:
        up, down = torch.from_numpy(first_leg).clamp(min=0), torch.from_numpy(second_leg).clamp(min=0)
        km = torch.cat([self._origin_km.index_select(0, up), self._destination_km.index_select(0, down)], 1)
        snap_m = torch.from_numpy(np.maximum(self._snap_m[0][first_leg], self._snap_m[1][second_leg]))
        origin, destination = self._origin.index_select(0, up), self._destination.index_select(0, down)
        ends = Ends(origin, destination, km, torch.ones(len(up)), snap_m)
        answer = self._gnn.answer(sums, ends, self._clock.expand(len(up), -1), live)
        return (answer.sum_s * answer.log_mean.exp()).numpy()


def _move_vectors(estimator: Estimator, move: Array, slot: Array, conditions: Conditions) -> Vectors:
    """The model's word on each move, made this many slots after the departure's."""
    drives, evidence = _one_step_drives(estimator, move, slot, conditions), conditions.evidence
    snapshot = drives.snapshot[:1]
    is_live = len(evidence.events.slot) > 0 and slot_of(np.array(conditions.at)) - snapshot[0] < REACH_SLOTS
    if is_live:
        estimator.encode(snapshot, evidence)
    blocks = []
    for start in range(0, drives.size, STEPS_AT_ONCE):
        some = drives.take(np.arange(start, min(start + STEPS_AT_ONCE, drives.size)))
        batch, tables = Batch.of(some), estimator.tables
        steps, _ = estimator.gnn.steps(tables, batch, estimator._live(some, evidence) if is_live else None)
        usual_s = steps.usual_s[:, None]
        parts = [
            *Sums(steps.usual_s, steps.turn_s, tables.roads.facts[batch.segment], tables.along[batch.segment] * usual_s)
        ]
        parts += [] if steps.state is None else LiveSums(steps.live_s, steps.state * usual_s)
        columns = torch.column_stack([torch.from_numpy(estimator.timetable.network.length_m[some.segment]), *parts])
        blocks.append(torch.nn.functional.pad(columns, (0, -columns.shape[1] % LANES)))
    return Vectors(torch.cat(blocks).numpy(), [part.shape[1:] for part in parts])


def _one_step_drives(estimator: Estimator, move: Array, slot: Array, conditions: Conditions) -> Drives:
    network, count = estimator.timetable.network, len(move)
    snapshot = conditions.evidence.snapshots(np.array([conditions.as_of]))
    slot = slot + slot_of(np.array([conditions.at]))
    return Drives(
        ptr=np.arange(count + 1),
        segment=np.append(network.turn_to, np.arange(network.segment_count, dtype=np.int32))[move],
        turn=np.where(move < network.turn_count, move, -1).astype(np.int32),
        fraction=np.ones(count, np.float32),
        moment=estimator.timetable.calendar.moments(slot),
        ahead=np.clip(slot - snapshot, 0, MOST_AHEAD).astype(np.int16),
        snapshot=np.repeat(snapshot, count),
        attributes=np.tile(conditions.attributes, (count, 1)),
        ends=np.zeros((count, 4), np.float32),
        planned=np.ones(count, np.bool_),
        snap_m=np.zeros(count, np.float32),
        duration_s=np.full(count, np.nan, np.float32),
    )
