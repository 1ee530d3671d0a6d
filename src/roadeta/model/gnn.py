"""The four parts, assembled."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.batch import Batch
from roadeta.model.decoder import Clock, Clocks, step_seconds
from roadeta.model.road_encoder import EncodedRoads, RoadEncoder
from roadeta.model.route_head import (
    MEAN_WIDTH,
    Answer,
    End,
    LiveHead,
    LiveSums,
    Pair,
    RouteHead,
    Sums,
    ordered_quantiles,
)
from roadeta.model.shape import Shape
from roadeta.model.traffic_encoder import TrafficEncoder, TrafficInputs, live_factor


class Summary(NamedTuple):
    """[routes, ...]: all that the route head reads."""

    sums: Sums
    pair: Pair
    origin: End
    destination: End
    clock: Tensor  # the state at the departure
    live: LiveSums | None


class Live(NamedTuple):
    states: Tensor  # [nodes × snapshots, LIVE_WIDTH]
    row: Tensor  # [steps]: that of each step's node, at its drive's snapshot
    responses: Tensor  # [segments, LIVE_WIDTH]


class Steps(NamedTuple):
    """[steps]"""

    usual_s: Tensor  # the turn and the segment
    turn_s: Tensor  # the turn alone
    live_s: Tensor  # `usual_s` in the live traffic; the same tensor if there is none
    state: Tensor | None  # [steps, LIVE_WIDTH]: the live state, faded


class Gnn(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.roads = RoadEncoder(shape)
        self.clock = Clock(shape)
        self.head = RouteHead(shape)
        self.traffic = TrafficEncoder(shape)
        self.live_head = LiveHead(shape)

    def live_states(self, inputs: TrafficInputs) -> Tensor:
        """[nodes, snapshots, LIVE_WIDTH]"""
        pooled = inputs.moments.new_zeros(len(inputs.moments), len(self.shape.attribute_values), dtype=torch.int64)
        return self.traffic(inputs, self.clock(inputs.moments, pooled).state)

    def steps(self, roads: EncodedRoads, batch: Batch, live: Live | None = None) -> tuple[Steps, Clocks]:
        clocks = self.clock(batch.moments, batch.attributes)
        segment_s, turn_s = step_seconds(roads, clocks, batch)
        usual_s = segment_s + turn_s
        if live is None:
            return Steps(usual_s, turn_s, usual_s, None), clocks
        state = live.states.index_select(0, live.row) * self.traffic.fading(clocks, batch.ahead, batch.clock)
        factor = live_factor(state, live.responses.index_select(0, batch.segment))
        return Steps(usual_s, turn_s, usual_s * factor, state), clocks

    def summarise(self, roads: EncodedRoads, batch: Batch, live: Live | None = None) -> Summary:
        steps, clocks = self.steps(roads, batch, live)

        def weighted(table: Tensor, weights: Tensor) -> Tensor:
            weights = weights.to(table.dtype)
            return functional.embedding_bag(batch.segment, table, batch.first, mode="sum", per_sample_weights=weights)

        facts, state = weighted(roads.facts, batch.fraction), weighted(roads.state, steps.usual_s)
        first, last = batch.segment[batch.first], batch.segment[batch.last]
        origin_km, destination_km = batch.ends.split(2, -1)
        return Summary(
            Sums(batch.add_up(steps.usual_s), batch.add_up(steps.turn_s), facts, state),
            Pair(ends_seconds(roads, batch), destination_km - origin_km, batch.planned, batch.snap_m),
            End(roads.state.index_select(0, first), origin_km),
            End(roads.state.index_select(0, last), destination_km),
            clocks.state.index_select(0, batch.clock[batch.first]),
            None
            if steps.state is None
            else LiveSums(batch.add_up(steps.live_s), batch.add_up(steps.state * steps.usual_s[:, None])),
        )

    def routes(self, summary: Summary) -> Answer:
        sums, pair, origin, destination, clock, live = summary
        towers = self.head.origin(origin, clock) + self.head.destination(destination, clock)
        route = self.head.describe(sums, pair)
        hidden = self.head.hidden(route, sums, towers[:, MEAN_WIDTH:])
        raw = self.head.out(hidden).float()
        if live is not None:
            raw = self.live_head.quantiles(raw, hidden, self.live_head.describe(sums.usual_s, live))
        sum_s = (sums.usual_s if live is None else live.live_s) + pair.seconds
        for_mean = sums._replace(state=self.head.for_mean(sums.state))
        factor = self.mean_factor(route, for_mean, towers[:, :MEAN_WIDTH], live)
        return Answer(sum_s * factor, sum_s, ordered_quantiles(raw))

    def mean_factor(self, route: Tensor, sums: Sums, towers: Tensor, live: LiveSums | None) -> Tensor:
        """A route's mean over its `Answer.sum_s`, from the arguments of `RouteHead.log_mean`."""
        log_mean = self.head.log_mean(route, sums, towers).float()
        if live is not None:
            log_mean = log_mean + self.live_head.log_mean(self.live_head.describe(sums.usual_s, live))
        return log_mean.exp()


def ends_seconds(roads: EncodedRoads, batch: Batch) -> Tensor:
    """[drives]: what starting and finishing each adds, if it is a whole trip."""
    return roads.ends_s[batch.segment[batch.first], 0] + roads.ends_s[batch.segment[batch.last], 1]
