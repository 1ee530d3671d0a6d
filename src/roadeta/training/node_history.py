"""Counts what is usual at each node of the live graph, cross-fitted like the rest of the history."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.core.calendar import MOMENT_FEATURES, SLOTS_PER_DAY
from roadeta.history.features import FOLDS
from roadeta.live.graph import LiveGraph
from roadeta.live.inputs import PROFILE_LEVELS, PROFILE_WIDTH, NodeHistory, profile_row
from roadeta.live.series import CHANNELS, LiveSeries
from roadeta.model.gnn import Gnn
from roadeta.model.road_encoder import EncodedRoads
from roadeta.training.dataset import Dataset
from roadeta.training.replay import Replay

BIAS_PRIOR = 60.0  # a node's bias is drawn towards the map's as if by this many minutes of driving
FEWEST_REPORTS = 3  # for a profile, at a time of day or in the slots beside it


def count_node_history(
    graph: LiveGraph, replay: Replay, dataset: Dataset, gnn: Gnn, roads: Callable[[int], EncodedRoads], floor: Array
) -> NodeHistory:
    node, nodes, floor_s = torch.from_numpy(graph.node).long(), len(graph.fed), torch.from_numpy(floor)

    def mean(values: Tensor) -> Tensor:
        """Over each node's segments, by their length."""
        sums = torch.zeros(nodes, values.shape[1]).index_add(0, node, values * floor_s[:, None])
        return sums / torch.bincount(node, floor_s)[:, None]

    patterns = torch.stack([mean(roads(fold).segment) for fold in range(FOLDS + 1)])
    patterns[..., :1] -= mean(floor_s.log()[:, None])
    pooled = torch.zeros(len(MOMENT_FEATURES), len(gnn.shape.attribute_values), dtype=torch.int64)
    mix = gnn.clock(torch.from_numpy(MOMENT_FEATURES), pooled).mix

    series = replay.store.series
    learned = LiveSeries(*(column[dataset.folds(series.slot) < FOLDS] for column in series))
    sums = torch.zeros(nodes, 2 * CHANNELS).index_add(0, torch.from_numpy(learned.node), torch.from_numpy(learned.sums))
    sums, fed = sums.view(nodes, 2, CHANNELS), torch.from_numpy(graph.fed).float()
    overall = (sums * (1 - fed[:, None, None])).sum(0)
    bias = (sums + BIAS_PRIOR * overall / (overall[:, :1] + BIAS_PRIOR)) / (sums[..., :1] + BIAS_PRIOR)
    bias = bias * torch.tensor([0, 1, 1]) * (1 - fed[:, None, None])
    volume = torch.log1p(sums[..., 0] / max(len(np.unique(learned.slot)), 1))
    features = torch.column_stack([fed, volume, torch.bincount(node, floor_s).log() / 2 - 1.5])
    history = NodeHistory(patterns, mix, torch.zeros(0), bias[:, : gnn.shape.groups], features)
    return history._replace(profile=_profiles(history, replay.labels, int(graph.fed.sum()), dataset))


def _profiles(history: NodeHistory, labels: LiveSeries, nodes: int, dataset: Dataset) -> Tensor:
    """For the fed nodes: quantiles of the pace by time of day, over the days that each fold leaves in."""
    profiles = torch.zeros(FOLDS + 1, 2, SLOTS_PER_DAY, nodes, PROFILE_WIDTH, dtype=torch.float16)
    labels = LiveSeries(*(column[labels.node < nodes] for column in labels))
    if not len(slots := np.unique(labels.slot)):
        return profiles.flatten(1, 2)
    _, _, rows, surprise = labels.dense(np.append(slots[0] - 1, slots), nodes, torch.float32)[1:].unbind(-1)
    fold, moments = dataset.folds(slots), torch.from_numpy(dataset.timetable.calendar.moments(slots)).long()
    fed = history._replace(patterns=history.patterns[:, :nodes])
    usual = torch.stack([fed.usual_pace(torch.tensor([each]), moments[None])[:, 0].T for each in range(FOLDS + 1)])
    pace = (surprise / rows + usual[fold, np.arange(len(slots))]).numpy()  # NaN where nothing was reported
    is_off, time = np.divmod(profile_row(moments).numpy(), SLOTS_PER_DAY)
    for left_out in range(FOLDS + 1):
        for kind in np.unique(is_off[kept := (fold != left_out) & (fold < FOLDS)]):
            own = kept & (is_off == kind)
            day = np.unique((slots - time)[own], return_inverse=True)[1]
            by_day = np.full((SLOTS_PER_DAY, nodes, day.max() + 1), np.nan, np.float32)
            by_day[time[own], :, day] = pace[own]
            profiles[left_out, kind] = torch.from_numpy(_quantiles(by_day))
    return profiles.flatten(1, 2)


def _quantiles(by_day: Array) -> Array:
    """[slots, nodes, PROFILE_WIDTH], each slot pooled with those beside it."""
    ordered = np.sort(np.concatenate([np.roll(by_day, shift, 0) for shift in (-1, 0, 1)], -1))
    count = np.isfinite(ordered).sum(-1, keepdims=True)
    quantiles = np.take_along_axis(ordered, (count * np.array(PROFILE_LEVELS)).astype(int), -1)
    return np.where(count >= FEWEST_REPORTS, np.concatenate([quantiles, count / ordered.shape[-1]], -1), 0)
