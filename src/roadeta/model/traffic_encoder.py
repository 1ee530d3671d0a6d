"""The traffic encoder: recent windows in, a live state per watched node out. One pass serves a whole snapshot."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from roadeta.model.decoder import CLOCK_WIDTH, Clocks
from roadeta.model.graph import Graph
from roadeta.model.layers import Processor, State, mlp, zeroed
from roadeta.model.shape import LIVE_WIDTH, Shape
from roadeta.traffic.evidence import CHANNELS, REACH_SLOTS, WINDOWS

WINDOW_FEATURES = WINDOWS * CHANNELS
MOST_LIVE_LOG = 3.0


class TrafficInputs(NamedTuple):
    graph: Graph
    edges: Tensor  # [edges, 2]
    roads: Tensor  # [nodes, hidden]: the road state of each
    windows: Tensor  # [nodes, snapshots, WINDOWS, CHANNELS]
    moments: Tensor  # [snapshots, features]


class TrafficEncoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.hidden
        self.road = nn.Linear(width, width, bias=False)
        self.recent = nn.Linear(WINDOW_FEATURES, width)
        self.encode_node = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.encode_edge = nn.Linear(2, width // 2)
        self.encode_whole = mlp(WINDOW_FEATURES + CLOCK_WIDTH, width, width)
        self.process = Processor(width, shape.blocks, shape.layer, shape.aggregate)
        self.decode = zeroed(width, LIVE_WIDTH)
        self.direct = zeroed(WINDOW_FEATURES, LIVE_WIDTH, bias=False)
        # Each part of the live state fades at its own rate: at first, in from 15 minutes to half a day.
        self.log_fade_slots = nn.Parameter(torch.linspace(1, 5, LIVE_WIDTH))
        self.gate = zeroed(CLOCK_WIDTH, LIVE_WIDTH)
        self.response = zeroed(width, LIVE_WIDTH)

    def forward(self, inputs: TrafficInputs, clock: Tensor) -> Tensor:
        """[nodes, snapshots, LIVE_WIDTH], given the clock's state at each snapshot."""
        recent = describe(inputs.windows)
        nodes = self.encode_node(self.recent(recent) + self.road(inputs.roads)[:, None])
        whole = self.encode_whole(torch.cat([describe(inputs.windows.sum(0) / 30), clock], -1))
        state = self.process(inputs.graph, State(nodes, self.encode_edge(inputs.edges)[:, None], whole))
        return (self.decode(state.nodes) + self.direct(recent)) / 8

    def fading(self, clocks: Clocks, ahead: Tensor, clock: Tensor) -> Tensor:
        """[steps, LIVE_WIDTH]: how much of a live state is left by each step's time; none from REACH_SLOTS on."""
        slots = torch.arange(REACH_SLOTS + 1, device=ahead.device)[:, None]
        left = torch.exp(-slots / self.log_fade_slots.exp()) * (1 - (slots / REACH_SLOTS) ** 2)
        return left.index_select(0, ahead) * (1 + self.gate(clocks.state)).index_select(0, clock)

    def responses(self, state: Tensor) -> Tensor:
        """[segments, LIVE_WIDTH]: how each segment responds to each part of its node's live state."""
        return 0.5 + self.response(state) / 2


def live_factor(state: Tensor, response: Tensor) -> Tensor:
    """Live over usual time, from a faded live state."""
    return (state * response).sum(-1).clamp(-MOST_LIVE_LOG, MOST_LIVE_LOG).exp()


def describe(windows: Tensor) -> Tensor:
    """Sums [..., WINDOWS, CHANNELS] as features: how much was seen, and means that shrink when little was."""
    weight, *sums = windows.unflatten(-1, (2, 3)).unbind(-1)
    share = 1 / (weight + 0.5)
    return torch.stack([torch.log1p(weight) / 3, 4 * sums[0] * share, 1.5 * sums[1] * share], -1).flatten(-3)
