"""What a traffic forecast changes in the route head's answer: exactly nothing where the forecast's state is zero."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.forecaster import ABOVE, BELOW, LIVE_WIDTH, MEDIAN, TRUST
from roadeta.model.layers import zeroed
from roadeta.model.route_head import SCORES, median_and_gaps, ordered_quantiles
from roadeta.model.shape import Shape

HIDDEN = 32
MOST_STATE = 0.3  # the head reads no more of a state, so in a jam worse than any in training the roads' times speak
# The gaps between neighbouring quantiles, outwards, as shares of that from the median to p10 or p90. Tails are heavy.
GAP_SHARES = (0.47, 0.53, 1.5)


class LiveHead(nn.Module):
    """`state` is [routes, LIVE_WIDTH]: the mean of the forecast's along each route."""

    gap_shares: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("gap_shares", torch.tensor(GAP_SHARES), persistent=False)
        self.mean_out = zeroed(LIVE_WIDTH, 1, bias=False)
        self.heed = zeroed(shape.head_hidden // 2, 1)
        self.route = nn.Linear(shape.head_hidden // 2, HIDDEN)
        self.live = nn.Linear(LIVE_WIDTH, HIDDEN, bias=False)
        self.direct = zeroed(LIVE_WIDTH, len(SCORES), bias=False)
        self.out = zeroed(HIDDEN, len(SCORES), bias=False)

    def log_mean(self, state: Tensor) -> Tensor:
        return self.mean_out(_bounded(state))[:, 0] / 4

    def log_quantiles(self, raw: Tensor, hidden: Tensor, state: Tensor) -> Tensor:
        """On a feed's roads, their own forecast quantiles take the place of the route head's. Both are then moved."""
        median, gaps = median_and_gaps(raw)
        own = state * torch.sigmoid(self.heed(hidden) + 5)
        left = 1 - own[:, TRUST, None]
        gaps = left * gaps + torch.cat([own[:, side, None] * self.gap_shares for side in (BELOW, ABOVE)], -1)
        route, state = self.route(hidden), 4 * _bounded(state)
        moves = self.out(functional.silu(route + self.live(state)) - functional.silu(route)) + self.direct(state) / 2
        median = left * median + own[:, MEDIAN, None] + gaps.mean(-1, keepdim=True) * moves[:, :1]
        return ordered_quantiles(median, gaps * moves[:, 1:].clamp(-3, 3).exp())


def _bounded(state: Tensor) -> Tensor:
    return MOST_STATE * torch.tanh(state / MOST_STATE)
