"""Replays the latest training days as live data. Each is judged by the history that leaves it out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch
from torch.utils._pytree import tree_map

from roadeta.core.arrays import Array, pointers
from roadeta.core.calendar import SLOTS_PER_DAY, slot_of
from roadeta.core.observations import Day
from roadeta.history.features import FOLDS
from roadeta.inference.estimator import Estimator
from roadeta.inference.observations import ROWS_AT_ONCE, Attributes, live_store, observed_parts
from roadeta.inference.traffic import LABEL_CHANNELS, Surprises, label_series
from roadeta.live.series import LiveSeries, join_series
from roadeta.live.store import LiveStore
from roadeta.model.forecaster import LIVE_WIDTH
from roadeta.roads.network import Network
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.dataset import Dataset
from roadeta.training.job import Examples, RouteData, SampledRoutes, Summarised
from roadeta.training.road_batches import hide_attributes
from roadeta.training.split import first_slot
from roadeta.training.traffic_batches import draw_horizons

# The forecaster learns from the latest days, up to so many observations and node-slots.
MOST_ROWS, MOST_NODE_SLOTS, FEWEST_DAYS = 8_000_000, 12_000_000, 3
# A long, thin log gets fewer nodes, so that a third of it still fits, but no fewer than this.
FEWEST_NODES = 150
ROUTE_POINTS = 16
MOST_SAMPLED_ROUTES, MOST_SUMMARIES, FEWEST_ROWS = 200_000, 400_000, 20_000
MOST_NODE_STATES = 3_000_000  # the heads' snapshots are spaced so that no more than this are forecast
BLIND_SHARE = 0.3  # of the heads' trips, which are asked about without live data

Estimators = Callable[[int], Estimator]  # by fold


class Replay(NamedTuple):
    store: LiveStore
    labels: LiveSeries


def affordable_nodes(days: Sequence[Day]) -> int:
    return max(3 * MOST_NODE_SLOTS // (_affordable_days(days) * SLOTS_PER_DAY), FEWEST_NODES)


def _affordable_days(days: Sequence[Day]) -> int:
    rows = np.cumsum([sum(n for name, n in day.counts.items() if name.endswith(" kept")) for day in reversed(days)])
    return min(int(np.searchsorted(rows, MOST_ROWS)) + 1, len(days))


def replay(days: Sequence[Day], dataset: Dataset, estimators: Estimators) -> Replay:
    """As many days as can be afforded, of which at most a third validate."""
    nodes = len(estimators(FOLDS).traffic.graph.fed)
    count = max(min(_affordable_days(days), MOST_NODE_SLOTS // (nodes * SLOTS_PER_DAY)), FEWEST_DAYS)
    folds = dataset.folds(np.array([first_slot(day, dataset.timetable.calendar.zone) for day in days]))
    end = min(int((folds < FOLDS).sum()) + count // 3, len(days))
    days, folds = days[:end][-count:], folds[:end][-count:]
    stores, labels = [], list[LiveSeries]()
    for fold in np.unique(folds).tolist():
        estimator, own = estimators(fold), [day for day, its in zip(days, folds, strict=True) if its == fold]
        for reports, driven in _in_bulk(own):
            stores.append(live_store(reports, estimator, dataset.attributes))
            labels += _labels(driven, estimator, dataset.attributes)
    return Replay(LiveStore.joined(stores), join_series(labels, LABEL_CHANNELS))


def count_ranks(days: Sequence[Day], network: Network) -> Array:
    """[segments]: the most vehicles that stood together on each, or opposite, on a day other than its busiest."""
    daily = pl.concat(
        day.live().filter("standing").group_by(pl.col("segments").list.first()).agg(pl.col("vehicles").max()).collect()
        for day in days
    )
    runner_up = pl.col("vehicles").sort(descending=True).slice(min(len(days) - 1, 1), 1).sum()
    segment, vehicles = daily.group_by("segments").agg(runner_up)
    ranks = np.zeros(network.segment_count + 1, np.float32)  # the last is for roads with no opposite
    ranks[segment] = vehicles
    return np.maximum(ranks[:-1], ranks[network.reverse])


def _in_bulk(days: Sequence[Day]) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Several days' reports at a time, and their labels, matched with hindsight.

    A whole trip is no label for a node, since nobody knows where its time went. It teaches through the route losses.
    """
    reports, driven = [], []
    for day in days:
        reports.append(day.reports().collect())
        driven.append(day.labels().collect())
        if sum(map(len, reports)) > ROWS_AT_ONCE or day is days[-1]:
            yield pl.concat(reports, how="diagonal"), pl.concat(driven, how="diagonal")
            reports, driven = [], []


def _labels(frame: pl.DataFrame, estimator: Estimator, attributes: Attributes) -> Iterator[LiveSeries]:
    for part, drives, typical in observed_parts(frame, estimator.timetable, attributes):
        part, drives = part.filter(typical), drives.where(typical)
        yield label_series(drives, Surprises.of(part, drives, estimator), estimator.traffic.graph.node)


def sample_routes(trips: Examples, since: int, estimators: Estimators, rng: np.random.Generator) -> SampledRoutes:
    """Those from the slot `since` on. The nodes' own losses cover single roads."""
    drives, parts = trips.drives, []
    rows = _choose(drives, drives.snapshot >= min(since, drives.snapshot[-1]), MOST_SAMPLED_ROUTES, 0, rng)
    for fold in np.unique(trips.fold[rows]).tolist():
        estimator, own = estimators(fold), rows[trips.fold[rows] == fold]
        for some, summary in estimator.summaries(drives.take(own), None):
            part = drives.take(own[some])
            elapsed_ms = pointers((1000 * estimator.step_times(part)).astype(np.int64) + 1)
            start_ms, end_ms = elapsed_ms[part.ptr[:-1], None], elapsed_ms[part.ptr[1:], None]
            after_ms = (end_ms - start_ms) * (np.arange(ROUTE_POINTS) + 0.5) / ROUTE_POINTS
            segment = part.segment[np.searchsorted(elapsed_ms, start_ms + after_ms) - 1]
            ahead = slot_of(part.depart_at[:, None] + after_ms / 1000) - part.snapshot[:, None]
            parts.append(
                SampledRoutes(
                    snapshot=torch.from_numpy(part.snapshot),
                    node=torch.from_numpy(estimator.traffic.graph.node[segment]),
                    ahead=torch.from_numpy(ahead).int(),
                    output=estimator.gnn.read(summary),
                    driving_s=summary.driving_s,
                    ends_s=estimator.gnn.head.ends_seconds(summary.pair),
                    duration_s=torch.from_numpy(part.duration_s),
                    typical_s=torch.from_numpy(trips.typical_s[own[some]]),
                )
            )
    routes = _concatenate(parts)
    order = routes.snapshot.argsort(stable=True)
    return tree_map(lambda values: values[order], routes)


def summarise_routes(
    trips: Examples, series: LiveSeries, estimators: Estimators, rng: np.random.Generator
) -> RouteData:
    """Trips as scoring would sum them up, each at a random horizon or without live data. Validation comes last."""
    rows, parts = _choose(trips.drives, np.ones(trips.drives.size, bool), MOST_SUMMARIES, 2, rng), []
    snapshots = len(np.unique(series.slot))
    for fold in np.unique(trips.fold[rows]).tolist():
        estimator, own = estimators(fold), rows[trips.fold[rows] == fold]
        drives = trips.drives.take(own)
        if fold < FOLDS:
            hide_attributes(drives, rng)
        spacing = 1 + snapshots * len(estimator.traffic.graph.fed) // MOST_NODE_STATES
        as_of = (drives.snapshot - draw_horizons(drives.size, rng)) // spacing * spacing
        drives = drives._replace(snapshot=series.newest(np.where(rng.random(drives.size) < BLIND_SHARE, -1, as_of)))
        for some, summary in estimator.summaries(drives, LiveStore(series)):
            live = torch.zeros(len(some), LIVE_WIDTH) if summary.live is None else summary.live
            duration_s, typical_s = map(torch.from_numpy, (drives.duration_s[some], trips.typical_s[own[some]]))
            parts.append(Summarised(summary._replace(live=live), duration_s, typical_s, torch.ones(len(some))))
    return RouteData(_concatenate(parts), int((trips.fold[rows] < FOLDS).sum()))


def _choose(drives: TimedPaths, wanted: Array, most: int, per_route: float, rng: np.random.Generator) -> Array:
    """Rows, with so many single roads for each longer route: a feed has enough of those to drown the rest."""
    alone = np.diff(drives.ptr) == 1
    routes, roads = np.flatnonzero(wanted & ~alone), rng.permutation(np.flatnonzero(wanted & alone))
    rows = np.append(routes, roads[: max(int(per_route * len(routes)), FEWEST_ROWS - len(routes), 0)])
    return np.sort(rng.permutation(rows)[:most])


def _concatenate(parts: Sequence[Any]) -> Any:
    return tree_map(lambda *pieces: torch.cat(pieces), *parts)
