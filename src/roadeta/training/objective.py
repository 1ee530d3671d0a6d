"""What training minimises."""

from torch import Tensor, nn

from roadeta.model.gnn import Gnn, Live, ends_seconds
from roadeta.model.losses import quantile_loss, sum_loss
from roadeta.model.road_encoder import RoadInputs
from roadeta.training.batches import Sample, Summarised

MEAN_WEIGHT = 0.2


class Objective(nn.Module):
    def __init__(self, gnn: Gnn) -> None:
        super().__init__()
        self.gnn = gnn

    def forward(self, sample: Sample | Summarised) -> dict[str, Tensor]:
        """The loss in named parts. Over the workers that share a batch, each adds up to the whole batch's."""
        if isinstance(sample, Summarised):
            return self._trip_losses(sample)
        gnn, spans, trips = self.gnn, sample.spans, sample.trips
        roads = gnn.roads(sample.roads) if isinstance(sample.roads, RoadInputs) else sample.roads
        span_live = trip_live = None
        if sample.traffic is not None:
            states, responses = gnn.live_states(sample.traffic).flatten(0, 1), gnn.traffic.responses(roads.state)
            span_live, trip_live = (Live(states, part.live_row, responses) for part in (spans, trips))
        sum_s = spans.batch.add_up(gnn.steps(roads, spans.batch, span_live)[0].live_s)
        sum_s = sum_s + spans.batch.whole * ends_seconds(roads, spans.batch)
        summary = gnn.summarise(roads, trips.batch, trip_live)
        return {
            "spans": (spans.weight * sum_loss(sum_s, spans.batch.duration_s)).sum(),
            **self._trip_losses(Summarised(summary, trips.batch.duration_s, trips.typical_s, trips.weight)),
        }

    def _trip_losses(self, trips: Summarised) -> dict[str, Tensor]:
        answer = self.gnn.routes(trips.summary)
        return {
            "quantiles": (trips.weight * quantile_loss(answer, trips.duration_s, trips.typical_s)).sum(),
            "mean": MEAN_WEIGHT * (trips.weight * sum_loss(answer.mean_s, trips.duration_s)).sum(),
        }
