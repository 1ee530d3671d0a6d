"""One stage of training, as plain values and arrays: all that the loop needs, wherever it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from roadeta.core.arrays import Array
from roadeta.model.shape import Shape
from roadeta.traffic.drives import Drives
from roadeta.traffic.evidence import Events
from roadeta.traffic.history import History
from roadeta.traffic.watch import Watch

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


class World(NamedTuple):
    """The map."""

    segments: Array  # [segments, features]
    turns: Array  # [turns, features]
    facts: Array
    turn_from: Array
    turn_to: Array
    supersegment: Array
    embedding: Array  # [segments]: the row of each, or 0
    landmarks: Array  # the busiest segments, which the global state listens to


class Lessons(NamedTuple):
    """Drives of known duration, in order of time."""

    drives: Drives
    version: Array  # [drives]: the version of the history that leaves each out. The last version marks validation
    typical_s: Array  # [drives]: by the kinds of road alone


class LiveLog(NamedTuple):
    """What live data would have said over the latest training days."""

    watch: Watch
    events: Events
    first_slot: Array  # a scalar: snapshots start here
    moments: Array  # of each slot from then on


class Job(NamedTuple):
    stage: Stage
    shape: Shape
    weights: Weights
    world: World
    history: History
    spans: Lessons
    trips: Lessons
    live: LiveLog | None = None


class Result(NamedTuple):
    weights: Weights  # the averaged ones, from the step that validated best
    step: int
