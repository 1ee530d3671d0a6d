"""Batches for a stage that trains the heads alone. All beneath them is frozen, so each trip is summed up once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from roadeta.core.arrays import Array, owners
from roadeta.history.features import FOLDS
from roadeta.live.series import REACH_SLOTS
from roadeta.model.batch import Batch
from roadeta.model.gnn import Gnn, Live, Summary
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.batches import Batches, Summarised, draw_horizons, hide_attributes
from roadeta.training.job import Job, LiveLog

MOST_TRIPS = 600_000
TRIPS_AT_ONCE, SNAPSHOTS_AT_ONCE = 2000, 16
MOST_NODE_STATES = 3_500_000  # snapshots are spaced so that no more than this are encoded
BLIND_SHARE = 0.3  # of the trips, which are asked about without live data


class Summaries:
    def __init__(self, job: Job, gnn: Gnn, rank: int = 0, workers: int = 1) -> None:
        self.stage, self.rank, self.workers = job.stage, rank, workers
        lessons, rng, batches = job.trips, np.random.default_rng(job.stage.seed), Batches(job, gnn)
        assert job.live, "the heads train after the traffic encoder"
        rows = rng.permutation(lessons.drives.size)[:MOST_TRIPS]
        snapshot = _draw_snapshots(job.live, lessons.drives.snapshot, rng)
        rows = rows[np.lexsort((rows, snapshot[rows], lessons.version[rows]))]
        snapshots_so_far = np.cumsum(np.diff(snapshot[rows], prepend=0) != 0)
        pieces = lessons.version[rows], snapshots_so_far // SNAPSHOTS_AT_ONCE, np.arange(len(rows)) // TRIPS_AT_ONCE
        parts = []
        for some in np.split(rows, 1 + np.flatnonzero(np.diff(pieces).any(0))):
            drives, version = lessons.drives.take(some), int(lessons.version[some[0]])
            if version < FOLDS:
                hide_attributes(drives, rng)
            parts.append(_summarise(gnn, batches, job.live, version, drives, snapshot[some]))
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


def _draw_snapshots(live: LiveLog, departure: Array, rng: np.random.Generator) -> Array:
    """When each trip is asked about: a slot that the live data covers, or -1 for none."""
    spacing = 1 + len(live.moments) * len(live.watch.segment) // MOST_NODE_STATES
    snapshot = (departure - draw_horizons(len(departure), rng)) // spacing * spacing
    return np.where((snapshot < live.first_slot) | (rng.random(len(departure)) < BLIND_SHARE), -1, snapshot)


@torch.no_grad()
def _summarise(gnn: Gnn, batches: Batches, live: LiveLog, version: int, drives: TimedPaths, snapshot: Array) -> Summary:
    # Any snapshot will do for a trip that has none: at that distance its state has faded to nothing.
    drives = drives.as_of(np.where(snapshot < 0, drives.snapshot - REACH_SLOTS, snapshot))
    snapshots, column = np.unique(np.maximum(snapshot, live.first_slot), return_inverse=True)
    states = gnn.live_states(batches.traffic_inputs(live, version, snapshots)).flatten(0, 1)
    row = live.watch.node[drives.segment] * len(snapshots) + column[owners(drives.ptr)]
    traffic = Live(states, torch.from_numpy(row), batches.responses(version))
    return gnn.summarise(batches.frozen(version), Batch.of(drives), traffic)
