"""Asks the GNN about routes and roads. A row's answer never depends on the other rows."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array, owners
from roadeta.core.calendar import MOMENT_FEATURES, SLOT_S, SLOTS_PER_DAY, slot_of
from roadeta.core.paths import Paths
from roadeta.history.floor import above_floor
from roadeta.inference.mode import inference
from roadeta.live.graph import LiveGraph
from roadeta.live.series import REACH_SLOTS, LiveSeries, RunningTotals, join_series
from roadeta.model.batch import Batch
from roadeta.model.decoder import Clocks, seconds
from roadeta.model.gnn import Gnn, Live
from roadeta.model.graph import Graph
from roadeta.model.road_encoder import EncodedRoads
from roadeta.model.route_head import MEDIAN, SCORES
from roadeta.model.shape import LIVE_WIDTH, TURN_RANK
from roadeta.model.traffic_encoder import TrafficInputs, live_factor
from roadeta.roads.timed_paths import TimedPaths, Timetable

# Work is cut into pieces that stay in the processor's cache.
STEPS_AT_ONCE = 40_000
NODES_AT_ONCE = 8_000
KEPT_NODE_STATES = 2_000_000


class Trips(NamedTuple):
    """Questions. No path is empty."""

    paths: Paths
    depart_at: Array
    as_of: Array
    attributes: Array  # int32 [trips, attributes]
    planned: Array  # bool
    ends: Array  # [trips, 4]: origin lat and lon, destination lat and lon. Read only where planned
    snap_m: Array


class RouteTimes(NamedTuple):
    mean_s: Array
    sum_s: Array  # of the segments' and turns' means, before the route head
    log_quantiles: Array  # [trips, len(SCORES)]: of each quantile over `sum_s`
    live: Array  # bool: live data had a say

    def quantile(self, level: float) -> Array:
        """Seconds. Between the head's own quantiles, and beyond them, the distribution is piecewise log-normal."""
        score = NormalDist().inv_cdf(level)
        low = min(max(sum(known <= score for known in SCORES) - 1, 0), len(SCORES) - 2)
        share = (score - SCORES[low]) / (SCORES[low + 1] - SCORES[low])
        return self.sum_s * np.exp((1 - share) * self.log_quantiles[:, low] + share * self.log_quantiles[:, low + 1])


@dataclass(eq=False)
class LiveStore:
    """Live data as one model sees it, and the snapshots encoded from it so far."""

    events: LiveSeries = field(default_factory=lambda: join_series([]))
    states: dict[int, Tensor] = field(default_factory=dict)

    def snapshots(self, as_of: Array) -> Array:
        """The snapshot for each time. Stale data is an older snapshot with a longer horizon, so it fades as usual."""
        return self.events.newest(slot_of(as_of))

    def latest(self, as_of: Array | float) -> Array:
        """The time by which the newest data that each `as_of` may use was known; minus infinity if there is none."""
        slot = self.snapshots(np.asarray(as_of))
        return np.where(slot < 0, -np.inf, slot * float(SLOT_S))


@dataclass(frozen=True, eq=False)
class Estimator:
    gnn: Gnn
    roads: EncodedRoads
    timetable: Timetable
    watch: LiveGraph
    spread: Array  # [planned, live]: the factor on the width of a range that made it honest on the validation days

    @cached_property
    def responses(self) -> Tensor:
        return self.gnn.traffic.responses(self.roads.state)

    def route_times(self, trips: Trips, store: LiveStore) -> RouteTimes:
        snapshot = store.snapshots(trips.as_of)
        drives = self.timetable.drives(trips.paths, trips.depart_at, snapshot, trips.attributes)
        if trips.planned.any():
            drives = self.timetable.as_planned(drives, trips.planned, trips.ends, trips.snap_m)
        return self.drive_times(drives, store)

    @inference()
    def drive_times(self, drives: TimedPaths, store: LiveStore) -> RouteTimes:
        live = (drives.ahead[drives.ptr[:-1]] < REACH_SLOTS) & (len(store.events.slot) > 0)
        mean_s, sum_s = np.empty(drives.size), np.empty(drives.size)
        log_quantiles = np.empty((drives.size, len(SCORES)))
        # In order of snapshot, a day at a time, so that each is encoded once and few are held.
        key = np.where(live, drives.snapshot, -1)
        for day in _runs(np.argsort(key, kind="stable"), key // self._snapshots_at_once):
            if live[day[0]]:
                self.encode(np.unique(key[day]), store)
            piece = np.cumsum(np.diff(drives.ptr)[day]) // STEPS_AT_ONCE
            for rows in np.split(day, np.flatnonzero(np.diff(piece)) + 1):
                part = drives if drives.size == 1 else drives.take(rows)
                traffic = self.live(part, store) if live[rows[0]] else None
                answer = self.gnn.routes(self.gnn.summarise(self.roads, Batch.of(part), traffic))
                mean_s[rows], sum_s[rows], log_quantiles[rows] = (values.numpy() for values in answer)
        median = log_quantiles[:, MEDIAN, None]
        spread = self.spread[drives.planned.astype(int), live.astype(int), None]
        return RouteTimes(mean_s, sum_s, median + spread * (log_quantiles - median), live)

    @inference()
    def step_times(self, drives: TimedPaths) -> Array:
        """[steps]: the usual seconds of each."""
        pieces = _runs(np.arange(drives.size), drives.ptr[1:] // STEPS_AT_ONCE)
        parts = [self.gnn.steps(self.roads, Batch.of(drives.take(rows)))[0].usual_s.numpy() for rows in pieces]
        return np.concatenate([np.zeros(0, np.float32), *parts])

    @inference()
    def road_times(self, at: float, as_of: float, attributes: Array, store: LiveStore) -> tuple[Array, Array]:
        """The mean seconds of every segment and every turn, for a vehicle that gets there at `at`."""
        slot, snapshot = slot_of(np.array([at])), store.snapshots(np.array([as_of]))
        moment, ahead = self.timetable.calendar.moments(slot), np.maximum(slot - snapshot, 0)
        segment_s, turn_s = self.usual_times(moment, attributes)
        if ahead[0] >= REACH_SLOTS:
            return segment_s, turn_s
        self.encode(snapshot, store)
        state = store.states[int(snapshot[0])][self.watch.node]
        state = state * self.gnn.traffic.fading(self.clocks(moment, attributes), torch.tensor(ahead), torch.tensor([0]))
        factor = live_factor(state, self.responses).numpy()
        return segment_s * factor, turn_s * factor[self.timetable.network.turn_to]

    @inference()
    def usual_times(self, moments: Array, attributes: Array) -> tuple[Array, Array]:
        """The usual seconds of every segment and every turn, over these moments."""
        mix = self.clocks(moments, attributes).mix.mean(0)
        return above_floor(seconds(self.roads.segment, mix), self.roads.floor_s).numpy(), seconds(
            self.roads.turn, mix[: 1 + TURN_RANK]
        ).numpy()

    @inference()
    def encode(self, snapshots: Array, store: LiveStore) -> None:
        """See to it that `evidence.states` has these snapshots, each [nodes, LIVE_WIDTH]."""
        nodes = len(self.watch.segment)
        if len(store.states) * nodes > KEPT_NODE_STATES:
            store.states.clear()
        missing = np.array([snapshot for snapshot in snapshots.tolist() if snapshot not in store.states])
        if not len(missing):
            return
        ledger = RunningTotals.of(store.events, missing, nodes, self.gnn.shape.live_days)
        edges, roads = torch.from_numpy(self.watch.edge_features), self.roads.state[self.watch.segment]
        for some in np.array_split(missing, min(len(missing), 1 + len(missing) * nodes // NODES_AT_ONCE)):
            moments = torch.from_numpy(MOMENT_FEATURES[self.timetable.calendar.moments(some)])
            inputs = TrafficInputs(self._graph, edges, roads, torch.from_numpy(ledger.windows(some)), moments)
            states = self.gnn.live_states(inputs).transpose(0, 1).contiguous()
            store.states.update(zip(some.tolist(), states, strict=True))

    def clocks(self, moments: Array, attributes: Array) -> Clocks:
        values = torch.tensor(attributes, dtype=torch.int64).reshape(1, -1).expand(len(moments), -1)
        return self.gnn.clock(torch.from_numpy(MOMENT_FEATURES[moments]), values)

    def live(self, drives: TimedPaths, store: LiveStore) -> Live:
        """For drives whose snapshots have been encoded."""
        snapshots, which = np.unique(drives.snapshot, return_inverse=True)
        states = torch.cat([store.states[snapshot] for snapshot in snapshots.tolist()]).view(-1, LIVE_WIDTH)
        row = which[owners(drives.ptr)] * len(self.watch.segment) + self.watch.node[drives.segment]
        return Live(states, torch.from_numpy(row), self.responses)

    @cached_property
    def _graph(self) -> Graph:
        return Graph.of(self.watch.source, self.watch.target, len(self.watch.segment))

    @property
    def _snapshots_at_once(self) -> int:
        return min(SLOTS_PER_DAY, 1 + KEPT_NODE_STATES // 4 // len(self.watch.segment))


def _runs(rows: Array, key: Array) -> list[Array]:
    """Split rows wherever their key changes."""
    return np.split(rows, np.flatnonzero(np.diff(key[rows])) + 1) if len(rows) else []
