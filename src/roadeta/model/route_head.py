"""The route head: what a sum of segment times misses, as a mean and as ordered quantiles.

It reads only the two ends, the clock, and sums over the steps, so a matrix can add those up along shortest-path trees.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.decoder import CLOCK_WIDTH
from roadeta.model.layers import mlp, zeroed
from roadeta.model.shape import Shape

# The quantiles that the head gives, as normal scores: 1%, 10%, 25%, 50%, 75%, 90% and 99%.
SCORES = (-2.3263, -1.2816, -0.6745, 0.0, 0.6745, 1.2816, 2.3263)
MEDIAN = len(SCORES) // 2
WAVES, GOLDEN_ANGLE = 24, 2.39996
TOWER_WIDTH = 64
ROUTE_FEATURES = 11
MEAN_WIDTH = 32
PULL_IN_S = 15.0  # what finishing a trip under way adds, before any data


class Sums(NamedTuple):
    """[routes, ...]: each is added up over a route's steps."""

    usual_s: Tensor  # turns included
    turn_s: Tensor
    facts: Tensor  # each segment's, times the fraction driven
    state: Tensor  # each segment's road state, times the step's usual seconds


class End(NamedTuple):
    """[routes, ...]: where each starts, or where each finishes."""

    state: Tensor  # of the segment
    km: Tensor  # [routes, 2]


class Pair(NamedTuple):
    """[routes, ...]: what is known of a route's two ends together."""

    seconds: Tensor  # what starting and finishing there adds
    offset_km: Tensor  # [routes, 2]: from the one to the other
    planned: Tensor
    snap_m: Tensor
    under_way: Tensor  # 0 to 1


class HeadOutput(NamedTuple):
    """[routes, ...]: the route head's word, which live traffic has no part in."""

    log_mean: Tensor
    hidden: Tensor
    raw: Tensor
    log_segments: Tensor


class Tower(nn.Module):
    """What it means to start, or to finish, at a place and time. A matrix needs this once per place."""

    waves: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        # Plane waves in all directions, from the size of the city to that of a few blocks.
        angle = GOLDEN_ANGLE * torch.arange(WAVES)
        frequency = torch.logspace(-0.3, 1.1, WAVES) / shape.spread_km
        self.register_buffer("waves", torch.stack([angle.cos(), angle.sin()]) * frequency)
        self.layers = mlp(shape.hidden + 2 * WAVES + CLOCK_WIDTH, TOWER_WIDTH, MEAN_WIDTH + shape.head_hidden)

    def forward(self, end: End, clock: Tensor) -> Tensor:
        phase = end.km @ self.waves
        return self.layers(torch.cat([end.state * 0.5, phase.sin() * 0.5, phase.cos() * 0.5, clock], -1))


class RouteHead(nn.Module):
    """The mean has a narrow branch of its own, since a matrix needs it alone, a million times over."""

    on_the_road_m = 10.0  # an end nearer than this to the middle of its road is on it, as far as GPS can tell
    # Averages along a route take in this much more road, so that they change smoothly over its last metres.
    padding_s, padding_m = 20.0, 120.0

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.origin, self.destination = Tower(shape), Tower(shape)
        self.mean_first = nn.Linear(ROUTE_FEATURES + shape.hidden, MEAN_WIDTH)
        self.mean_out = zeroed(MEAN_WIDTH, 1)
        self.first = nn.Linear(ROUTE_FEATURES + shape.hidden, shape.head_hidden)
        self.second = nn.Linear(shape.head_hidden, shape.head_hidden // 2)
        self.out = zeroed(shape.head_hidden // 2, len(SCORES))
        self.pull_in = nn.Parameter(torch.zeros(1))

    def ends_seconds(self, pair: Pair) -> Tensor:
        """The last metres of a trip take a while, which no factor on their few seconds could express."""
        return pair.seconds + self.under_way(pair) * self.pull_in_s

    @property
    def pull_in_s(self) -> Tensor:
        return PULL_IN_S * torch.exp(3 * self.pull_in)

    def under_way(self, pair: Pair) -> Tensor:
        return pair.under_way.clamp(*self.shape.under_way)

    def start(self, origin: End, planned: Tensor, clock: Tensor) -> Tensor:
        """The origin's tower. For a planned route it reads only the position, so that it cannot jump along a street."""
        return self.origin(
            origin._replace(state=origin.state * (1 - planned.clamp(*self.shape.planned))[:, None]), clock
        )

    def for_mean(self, state: Tensor) -> Tensor:
        """[..., MEAN_WIDTH]: `Sums.state` as the mean reads it. This is linear, so a matrix does it before summing."""
        return functional.linear(state, self.mean_first.weight[:, ROUTE_FEATURES:])

    def log_mean(self, route: Tensor, sums: Sums, towers: Tensor) -> Tensor:
        """`sums.state` has been through `for_mean`. `towers` is the two towers' sum, cut to MEAN_WIDTH."""
        hidden = functional.linear(route, self.mean_first.weight[:, :ROUTE_FEATURES], self.mean_first.bias)
        hidden = hidden.add_(towers).addcmul_(sums.state, (sums.usual_s[:, None] + self.padding_s).reciprocal()).relu_()
        return (hidden @ self.mean_out.weight[0] + self.mean_out.bias) / 4

    def hidden(self, route: Tensor, sums: Sums, towers: Tensor) -> Tensor:
        """What `out`, and the `LiveHead`, read the quantiles from."""
        inputs = torch.cat([route, sums.state / (sums.usual_s[:, None] + self.padding_s)], -1)
        return functional.silu(self.second(functional.silu(self.first(inputs) + towers)))

    def describe(self, sums: Sums, pair: Pair) -> Tensor:
        """[routes, ROUTE_FEATURES], each roughly within ±2."""
        length_m, free_flow_s, signals, segments = sums.facts.unbind(-1)[:4]
        usual_s, metres = sums.usual_s + self.padding_s, length_m + self.padding_m
        east, north = (pair.offset_km.T * (1000 / metres)).clamp(-1, 1)
        route = [
            2 * torch.log((length_m.clamp(*self.shape.length_m) + self.padding_m) / 2000),
            3 * torch.log(usual_s * 7 / metres).clamp(-2, 2),
            2 * torch.log(usual_s / (free_flow_s + self.padding_s)).clamp(-1, 2) - 1,
            8 * torch.hypot(east, north) - 6,
            east,
            north,
            4 * sums.turn_s / usual_s - 1,
            torch.log1p(1000 * (signals + segments) / metres) - 2.5,
            2 * pair.planned.clamp(*self.shape.planned) - 1,
            torch.log1p(pair.snap_m.clamp(self.on_the_road_m, 200)) / 2 - 1,
            2 * self.under_way(pair),
        ]
        return torch.stack(route).T


def median_and_gaps(raw: Tensor) -> tuple[Tensor, Tensor]:
    """From the head's output: the log median, and the gaps between neighbouring quantiles, down from it and then up."""
    return raw[:, :1] / 4, functional.softplus(raw[:, 1:]) / 4


def ordered_quantiles(median: Tensor, gaps: Tensor) -> Tensor:
    below, above = gaps[:, :MEDIAN].cumsum(-1).flip(-1), gaps[:, MEDIAN:].cumsum(-1)
    return torch.cat([median - below, median, median + above], -1)


class Answer(NamedTuple):
    """[routes, ...]"""

    mean_s: Tensor
    sum_s: Tensor  # of the steps and the ends, before the route head
    log_quantiles: Tensor  # [routes, len(SCORES)]: of each quantile over `sum_s`, ascending
