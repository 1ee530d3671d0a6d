"""How large each stage's batches are and how many it takes, from the size of the data. No clock is consulted."""

from dataclasses import replace

import numpy as np

from roadeta.core.settings import Settings
from roadeta.roads.timed_paths import TimedPaths
from roadeta.training.job import HEADS, Stage

# A step's work, counted in steps of drives: a turn in the road encoder, a node in the traffic encoder, and overhead.
TURN_WORK, NODE_WORK, DRIVE_WORK, STEP_WORK = 3, 12, 10, 30_000
SEGMENTS_WORK, TRAFFIC_WORK = 2.4e8, 3.0e8
FED_STEPS = 1.8  # a feed's dense reports have more to teach than a fleet's probes
FEWEST_STEPS, CLOCK_STEPS, MOST_SEGMENT_STEPS, MOST_ROUTE_STEPS = 120, 300, 2000, 5000
NODES_IN_BATCH = 10_000
HEAD_RATE, HEAD_DECAY = 0.4, 4  # the route head starts out trained, and then sees each trip many times


def clock_stage(spans: TimedPaths, trips: TimedPaths, settings: Settings) -> Stage:
    counts = _batch(spans, 40_000), _batch(trips, 25_000)
    return _stage("clock", ["clock", "head"], min(CLOCK_STEPS, 10 * spans.size / counts[0]), *counts, 0, settings)


def segments_stage(spans: TimedPaths, trips: TimedPaths, turns: int, settings: Settings) -> Stage:
    # The road encoder costs the same for any batch that covers the map, so a larger map takes larger batches.
    turns = min(turns, 150_000)
    counts = _batch(spans, 20_000 + turns), _batch(trips, 15_000 + turns // 4)
    work = STEP_WORK + TURN_WORK * turns + _work(spans, counts[0]) + _work(trips, counts[1])
    steps = min(SEGMENTS_WORK / work, 20 * spans.size / counts[0], MOST_SEGMENT_STEPS)
    return _stage("segments", ["roads", "clock", "head"], steps, *counts, 0, settings)


def routes_stage(trips: TimedPaths, settings: Settings) -> Stage:
    count = min(int(np.clip(trips.size / 400, 256, 2048)), trips.size)
    steps = min(MOST_ROUTE_STEPS, 12 * trips.size / max(count, 1))
    stage = _stage("routes", HEADS, steps, 0, count, 0, settings)
    return replace(stage, learning_rate=stage.learning_rate * HEAD_RATE, weight_decay=stage.weight_decay * HEAD_DECAY)


def traffic_stage(
    spans: TimedPaths, trips: TimedPaths, nodes: int, slots: int, settings: Settings, *, fed: bool
) -> Stage:
    snapshots = int(np.clip(NODES_IN_BATCH // nodes, 8, 32))
    counts = _batch(spans, 30_000), _batch(trips, 50_000)
    work = STEP_WORK + NODE_WORK * nodes * snapshots + _work(spans, counts[0]) + _work(trips, counts[1])
    steps = min(TRAFFIC_WORK / work, 3 * slots / snapshots) * (FED_STEPS if fed else 1)
    steps = min(steps, 10 * spans.size / counts[0])
    return _stage("traffic", ["traffic", "live_head"], steps, *counts, snapshots, settings)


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
        seed=settings.seed,
    )
