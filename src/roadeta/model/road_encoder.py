"""The road encoder: encode, process and decode, over segments and turns. It does not depend on time."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.core.calendar import BANDS
from roadeta.model.graph import Graph
from roadeta.model.layers import Processor, State, mlp, zeroed
from roadeta.model.shape import EMBEDDING, SEGMENT_RANK, TURN_RANK, Shape


class RoadInputs(NamedTuple):
    graph: Graph  # segments are its nodes, and turns its edges
    segments: Tensor  # [segments, features]
    turns: Tensor  # [turns, features]
    segment_log_s: Tensor  # [segments, 1 + bands]: history's estimate, which the encoder corrects
    turn_log_s: Tensor  # [turns, 1 + bands]
    ends_s: Tensor  # [segments, 2]: what it adds to a trip to start on each, and to finish on it
    embedding: Tensor  # int64 [segments]: the row of each, or 0 for none
    facts: Tensor  # [segments, facts]
    floor_s: Tensor  # [segments]


class EncodedRoads(NamedTuple):
    """Encoded roads. The dot product of a row of `segment` or `turn` with the clock's `mix` is log seconds."""

    state: Tensor  # [segments, hidden]
    segment: Tensor  # [segments, 1 + SEGMENT_RANK]
    turn: Tensor  # [turns, 1 + TURN_RANK]
    ends_s: Tensor
    embedding: Tensor
    facts: Tensor
    floor_s: Tensor

    def take(self, segments: Tensor, turns: Tensor) -> "EncodedRoads":
        return EncodedRoads(*(values[turns if name == "turn" else segments] for name, values in self._asdict().items()))


class RoadEncoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.hidden
        self.embedding = nn.Embedding(1 + shape.embedded, EMBEDDING, padding_idx=0)
        nn.init.zeros_(self.embedding.weight)
        self.encode_segment = mlp(shape.segment_features + EMBEDDING, width, width)
        self.encode_turn = nn.Linear(shape.turn_features, width // 2)
        self.process = Processor(width, shape.blocks, shape.layer, shape.aggregate)
        self.norm = nn.LayerNorm(width)
        self.decode_segment = _decoder(width, SEGMENT_RANK)
        self.decode_ends = zeroed(width, 2)
        self.leaving, self.entering = (nn.Linear(width, width // 2, bias=False) for _ in range(2))
        self.decode_turn = _decoder(width // 2, TURN_RANK)

    def forward(self, inputs: RoadInputs) -> EncodedRoads:
        nodes = self.encode_segment(torch.cat([inputs.segments, self.embedding(inputs.embedding)], -1))
        start = State(nodes[:, None], self.encode_turn(inputs.turns)[:, None], nodes.new_zeros(1, nodes.shape[-1]))
        nodes, edges, _ = self.process(inputs.graph, start)
        state = self.norm(nodes[:, 0])
        turns = functional.silu(edges[:, 0] + inputs.graph.add_ends(self.leaving(state), self.entering(state)))
        return EncodedRoads(
            state,
            self.decode_segment(state) / 4 + functional.pad(inputs.segment_log_s, (0, SEGMENT_RANK - len(BANDS))),
            self.decode_turn(turns) / 2 + functional.pad(inputs.turn_log_s, (0, TURN_RANK - len(BANDS))),
            inputs.ends_s * (self.decode_ends(state) / 4).exp(),
            inputs.embedding,
            inputs.facts,
            inputs.floor_s,
        )


def _decoder(width: int, rank: int) -> nn.Linear:
    """At first it leaves history's estimate as it is, and has every road follow one further daily pattern."""
    layer = nn.Linear(width, 1 + rank)
    with torch.no_grad():
        layer.weight[: 1 + len(BANDS)] = 0
        layer.bias.zero_()
        layer.bias[1 + len(BANDS)] = 2
    return layer
