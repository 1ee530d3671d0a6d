"""Opens models of format 1, for inference only.

Their encoded roads, clock and route head are today's, and are migrated. Their traffic encoder and live head have no
successor, so their forward pass is here. Like today's, it is evaluated for each node at knots of the horizon.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.core.arrays import Array, owners
from roadeta.core.calendar import MOMENT_FEATURES, SLOTS_PER_DAY, Calendar
from roadeta.history.season import Season
from roadeta.inference.calibration import SHORT_HOP_M, Calibration, Kind, Method
from roadeta.inference.estimator import Estimator
from roadeta.inference.served_roads import FINISH, START
from roadeta.inference.traffic import TRIP_WEIGHT, Surprises, snapshot_groups, vehicle_weight
from roadeta.live.graph import LiveGraph
from roadeta.live.series import CHANNELS, REACH_SLOTS, LiveSeries, RunningTotals, same_time
from roadeta.live.store import LiveStore
from roadeta.model import route_head
from roadeta.model.decoder import CLOCK_WIDTH
from roadeta.model.gnn import Gnn
from roadeta.model.graph import Graph
from roadeta.model.layers import Processor, State, mlp
from roadeta.model.road_encoder import EncodedRoads
from roadeta.model.route_head import ROUTE_FEATURES, SCORES, End, HeadOutput, median_and_gaps, ordered_quantiles
from roadeta.model.shape import Shape
from roadeta.roads.timed_paths import TimedPaths, Timetable

# All as format 1 had them.
WINDOW_SLOTS = (1, 3, 6, 12, 24, 72, SLOTS_PER_DAY)
WINDOW_FEATURES = (len(WINDOW_SLOTS) + 1) * 2 * CHANNELS
LEARNED, LIVE_HIDDEN, MOST_CHANGE, MOST_LOG, SPAN_SCATTER = 8, 32, 0.6, 3.0, 0.25
JAM_WINDOW, JAM_DOUBT, JAM_FROM, JAM_GAIN, JAM_SLOTS = 2, 4.0, 0.25, 1.4, 10.0

CLOCK_LAG = 0.5  # slots: its routes ran on typical times, and so got through a jam sooner than ours do
KNOTS = (0, 1, 2, 3, 4, 6, 9, 12, 16, 24, 36, 54, REACH_SLOTS)


def load_estimator(facts: dict[str, Any], groups: dict[str, dict[str, Array]], timetable: Timetable) -> Estimator:
    gnn = Gnn(Shape(**facts["shape"], temporal="none", has_feed=False, under_way=[0, 0]))
    encoder, head = TrafficEncoder(gnn.shape), LiveHead(gnn.shape)
    for name, part in {
        "roads": nn.Module(),
        "head": RouteHead(gnn.shape),
        "traffic": encoder,
        "live_head": head,
    }.items():
        gnn.add_module(name, part)
    weights = {
        name: torch.from_numpy(values) for name, values in groups["gnn"].items() if not name.startswith("roads.")
    }
    for name in ("head.first.weight", "head.mean_first.weight"):  # neither knew of vehicles under way
        weights[name] = torch.from_numpy(np.insert(weights[name].numpy(), ROUTE_FEATURES - 1, 0, axis=1))
    gnn.requires_grad_(False).load_state_dict(weights | {"head.pull_in": torch.zeros(1)})
    no_floor = torch.zeros(timetable.network.segment_count)
    roads = EncodedRoads(
        **{name: torch.from_numpy(values) for name, values in groups["roads"].items()}, floor_s=no_floor
    )
    roads = roads._replace(ends_s=roads.ends_s[:, [START, FINISH, START]], facts=functional.pad(roads.facts, (0, 1)))
    watch = groups["watch"]
    busiest = watch.pop("segment")
    graph = LiveGraph(**watch, fed=np.ones(len(busiest), bool))  # it timed every road as of entering it
    traffic = EncodedTraffic(gnn, encoder, graph, roads.state[busiest], timetable.calendar)
    spread = np.ones((2, len(Kind), 3))
    spread[Method.LEARNED] = groups["model"]["spread"][[0, 1, 0, 1]][:, [0, 1, 1]]
    shortest_m = np.array([0, SHORT_HOP_M, 0, SHORT_HOP_M])
    calibration = Calibration.neutral()._replace(spread=spread, shortest_m=shortest_m)
    return Estimator(gnn, roads, timetable, Season.none(), traffic, calibration)


class RouteHead(route_head.RouteHead):
    on_the_road_m, padding_s, padding_m = 0.0, 1.0, 10.0

    def start(self, origin: End, planned: Tensor, clock: Tensor) -> Tensor:
        """It read the first road of a planned route too."""
        return self.origin(origin, clock)


class TrafficEncoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.hidden
        self.road = nn.Linear(width, width, bias=False)
        self.recent = nn.Linear(WINDOW_FEATURES, width)
        self.encode_node = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.encode_edge = nn.Linear(2, width // 2)
        self.encode_whole = mlp(WINDOW_FEATURES + CLOCK_WIDTH, width, width)
        self.process = Processor(width, shape.blocks, shape.layer, shape.aggregate)
        self.decode, self.direct = nn.Linear(width, LEARNED), nn.Linear(WINDOW_FEATURES, LEARNED, bias=False)
        self.log_fade_slots = nn.Parameter(torch.empty(LEARNED))
        self.gate, self.response = nn.Linear(CLOCK_WIDTH, LEARNED), nn.Linear(width, LEARNED)

    def forward(self, graph: Graph, edges: Tensor, roads: Tensor, windows: Tensor, now: Tensor) -> Tensor:
        """[snapshots, nodes, LEARNED + 1], given the clock's state at each snapshot."""
        recent = _describe(windows)
        nodes = self.encode_node(self.recent(recent) + self.road(roads)[:, None])
        whole = self.encode_whole(torch.cat([_describe(windows.sum(0) / 30), now], -1))
        nodes = self.process(graph, State(nodes, self.encode_edge(edges)[:, None], whole)).nodes
        weight, surprise = windows[..., JAM_WINDOW, :2].split(1, -1)
        jam = JAM_GAIN * functional.relu(surprise / (weight + JAM_DOUBT) - JAM_FROM)
        return torch.cat([(self.decode(nodes) + self.direct(recent)) / 5, jam], -1).transpose(0, 1)

    def at_knots(self, state: Tensor, roads: Tensor, then: Tensor) -> Tensor:
        """[snapshots, nodes, KNOTS, LEARNED + 3], given the clock's state at each snapshot's knots."""
        ahead = (torch.tensor(KNOTS)[:, None] - CLOCK_LAG).relu()
        fade_slots = functional.pad(self.log_fade_slots.exp(), (0, 1), value=JAM_SLOTS)
        left = torch.exp(-ahead / fade_slots) * (1 - (ahead / REACH_SLOTS) ** 2)
        state = state[:, :, None] * (left * (1 + functional.pad(self.gate(then), (0, 1))))[:, None]
        response = functional.pad(0.5 + self.response(roads) / 2, (0, 1), value=1)
        log_factor = (state * response[:, None]).sum(-1, True).clamp(-MOST_LOG, MOST_LOG)
        # Routes average states over the driving seconds. Over the factor, that is a sum over the usual ones.
        return torch.cat([log_factor, functional.pad(state, (1, 0), value=1) / log_factor.exp()], -1)


def _describe(windows: Tensor) -> Tensor:
    weight, surprise, rank = windows.unflatten(-1, (2, CHANNELS)).unbind(-1)
    return torch.stack([torch.log1p(weight) / 3, 6 * surprise / (weight + 2), 3 * rank / (weight + 2)], -1).flatten(-3)


class LiveHead(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.mean_out, self.direct, self.live = (
            nn.Linear(LEARNED + 2, outputs, bias=False) for outputs in (1, len(SCORES), LIVE_HIDDEN)
        )
        self.route = nn.Linear(shape.head_hidden // 2, LIVE_HIDDEN)
        self.out = nn.Linear(LIVE_HIDDEN, len(SCORES), bias=False)

    def log_mean(self, own: Tensor, state: Tensor) -> Tensor:
        return own + self.mean_out(_change(state))[:, 0]

    def log_quantiles(self, output: HeadOutput, state: Tensor) -> Tensor:
        raw, route, change = output.raw, self.route(output.hidden), _change(state)
        moves = self.out(functional.silu(route + self.live(8 * change)) - functional.silu(route))
        moves = moves + self.direct(4 * change)
        scatter = functional.softplus(raw[:, 1:]).mean(-1, keepdim=True)
        return ordered_quantiles(*median_and_gaps(raw + torch.cat([2 * scatter * moves[:, :1], moves[:, 1:]], -1)))


def _change(state: Tensor) -> Tensor:
    """The log of driving over usual seconds, and the state's mean over the usual ones."""
    usual_share = state[:, 1:2] + 1e-6
    return torch.cat([-usual_share.log(), state[:, 2:] / usual_share], -1).clamp(-MOST_CHANGE, MOST_CHANGE)


@dataclass(frozen=True, eq=False)
class EncodedTraffic:
    gnn: Gnn
    encoder: TrafficEncoder
    graph: LiveGraph
    roads: Tensor  # [nodes, hidden]: the state of each node's busiest segment
    calendar: Calendar
    knots: tuple[int, ...] = KNOTS

    def judge(self, frame: pl.DataFrame, drives: TimedPaths, estimator: Estimator) -> tuple[Surprises, Array]:
        step_s, is_feed = estimator.step_times(drives), (frame["source"] == "feed").to_numpy()
        usual_s, scatter = np.bincount(owners(drives.ptr), step_s, drives.size), np.full(drives.size, SPAN_SCATTER)
        times = estimator.drive_times(drives.where(judged := drives.whole | is_feed))
        usual_s[judged] = times.quantile(0.5)
        scatter[judged] = np.log((times.quantile(0.75) + 1) / (times.quantile(0.25) + 1)) / 2 + 0.01
        minutes = np.minimum(drives.duration_s + usual_s, 4 * usual_s + 120) / 120
        weight = np.where(is_feed, vehicle_weight(frame), minutes * np.where(drives.whole, TRIP_WEIGHT, 1))
        slack_s = 0.1 * (usual_s + drives.duration_s) + 1
        surprise = np.log((drives.duration_s + slack_s) / (usual_s + slack_s))
        weight[frame["standing"].to_numpy()] = 0  # it knows no ranks to tell blockages from
        return Surprises(step_s, surprise.clip(-1.5, 1.5), weight, is_feed), np.tanh(surprise / scatter)

    def forecasts(self, store: LiveStore, snapshot: Array, attributes: Array) -> tuple[Array, Array]:
        asked, which = np.unique(np.column_stack([snapshot, attributes]), axis=0, return_inverse=True)
        snapshots, row = np.unique(asked[:, 0], return_inverse=True)
        state = torch.from_numpy(store.forecasts(snapshots, self._encode)[row])
        then = self._clock((asked[:, :1] + KNOTS).ravel(), np.repeat(asked[:, 1:], len(KNOTS), 0))
        return self.encoder.at_knots(state, self.roads, then.unflatten(0, (len(asked), -1))).contiguous().numpy(), which

    def _encode(self, series: LiveSeries, snapshots: Array) -> Array:
        earlier_days = [same_time(day + 1) for day in range(self.gnn.shape.live_days)]
        periods = [*([(0, slots)] for slots in WINDOW_SLOTS), earlier_days]
        totals, states = RunningTotals.of(series, snapshots, len(self.roads), periods), []
        for some in snapshot_groups(snapshots, len(self.roads)):
            now = self._clock(some, np.zeros((len(some), len(self.gnn.shape.attribute_values)), np.int64))
            windows, edges = totals.windows(torch.from_numpy(some)), torch.tensor(self.graph.edge_features)
            states.append(self.encoder(self._graph, edges, self.roads, windows, now))
        return torch.cat(states).numpy()

    def _clock(self, slots: Array, attributes: Array) -> Tensor:
        moments = torch.from_numpy(MOMENT_FEATURES[self.calendar.moments(slots)])
        return self.gnn.clock(moments, torch.from_numpy(attributes)).state

    @cached_property
    def _graph(self) -> Graph:
        return Graph.of(self.graph.source, self.graph.target, len(self.roads))
