"""Where a stage has got to. A batch depends on the seed and the step alone, so the step is the position in the data."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from roadeta.training.job import Job, Result, Weights

# `core.outcome.Progress`, whose module needs Polars.
Progress = Callable[[str, int, int], None]


class Checkpoint(NamedTuple):
    step: int
    weights: Weights
    averaged: Weights
    optimiser: Weights
    best: Result
    losses: list[tuple[int, dict[str, float]]]  # on the validation data, by step, from step 0 on
    finished: bool


# Runs a job to its end, from a checkpoint or from its start, in this process or elsewhere.
Runner = Callable[[Job, Checkpoint | None, Progress], Iterator[Checkpoint]]
