"""What a traffic forecast changes in the route head's answer: exactly nothing where the forecast's state is zero."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.forecaster import ABOVE, BELOW, LIVE_WIDTH, MEDIAN, TRUST
from roadeta.model.layers import zeroed
from roadeta.model.route_head import SCORES, HeadOutput, median_and_gaps, ordered_quantiles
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
        self.live = nn.Linear(LIVE_WIDTH + 3, HIDDEN, bias=False)
        self.direct = zeroed(LIVE_WIDTH + 3, len(SCORES), bias=False)
        self.out = zeroed(HIDDEN, len(SCORES), bias=False)

    def log_mean(self, own: Tensor, state: Tensor) -> Tensor:
        """In place of the route head's `own`, which has no say on a feed's roads."""
        return (1 - state[:, TRUST]) * own + self.mean_out(_bounded(state))[:, 0] / 4

    def log_quantiles(self, output: HeadOutput, state: Tensor) -> Tensor:
        """On a feed's roads, their own forecast quantiles take the place of the route head's.

        Then they are moved, except on a single such road, which is just what the forecaster was trained on.
        The median of several stays between the sums of their medians and of their means: left free, it overfits.
        """
        median, gaps = median_and_gaps(output.raw)
        length = output.log_segments[:, None]
        single = torch.exp(-2 * length)  # 1 for one segment, and next to 0 from four on
        own = state * (1 - (1 - single) * torch.sigmoid(-self.heed(output.hidden) - 5))
        trust = own[:, TRUST, None]
        gaps = (1 - trust) * gaps + torch.cat([own[:, side, None] * self.gap_shares for side in (BELOW, ABOVE)], -1)
        spreads = torch.log(state[:, BELOW : ABOVE + 1] + 0.01) + 2.5
        route, live = self.route(output.hidden), torch.cat([4 * _bounded(state), trust * length, trust * spreads], -1)
        moves = self.out(functional.silu(route + self.live(live)) - functional.silu(route)) + self.direct(live) / 2
        moves = moves * (1 - trust * single)
        skew = own[:, MEDIAN, None] * (single + (1 - single) * torch.sigmoid(moves[:, :1]))
        median = (1 - trust) * (median + gaps.mean(-1, keepdim=True) * moves[:, :1]) + skew
        return ordered_quantiles(median, gaps * moves[:, 1:].clamp(-3, 3).exp())


def _bounded(state: Tensor) -> Tensor:
    return MOST_STATE * torch.tanh(state / MOST_STATE)
