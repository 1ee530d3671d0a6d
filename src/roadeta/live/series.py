"""Live observations as sums over recent windows, per watched node."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, compact, owners
from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY, first_slot_after
from roadeta.roads.timed_paths import TimedPaths

# The windows hold what became known in the last so many slots before a snapshot. One more holds what did at about the
# same time on earlier days: from a quarter of an hour before it until an hour after.
RECENT_SLOTS = np.array([1, 3, 6, 12, 24, 72, SLOTS_PER_DAY])
SAME_TIME_SLOTS = np.array([-12, 3])
WINDOWS = len(RECENT_SLOTS) + 1
# Weight, then the log of observed over usual time and its rank, weighted: for typical vehicles, then for the others.
CHANNELS = 6
# Traffic is forecast for six hours from the newest observation. After that the model gives the usual times.
REACH_SLOTS = 72
LATE_S = 900  # an observation that arrives this late counts for 1/e


class LiveSeries(NamedTuple):
    """What became known about a node in a slot, sorted by slot."""

    slot: Array  # int64: the first snapshot that may use it
    node: Array  # int64
    sums: Array  # float32 [events, CHANNELS]

    def newest(self, snapshot: Array) -> Array:
        """The slot of the last event that each snapshot may use, or one long ago."""
        return np.concatenate([[-(1 << 40)], self.slot])[np.searchsorted(self.slot, snapshot, side="right")]


class Sightings(NamedTuple):
    """[drives]: how observed drives compare with the usual."""

    usual_s: Array
    scatter: Array  # how much the log of the duration usually varies
    known_at: Array
    late_s: Array  # from the end of the drive until it was known
    weight: Array  # about the minutes of driving that it stands for
    typical: Array  # its attribute values are those most asked about


def to_events(drives: TimedPaths, step_s: Array, seen: Sightings, node_of_segment: Array) -> LiveSeries:
    """Spread each drive's surprise over its nodes, in proportion to the usual seconds `step_s` spent at each."""
    owner, step_s = owners(drives.ptr), step_s + 1e-3
    share = step_s / np.bincount(owner, step_s, drives.size)[owner]
    slack_s = 0.1 * (seen.usual_s + drives.duration_s) + 1
    surprise = np.log((drives.duration_s + slack_s) / (seen.usual_s + slack_s))
    weight = seen.weight * np.exp(-np.maximum(seen.late_s, 0) / LATE_S)
    values = weight[:, None] * np.column_stack(
        [np.ones(drives.size), surprise.clip(-1.5, 1.5), np.tanh(surprise / seen.scatter)]
    )
    values = np.hstack([values * seen.typical[:, None], values * ~seen.typical[:, None]])
    slots, rank = np.unique(first_slot_after(seen.known_at), return_inverse=True)
    nodes = int(node_of_segment.max()) + 1
    keys, event = compact(rank[owner] * nodes + node_of_segment[drives.segment], len(slots) * nodes)
    sums = np.column_stack([np.bincount(event, share * channel[owner], len(keys)) for channel in values.T])
    return LiveSeries(slots[keys // nodes], keys % nodes, sums.astype(np.float32))


def join_series(parts: Sequence[LiveSeries]) -> LiveSeries:
    """All of these events, which may be none."""
    empty = LiveSeries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, CHANNELS), np.float32))
    columns = [np.concatenate(column) for column in zip(empty, *parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return LiveSeries(*(column[order] for column in columns))


class RunningTotals(NamedTuple):
    """Running totals of events, from which the windows of some snapshots are differences."""

    edges: Array  # [edges]: slots, ascending
    totals: Array  # [edges, nodes, CHANNELS]: of everything from the first edge up to each
    back: Array  # how many slots before a snapshot the edges of its windows lie

    @classmethod
    def of(cls, events: LiveSeries, snapshots: Array, nodes: int, days: int) -> "RunningTotals":
        back = np.r_[0, RECENT_SLOTS, (SLOTS_PER_DAY * np.arange(1, days + 1)[:, None] + SAME_TIME_SLOTS).ravel()]
        edges = np.unique(snapshots[:, None] - back)
        within = slice(*np.searchsorted(events.slot, edges[[0, -1]], side="right"))
        cell = np.searchsorted(edges, events.slot[within]) * nodes + events.node[within]
        totals = np.empty((len(edges), nodes, CHANNELS))
        for channel in range(CHANNELS):
            sums = np.bincount(cell, events.sums[within, channel], len(edges) * nodes)
            totals[..., channel] = sums.reshape(-1, nodes).cumsum(0)
        return cls(edges, totals, back)

    def windows(self, snapshots: Array, reach: Array | float = np.inf) -> Array:
        """float32 [nodes, snapshots, WINDOWS, CHANNELS], seeing at most `reach` slots back from each snapshot."""
        back = np.minimum(self.back, np.reshape(reach, (-1, 1)))
        totals = self.totals[np.searchsorted(self.edges, snapshots[:, None] - back)]
        recent, earlier = totals[:, :1] - totals[:, 1:WINDOWS], totals[:, WINDOWS:]
        windows = np.concatenate([recent, (earlier[:, ::2] - earlier[:, 1::2]).sum(1, keepdims=True)], 1)
        return np.ascontiguousarray(windows.transpose(2, 0, 1, 3), np.float32)


def live_window_s(days: int) -> float:
    """Data known longer than this before a question's `as_of` cannot change its answer."""
    return float((days * SLOTS_PER_DAY + SAME_TIME_SLOTS[1] + REACH_SLOTS + 1) * SLOT_S)
