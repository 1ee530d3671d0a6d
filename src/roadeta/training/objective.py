"""What training minimises."""

import torch
from torch import Tensor, nn

from roadeta.model.forecaster import ABOVE, BELOW, FACTOR, MEDIAN, TRUST, fade_out
from roadeta.model.gnn import Gnn
from roadeta.model.losses import pinball, quantile_loss, sum_loss
from roadeta.model.road_encoder import RoadInputs
from roadeta.model.route_head import Answer
from roadeta.training.job import Summarised
from roadeta.training.road_batches import RoadSample
from roadeta.training.traffic_batches import NodeLabels, TrafficSample

# Of each part, against the routes' quantiles. Routes are few, and soon learned by heart if they count for more.
MEAN_WEIGHT, DRIVING_WEIGHT, FEED_WEIGHT = 0.2, 50.0, 300.0
FED_MEAN_SHARE, OUTER_SHARE = 0.06, 0.5  # a feed's median counts for more than its mean, or than its p10 and p90

Sample = RoadSample | TrafficSample | Summarised


class Objective(nn.Module):
    def __init__(self, gnn: Gnn) -> None:
        super().__init__()
        self.gnn = gnn

    def forward(self, sample: Sample) -> dict[str, Tensor]:
        """The loss in named parts. Over the workers that share a batch, each adds up to the whole batch's."""
        if isinstance(sample, RoadSample):
            return self._road_losses(sample)
        if isinstance(sample, TrafficSample):
            return self._traffic_losses(sample)
        return _route_losses(self.gnn.routes(sample.summary), sample.duration_s, sample.typical_s, sample.weight)

    def _road_losses(self, sample: RoadSample) -> dict[str, Tensor]:
        gnn, spans, trips = self.gnn, sample.spans, sample.trips
        roads = gnn.roads(sample.roads) if isinstance(sample.roads, RoadInputs) else sample.roads
        answer = gnn.routes(gnn.summarise(roads, trips.batch))
        return {
            "spans": (spans.weight * sum_loss(gnn.usual_seconds(roads, spans.batch), spans.batch.duration_s)).sum(),
            **_route_losses(answer, trips.batch.duration_s, trips.typical_s, trips.weight),
        }

    def _traffic_losses(self, sample: TrafficSample) -> dict[str, Tensor]:
        states, routes = self.gnn.traffic(sample.graph, sample.edges, sample.inputs, sample.dropout), sample.routes
        rows = fade_out(states).flatten(0, 2)
        before, after = (rows.index_select(0, sample.row.ravel() + i).unflatten(0, sample.row.shape) for i in (0, 1))
        points = torch.lerp(before, after, sample.share[..., None])
        factor = points[..., FACTOR].exp()
        live = (points * factor[..., None]).sum(1) / factor.sum(1, keepdim=True)
        answer = self.gnn.answer(routes.output, routes.driving_s * factor.mean(1) + routes.ends_s, live)
        return {
            **_node_losses(states, sample.labels, has_feed=self.gnn.shape.has_feed),
            **_route_losses(answer, routes.duration_s, routes.typical_s, sample.weight),
        }


def _node_losses(states: Tensor, labels: NodeLabels, *, has_feed: bool) -> dict[str, Tensor]:
    states = states[..., : TRUST + 1 if has_feed else FACTOR + 1]
    state = torch.lerp(states[:, :, :-1], states[:, :, 1:], labels.share[..., None]).unbind(-1)
    log_mean, weight, losses = state[FACTOR], labels.driving_weight, {}
    if has_feed:
        median, fed = state[FACTOR] + state[MEDIAN], state[TRUST].detach()
        miss = labels.surprise - median
        outer = pinball(miss + state[BELOW], 0.1) + pinball(miss - state[ABOVE], 0.9)
        losses["feed"] = FEED_WEIGHT * (labels.feed_weight * (pinball(miss, 0.5) + OUTER_SHARE * outer)).sum()
        # Outliers move the mean away from the median, and leave the median where it is.
        log_mean, weight = log_mean - fed * (median - median.detach()), weight * (1 + (FED_MEAN_SHARE - 1) * fed)
    deviance = sum_loss(labels.usual_s * log_mean.exp(), labels.observed_s)
    return losses | {"nodes": DRIVING_WEIGHT * (weight * deviance * (labels.usual_s > 0)).sum()}


def _route_losses(answer: Answer, duration_s: Tensor, typical_s: Tensor, weight: Tensor) -> dict[str, Tensor]:
    return {
        "quantiles": (weight * quantile_loss(answer, duration_s, typical_s)).sum(),
        "mean": MEAN_WEIGHT * (weight * sum_loss(answer.mean_s, duration_s)).sum(),
    }
