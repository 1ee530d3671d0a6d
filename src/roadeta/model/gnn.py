"""The parts of the network, assembled."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.batch import Batch
from roadeta.model.decoder import Clock, step_seconds
from roadeta.model.features import SEGMENTS
from roadeta.model.forecaster import Forecaster
from roadeta.model.live_head import LiveHead
from roadeta.model.road_encoder import EncodedRoads, RoadEncoder
from roadeta.model.route_head import (
    MEAN_WIDTH,
    Answer,
    End,
    HeadOutput,
    Pair,
    RouteHead,
    Sums,
    median_and_gaps,
    ordered_quantiles,
)
from roadeta.model.shape import Shape


class Summary(NamedTuple):
    """[routes, ...]: all that the heads read."""

    sums: Sums
    pair: Pair
    origin: End
    destination: End
    clock: Tensor  # the state at the departure
    driving_s: Tensor  # `sums.usual_s`, in this season and this traffic
    live: Tensor | None  # the forecast's state, averaged over those seconds


class Gnn(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.roads = RoadEncoder(shape)
        self.clock = Clock(shape)
        self.head = RouteHead(shape)
        self.traffic = Forecaster(shape)
        self.live_head = LiveHead(shape)

    def usual_seconds(self, roads: EncodedRoads, batch: Batch) -> Tensor:
        """[drives]: the sum of each one's steps, and of its ends if it is a whole trip."""
        segment_s, turn_s = step_seconds(roads, self.clock(batch.moments, batch.attributes), batch)
        return batch.add_up(segment_s + turn_s) + batch.whole * _ends_seconds(roads, batch)

    def summarise(self, roads: EncodedRoads, batch: Batch) -> Summary:
        """With gradients, and without live traffic. `inference.route_clock` makes the same sums for scoring."""
        clocks = self.clock(batch.moments, batch.attributes)
        segment_s, turn_s = step_seconds(roads, clocks, batch)
        step_s = segment_s + turn_s

        def weighted(table: Tensor, weights: Tensor) -> Tensor:
            weights = weights.to(table.dtype)
            return functional.embedding_bag(batch.segment, table, batch.first, mode="sum", per_sample_weights=weights)

        usual_s = batch.add_up(step_s)
        first, last = batch.segment[batch.first], batch.segment[batch.last]
        origin_km, destination_km = batch.ends.split(2, -1)
        return Summary(
            Sums(usual_s, batch.add_up(turn_s), weighted(roads.facts, batch.fraction), weighted(roads.state, step_s)),
            Pair(_ends_seconds(roads, batch), destination_km - origin_km, batch.planned, batch.snap_m, batch.under_way),
            End(roads.state.index_select(0, first), origin_km),
            End(roads.state.index_select(0, last), destination_km),
            clocks.state.index_select(0, batch.clock[batch.first]),
            usual_s,
            None,
        )

    def routes(self, summary: Summary) -> Answer:
        return self.answer(self.read(summary), summary.driving_s + self.head.ends_seconds(summary.pair), summary.live)

    def read(self, summary: Summary) -> HeadOutput:
        head, sums, pair = self.head, summary.sums, summary.pair
        start = head.start(summary.origin, pair.planned, summary.clock) * (1 - head.under_way(pair))[:, None]
        towers = start + head.destination(summary.destination, summary.clock)
        route = head.describe(sums, pair)
        hidden = head.hidden(route, sums, towers[:, MEAN_WIDTH:])
        log_mean = head.log_mean(route, sums._replace(state=head.for_mean(sums.state)), towers[:, :MEAN_WIDTH])
        return HeadOutput(log_mean, hidden, head.out(hidden), sums.facts[:, SEGMENTS].clamp(min=1).log())

    def answer(self, output: HeadOutput, sum_s: Tensor, live: Tensor | None) -> Answer:
        if live is None:
            log_quantiles = ordered_quantiles(*median_and_gaps(output.raw))
        else:
            log_quantiles = self.live_head.log_quantiles(output, live)
        return Answer(self.mean_s(output.log_mean, sum_s, live), sum_s, log_quantiles)

    def mean_s(self, log_mean: Tensor, sum_s: Tensor, live: Tensor | None) -> Tensor:
        return sum_s * torch.exp(log_mean if live is None else self.live_head.log_mean(log_mean, live))


def _ends_seconds(roads: EncodedRoads, batch: Batch) -> Tensor:
    """[drives]: what starting and finishing each adds, if it is a whole trip."""
    return (
        roads.ends_s[batch.segment[batch.first], 0] * (1 - batch.under_way) + roads.ends_s[batch.segment[batch.last], 1]
    )
