"""Time series of live observations for each node of the live graph, and sums over windows of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array, compact, owners
from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY
from roadeta.roads.timed_paths import TimedPaths

# Weight, then the surprise (the log of observed over usual time) and its rank, both weighted. They come once for
# vehicles with the default attribute values, and again for the others.
CHANNELS = 3
RANK_SCALE = 0.2  # the rank is the tanh of the surprise over this: about how far an observation usually strays
# Traffic is forecast for six hours from the newest observation. After that the model gives the usual times.
REACH_SLOTS = 72
# The same time on an earlier day runs from a quarter of an hour before it until an hour after.
BEFORE_SLOTS, AFTER_SLOTS = 3, 12


class LiveSeries(NamedTuple):
    """Sparse [slots, nodes, channels], sorted by slot. A cell may be listed more than once."""

    slot: Array  # int64
    node: Array  # int64
    sums: Array  # float32 [entries, channels]

    @classmethod
    def of(cls, drives: TimedPaths, step_s: Array, slot: Array, values: Array, node_of_segment: Array) -> "LiveSeries":
        """Share each drive's `values` out over its nodes, in proportion to the usual seconds `step_s` spent at each."""
        owner, step_s = owners(drives.ptr), step_s + 1e-3
        share = step_s / np.bincount(owner, step_s, drives.size)[owner]
        slots, rank = np.unique(slot, return_inverse=True)
        nodes = int(node_of_segment.max()) + 1
        keys, entry = compact(rank[owner] * nodes + node_of_segment[drives.segment], len(slots) * nodes)
        sums = np.column_stack([np.bincount(entry, share * channel[owner], len(keys)) for channel in values.T])
        return cls(slots[keys // nodes], keys % nodes, sums.astype(np.float32))

    def newest(self, snapshot: Array) -> Array:
        """The slot of the last entry that each snapshot may use, or one long ago."""
        count = np.searchsorted(self.slot, snapshot, side="right")
        return np.where(count > 0, self.slot[count - 1] if len(self.slot) else 0, -(1 << 40))

    def dense(self, edges: Array, nodes: int, dtype: torch.dtype) -> Tensor:
        """[edges, nodes, channels]: the sums from just after each of these slots' predecessor up to the slot."""
        within = slice(*np.searchsorted(self.slot, edges[[0, -1]], side="right"))
        cell = np.searchsorted(edges, self.slot[within]) * nodes + self.node[within]
        sums = torch.zeros(len(edges) * nodes, self.sums.shape[1], dtype=dtype)
        values = torch.tensor(self.sums[within], dtype=dtype)
        return sums.index_add_(0, torch.from_numpy(cell), values).view(len(edges), nodes, -1)


def join_series(parts: Sequence[LiveSeries], channels: int = 2 * CHANNELS) -> LiveSeries:
    """All of these, which may be none."""
    empty = LiveSeries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, channels), np.float32))
    columns = [np.concatenate(column) for column in zip(empty, *parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return LiveSeries(*(column[order] for column in columns))


class RunningTotals(NamedTuple):
    """Prefix sums of a series, from which the windows before some snapshots are differences."""

    edges: Tensor  # [edges]: slots, ascending
    totals: Tensor  # float64 [edges, nodes, channels]
    back: Tensor  # [intervals + 1]: how many slots before a snapshot any window begins or ends, ascending
    member: Tensor  # [windows, intervals]: 1 where a window holds an interval

    @classmethod
    def of(
        cls, series: LiveSeries, snapshots: Array, nodes: int, windows: Sequence[Sequence[tuple[int, int]]]
    ) -> "RunningTotals":
        """A window is a list of periods, each from so many slots before the snapshot to so many more."""
        back = np.unique([0, *(slots for window in windows for period in window for slots in period)])
        member = [[any(near <= slots < far for near, far in window) for slots in back[:-1]] for window in windows]
        edges = np.unique(snapshots[:, None] - back)
        totals = series.dense(edges, nodes, torch.float64).cumsum_(0)
        return cls(torch.from_numpy(edges), totals, torch.from_numpy(back), torch.tensor(member, dtype=torch.float32))

    def windows(self, snapshots: Tensor, reach: Tensor | None = None) -> Tensor:
        """float32 [nodes, snapshots, windows, channels], from the intervals within `reach` slots of each snapshot."""
        rows = torch.searchsorted(self.edges, snapshots[:, None] - self.back)
        totals = self.totals.index_select(0, rows.ravel()).unflatten(0, rows.shape).flatten(2)
        member = self.member if reach is None else self.member * (self.back[1:] <= reach[:, None, None])
        sums = member @ (totals[:, :-1] - totals[:, 1:]).float()
        return sums.unflatten(2, self.totals.shape[1:]).permute(2, 0, 1, 3).contiguous()


def same_time(days_ago: int) -> tuple[int, int]:
    """The period around a snapshot's time on an earlier day."""
    return days_ago * SLOTS_PER_DAY - AFTER_SLOTS, days_ago * SLOTS_PER_DAY + BEFORE_SLOTS


def live_window_s(days: int) -> float:
    """Data known longer than this before a question's `as_of` cannot change its answer."""
    return float((same_time(days)[1] + REACH_SLOTS + 1) * SLOT_S)
