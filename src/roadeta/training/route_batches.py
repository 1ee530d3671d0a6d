"""Batches for the stage that trains the heads alone."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.utils._pytree import tree_map

from roadeta.core.arrays import Array
from roadeta.training.job import RouteData, Stage, Summarised
from roadeta.training.worker import Worker


class RouteBatches:
    def __init__(self, data: RouteData, stage: Stage, worker: Worker) -> None:
        self.stage, self.worker = stage, worker
        self.trips, self.learned = worker.fetch(data.trips), data.learned

    def training(self, step: int) -> Summarised:
        return self._share(np.random.default_rng([self.stage.seed, step]).integers(self.learned, size=self.stage.trips))

    def validation(self) -> Iterator[Summarised]:
        if len(rows := np.arange(self.learned, len(self.trips.weight))):
            yield self._share(rows)

    def _share(self, rows: Array) -> Summarised:
        mine = self.worker.fetch(torch.tensor(rows[self.worker.rank :: self.worker.workers]))
        trips = tree_map(lambda values: values.index_select(0, mine), self.trips)
        return trips._replace(weight=trips.weight / len(rows))
