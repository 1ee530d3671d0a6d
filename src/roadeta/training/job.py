"""One stage of training, as plain values and arrays: all that the loop needs, wherever it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from roadeta.core.arrays import Array
from roadeta.history.features import History
from roadeta.live.graph import LiveGraph
from roadeta.live.series import LiveSeries
from roadeta.model.shape import Shape
from roadeta.roads.timed_paths import TimedPaths

Weights = dict[str, Array]
Log = Callable[[Mapping[str, float], int], None]  # metrics, and the step
HEADS = ["head", "live_head"]


@dataclass(frozen=True)
class Stage:
    name: str
    trains: list[str]  # parts of the `Gnn`; the rest is frozen
    steps: int
    spans: int  # in a batch, however many workers share it
    trips: int
    snapshots: int  # 0 without live traffic
    learning_rate: float
    weight_decay: float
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
    version: Array  # [drives]: the version of the history that leaves each out. The last version marks validation
    typical_s: Array  # [drives]: by the kinds of road alone


class LiveLog(NamedTuple):
    """What live data would have said over the latest training days."""

    watch: LiveGraph
    events: LiveSeries
    first_slot: Array  # a scalar: snapshots start here
    moments: Array  # of each slot from then on


class Job(NamedTuple):
    stage: Stage
    shape: Shape
    weights: Weights
    graph_inputs: GraphInputs
    history: History
    spans: Examples
    trips: Examples
    live: LiveLog | None = None


class Result(NamedTuple):
    weights: Weights  # the averaged ones, from the step that validated best
    step: int
