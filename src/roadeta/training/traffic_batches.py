"""Batches for the forecaster. The tables live on the device, and a batch is tensor operations of fixed shape."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from roadeta.core.arrays import Array
from roadeta.history.features import FOLDS
from roadeta.live.inputs import KNOTS, RECENT_SLOTS, ForecastInputs, gather_inputs, window_periods
from roadeta.live.series import CHANNELS, REACH_SLOTS, RunningTotals
from roadeta.model.forecaster import Dropout, city_features, knot_shares
from roadeta.model.graph import Graph
from roadeta.model.shape import Shape
from roadeta.training import jams
from roadeta.training.jams import Jams
from roadeta.training.job import SampledRoutes, Stage, TrafficData
from roadeta.training.split import NEVER
from roadeta.training.worker import Worker

STEPS_PER_VALIDATION_BATCH, VALIDATION_BATCHES = 50, (2, 16)
# Live files often reach back less far than the training logs, or hold only part of the fleet or of the feed.
SHORT_SHARE, THIN_SHARE, THINNEST = 0.15, 0.08, 0.05
DIVERTED = 0.7  # the distance driven on a road falls with this power of a made-up jam's slowdown
NODE_DROPOUT, CITY_DROPOUT = 0.1, 0.3
MASKS = (
    4096  # the nodes' masks are a run of rows from a table with this many to spare, which is quicker than drawing them
)
FAR_WEIGHT = 0.4  # of the labels over an hour ahead, which fewer questions are about


class NodeLabels(NamedTuple):
    """[nodes, snapshots, horizons]: one horizon from each knot to the next."""

    share: Tensor  # [snapshots, horizons]: of the way to the next knot
    usual_s: Tensor  # of the driving that was observed there and then
    observed_s: Tensor
    surprise: Tensor  # the mean of a feed's rows
    driving_weight: Tensor  # in the loss
    feed_weight: Tensor


class TrafficSample(NamedTuple):
    graph: Graph
    edges: Tensor
    inputs: ForecastInputs
    dropout: Dropout | None
    labels: NodeLabels
    routes: SampledRoutes
    row: Tensor  # [routes, points]: the state at the knot before each, counted over nodes, snapshots and knots
    share: Tensor  # [routes, points]: of the way to the next knot
    weight: Tensor  # [routes]


class Randoms(NamedTuple):
    """[snapshots, ...]: all that is left to chance in a batch."""

    row: Tensor
    reach: Tensor
    kept: Tensor  # [snapshots, nodes]: the share of each node's live data
    horizon: Tensor  # [snapshots, horizons]
    route_ahead: Tensor  # [snapshots, routes]
    mask: Tensor
    city_mask: Tensor
    route: Tensor  # the rest are uniform
    jam_nodes: Tensor
    jam_draws: Tensor


def draw_horizons(size: int | tuple[int, int], rng: np.random.Generator) -> Array:
    """In slots. Most questions are about now or the next hour."""
    return np.where(rng.random(size) < 0.35, 0, np.exp(rng.random(size) * np.log(REACH_SLOTS / 2))).astype(np.int64)


def _mask(size: tuple[int, int], rate: float, rng: np.random.Generator) -> Array:
    return ((rng.random(size) >= rate) / (1 - rate)).astype(np.float32)


class TrafficBatches:
    def __init__(self, data: TrafficData, stage: Stage, shape: Shape, worker: Worker) -> None:
        self.stage, self.worker, self.fed = stage, worker, data.graph.fed
        nodes, validates = len(self.fed), data.fold == FOLDS
        self.jam_rate = min(jams.JAMS_PER_NODE, jams.MOST_FED_JAMS / max(self.fed.sum() * stage.snapshots, 1))
        self.rows = np.flatnonzero(~validates), np.flatnonzero(validates)
        totals = RunningTotals.of(data.series, data.snapshots, nodes, window_periods(shape.live_days))
        self.reaches = totals.back[3:].numpy()
        slots = np.unique(data.snapshots[:, None] + np.arange(-1, REACH_SLOTS))
        labels = data.labels.dense(slots, nodes, torch.float32)
        # So that the losses are means, whichever worker has which snapshots.
        self.label_scale = [1 / (float(labels[..., i].sum()) / len(data.snapshots) + 1) for i in (0, 2)]
        # A snapshot that is learned from has no label in the validation days.
        end = np.where(validates, NEVER, data.snapshots[validates].min(initial=NEVER))
        graph = Graph.of(data.graph.source, data.graph.target, nodes)
        self.graph, self.totals, self.labels = worker.fetch(graph), worker.fetch(totals), worker.fetch(labels)
        self.history, self.routes = worker.fetch(data.history), worker.fetch(data.routes)
        self.city_features, rng = city_features(shape), np.random.default_rng(stage.seed)
        self.masks = worker.fetch(torch.from_numpy(_mask((nodes + MASKS, shape.traffic_hidden), NODE_DROPOUT, rng)))
        arrays = data.graph.edge_features, data.snapshots, data.fold, data.moments, slots, end, KNOTS, jams.EDGES
        self.edges, self.snapshots, self.fold, self.moments, self.slots, self.end, self.knots, self.jam_edges = (
            worker.fetch(torch.tensor(values)) for values in arrays
        )

    def training(self, step: int) -> TrafficSample:
        drawn = self._draw(self.rows[0], np.random.default_rng([self.stage.seed, step]), degrade=True)
        rows = torch.arange(len(self.fed), device=drawn.mask.device)[:, None] + drawn.mask
        return self._sample(drawn)._replace(dropout=Dropout(self.masks[rows], drawn.city_mask))

    def validation(self) -> Iterator[TrafficSample]:
        """The same samples every time; none if the job has no validation data."""
        rng = np.random.default_rng(self.stage.seed)
        count = int(np.clip(self.stage.steps // STEPS_PER_VALIDATION_BATCH, *VALIDATION_BATCHES))
        for _ in range(count if len(self.rows[1]) else 0):
            yield self._sample(self._draw(self.rows[1], rng, degrade=False))

    def _draw(self, rows: Array, rng: np.random.Generator, *, degrade: bool) -> Randoms:
        count, nodes = self.stage.snapshots, len(self.fed)
        routes = (count, -(-self.stage.trips // count))
        is_short, is_thin = rng.random((2, count)) < degrade * np.array([[SHORT_SHARE], [THIN_SHARE]])
        volume = np.where(is_thin, THINNEST ** rng.random(count), 1).astype(np.float32)[:, None]
        arrays = (
            rng.choice(rows, count),
            np.where(is_short, rng.choice(self.reaches, count), self.reaches[-1]),
            (rng.random((count, nodes)) < volume**0.5) * np.where(self.fed, 1, volume**0.5),
            rng.integers(KNOTS[:-1], KNOTS[1:], (count, len(KNOTS) - 1)),
            draw_horizons(routes, rng),
            rng.integers(MASKS, size=count),
            _mask((count, self.city_features), CITY_DROPOUT, rng),
            *(rng.random(size, np.float32) for size in (routes, (count, nodes), (count, jams.DRAWS))),
        )
        # DGL cannot take an empty batch, so a worker with no snapshot of its own repeats one, for no weight.
        mine = np.arange(self.worker.rank, max(count, self.worker.workers), self.worker.workers) % count
        return self.worker.fetch(Randoms(*(torch.from_numpy(values[mine]) for values in arrays)))

    def _sample(self, drawn: Randoms) -> TrafficSample:
        snapshot, end = self.snapshots[drawn.row, None], self.end[drawn.row, None]
        weight = (self.worker.rank < self.stage.snapshots) / self.stage.snapshots
        windows = self.totals.windows(snapshot[:, 0], drawn.reach)[..., : CHANNELS * self.history.bias.shape[1]]
        windows = windows * drawn.kept.T[..., None, None]
        jammed = Jams.draw(self.graph, self.edges[:, :2], windows, drawn.jam_nodes.T, drawn.jam_draws, self.jam_rate)
        jammed.add_to_windows(windows, self.jam_edges)
        inputs = gather_inputs(self.history, windows, self.fold[drawn.row], self.moments[drawn.row].long())
        labels = self._labels(snapshot, drawn.horizon, weight * (snapshot + drawn.horizon < end), jammed)
        return TrafficSample(
            self.graph, self.edges, inputs, None, labels, *self._routes(snapshot, end, drawn, jammed, weight)
        )

    def _labels(self, snapshot: Tensor, horizon: Tensor, weight: Tensor, jammed: Jams) -> NodeLabels:
        usual, observed, rows, surprise = self.labels[torch.searchsorted(self.slots, snapshot + horizon)].permute(
            3, 2, 0, 1
        )
        slowdown = jammed.on_nodes(horizon, horizon + 1)
        # Alike at every horizon: else the labels from after a jam has cleared would count for more.
        remaining = 60 * torch.exp(-DIVERTED * jammed.size.sum(-1, True))
        weight = weight * torch.where(horizon > RECENT_SLOTS, FAR_WEIGHT, 1) / horizon.shape[1]
        return NodeLabels(
            knot_shares(horizon, self.knots)[1],
            remaining * usual,
            remaining * observed * slowdown.exp(),
            surprise / rows.clamp(min=1e-6) + slowdown,
            weight * self.label_scale[0],
            weight * self.label_scale[1] * rows.clamp(max=1),
        )

    def _routes(
        self, snapshot: Tensor, end: Tensor, drawn: Randoms, jammed: Jams, weight: float
    ) -> tuple[SampledRoutes, Tensor, Tensor, Tensor]:
        """Routes that start at the horizons drawn, or where those are too few to differ, soon after."""
        starts, wanted = self.routes.snapshot, snapshot + drawn.route_ahead
        first, stop = torch.searchsorted(starts, wanted), torch.searchsorted(starts, wanted, right=True)
        chosen = (first + (drawn.route * (stop - first).clamp(min=wanted.shape[1])).long()).clamp(max=len(starts) - 1)
        routes: SampledRoutes = tree_map(lambda values: values[chosen], self.routes)
        lead = routes.snapshot - snapshot
        usable = (lead >= 0) & (lead < REACH_SLOTS) & (routes.snapshot < end)
        node, ahead = routes.node.long(), routes.ahead + lead[..., None]
        slowdown = jammed.on_points(node.flatten(1), ahead.flatten(1)).view(node.shape).exp().mean(-1)
        routes = routes._replace(duration_s=routes.duration_s * slowdown, typical_s=routes.typical_s * slowdown**2)
        knot, share = knot_shares(ahead, self.knots)
        column = torch.arange(len(node), device=node.device)[:, None, None]
        row = (node * len(node) + column) * len(KNOTS) + knot
        return tree_map(lambda values: values.flatten(0, 1), (routes, row, share, usable * weight / chosen.shape[1]))
