"""The route head: what a sum of segment times misses, as a mean and as ordered quantiles.

It reads only the two ends, the clock, and sums over the steps, so a matrix can add those up along shortest-path trees.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.layers import zeroed
from roadeta.model.shape import ALONG_WIDTH, CLOCK_WIDTH, END_WIDTH, LIVE_WIDTH, Shape

# The quantiles that the head gives, as normal scores: 1%, 10%, 25%, 50%, 75%, 90% and 99%.
SCORES = (-2.3263, -1.2816, -0.6745, 0.0, 0.6745, 1.2816, 2.3263)
MEDIAN = len(SCORES) // 2
WAVES = 16
ROUTE_FEATURES = 10
LIVE_HIDDEN = 32


class Sums(NamedTuple):
    """[routes, ...]: each is added up over a route's steps."""

    usual_s: Tensor  # turns included
    turn_s: Tensor
    facts: Tensor  # each segment's, times the fraction driven
    along: Tensor  # each segment's, times the step's usual seconds


class LiveSums(NamedTuple):
    live_s: Tensor
    state: Tensor  # [routes, LIVE_WIDTH]: the faded live state, times the step's usual seconds


class Ends(NamedTuple):
    origin: Tensor  # [routes, END_WIDTH]: what the first segment says
    destination: Tensor
    km: Tensor  # [routes, 4]
    planned: Tensor
    snap_m: Tensor


class RouteHead(nn.Module):
    waves: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        width = shape.head_hidden
        self.road = nn.Linear(shape.hidden, ALONG_WIDTH + 2 * END_WIDTH)
        # Plane waves in all directions, from the size of the city to that of a district.
        angle = 2.39996 * torch.arange(WAVES)
        frequency = torch.logspace(-0.3, 0.8, WAVES) / shape.spread_km
        self.register_buffer("waves", torch.stack([angle.cos(), angle.sin()]) * frequency)
        inputs = ROUTE_FEATURES + ALONG_WIDTH + 2 * END_WIDTH + CLOCK_WIDTH + 4 * WAVES
        self.first = nn.Linear(inputs, width)
        self.second = nn.Linear(width, width)
        self.out = zeroed(width, 1 + len(SCORES))

    def of_roads(self, state: Tensor) -> list[Tensor]:
        """What each segment says when a route passes along it, starts on it and ends on it."""
        return [part.contiguous() for part in (self.road(state) / 2).split([ALONG_WIDTH, END_WIDTH, END_WIDTH], -1)]

    def forward(self, sums: Sums, ends: Ends, clock: Tensor) -> Tensor:
        """[routes, head_hidden], for `out` and for the `LiveHead`."""
        length_m, free_flow_s, signals, segments = sums.facts.unbind(-1)
        usual_s, metres = sums.usual_s + 1, length_m + 10
        east, north = (1000 * (ends.km[:, 2:] - ends.km[:, :2]) / metres[:, None]).clamp(-1, 1).unbind(-1)
        route = [
            2 * torch.log(length_m.clamp(*self.shape.length_m) / 2000 + 0.005),
            3 * torch.log(usual_s * 7 / metres).clamp(-2, 2),
            2 * torch.log(usual_s / (free_flow_s + 1)).clamp(-1, 2) - 1,
            8 * torch.hypot(east, north) - 6,
            east,
            north,
            4 * sums.turn_s / usual_s - 1,
            torch.log1p(1000 * (signals + segments) / metres) - 2.5,
            2 * ends.planned.clamp(*self.shape.planned) - 1,
            torch.log1p(ends.snap_m.clamp(max=200)) / 2 - 1,
        ]
        phase = (ends.km.view(-1, 2, 2) @ self.waves).flatten(1)
        place = torch.cat([phase.sin(), phase.cos()], -1) / 4
        parts = [torch.stack(route, -1), 2 * sums.along / usual_s[:, None], ends.origin, ends.destination, clock, place]
        hidden = functional.silu(self.first(torch.cat(parts, -1)))
        return hidden + functional.silu(self.second(hidden))


class LiveHead(nn.Module):
    """What live traffic changes in the route head's answer: exactly nothing if there is none."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.route = nn.Linear(shape.head_hidden, LIVE_HIDDEN)
        self.live = nn.Linear(1 + LIVE_WIDTH, LIVE_HIDDEN, bias=False)
        self.out = zeroed(LIVE_HIDDEN, 1 + len(SCORES), bias=False)

    def forward(self, hidden: Tensor, usual_s: Tensor, sums: LiveSums) -> Tensor:
        change = torch.cat(
            [torch.log((sums.live_s + 1) / (usual_s + 1))[:, None], sums.state / (usual_s[:, None] + 1)], -1
        )
        route = self.route(hidden)
        return self.out(functional.silu(route + self.live(8 * change)) - functional.silu(route))


class Answer(NamedTuple):
    """A route's mean is `sum_s × exp(log_mean)`, and likewise its quantiles."""

    sum_s: Tensor  # [routes]
    log_mean: Tensor
    log_quantiles: Tensor  # [routes, len(SCORES)], ascending

    @classmethod
    def of(cls, sum_s: Tensor, raw: Tensor) -> "Answer":
        """From the heads' output: the mean, the median, and the gaps between neighbouring quantiles."""
        centre, gaps = raw[:, :2] / 4, functional.softplus(raw[:, 2:]) / 4
        below, above = gaps[:, :MEDIAN].cumsum(-1).flip(-1), gaps[:, MEDIAN:].cumsum(-1)
        around = torch.cat([-below, torch.zeros_like(below[:, :1]), above], -1)
        return cls(sum_s, centre.sum(-1), centre[:, 1:] + around)
