"""One stage of training, as plain values and arrays: all that the loop needs, wherever it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.history.features import History
from roadeta.live.graph import LiveGraph
from roadeta.live.inputs import NodeHistory
from roadeta.live.series import LiveSeries
from roadeta.model.gnn import Summary
from roadeta.model.route_head import HeadOutput
from roadeta.model.shape import Shape
from roadeta.roads.timed_paths import TimedPaths

Weights = dict[str, Array]
Log = Callable[[Mapping[str, float], int], None]  # metrics, and the step


@dataclass(frozen=True)
class Stage:
    name: str
    trains: list[str]  # parts of the `Gnn`; the rest is frozen
    steps: int
    spans: int  # in a batch, however many workers share it
    trips: int
    snapshots: int  # 0 unless the forecaster trains
    learning_rate: float
    weight_decay: float
    tower_decay: float  # added to it for the towers, and for the road encoder
    road_decay: float
    embedding_dropout: float
    hidden_roads: float
    seed: int


class GraphInputs(NamedTuple):
    """The map."""

    segments: Array  # [segments, features]
    turns: Array  # [turns, features]
    facts: Array
    turn_from: Array
    turn_to: Array
    supersegment: Array
    embedding: Array  # [segments]: the row of each, or 0
    landmarks: Array  # the busiest segments, which the global state listens to


class Examples(NamedTuple):
    """Drives of known duration, in order of time."""

    drives: TimedPaths
    fold: Array  # [drives]: that of the history which leaves each out. The last fold marks validation
    typical_s: Array  # [drives]: by the kinds of road alone


class RoadData(NamedTuple):
    """What the usual times are learned from."""

    graph_inputs: GraphInputs
    history: History
    spans: Examples
    trips: Examples


class SampledRoutes(NamedTuple):
    """[routes, ...], in order of time. A route is a fixed number of points, evenly spaced over its usual seconds."""

    snapshot: Tensor  # the last that knows nothing of it
    node: Tensor  # [routes, points]
    ahead: Tensor  # [routes, points]: slots after that snapshot
    output: HeadOutput
    driving_s: Tensor
    ends_s: Tensor
    duration_s: Tensor
    typical_s: Tensor


class TrafficData(NamedTuple):
    """What live data would have said on the latest training days, and what then happened."""

    graph: LiveGraph
    history: NodeHistory
    series: LiveSeries
    labels: LiveSeries
    snapshots: Array  # ascending
    fold: Array  # [snapshots]
    moments: Array  # [snapshots, OFFSETS]
    routes: SampledRoutes


class Summarised(NamedTuple):
    """Trips as the heads read them."""

    summary: Summary
    duration_s: Tensor
    typical_s: Tensor
    weight: Tensor


class RouteData(NamedTuple):
    """What the heads learn from once all beneath them is frozen."""

    trips: Summarised
    learned: int  # how many of them, from the first. The rest validate


class Job(NamedTuple):
    stage: Stage
    shape: Shape
    weights: Weights
    data: RoadData | TrafficData | RouteData


class Result(NamedTuple):
    weights: Weights  # the averaged ones, from the step that validated best
    step: int
