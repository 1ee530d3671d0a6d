"""What is settled once the network is trained: who answers each kind of question, and how widely."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.live.vehicles import FIRST_PACE_WEIGHTS
from roadeta.model.route_head import MEDIAN, SCORES, HeadOutput
from roadeta.roads.timed_paths import TimedPaths

SHORT_HOP_M = 500.0  # trip logs seldom hold an honest trip shorter than this
FAR_SLOTS = 12  # ranges are calibrated for live data of now and of an hour ago, and interpolated between
# The variance of the log of a time around the plain sum: a part that all drives share, and one that averages out over
# the seconds, as in the regression.
SHARED_VARIANCE, DISPERSION_S, LEAST_S = 0.02, 15.0, 30.0
# How the errors of one vehicle's trips correlate where the data names no vehicles: as those of San Francisco's taxis.
FIRST_CORRELATION = 0.08


class Kind(IntEnum):
    """Of question."""

    GIVEN = 0
    PLANNED = 1
    ONE_ROAD = 2
    UNDER_WAY = 3  # and planned


class Method(IntEnum):
    """Of answering one."""

    LEARNED = 0  # the sum of the roads, corrected by the route head
    SUM = 1
    HISTORY = 2


class Calibration(NamedTuple):
    method: Array  # [kinds]
    shortest_m: Array  # [kinds]: below this no data speaks for the route head, which gives way to the sum
    # [LEARNED and SUM, kinds, 3]: factors on a range's width without live data, with it now, and far ahead
    spread: Array
    pace_weights: Array  # of a vehicle's own recent surprises
    leg_correlation: Array  # [2]: of the errors of one vehicle's trips: without its own pace, and with it

    @classmethod
    def neutral(cls) -> "Calibration":
        kinds = len(Kind)
        return cls(
            np.full(kinds, Method.LEARNED),
            np.zeros(kinds),
            np.ones((2, kinds, 3)),
            FIRST_PACE_WEIGHTS,
            np.full(2, FIRST_CORRELATION),
        )

    def answering_by(self, method: Method | Array) -> "Calibration":
        return self._replace(method=np.full(len(Kind), method))

    def trust(self, kind: Array, length_m: Array, under_way: Array, known_share: Array) -> tuple[Array, Array]:
        """How far each route is asked about as if under way, and how far the sum is corrected; both 0 to 1.

        A planned hop shorter than any trip in training is like the end of one. What is shorter still is just a sum.
        """
        own, last_metres = (
            np.minimum(length_m / (m + 1e-3), 1) ** 2 for m in (self.shortest_m[kind], self.shortest_m[Kind.UNDER_WAY])
        )
        is_hop = kind == Kind.PLANNED
        return np.maximum(under_way, is_hop * (1 - own)), np.maximum(own, is_hop * last_metres) * known_share

    def spreads(self, kind: Array, corrected: Array, live: Array, ahead: Array) -> Array:
        blind, now, far = self.spread[:, kind].transpose(2, 0, 1)
        learned, plain = np.where(live, now + (far - now) * np.clip(ahead / FAR_SLOTS, 0, 1), blind)
        return plain + corrected * (learned - plain)


def kinds_of(drives: TimedPaths) -> Array:
    given = np.where(np.diff(drives.ptr) == 1, Kind.ONE_ROAD, Kind.GIVEN)
    return np.where(drives.planned, np.where(drives.under_way, Kind.UNDER_WAY, Kind.PLANNED), given)


def towards_sum(output: HeadOutput, sum_s: Tensor, corrected: Tensor) -> HeadOutput:
    """Blend the route head's word with a log-normal whose mean is the plain sum."""
    variance = (SHARED_VARIANCE + DISPERSION_S / (sum_s + LEAST_S))[:, None]
    gaps = variance.sqrt() * torch.tensor(SCORES[MEDIAN:]).diff().repeat(2)
    plain = torch.cat([-2 * variance, torch.expm1(4 * gaps).log()], -1)  # the inverse of `median_and_gaps`
    return output._replace(log_mean=corrected * output.log_mean, raw=torch.lerp(plain, output.raw, corrected[:, None]))
