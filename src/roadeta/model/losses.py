"""Losses, one value per drive."""

from functools import cache

import torch
from torch import Tensor

from roadeta.model.route_head import SCORES, Answer

# The median is the ETA, so it counts most. The outermost quantiles have small losses, which need more weight.
QUANTILE_WEIGHTS = (1.0, 1.0, 0.5, 2.0, 0.5, 1.0, 1.0)
# Variance over mean of a drive's duration, roughly. It puts the losses on one scale.
DISPERSION_S = 25.0


def sum_loss(predicted_s: Tensor, duration_s: Tensor) -> Tensor:
    """Poisson deviance, whose gradient is capped for a drive that took many times too long.

    A span between fixes has a set duration and a random length. Squared and Huber losses then pull every road towards
    one speed; this one is at rest only where predicted and observed seconds add up to the same.
    """
    predicted_s = predicted_s + 0.1
    observed_s = torch.minimum(duration_s, 4 * predicted_s.detach() + 180)
    return (predicted_s - observed_s + observed_s * torch.log((observed_s + 1e-6) / predicted_s)) / DISPERSION_S


def pinball(miss: Tensor, level: Tensor | float) -> Tensor:
    """`miss` is the truth less its quantile at `level`."""
    return miss * level + (-miss).relu()


def quantile_loss(answer: Answer, duration_s: Tensor, typical_s: Tensor) -> Tensor:
    """Pinball loss over the usual spread of a drive of `typical_s`, so that long drives do not drown the rest."""
    levels, weights = _levels_and_weights(duration_s.device)
    miss = duration_s[:, None] - answer.sum_s[:, None] * answer.log_quantiles.exp()
    return (pinball(miss, levels) * weights).sum(-1) / (DISPERSION_S * (typical_s + 10)).sqrt()


@cache
def _levels_and_weights(device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.special.ndtr(torch.tensor(SCORES)).to(device), torch.tensor(QUANTILE_WEIGHTS).to(device) / 2
