"""The four parts, assembled."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.batch import Batch
from roadeta.model.decoder import Clock, Clocks, step_seconds
from roadeta.model.road_encoder import RoadEncoder, Roads
from roadeta.model.route_head import Answer, Ends, LiveHead, LiveSums, RouteHead, Sums
from roadeta.model.shape import Shape
from roadeta.model.traffic_encoder import TrafficEncoder, TrafficInputs, live_factor


class Tables(NamedTuple):
    """Everything that the decoder and the heads look up per segment."""

    roads: Roads
    along: Tensor
    origin: Tensor
    destination: Tensor
    response: Tensor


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

    def tables(self, roads: Roads) -> Tables:
        along, origin, destination = self.head.of_roads(roads.state)
        return Tables(roads, along, origin, destination, self.traffic.responses(roads.state))

    def live_states(self, inputs: TrafficInputs) -> Tensor:
        """[nodes, snapshots, LIVE_WIDTH]"""
        pooled = inputs.moments.new_zeros(len(inputs.moments), len(self.shape.attribute_values), dtype=torch.int64)
        return self.traffic(inputs, self.clock(inputs.moments, pooled).state)

    def steps(self, tables: Tables, batch: Batch, live: Tensor | None = None) -> tuple[Steps, Clocks]:
        """`live` [steps, LIVE_WIDTH] is the state of each step's node at its drive's snapshot."""
        clocks = self.clock(batch.moments, batch.attributes)
        segment_s, turn_s = step_seconds(tables.roads, clocks, batch)
        usual_s = segment_s + turn_s
        if live is None:
            return Steps(usual_s, turn_s, usual_s, None), clocks
        state = live * self.traffic.fading(clocks, batch.ahead, batch.clock)
        factor = live_factor(state, tables.response.index_select(0, batch.segment))
        return Steps(usual_s, turn_s, usual_s * factor, state), clocks

    def routes(self, tables: Tables, batch: Batch, live: Tensor | None = None) -> Answer:
        steps, clocks = self.steps(tables, batch, live)

        def weighted(table: Tensor, weights: Tensor) -> Tensor:
            weights = weights.to(table.dtype)
            return functional.embedding_bag(batch.segment, table, batch.first, mode="sum", per_sample_weights=weights)

        facts, along = weighted(tables.roads.facts, batch.fraction), weighted(tables.along, steps.usual_s)
        sums = Sums(batch.add_up(steps.usual_s), batch.add_up(steps.turn_s), facts, along)
        origin = tables.origin.index_select(0, batch.segment[batch.first])
        destination = tables.destination.index_select(0, batch.segment[batch.last])
        ends = Ends(origin, destination, batch.ends, batch.planned, batch.snap_m)
        clock = clocks.state.index_select(0, batch.clock[batch.first])
        if steps.state is None:
            return self.answer(sums, ends, clock)
        state = batch.add_up(steps.state * steps.usual_s[:, None])
        return self.answer(sums, ends, clock, LiveSums(batch.add_up(steps.live_s), state))

    def answer(self, sums: Sums, ends: Ends, clock: Tensor, live: LiveSums | None = None) -> Answer:
        hidden = self.head(sums, ends, clock)
        raw = self.head.out(hidden).float()
        if live is None:
            return Answer.of(sums.usual_s, raw)
        return Answer.of(live.live_s, raw + self.live_head(hidden, sums.usual_s, live))
