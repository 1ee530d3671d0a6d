"""What the traffic forecaster reads at a snapshot. Training and scoring gather it with the same tensor operations."""

from itertools import pairwise
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from roadeta.core.calendar import KINDS, SLOTS_PER_DAY
from roadeta.live.series import CHANNELS, REACH_SLOTS, same_time

RECENT_SLOTS = 12  # the last hour is read slot by slot, newest first
# The horizons that are forecast, in slots. Others are interpolated, and the slot under way takes the first.
KNOTS = (1, 2, 3, 4, 6, 9, 12, 18, 30, 48, REACH_SLOTS)
# The slots, counted from a snapshot, whose usual times the forecaster reads.
OFFSETS = (*range(0, -RECENT_SLOTS, -1), *KNOTS)
LONGER_SLOTS = (RECENT_SLOTS, 24, 72, SLOTS_PER_DAY)
WINDOWS = RECENT_SLOTS + len(LONGER_SLOTS) + 3
PROFILE_LEVELS = (0.5, 0.15, 0.85)
PROFILE_WIDTH = len(PROFILE_LEVELS) + 1
NODE_FEATURES = 4


def window_periods(days: int) -> list[list[tuple[int, int]]]:
    """Each recent slot; longer periods before those; this time yesterday and the hour after it; and on earlier days."""
    edges = [*range(RECENT_SLOTS), *LONGER_SLOTS, days * SLOTS_PER_DAY]
    near, far = same_time(1)
    periods = [*pairwise(edges), (far - 6, far), (near, far - 6)]
    return [*([period] for period in periods), [same_time(day) for day in range(2, days + 1)]]


class NodeHistory(NamedTuple):
    """What is usual at each node. A **pace** is the log of seconds over the floor's.

    What has a first axis of folds comes once for each fold that it leaves out. A stored model has just one.
    """

    patterns: Tensor  # [folds, nodes, 1 + rank]: its dot product with `mix` is the usual pace, before the floor
    mix: Tensor  # [moments, 1 + rank]: the clock's, for pooled attributes
    # float16 [folds, 2 × slots per day, fed nodes, PROFILE_WIDTH]: on other days of the same kind, the quantiles of
    # the pace that the feed reported, and how often it did
    profile: Tensor
    bias: Tensor  # [nodes, groups, CHANNELS]: the mean of each channel per weight, where that says nothing of today
    features: Tensor  # [nodes, NODE_FEATURES]; the first is 1 where a feed reports

    def of_fold(self, fold: int) -> "NodeHistory":
        return self._replace(patterns=self.patterns[fold, None].clone(), profile=self.profile[fold, None].clone())

    def usual_band(self) -> Tensor:
        """[nodes]: how far apart a feed's outer quantiles of the pace lie, at a typical time of day. Else 0."""
        _, low, high, share = self.profile[0].float().unbind(-1)
        band = (high - low).where(share > 0, float("nan")).nanmedian(0).values.nan_to_num()
        return functional.pad(band, (0, len(self.features) - len(band)))

    def usual_pace(self, fold: Tensor, moments: Tensor) -> Tensor:
        """[nodes, snapshots, times], for `fold` [snapshots] and `moments` [snapshots, times]."""
        free = self.patterns[fold] @ self.mix[moments].mT
        return functional.softplus(free, beta=4).transpose(0, 1)  # the log of `above_floor`


class ForecastInputs(NamedTuple):
    windows: Tensor  # [nodes, snapshots, WINDOWS, groups, CHANNELS]
    usual: Tensor  # [nodes, snapshots, OFFSETS]: paces
    profile: Tensor  # [nodes, snapshots, KNOTS, PROFILE_WIDTH]; zero where no feed reports
    moments: Tensor  # [snapshots]
    features: Tensor  # [nodes, NODE_FEATURES]


def profile_row(moments: Tensor) -> Tensor:
    """The slot of the day: of working days, and then of days off."""
    return moments % SLOTS_PER_DAY + SLOTS_PER_DAY * (moments // SLOTS_PER_DAY % KINDS >= 7)


def gather_inputs(history: NodeHistory, windows: Tensor, fold: Tensor, moments: Tensor) -> ForecastInputs:
    """`windows` are from `RunningTotals`, and `moments` [snapshots, OFFSETS] are those of the slots around each."""
    nodes, groups, _ = history.bias.shape
    windows = windows.unflatten(-1, (-1, CHANNELS))[..., :groups, :]
    profile = history.profile[fold[:, None], profile_row(moments[:, RECENT_SLOTS:])].permute(2, 0, 1, 3).float()
    return ForecastInputs(
        windows - windows[..., :1] * history.bias[:, None, None],
        history.usual_pace(fold, moments),
        functional.pad(profile, (0, 0, 0, 0, 0, 0, 0, nodes - len(profile))),
        moments[:, 0],
        history.features,
    )
