"""What training minimises."""

from torch import Tensor, nn

from roadeta.model.gnn import Gnn
from roadeta.model.losses import mean_loss, quantile_loss, sum_loss
from roadeta.model.road_encoder import RoadInputs
from roadeta.training.batches import Part, Sample

MEAN_WEIGHT = 0.2


class Objective(nn.Module):
    def __init__(self, gnn: Gnn) -> None:
        super().__init__()
        self.gnn = gnn

    def forward(self, sample: Sample) -> dict[str, Tensor]:
        """The loss in named parts. Over the workers that share a batch, each adds up to the whole batch's."""
        gnn, spans, trips = self.gnn, sample.spans, sample.trips
        tables = gnn.tables(gnn.roads(sample.roads) if isinstance(sample.roads, RoadInputs) else sample.roads)
        states = None if sample.traffic is None else gnn.live_states(sample.traffic).flatten(0, 1)

        def live(part: Part) -> Tensor | None:
            return None if states is None or part.live_row is None else states.index_select(0, part.live_row)

        sum_s = spans.batch.add_up(gnn.steps(tables, spans.batch, live(spans))[0].live_s)
        answer = gnn.routes(tables, trips.batch, live(trips))
        return {
            "spans": (spans.weight * sum_loss(sum_s, spans.batch.duration_s)).sum(),
            "quantiles": (trips.weight * quantile_loss(answer, trips.batch.duration_s, trips.typical_s)).sum(),
            "mean": MEAN_WEIGHT * (trips.weight * mean_loss(answer, trips.batch.duration_s)).sum(),
        }
