"""Batches for a stage that trains the route head alone. All beneath it is frozen, so each trip is summed up once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from roadeta.core.arrays import Array
from roadeta.model.batch import Batch
from roadeta.model.gnn import Gnn
from roadeta.traffic.history import FOLDS
from roadeta.training.batches import Summarised, hide_attributes
from roadeta.training.job import Job
from roadeta.training.roads import RoadSampler

MOST_TRIPS = 600_000
TRIPS_AT_ONCE = 2000


class Summaries:
    def __init__(self, job: Job, gnn: Gnn, rank: int = 0, workers: int = 1) -> None:
        self.stage, self.rank, self.workers = job.stage, rank, workers
        lessons, rng = job.trips, np.random.default_rng(job.stage.seed)
        sampler = RoadSampler(job.world, job.history, job.shape.blocks)
        rows = np.sort(rng.permutation(lessons.drives.size)[:MOST_TRIPS])
        rows = rows[np.argsort(lessons.version[rows], kind="stable")]
        parts = []
        for version in np.unique(lessons.version[rows]):
            roads, own = sampler.encode(gnn, version), rows[lessons.version[rows] == version]
            for some in np.array_split(own, 1 + len(own) // TRIPS_AT_ONCE):
                drives = lessons.drives.take(some)
                if version < FOLDS:
                    hide_attributes(drives, rng)
                with torch.no_grad():
                    parts.append(gnn.summarise(roads, Batch.of(drives)))
        summary = tree_map(lambda *pieces: None if pieces[0] is None else torch.cat(pieces), *parts)
        duration_s, typical_s = (
            torch.from_numpy(values[rows]) for values in (lessons.drives.duration_s, lessons.typical_s)
        )
        self.trips = Summarised(summary, duration_s, typical_s, torch.ones(len(rows)))
        self.learned = int((lessons.version[rows] < FOLDS).sum())  # these come first

    def training(self, step: int) -> Summarised:
        return self._share(np.random.default_rng([self.stage.seed, step]).integers(self.learned, size=self.stage.trips))

    def validation(self) -> Iterator[Summarised]:
        if len(rows := np.arange(self.learned, len(self.trips.weight))):
            yield self._share(rows)

    def _share(self, rows: Array) -> Summarised:
        mine = torch.from_numpy(rows[self.rank :: self.workers].copy())

        def take(values: Tensor | None) -> Tensor | None:
            return None if values is None else values.index_select(0, mine)

        trips = tree_map(take, self.trips)
        return trips._replace(weight=trips.weight / len(rows))
