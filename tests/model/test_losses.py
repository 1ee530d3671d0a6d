import pytest
import torch

from roadeta.model.losses import quantile_loss, sum_loss
from roadeta.model.route_head import SCORES, Answer, median_and_gaps, ordered_quantiles

DURATION_S = 300 * torch.exp(0.3 * torch.special.ndtri(torch.linspace(0.0001, 0.9999, 5000)))


def test_the_loss_on_sums_is_at_rest_at_the_mean():
    predicted_s = DURATION_S.mean().requires_grad_()
    (at_mean,) = torch.autograd.grad(sum_loss(predicted_s, DURATION_S).mean(), predicted_s)
    (at_median,) = torch.autograd.grad(sum_loss(predicted_s - 14, DURATION_S).mean(), predicted_s)
    assert abs(at_mean) < -at_median / 50


def test_a_meter_left_on_pulls_no_harder_for_being_left_on_longer():
    predicted_s = torch.tensor([100.0, 100.0], requires_grad=True)
    sum_loss(predicted_s, torch.tensor([1000.0, 50_000])).sum().backward()
    assert predicted_s.grad[0] == predicted_s.grad[1] < 0


@pytest.mark.parametrize("shift", [-0.05, 0.05])
@pytest.mark.parametrize("column", range(len(SCORES)))
def test_the_quantile_loss_is_least_at_the_true_quantiles(column, shift):
    def loss(log_quantiles):
        sum_s = torch.full_like(DURATION_S, 300)
        return quantile_loss(Answer(sum_s, sum_s, log_quantiles[None]), DURATION_S, sum_s).mean()

    true = 0.3 * torch.tensor(SCORES)
    assert loss(true) < loss(true + shift * torch.eye(len(SCORES))[column])


def test_quantiles_never_cross():
    raw = 10 * torch.randn(1000, len(SCORES), generator=torch.Generator().manual_seed(0))
    assert (ordered_quantiles(*median_and_gaps(raw)).diff() >= 0).all()
