"""What a training starts from: the map as arrays, and fresh weights or a parent model's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from roadeta.core.arrays import Array
from roadeta.core.observations import Day
from roadeta.core.settings import Settings
from roadeta.core.settings.learning import GnnSettings
from roadeta.history.features import SEGMENT_FEATURES, TURN_FEATURES
from roadeta.history.fit import passes_of
from roadeta.inference.observations import Attributes
from roadeta.inference.served_roads import how_well_known
from roadeta.inference.traffic import ForecastTraffic
from roadeta.inference.trained import TrainedModel
from roadeta.live.graph import build_live_graph
from roadeta.model.features import segment_facts, segment_features, turn_features
from roadeta.model.gnn import Gnn
from roadeta.model.shape import Shape
from roadeta.roads.network import Network
from roadeta.roads.supersegments import build_supersegments
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.dataset import Dataset
from roadeta.training.job import GraphInputs, Weights
from roadeta.training.loop import weights_of
from roadeta.training.replay import affordable_nodes, count_ranks
from roadeta.training.state import State

LANDMARKS = 64
LONG_LIVE_DAYS = 7
# Only roads with data have an embedding, so its cost follows the data and not the map.
FEWEST_PASSES, MOST_EMBEDDED = 1000, 200_000
# A weekday seen only once or twice would be credited with whatever happened on it, such as a parade.
FEWEST_DAYS_FOR_WEEKDAYS = 20


def can_inherit(parent: TrainedModel | None, settings: Settings) -> bool:
    """Whether the parent's weights fit a model with these settings. Those of an earlier format never do."""
    if parent is None or not isinstance(parent.estimator.traffic, ForecastTraffic):
        return False
    return parent.settings.gnn == settings.gnn and list(parent.attributes) == settings.attribute


def first_state(
    days: Sequence[Day], network: Network, settings: Settings, parent: TrainedModel | None, rng: np.random.Generator
) -> tuple[State, TrainedModel | None]:
    """Also returns the parent, unless a feed has come or gone since, which changes the forecaster's shape."""
    dataset = Dataset.of(days, network, settings, parent, rng)
    if parent and parent.estimator.gnn.shape.has_feed != dataset.fed.any():
        return first_state(days, network, settings, None, rng)
    if parent and parent.network.fingerprint == network.fingerprint:
        dataset = dataset.replanned(parent.planning)
    graph_inputs, shape = lay_out(dataset, days, settings.gnn, parent)
    weights = first_weights(shape, graph_inputs, dataset, settings.seed, parent)
    history = dataset.history(graph_inputs.supersegment)
    passes, turn_counts = passes_of(dataset.learned(dataset.sums()), network)
    nodes = min(settings.gnn.traffic_nodes, affordable_nodes(days))
    live_graph = build_live_graph(
        network, passes * history.segment_prior_s, dataset.fed, turn_counts, settings.gnn, nodes
    )
    known, ranks = how_well_known(network, passes), count_ranks(days, network)
    return State(dataset, graph_inputs, shape, weights, history, live_graph, known, ranks, days), parent


def lay_out(
    dataset: Dataset, days: Sequence[Day], settings: GnnSettings, parent: TrainedModel | None
) -> tuple[GraphInputs, Shape]:
    network, centre = dataset.timetable.network, dataset.timetable.centre
    sums = dataset.learned(dataset.sums())
    passes, turn_counts = passes_of(sums, network)
    busiest = np.argsort(-passes, kind="stable")
    embedded = np.sort(busiest[: min((passes >= FEWEST_PASSES).sum(), MOST_EMBEDDED)])
    embedding = np.zeros(network.segment_count, np.int64)
    embedding[embedded] = 1 + np.arange(len(embedded))
    offsets = sums.ends[:, :2] - np.median(sums.ends[:, :2], axis=0)
    spread_km = parent.estimator.gnn.shape.spread_km if parent else max(float(np.median(np.hypot(*offsets.T))), 0.2)
    kept = _inherited(parent.supersegment, parent.network, network, -1) if parent else None
    graph_inputs = GraphInputs(
        segment_features(network, centre, spread_km),
        turn_features(network),
        segment_facts(network),
        network.turn_from,
        network.turn_to,
        build_supersegments(network, turn_counts, settings, kept),
        embedding,
        np.sort(busiest[:LANDMARKS]),
    )
    shape = Shape(
        **settings.model_dump(include={"layer", "aggregate", "temporal", "blocks", "hidden", "head_hidden"}),
        segment_features=graph_inputs.segments.shape[1] + SEGMENT_FEATURES,
        turn_features=graph_inputs.turns.shape[1] + TURN_FEATURES,
        embedded=len(embedded),
        attribute_values=[len(values) for values in dataset.attributes.values.values()],
        has_feed=bool(dataset.fed.any()),
        live_days=parent.estimator.gnn.shape.live_days if parent else _live_days(dataset, days),
        weekdays=len(days) >= FEWEST_DAYS_FOR_WEEKDAYS,
        spread_km=spread_km,
        length_m=[0, 1e6],
        planned=[0, 1],
        under_way=[0, 1],
    )
    return graph_inputs, shape


def _live_days(dataset: Dataset, days: Sequence[Day]) -> int:
    """Earlier days tell a little, which is worth having from feeds and trip logs, since they need no matching."""
    return 1 if any(day.counts.get("points kept") for day in days) and not dataset.fed.any() else LONG_LIVE_DAYS


def within_reach(shape: Shape, trips: TimedPaths, network: Network) -> Shape:
    """Keep the route head to the lengths and kinds of these trips."""
    if not trips.size:
        return shape
    length_m = np.quantile(trips.total(network.length_m), [0.001, 0.999]).tolist()
    planned, under_way = [float(trips.planned.min()), float(trips.planned.max())], [0, float(trips.under_way.max())]
    return replace(shape, length_m=length_m, planned=planned, under_way=under_way)


def first_weights(
    shape: Shape, graph_inputs: GraphInputs, dataset: Dataset, seed: int, parent: TrainedModel | None
) -> Weights:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        weights = weights_of(Gnn(shape))
    if parent is None:
        return weights
    inherited = weights_of(parent.estimator.gnn)
    old_row = np.zeros(1 + shape.embedded, np.int64)
    old_row[graph_inputs.embedding] = _inherited(
        parent.estimator.roads.embedding.numpy(), parent.network, dataset.timetable.network, 0
    )
    old_row[0] = 0
    rows = {name: old_row for name in inherited if "embedding" in name} | _attribute_rows(
        parent.codes, dataset.attributes
    )
    return {name: values[rows[name]] if name in rows else values for name, values in inherited.items()}


def _attribute_rows(old: Attributes, new: Attributes) -> dict[str, Array]:
    """The old code of each new one. A new value starts from the pooled estimate."""
    rows = {}
    for index, (name, values) in enumerate(new.values.items()):
        rows[f"clock.attributes.{index}.weight"] = np.array([0, *(old.code(name, value) for value in values)])
    return rows


def _inherited(values: Array, old: Network, new: Network, missing: int) -> Array:
    """Per-segment values of an old map, for the segments of a new one."""
    order = np.argsort(old.key)
    match = order[np.searchsorted(old.key, new.key, sorter=order).clip(max=len(order) - 1)]
    return np.where(old.key[match] == new.key, values[match], missing)
