"""Draws a job's batches. A step's batch depends on the seed and the step alone, and workers take shares of it."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array, compact, owners
from roadeta.core.calendar import MOMENT_FEATURES
from roadeta.history.features import FOLDS
from roadeta.live.series import REACH_SLOTS, RunningTotals
from roadeta.model.batch import Batch
from roadeta.model.gnn import Gnn, Summary
from roadeta.model.graph import Graph
from roadeta.model.road_encoder import EncodedRoads, RoadInputs
from roadeta.model.traffic_encoder import TrafficInputs
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.job import Examples, Job, LiveLog
from roadeta.training.sampler import RoadSampler

POOLED_SHARE = 0.06
VALIDATION_STEPS = (300_000, 900_000)  # of spans, and of trips
VALIDATION_SNAPSHOT_BATCHES = 24


class Draw(NamedTuple):
    """Some of the spans, or of the trips."""

    drives: TimedPaths
    typical_s: Array
    weight: Array  # of each in the loss
    column: Array  # which of the batch's snapshots each is asked about at

    def take(self, rows: Array) -> "Draw":
        return Draw(self.drives.take(rows), self.typical_s[rows], self.weight[rows], self.column[rows])


class Part(NamedTuple):
    """A `Draw` as tensors."""

    batch: Batch
    typical_s: Tensor
    weight: Tensor
    live_row: Tensor  # [steps]: into the live states, flattened over nodes and snapshots; empty without them


class Sample(NamedTuple):
    roads: RoadInputs | EncodedRoads  # encoded already, if the road encoder is frozen
    spans: Part
    trips: Part
    traffic: TrafficInputs | None


class Summarised(NamedTuple):
    """Trips as the route head reads them."""

    summary: Summary
    duration_s: Tensor
    typical_s: Tensor
    weight: Tensor


def draw_horizons(count: int, rng: np.random.Generator) -> Array:
    """In slots. Most questions are about now or the next hour."""
    return np.where(rng.random(count) < 0.35, 0, np.exp(rng.random(count) * np.log(REACH_SLOTS / 2))).astype(np.int64)


def hide_attributes(drives: TimedPaths, rng: np.random.Generator) -> None:
    """Overwrite some with the pooled value, which teaches the estimate for a value that was never seen."""
    drives.attributes[rng.random(drives.attributes.shape) < POOLED_SHARE] = 0


class Batches:
    def __init__(self, job: Job, gnn: Gnn, rank: int = 0, workers: int = 1) -> None:
        self.job, self.stage, self.rank, self.workers = job, job.stage, rank, workers
        self.sampler = RoadSampler(job.graph_inputs, job.history, 0 if job.shape.layer == "none" else job.shape.blocks)
        self.frozen = cache(lambda version: self.sampler.encode(gnn, version))
        self.responses = cache(lambda version: gnn.traffic.responses(self.frozen(version).state))
        self.lessons = (job.spans, job.trips)
        since = job.live.first_slot if job.live else 0
        self.rows = [
            [np.flatnonzero((each.version == version) & (each.drives.snapshot >= since)) for each in self.lessons]
            for version in range(FOLDS + 1)
        ]
        # A batch comes from one fold, since each has its own history. Folds take turns in proportion to their size.
        sizes = np.array([[len(rows) for rows in fold] for fold in self.rows[:FOLDS]])
        shares = (sizes / np.maximum(sizes.sum(0), 1)) @ [job.stage.spans > 0, 1]
        self.fold_ends = np.cumsum(shares)[:-1] / max(shares.sum(), 1e-9)
        if job.live:
            watch = job.live.watch
            slots = since + np.arange(len(job.live.moments))
            self.ledger = RunningTotals.of(job.live.events, slots, len(watch.segment), job.shape.live_days)
            self.traffic_graph = Graph.of(watch.source, watch.target, len(watch.segment))

    def training(self, step: int) -> Sample:
        rng = np.random.default_rng([self.stage.seed, step])
        version = int(np.searchsorted(self.fold_ends, step * 0.618034 % 1, side="right"))
        return self._sample(version, (self.stage.spans, self.stage.trips), rng, training=True)

    def validation(self) -> Iterator[Sample]:
        """The same samples every time; none if the job has no validation data."""
        if not any(map(len, self.rows[FOLDS])):
            return
        rng, counts = np.random.default_rng(self.stage.seed), (self.stage.spans, self.stage.trips)
        if self.job.live:
            for _ in range(VALIDATION_SNAPSHOT_BATCHES):
                yield self._sample(FOLDS, counts, rng, training=False)
            return
        spans, trips = (
            budget * each.drives.size // (len(each.drives.segment) + 8 * each.drives.size) if count else 0
            for each, budget, count in zip(self.lessons, VALIDATION_STEPS, counts, strict=True)
        )
        yield self._sample(FOLDS, (spans, trips), rng, training=False)

    def _sample(self, version: int, counts: tuple[int, int], rng: np.random.Generator, *, training: bool) -> Sample:
        wanted = list(zip(self.lessons, self.rows[version], counts, strict=True))
        if self.job.live:
            snapshots = self._snapshots(version, rng)
            draws = [_draw_after(lessons, rows, count, snapshots, rng) for lessons, rows, count in wanted]
        else:
            draws = [
                _draw(lessons, rng.choice(rows, min(count, len(rows)), replace=False))
                for lessons, rows, count in wanted
            ]
        if training:
            for draw in draws:
                hide_attributes(draw.drives, rng)
        traffic = None
        if self.job.live:
            traffic, draws = self._traffic(self.job.live, version, snapshots, draws, rng, training=training)
        elif self.workers > 1:
            # Shares are strips of the map, so that each worker also encodes fewer roads.
            strips = [np.array_split(np.argsort(draw.drives.ends[:, 0::2].sum(1)), self.workers) for draw in draws]
            draws = [draw.take(strip[self.rank]) for draw, strip in zip(draws, strips, strict=True)]
        roads, segments, turns = self._roads(version, draws, rng if training else None)
        return Sample(roads, *(self._part(draw, segments, turns, traffic) for draw in draws), traffic)  # type: ignore[call-arg, arg-type]

    def _roads(
        self, version: int, draws: list[Draw], rng: np.random.Generator | None
    ) -> tuple[RoadInputs | EncodedRoads, Array, Array]:
        graph_inputs = self.job.graph_inputs
        seeds = compact(np.concatenate([draw.drives.segment for draw in draws]), len(graph_inputs.segments))[0]
        if "roads" not in self.stage.trains:
            turns = np.concatenate([[0], *(draw.drives.turn for draw in draws)]).clip(0)[
                : None if len(graph_inputs.turns) else 0
            ]
            turns = compact(turns, len(graph_inputs.turns))[0]
            return self.frozen(version).take(torch.from_numpy(seeds), torch.from_numpy(turns)), seeds, turns
        graph, segments, turns = self.sampler.around(seeds)
        if rng is None:
            return self.sampler.inputs(graph, segments, turns, version), segments, turns
        hidden = rng.random(graph_inputs.supersegment.max() + 1, np.float32) < self.stage.hidden_roads
        plain = rng.random(1 + self.job.shape.embedded, np.float32) < self.stage.embedding_dropout
        return self.sampler.inputs(graph, segments, turns, version, hidden, plain), segments, turns

    def _part(self, draw: Draw, segments: Array, turns: Array, traffic: TrafficInputs | None) -> Part:
        drives, graph_inputs, live_row = draw.drives, self.job.graph_inputs, torch.zeros(0, dtype=torch.int64)
        if self.job.live and traffic:
            node = self.job.live.watch.node[drives.segment]
            live_row = torch.from_numpy(node * len(traffic.moments) + draw.column[owners(drives.ptr)])
        local = drives._replace(
            segment=_positions(segments, len(graph_inputs.segments))[drives.segment],
            turn=_positions(turns, len(graph_inputs.turns))[drives.turn],
        )
        return Part(Batch.of(local), torch.from_numpy(draw.typical_s), torch.from_numpy(draw.weight), live_row)

    def _snapshots(self, version: int, rng: np.random.Generator) -> Array:
        """When some drives start."""
        lessons, rows = max(zip(self.lessons, self.rows[version], strict=True), key=lambda pair: len(pair[1]))
        return lessons.drives.snapshot[rng.choice(rows, self.stage.snapshots)]

    def _traffic(
        self,
        live: LiveLog,
        version: int,
        snapshots: Array,
        draws: list[Draw],
        rng: np.random.Generator,
        *,
        training: bool,
    ) -> tuple[TrafficInputs, list[Draw]]:
        reach, volume = np.full(len(snapshots), np.inf), np.ones(len(snapshots), np.float32)
        if training:
            # Live files often reach back less far than the training logs, or hold only part of the fleet.
            reach = np.where(rng.random(len(snapshots)) < 0.2, rng.choice(self.ledger.back[2:], len(snapshots)), reach)
            volume[rng.random(len(snapshots)) < 0.1] = 0.05 ** rng.random()
        mine = slice(self.rank, None, self.workers)
        if self.workers > 1:
            draws = [draw.take(np.flatnonzero(draw.column % self.workers == self.rank)) for draw in draws]
            draws = [draw._replace(column=draw.column // self.workers) for draw in draws]
        inputs = self.traffic_inputs(live, version, snapshots[mine], reach[mine])
        return inputs._replace(windows=inputs.windows * torch.from_numpy(volume[mine, None, None])), draws

    def traffic_inputs(
        self, live: LiveLog, version: int, snapshots: Array, reach: Array | float = np.inf
    ) -> TrafficInputs:
        return TrafficInputs(
            self.traffic_graph,
            torch.from_numpy(live.watch.edge_features),
            self.frozen(version).state[live.watch.segment],
            torch.from_numpy(self.ledger.windows(snapshots, reach)),
            torch.from_numpy(MOMENT_FEATURES[live.moments[snapshots - live.first_slot]]),
        )


def _draw(lessons: Examples, rows: Array) -> Draw:
    rows = np.sort(rows)
    weight = np.full(len(rows), 1 / max(len(rows), 1), np.float32)
    return Draw(lessons.drives.take(rows), lessons.typical_s[rows], weight, np.zeros(len(rows), np.int64))


def _draw_after(lessons: Examples, rows: Array, count: int, snapshots: Array, rng: np.random.Generator) -> Draw:
    """Up to `count` drives, each starting at some horizon after one of the snapshots."""
    slots = lessons.drives.snapshot
    column = rng.integers(len(snapshots), size=count if len(rows) else 0)
    target = snapshots[column] + draw_horizons(len(column), rng)
    first, stop = np.searchsorted(slots, target), np.searchsorted(slots, target, side="right")
    row = np.minimum(first + (rng.random(len(column)) * (stop - first)).astype(np.int64), len(slots) - 1)
    ahead = slots[row] - snapshots[column]
    usable = (ahead >= 0) & (ahead < REACH_SLOTS) & (lessons.version[row] == lessons.version[rows[:1]])
    row, column = np.divmod(np.unique((row * len(snapshots) + column)[usable]), len(snapshots))
    draw = _draw(lessons, row)
    return draw._replace(drives=draw.drives.as_of(snapshots[column]), column=column)


def _positions(chosen: Array, size: int) -> Array:
    """Where each of `range(size)` is among the chosen; -1 stays -1."""
    position = np.empty(size + 1, np.int32)
    position[chosen], position[-1] = np.arange(len(chosen)), -1
    return position
