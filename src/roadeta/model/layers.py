"""Graph Network blocks (Battaglia et al., 2018), and the ways in which nodes can exchange messages within one.

Unlike in the paper, the global state is updated first, and messages flow both ways along an edge: a road depends on
the queue ahead of it as much as on the traffic behind. Values are [nodes or edges, snapshots, features].
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.model.graph import Graph

HEADS = 4
READS_EDGES = ("message_passing", "attention")  # the layers that heed an edge's state


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def zeroed(inputs: int, outputs: int, *, bias: bool = True) -> nn.Linear:
    """A layer that starts out saying nothing, so that training starts from the simpler model beneath it."""
    layer = nn.Linear(inputs, outputs, bias)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class State(NamedTuple):
    nodes: Tensor  # [nodes, snapshots, width]
    edges: Tensor  # [edges, snapshots or 1, width / 2]
    whole: Tensor  # [snapshots, width]: the global state


class MessagePassing(nn.Module):
    """A learned message from each edge, its two ends and the global state. It also updates the edge."""

    def __init__(self, width: int, aggregate: str) -> None:
        super().__init__()
        self.aggregate = aggregate
        self.edge = nn.Linear(width // 2, width // 2)
        self.source, self.target, self.whole = (nn.Linear(width, width // 2, bias=False) for _ in range(3))

    def forward(self, graph: Graph, state: State) -> tuple[list[Tensor], Tensor]:
        ends = graph.add_ends(self.source(state.nodes), self.target(state.nodes) + self.whole(state.whole))
        messages = functional.silu(ends + self.edge(state.edges))
        heard = [way.reduce(messages, self.aggregate) for way in (graph, graph.reversed)]
        return heard, state.edges + messages


class Convolution(nn.Module):
    """Kipf and Welling's: neighbours' values, divided by the square roots of both ends' degrees."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.values = nn.ModuleList(nn.Linear(width, width // 2, bias=False) for _ in range(2))

    def forward(self, graph: Graph, state: State) -> tuple[list[Tensor], Tensor]:
        scale = (graph.out_degree[graph.source] * graph.in_degree[graph.target]).rsqrt()
        ways = zip((graph, graph.reversed), self.values, strict=True)
        heard = [way.propagate(values(state.nodes), scale) for way, values in ways]
        return heard, state.edges


class Attention(nn.Module):
    """Neighbours' values, weighted by a softmax of the node's query against their keys, each shifted by its edge."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.ModuleList(nn.Linear(width, 3 * width // 2) for _ in range(2))

    def forward(self, graph: Graph, state: State) -> tuple[list[Tensor], Tensor]:
        heard = []
        for way, project in zip((graph, graph.reversed), self.project, strict=True):
            query, key, value = project(state.nodes).chunk(3, -1)
            products = way.reversed.from_sources(query) * (way.from_sources(key) + state.edges)
            products = products.unflatten(-1, (HEADS, -1))
            weights = way.softmax(products.sum(-1, keepdim=True) / products.shape[-1] ** 0.5)
            heard.append(way.reduce((weights * way.from_sources(value).unflatten(-1, (HEADS, -1))).flatten(-2)))
        return heard, state.edges


class Isolation(nn.Module):
    """No messages: what the other layers are measured against."""

    def forward(self, graph: Graph, state: State) -> tuple[list[Tensor], Tensor]:
        return [torch.zeros_like(state.nodes)], state.edges


class Block(nn.Module):
    """A global, an edge and a node update, each added to what was there.

    What a node hears from its neighbours is also carried on with the traffic, as in a diffusion convolution, and it
    reads what comes from each number of `hops` apart.
    """

    def __init__(self, width: int, layer: str, aggregate: str, hops: Sequence[int]) -> None:
        super().__init__()
        self.hops = hops if layer != "none" else (1,)
        self.norm = nn.LayerNorm(width)
        self.update_whole = mlp(2 * width, width, width)
        match layer:
            case "message_passing":
                self.exchange: nn.Module = MessagePassing(width, aggregate)
            case "gcn":
                self.exchange = Convolution(width)
            case "attention":
                self.exchange = Attention(width)
            case _:
                self.exchange = Isolation()
        self.own = nn.Linear(width, width)
        self.heard, self.whole = (nn.Linear(count * width, width, bias=False) for count in (len(self.hops), 1))
        self.update_node = nn.Linear(width, width)

    def forward(self, graph: Graph, state: State, shares: Tensor | None) -> State:
        nodes = self.norm(state.nodes)
        whole = state.whole + self.update_whole(
            torch.cat([state.whole, nodes.index_select(0, graph.pooled).mean(0)], -1)
        )
        heard, edges = self.exchange(graph, State(nodes, state.edges, whole))
        further = [*heard]
        for hop in range(2, self.hops[-1] + 1):
            assert shares is not None
            heard = [way.propagate(*pair) for way, *pair in zip((graph, graph.reversed), heard, shares.T, strict=True)]
            further += heard if hop in self.hops else []
        mixed = self.own(nodes) + self.heard(torch.cat(further, -1)) + self.whole(whole)
        change = self.update_node(functional.silu(mixed))
        return State(state.nodes + change, edges, whole)


class Processor(nn.ModuleList):
    """Blocks, one after another."""

    def __init__(self, width: int, blocks: int, layer: str, aggregate: str, hops: Sequence[int] = (1,)) -> None:
        super().__init__(Block(width, layer, aggregate, hops) for _ in range(blocks))

    def forward(self, graph: Graph, state: State, shares: Tensor | None = None) -> State:
        """`shares` [edges, 2] are of the flow into each edge's target and out of its source. One hop needs none."""
        for block in self:
            state = block(graph, state, shares)
        return state
