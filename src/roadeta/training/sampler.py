"""The road encoder's inputs, for the whole map or for the neighbourhood of some segments."""

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.history.features import AREA, AT_ENDS, IN_BAND, OWN, History
from roadeta.model.gnn import Gnn
from roadeta.model.graph import Graph
from roadeta.model.road_encoder import EncodedRoads, RoadInputs
from roadeta.training.job import GraphInputs

SEGMENTS_AT_ONCE = 150_000


class RoadSampler:
    def __init__(self, graph_inputs: GraphInputs, history: History, hops: int) -> None:
        self.graph_inputs, self.history, self.hops = graph_inputs, history, hops
        self.graph = Graph.of(
            graph_inputs.turn_from, graph_inputs.turn_to, len(graph_inputs.segments), graph_inputs.landmarks
        )

    def around(self, seeds: Array) -> tuple[Graph, Array, Array]:
        """A graph that gives the seeds their true states, and the segments and turns in it."""
        if len(seeds) > len(self.graph_inputs.segments) / 2:
            return self.graph, np.arange(len(self.graph_inputs.segments)), np.arange(len(self.graph_inputs.turns))
        graph, segments, turns = self.graph.around(seeds, self.hops)
        return graph, segments.numpy(), turns.numpy()

    def inputs(
        self,
        graph: Graph,
        segments: Array,
        turns: Array,
        fold: int,
        hidden: Array | None = None,
        plain: Array | None = None,
    ) -> RoadInputs:
        """`hidden` [supersegments] look as if never driven; `plain` [embeddings] lose only their embedding."""
        graph_inputs, history = self.graph_inputs, self.history
        own, turned = _rows(history.segments[fold], segments), _rows(history.turns[fold], turns)
        embedding = graph_inputs.embedding[segments]
        if hidden is not None and plain is not None:
            unseen = hidden[graph_inputs.supersegment[segments]]
            own[unseen, OWN:] = 0
            turned[unseen[graph.source.numpy()] | unseen[graph.target.numpy()], OWN:] = 0
            embedding[unseen | plain[embedding]] = 0
        arrays = (
            np.hstack([graph_inputs.segments.take(segments, 0), 2 * own]),
            np.hstack([graph_inputs.turns.take(turns, 0), turned]),
            _log_seconds(history.segment_prior_s[segments], own),
            _log_seconds(history.turn_prior_s[turns], turned),
            history.ends_prior_s * np.exp(own[:, AT_ENDS]),
            embedding,
            graph_inputs.facts.take(segments, 0),
            history.floor_s[segments],
        )
        return RoadInputs(graph, *map(torch.from_numpy, arrays))

    @torch.no_grad()
    def encode(self, gnn: Gnn, fold: int) -> EncodedRoads:
        """Every segment and turn, a part of the map at a time."""
        graph_inputs, count = self.graph_inputs, len(self.graph_inputs.segments)
        parts = []
        for start in range(0, count, SEGMENTS_AT_ONCE):
            stop = min(start + SEGMENTS_AT_ONCE, count)
            leaving = slice(*np.searchsorted(graph_inputs.turn_from, [start, stop]))
            graph, segments, turns = self.around(np.union1d(np.arange(start, stop), graph_inputs.turn_to[leaving]))
            roads = gnn.roads(self.inputs(graph, segments, turns, fold))
            parts.append(roads.take(_between(segments, start, stop), _between(turns, leaving.start, leaving.stop)))
        return EncodedRoads(*(torch.cat(column) for column in zip(*parts, strict=True)))


def _rows(halves: Array, rows: Array) -> Array:
    return torch.from_numpy(halves.take(rows, 0)).float().numpy()  # torch widens several times as fast


def _log_seconds(prior_s: Array, features: Array) -> Array:
    return np.column_stack([np.log(prior_s) + features[:, AREA] + features[:, OWN], features[:, IN_BAND]])


def _between(ascending: Array, start: int, stop: int) -> Tensor:
    return torch.arange(*np.searchsorted(ascending, [start, stop]).tolist())
