"""Live observations in, forecasts for every node out."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import polars as pl
import torch
from torch import Tensor

from roadeta.core.arrays import Array, owners
from roadeta.core.calendar import SLOT_S, Calendar, first_slot_after, slot_of
from roadeta.live.graph import LiveGraph
from roadeta.live.inputs import KNOTS, OFFSETS, NodeHistory, gather_inputs, window_periods
from roadeta.live.series import RANK_SCALE, LiveSeries, RunningTotals
from roadeta.live.store import LiveStore
from roadeta.live.vehicles import VehicleSeries
from roadeta.model.forecaster import Forecaster, fade_out
from roadeta.model.graph import Graph
from roadeta.roads.timed_paths import TimedPaths

if TYPE_CHECKING:
    from roadeta.inference.estimator import Estimator

NODES_AT_ONCE = 4_000  # so that a pass stays in the processor's cache
MOST_SURPRISE = 3.0
MOST_LONE = 1.3  # a hold-up that no other vehicle bears out counts for no more than this times the usual
LABEL_CHANNELS = 4
# A whole trip says little about any one road, and less still if we had to guess its route.
TRIP_WEIGHT = 0.3
LATE_S = 900  # an observation that arrives this late counts for 1/e
# So many vehicles that stand together are a blockage, on top of this many times those that are used to standing there.
FEWEST_BLOCKED, OVER_RANK = 3, 1.5


class Traffic(Protocol):
    """The part of a model that reads live data. A state's first value is the log of its factor on the usual time."""

    @property
    def graph(self) -> LiveGraph: ...

    @property
    def knots(self) -> tuple[int, ...]: ...

    def judge(self, frame: pl.DataFrame, drives: TimedPaths, estimator: "Estimator") -> tuple["Surprises", Array]:
        """Each observation, also given in `drives`, against the usual; and its rank. Each is judged alone."""

    def forecasts(self, store: LiveStore, snapshot: Array, attributes: Array) -> tuple[Array, Array]:
        """float32 [forecasts, nodes, knots, width], with nothing left at the last knot; and which each route uses."""


class Surprises(NamedTuple):
    """[drives]: how observed drives compare with the usual."""

    step_s: Array  # [steps]: the usual seconds
    surprise: Array  # the log of observed over usual seconds
    weight: Array  # about the minutes of driving that it stands for
    is_feed: Array

    @classmethod
    def of(cls, frame: pl.DataFrame, drives: TimedPaths, estimator: "Estimator") -> "Surprises":
        step_s = estimator.step_times(drives)
        usual_s = np.bincount(owners(drives.ptr), step_s, drives.size)
        if drives.whole.any():
            usual_s[drives.whole] = estimator.drive_times(drives.where(drives.whole)).mean_s
        duration_s = np.where(
            frame["lone"].to_numpy(), np.minimum(drives.duration_s, MOST_LONE * usual_s), drives.duration_s
        )
        surprise = np.log((duration_s + 0.01) / (usual_s + 0.01)).clip(-MOST_SURPRISE, MOST_SURPRISE)
        # Weighted by the logarithmic mean of the two times, surprises add up to observed less usual time.
        slight = np.abs(surprise) < 1e-3
        minutes = np.where(slight, usual_s, (duration_s - usual_s) / np.where(slight, 1, surprise)) / 60
        is_feed = (frame["source"] == "feed").to_numpy()
        weight = np.where(is_feed, vehicle_weight(frame), minutes * np.where(drives.whole, TRIP_WEIGHT, 1))
        return cls(step_s, surprise, weight, is_feed)


def vehicle_weight(frame: pl.DataFrame) -> Array:
    """Of feed rows. The vehicles of one row share their traffic, so they count for less than their number."""
    return np.sqrt(np.nan_to_num(frame["vehicles"].to_numpy(), nan=1).clip(0, 100))


def known_store(
    frame: pl.DataFrame, drives: TimedPaths, typical: Array, seen: Surprises, rank: Array, node: Array
) -> LiveStore:
    """`CHANNELS`, for typical vehicles and then for the others, by the first snapshot that may use each."""
    known_at = frame["known_at"].to_numpy()
    weight = seen.weight * np.exp(-np.maximum(known_at - drives.depart_at - drives.duration_s, 0) / LATE_S)
    values = weight[:, None] * np.column_stack([np.ones(drives.size), seen.surprise, rank])
    values, slot = np.hstack([values * typical[:, None], values * ~typical[:, None]]), first_slot_after(known_at)
    driver = drives.vehicle_key * ~frame["standing"].to_numpy()
    return LiveStore(LiveSeries.of(drives, seen.step_s, slot, values, node), VehicleSeries.of(slot, driver, values))


def label_series(drives: TimedPaths, seen: Surprises, node: Array) -> LiveSeries:
    """By the slot in which they were driven: usual and observed minutes, then a feed's rows and their surprises."""
    with np.errstate(invalid="ignore"):
        usual = np.where(seen.is_feed, 1, seen.weight * np.nan_to_num(seen.surprise / np.expm1(seen.surprise), nan=1))
    values = np.column_stack([usual, usual * np.exp(seen.surprise), seen.is_feed, seen.is_feed * seen.surprise])
    middle_at = drives.depart_at + ~seen.is_feed * drives.duration_s / 2
    return LiveSeries.of(drives, seen.step_s, slot_of(middle_at), values, node)


@dataclass(frozen=True, eq=False)
class ForecastTraffic:
    forecaster: Forecaster
    graph: LiveGraph
    history: NodeHistory | None  # of one fold. None in the first stages of training, which forecast nothing
    calendar: Calendar
    days: int  # how far back it looks
    ranks: Array  # [segments]: how many vehicles are used to standing together on each, as at a taxi rank or a depot
    knots: tuple[int, ...] = KNOTS

    def judge(self, frame: pl.DataFrame, drives: TimedPaths, estimator: "Estimator") -> tuple[Surprises, Array]:
        seen = Surprises.of(frame, drives, estimator)
        if len(rows := np.flatnonzero(frame["standing"].to_numpy())):
            # A blockage makes its node take about as much longer as the vehicles have stood.
            segment, node = drives.segment[drives.ptr[rows]], self.graph.node
            node_s = np.bincount(node, estimator.timetable.typical_s)[node[segment]]
            seen.surprise[rows] = np.log1p(drives.duration_s[rows] / node_s).clip(max=MOST_SURPRISE)
            is_blocked = frame["vehicles"].to_numpy()[rows] >= FEWEST_BLOCKED + OVER_RANK * self.ranks[segment]
            seen.weight[rows] = is_blocked * SLOT_S / 60
        return seen, np.tanh(seen.surprise / RANK_SCALE)

    def forecasts(self, store: LiveStore, snapshot: Array, attributes: Array) -> tuple[Array, Array]:
        if (snapshot == snapshot[0]).all():
            return store.forecasts(snapshot[:1], self._forecast), np.zeros(len(snapshot), np.int64)
        snapshots, which = np.unique(snapshot, return_inverse=True)
        return store.forecasts(snapshots, self._forecast), which

    def _forecast(self, series: LiveSeries, snapshots: Array) -> Array:
        assert self.history
        nodes, states = len(self.graph.fed), []
        totals = RunningTotals.of(series, snapshots, nodes, window_periods(self.days))
        for some in snapshot_groups(snapshots, nodes):
            slots = (some[:, None] + OFFSETS).ravel()
            moments = torch.from_numpy(self.calendar.moments(slots)).long().view(len(some), -1)
            fold = torch.zeros(len(some), dtype=torch.int64)
            inputs = gather_inputs(self.history, totals.windows(torch.from_numpy(some)), fold, moments)
            states.append(fade_out(self.forecaster(*self._graph, inputs)).transpose(0, 1))
        return torch.cat(states).contiguous().numpy()

    @cached_property
    def _graph(self) -> tuple[Graph, Tensor]:
        return Graph.of(self.graph.source, self.graph.target, len(self.graph.fed)), torch.tensor(
            self.graph.edge_features
        )


def snapshot_groups(snapshots: Array, nodes: int) -> list[Array]:
    return np.array_split(snapshots, min(len(snapshots), 1 + len(snapshots) * nodes // NODES_AT_ONCE))
