"""Batches for the usual times. A step's batch depends on the seed and the step alone, and workers take shares of it."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array, compact
from roadeta.history.features import FOLDS
from roadeta.model.batch import Batch
from roadeta.model.gnn import Gnn
from roadeta.model.road_encoder import EncodedRoads, RoadInputs
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.job import Examples, RoadData, Stage
from roadeta.training.sampler import RoadSampler
from roadeta.training.worker import Worker

POOLED_SHARE = 0.06
VALIDATION_STEPS = (300_000, 900_000)  # of spans, and of trips


class Draw(NamedTuple):
    """Some of the spans, or of the trips."""

    drives: TimedPaths
    typical_s: Array
    weight: Array  # of each in the loss

    def take(self, rows: Array) -> "Draw":
        return Draw(self.drives.take(rows), self.typical_s[rows], self.weight[rows])


class Part(NamedTuple):
    """A `Draw` as tensors."""

    batch: Batch
    typical_s: Tensor
    weight: Tensor


class RoadSample(NamedTuple):
    roads: RoadInputs | EncodedRoads  # encoded already, if the road encoder is frozen
    spans: Part
    trips: Part


def hide_attributes(drives: TimedPaths, rng: np.random.Generator) -> None:
    """Overwrite some with the pooled value, which teaches the estimate for a value that was never seen."""
    drives.attributes[rng.random(drives.attributes.shape) < POOLED_SHARE] = 0


class RoadBatches:
    def __init__(self, data: RoadData, stage: Stage, gnn: Gnn, worker: Worker) -> None:
        self.graph_inputs, self.stage, self.worker, self.shape = data.graph_inputs, stage, worker, gnn.shape
        self.sampler = RoadSampler(
            data.graph_inputs, data.history, 0 if gnn.shape.layer == "none" else gnn.shape.blocks
        )
        self.frozen = cache(lambda fold: self.sampler.encode(gnn, fold))
        self.examples = (data.spans, data.trips)
        self.rows = [[np.flatnonzero(each.fold == fold) for each in self.examples] for fold in range(FOLDS + 1)]
        # A batch comes from one fold, since each has its own history. Folds take turns in proportion to their size.
        sizes = np.array([[len(rows) for rows in fold] for fold in self.rows[:FOLDS]])
        shares = (sizes / np.maximum(sizes.sum(0), 1)) @ [stage.spans > 0, 1]
        self.fold_ends = np.cumsum(shares)[:-1] / max(shares.sum(), 1e-9)

    def training(self, step: int) -> RoadSample:
        rng = np.random.default_rng([self.stage.seed, step])
        fold = int(np.searchsorted(self.fold_ends, step * 0.618034 % 1, side="right"))
        return self._sample(fold, (self.stage.spans, self.stage.trips), rng, training=True)

    def validation(self) -> Iterator[RoadSample]:
        """The same samples every time; none if the job has no validation data."""
        if not any(map(len, self.rows[FOLDS])):
            return
        rng, counts = np.random.default_rng(self.stage.seed), (self.stage.spans, self.stage.trips)
        spans, trips = (
            budget * each.drives.size // (len(each.drives.segment) + 8 * each.drives.size) if count else 0
            for each, budget, count in zip(self.examples, VALIDATION_STEPS, counts, strict=True)
        )
        yield self._sample(FOLDS, (spans, trips), rng, training=False)

    def _sample(self, fold: int, counts: tuple[int, int], rng: np.random.Generator, *, training: bool) -> RoadSample:
        draws = [
            _draw(examples, rng.choice(rows, min(count, len(rows)), replace=False))
            for examples, rows, count in zip(self.examples, self.rows[fold], counts, strict=True)
        ]
        if training:
            for draw in draws:
                hide_attributes(draw.drives, rng)
        if (workers := self.worker.workers) > 1:
            # Shares are strips of the map, so that each worker also encodes fewer roads.
            strips = [np.array_split(np.argsort(draw.drives.ends[:, 0::2].sum(1)), workers) for draw in draws]
            draws = [draw.take(strip[self.worker.rank]) for draw, strip in zip(draws, strips, strict=True)]
        roads, segments, turns = self._roads(fold, draws, rng if training else None)
        return self.worker.fetch(RoadSample(roads, *(self._part(draw, segments, turns) for draw in draws)))

    def _roads(
        self, fold: int, draws: list[Draw], rng: np.random.Generator | None
    ) -> tuple[RoadInputs | EncodedRoads, Array, Array]:
        inputs = self.graph_inputs
        seeds = compact(np.concatenate([draw.drives.segment for draw in draws]), len(inputs.segments))[0]
        if "roads" not in self.stage.trains:
            turns = np.concatenate([[0], *(draw.drives.turn for draw in draws)]).clip(0)
            turns = compact(turns[: None if len(inputs.turns) else 0], len(inputs.turns))[0]
            return self.frozen(fold).take(torch.from_numpy(seeds), torch.from_numpy(turns)), seeds, turns
        graph, segments, turns = self.sampler.around(seeds)
        if rng is None:
            return self.sampler.inputs(graph, segments, turns, fold), segments, turns
        hidden = rng.random(inputs.supersegment.max() + 1, np.float32) < self.stage.hidden_roads
        plain = rng.random(1 + self.shape.embedded, np.float32) < self.stage.embedding_dropout
        return self.sampler.inputs(graph, segments, turns, fold, hidden, plain), segments, turns

    def _part(self, draw: Draw, segments: Array, turns: Array) -> Part:
        local = draw.drives._replace(
            segment=_positions(segments, len(self.graph_inputs.segments))[draw.drives.segment],
            turn=_positions(turns, len(self.graph_inputs.turns))[draw.drives.turn],
        )
        return Part(Batch.of(local), torch.from_numpy(draw.typical_s), torch.from_numpy(draw.weight))


def _draw(examples: Examples, rows: Array) -> Draw:
    rows = np.sort(rows)
    weight = np.full(len(rows), 1 / max(len(rows), 1), np.float32)
    return Draw(examples.drives.take(rows), examples.typical_s[rows], weight)


def _positions(chosen: Array, size: int) -> Array:
    """Where each of `range(size)` is among the chosen; -1 stays -1."""
    position = np.empty(size + 1, np.int32)
    position[chosen], position[-1] = np.arange(len(chosen)), -1
    return position
