"""What the stages of a training hand on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import torch

from roadeta.core.arrays import Array
from roadeta.core.calendar import MOMENT_FEATURES
from roadeta.core.observations import Day
from roadeta.history.features import History
from roadeta.inference.calibration import Calibration
from roadeta.inference.estimator import Estimator
from roadeta.inference.served_roads import served
from roadeta.inference.traffic import ForecastTraffic
from roadeta.live.graph import LiveGraph
from roadeta.live.inputs import NodeHistory
from roadeta.live.store import LiveStore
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
    known: Array  # [segments]: how far what is learned holds for each
    ranks: Array
    days: Sequence[Day]
    node_history: NodeHistory | None = None
    store: LiveStore = field(default_factory=LiveStore)  # the latest days, replayed as live data
    calibration: Calibration = field(default_factory=Calibration.neutral)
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
        pooled = torch.zeros(len(MOMENT_FEATURES), len(self.shape.attribute_values), dtype=torch.int64)
        network, mix = self.dataset.timetable.network, gnn.clock(torch.from_numpy(MOMENT_FEATURES), pooled).mix.mean(0)
        return cache(lambda fold: served(sampler.encode(gnn, fold), network, self.known, mix))

    def estimator(self, fold: int) -> Estimator:
        """One whose history leaves this fold out. It can forecast traffic only once there is a `node_history`."""
        timetable, history = self.dataset.timetable, self.node_history and self.node_history.of_fold(fold)
        traffic = ForecastTraffic(
            self.gnn.traffic, self.live_graph, history, timetable.calendar, self.shape.live_days, self.ranks
        )
        return Estimator(self.gnn, self.roads(fold), timetable, self.dataset.season, traffic, self.calibration)
