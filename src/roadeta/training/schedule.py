"""How large each stage's batches are and how many it takes, from the size of the data. No clock is consulted."""

from dataclasses import replace

import numpy as np

from roadeta.core.settings import Settings
from roadeta.live.inputs import KNOTS
from roadeta.model.shape import Shape
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.job import Stage, TrafficData

# A step's work, counted in steps of drives: a turn in the road encoder, a drive, and overhead.
TURN_WORK, DRIVE_WORK, STEP_WORK, SEGMENTS_WORK = 3, 10, 30_000, 2.4e8
FEWEST_STEPS, CLOCK_STEPS, MOST_SEGMENT_STEPS, MOST_ROUTE_STEPS = 120, 300, 2000, 5000
NODES_IN_BATCH, SNAPSHOTS, ROUTES_IN_BATCH = 7000, (2, 128), 512
# The forecaster takes so many steps, and within them sees each node's observed slot about so often as a label.
TRAFFIC_STEPS, FED_TRAFFIC_STEPS, TRAFFIC_PASSES = (300, 1000), (300, 1200), 80
TRAFFIC_RATE, LEAST_TRAFFIC_RATE, TRAFFIC_DECAY = 0.6, 0.25, 6
TRIP_LOG_RATE = 0.08  # with no labels for nodes, only noisy sums teach
# Left alone, the towers and the road encoder learn a few thousand trips by heart, from where each went.
# On ample data the same decay does harm.
SCARCE_TOWER_DECAY, AMPLE_TRIPS, SCARCE_ROAD_DECAY, AMPLE_SPANS = 13.0, 60_000, 2.3, 100_000
HEAD_RATE, HEAD_DECAY = 0.4, 4  # the route head starts out trained, and then sees each trip many times


def clock_stage(spans: TimedPaths, trips: TimedPaths, settings: Settings) -> Stage:
    counts = _batch(spans, 40_000), _batch(trips, 25_000)
    stage = _stage("clock", ["clock", "head"], min(CLOCK_STEPS, 10 * spans.size / counts[0]), *counts, 0, settings)
    return _for_scarce(stage, spans.size, trips.size)


def segments_stage(spans: TimedPaths, trips: TimedPaths, turns: int, settings: Settings) -> Stage:
    # The road encoder costs the same for any batch that covers the map, so a larger map takes larger batches.
    turns = min(turns, 150_000)
    counts = _batch(spans, 20_000 + turns), _batch(trips, 15_000 + turns // 4)
    work = STEP_WORK + TURN_WORK * turns + _work(spans, counts[0]) + _work(trips, counts[1])
    steps = min(SEGMENTS_WORK / work, 20 * spans.size / counts[0], MOST_SEGMENT_STEPS)
    return _for_scarce(
        _stage("segments", ["roads", "clock", "head"], steps, *counts, 0, settings), spans.size, trips.size
    )


def routes_stage(trips: int, settings: Settings) -> Stage:
    count = min(int(np.clip(trips / 400, 256, 2048)), trips)
    steps = min(MOST_ROUTE_STEPS, 12 * trips / max(count, 1))
    stage = _for_scarce(_stage("routes", ["head", "live_head"], steps, 0, count, 0, settings), 0, trips)
    return replace(stage, learning_rate=stage.learning_rate * HEAD_RATE, weight_decay=stage.weight_decay * HEAD_DECAY)


def traffic_stage(data: TrafficData, shape: Shape, settings: Settings) -> Stage:
    """A large map takes longer steps, not fewer."""
    snapshots = int(np.clip(NODES_IN_BATCH // len(data.graph.fed), *SNAPSHOTS))
    labels = min(float(data.labels.sums[:, 0].sum()), len(data.labels.slot))
    steps = TRAFFIC_PASSES * labels / (NODES_IN_BATCH * len(KNOTS))
    # On few probes, long strides fit their noise before the made-up jams have taught anything.
    share = 1 if shape.has_feed else float(np.clip(steps / TRAFFIC_STEPS[1], LEAST_TRAFFIC_RATE, 1))
    rate = TRAFFIC_RATE * share if labels else TRIP_LOG_RATE
    steps = np.clip(steps, *(FED_TRAFFIC_STEPS if shape.has_feed else TRAFFIC_STEPS))
    stage = _stage("traffic", ["traffic", "live_head"], steps, 0, ROUTES_IN_BATCH, snapshots, settings)
    return replace(stage, learning_rate=stage.learning_rate * rate, weight_decay=stage.weight_decay * TRAFFIC_DECAY)


def _for_scarce(stage: Stage, spans: int, trips: int) -> Stage:
    tower_decay = SCARCE_TOWER_DECAY * max(1 - (trips / AMPLE_TRIPS) ** 2, 0)
    return replace(stage, tower_decay=tower_decay, road_decay=SCARCE_ROAD_DECAY * max(1 - spans / AMPLE_SPANS, 0))


def _work(drives: TimedPaths, count: int) -> float:
    return count * (DRIVE_WORK + len(drives.segment) / max(drives.size, 1))


def _batch(drives: TimedPaths, work: int) -> int:
    """As many drives as make that much work, but no more than a fair part of a fold."""
    return int(min(work / _work(drives, 1), drives.size // 20 + min(drives.size, 8)))


def _stage(
    name: str, trains: list[str], steps: float, spans: int, trips: int, snapshots: int, settings: Settings
) -> Stage:
    given = settings.training
    return Stage(
        name,
        trains,
        max(round(max(steps, FEWEST_STEPS) * given.effort), 1),
        spans,
        trips,
        snapshots,
        **given.model_dump(include={"learning_rate", "weight_decay", "embedding_dropout", "hidden_roads"}),
        tower_decay=0,
        road_decay=0,
        seed=settings.seed,
    )
