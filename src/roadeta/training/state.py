"""What the stages of a training hand on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.observations import Day
from roadeta.history.features import History
from roadeta.inference.estimator import KINDS_OF_ROUTE, Estimator
from roadeta.inference.traffic import ForecastTraffic
from roadeta.live.graph import LiveGraph
from roadeta.live.inputs import NodeHistory
from roadeta.live.series import LiveSeries, join_series
from roadeta.model.gnn import Gnn
from roadeta.model.road_encoder import EncodedRoads
from roadeta.model.shape import Shape
from roadeta.training.dataset import Dataset
from roadeta.training.job import GraphInputs, Stage, Weights
from roadeta.training.loop import frozen_gnn
from roadeta.training.sampler import RoadSampler


@dataclass(frozen=True, eq=False)
class State:
    dataset: Dataset
    graph_inputs: GraphInputs
    shape: Shape
    weights: Weights
    history: History
    live_graph: LiveGraph
    days: Sequence[Day]
    node_history: NodeHistory | None = None
    series: LiveSeries = field(default_factory=lambda: join_series([]))
    spread: Array = field(default_factory=lambda: np.ones((KINDS_OF_ROUTE, 2)))
    finished: dict[str, Stage] = field(default_factory=dict)  # each with the number of steps that was best

    def recounted(self) -> "State":
        return replace(self, history=self.dataset.history(self.graph_inputs.supersegment))

    @cached_property
    def gnn(self) -> Gnn:
        return frozen_gnn(self.shape, self.weights)

    @cached_property
    def roads(self) -> Callable[[int], EncodedRoads]:
        """By fold."""
        sampler, gnn = RoadSampler(self.graph_inputs, self.history, self.shape.blocks), self.gnn
        return cache(lambda fold: sampler.encode(gnn, fold))

    def estimator(self, fold: int) -> Estimator:
        """One whose history leaves this fold out. It can forecast traffic only once there is a `node_history`."""
        timetable, history = self.dataset.timetable, self.node_history and self.node_history.of_fold(fold)
        traffic = ForecastTraffic(self.gnn.traffic, self.live_graph, history, timetable.calendar, self.shape.live_days)
        return Estimator(self.gnn, self.roads(fold), timetable, self.dataset.season, traffic, self.spread)
