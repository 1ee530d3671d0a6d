"""Drives as tensors."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array, compact, owners
from roadeta.core.calendar import MOMENT_FEATURES, MOMENTS
from roadeta.roads.timed_paths import TimedPaths


class Batch(NamedTuple):
    first: Tensor  # [drives]: the first step of each
    last: Tensor
    # [steps]
    owner: Tensor
    segment: Tensor
    turn: Tensor  # any valid turn where there is none
    turning: Tensor  # 1 if there is one, else 0
    fraction: Tensor
    clock: Tensor  # into the two below
    # Each distinct pair of a moment and attribute values
    moments: Tensor  # [clocks, features]
    attributes: Tensor  # [clocks, attributes]
    # [drives]
    ends: Tensor
    whole: Tensor
    planned: Tensor
    under_way: Tensor
    snap_m: Tensor
    duration_s: Tensor

    @classmethod
    def of(cls, drives: TimedPaths) -> "Batch":
        owner = owners(drives.ptr)
        combinations, combination = distinct_rows(drives.attributes)
        clocks, clock = compact(combination[owner] * MOMENTS + drives.moment, len(combinations) * MOMENTS)
        arrays = (
            drives.ptr[:-1],
            drives.ptr[1:] - 1,
            owner,
            drives.segment.astype(np.int64),
            np.maximum(drives.turn, 0, dtype=np.int64),
            (drives.turn >= 0).astype(np.float32),
            drives.fraction,
            clock,
            MOMENT_FEATURES[clocks % MOMENTS],
            combinations[clocks // MOMENTS],
            drives.ends,
            drives.whole.astype(np.float32),
            drives.planned.astype(np.float32),
            drives.under_way.astype(np.float32),
            drives.snap_m,
            drives.duration_s,
        )
        return cls(*map(torch.from_numpy, arrays))

    def add_up(self, steps: Tensor) -> Tensor:
        """Sum [steps, ...] into [drives, ...]."""
        return steps.new_zeros(len(self.first), *steps.shape[1:]).index_add(0, self.owner, steps)


def distinct_rows(attributes: Array) -> tuple[Array, Array]:
    """The distinct combinations of attribute values, and which one each row has."""
    which = np.zeros(len(attributes), np.int64)
    for column in attributes.T:
        values = int(column.max(initial=0)) + 1
        which = compact(which * values + column, (int(which.max(initial=0)) + 1) * values)[1]
    combinations = np.zeros((int(which.max(initial=0)) + 1, attributes.shape[1]), np.int64)
    combinations[which] = attributes
    return combinations, which
