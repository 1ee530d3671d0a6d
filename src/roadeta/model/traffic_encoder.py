"""The traffic encoder: recent windows in, a live state per watched node out. One pass serves a whole snapshot."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.live.series import CHANNELS, REACH_SLOTS, WINDOWS
from roadeta.model.decoder import CLOCK_WIDTH, Clocks
from roadeta.model.graph import Graph
from roadeta.model.layers import Processor, State, mlp, zeroed
from roadeta.model.shape import LIVE_WIDTH, Shape

WINDOW_FEATURES = WINDOWS * CHANNELS
MOST_LIVE_LOG = 3.0
LEARNED = LIVE_WIDTH - 1
# Weeks of logs may hold no real jam to learn from. So a large delay that many vehicles attest to in the last half hour
# is believed, and fades within the hour, unless training teaches the learned parts to offset it.
JAM_WINDOW, JAM_DOUBT, JAM_FROM, JAM_GAIN, JAM_SLOTS = 2, 4.0, 0.25, 1.4, 10.0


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
        self.decode = zeroed(width, LEARNED)
        self.direct = zeroed(WINDOW_FEATURES, LEARNED, bias=False)
        # Each part of the live state fades at its own rate: at first, in from 15 minutes to half a day.
        self.log_fade_slots = nn.Parameter(torch.linspace(1, 5, LEARNED))
        self.gate = zeroed(CLOCK_WIDTH, LEARNED)
        self.response = zeroed(width, LEARNED)

    def forward(self, inputs: TrafficInputs, clock: Tensor) -> Tensor:
        """[nodes, snapshots, LIVE_WIDTH], given the clock's state at each snapshot."""
        recent = describe(inputs.windows)
        nodes = self.encode_node(self.recent(recent) + self.road(inputs.roads)[:, None])
        whole = self.encode_whole(torch.cat([describe(inputs.windows.sum(0) / 30), clock], -1))
        state = self.process(inputs.graph, State(nodes, self.encode_edge(inputs.edges)[:, None], whole))
        weight, surprise = inputs.windows[..., JAM_WINDOW, :2].split(1, -1)
        jam = JAM_GAIN * functional.relu(surprise / (weight + JAM_DOUBT) - JAM_FROM)
        return torch.cat([(self.decode(state.nodes) + self.direct(recent)) / 5, jam], -1)

    def fading(self, clocks: Clocks, ahead: Tensor, clock: Tensor) -> Tensor:
        """[steps, LIVE_WIDTH]: how much of a live state is left by each step's time; none from REACH_SLOTS on."""
        slots = torch.arange(REACH_SLOTS + 1, device=ahead.device)[:, None]
        left = torch.exp(-slots / functional.pad(self.log_fade_slots.exp(), (0, 1), value=JAM_SLOTS)) * (
            1 - (slots / REACH_SLOTS) ** 2
        )
        return left.index_select(0, ahead) * (1 + functional.pad(self.gate(clocks.state), (0, 1))).index_select(
            0, clock
        )

    def responses(self, state: Tensor) -> Tensor:
        """[segments, LIVE_WIDTH]: how each segment responds to each part of its node's live state."""
        return functional.pad(0.5 + self.response(state) / 2, (0, 1), value=1)


def live_factor(state: Tensor, response: Tensor) -> Tensor:
    """Live over usual time, from a faded live state."""
    return (state * response).sum(-1).clamp(-MOST_LIVE_LOG, MOST_LIVE_LOG).exp()


def describe(windows: Tensor) -> Tensor:
    """Sums [..., WINDOWS, CHANNELS] as features: how much was seen, and means that shrink when little was."""
    weight, *sums = windows.unflatten(-1, (2, 3)).unbind(-1)
    share = 1 / (weight + 2)
    return torch.stack([torch.log1p(weight) / 3, 6 * sums[0] * share, 3 * sums[1] * share], -1).flatten(-3)
