"""A training step on `sf`, against the same batches on a map of a million segments.

The large map is `sf`'s graph and features repeated, and the drives lie in the first copy. Each figure is the mean of
20 steps, after 10 that fill the caches. The other stages never see the whole map.
"""

from pathlib import Path

import numpy as np

from benchmarks.harness import Row, cpu_time
from benchmarks.jobs import jobs_of
from roadeta.training.job import Job, RoadData
from roadeta.training.loop import Learner
from roadeta.training.worker import Worker

SEGMENTS = 1_000_000
WARM_UP, STEPS = 10, 20


def run(data: Path) -> list[Row]:
    return [compare(job) for job in jobs_of(data, "sf", WARM_UP + STEPS).values() if isinstance(job.data, RoadData)]


def compare(job: Job, segments: int = SEGMENTS) -> Row:
    large = repeated(job, -(-segments // len(job.data.graph_inputs.segments)))
    small_s, large_s = step_s(job), step_s(large)
    small_count, large_count = len(job.data.graph_inputs.segments), len(large.data.graph_inputs.segments)
    return Row(
        f"Stage {job.stage.name}",
        f"{1000 * small_s:.0f} ms on {small_count:,}, {1000 * large_s:.0f} ms on {large_count:,}",
        note=f"{large_s / small_s:.2f} times",
    )


def step_s(job: Job) -> float:
    learner = Learner(job, Worker())
    for step in range(1, WARM_UP + 1):
        learner.learn(step)
    return cpu_time(lambda: [learner.learn(WARM_UP + 1 + step) for step in range(STEPS)])[1] / STEPS


def repeated(job: Job, copies: int) -> Job:
    graph_inputs, sizes = job.data.graph_inputs, (len(job.data.graph_inputs.segments), len(job.data.graph_inputs.turns))

    def tile(values):
        """Along the axis of segments or turns, if there is one."""
        return np.tile(values, [copies if length in sizes else 1 for length in values.shape])

    def renumbered(values, count):
        return (values + count * np.arange(copies, dtype=values.dtype)[:, None]).ravel()

    graph_inputs = type(graph_inputs)(*map(tile, graph_inputs))._replace(
        turn_from=renumbered(graph_inputs.turn_from, sizes[0]),
        turn_to=renumbered(graph_inputs.turn_to, sizes[0]),
        supersegment=renumbered(graph_inputs.supersegment, graph_inputs.supersegment.max() + 1),
        landmarks=graph_inputs.landmarks,
    )
    history = type(job.data.history)(*map(tile, job.data.history))
    return job._replace(data=job.data._replace(graph_inputs=graph_inputs, history=history))
