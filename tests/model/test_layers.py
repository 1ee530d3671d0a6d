import numpy as np
import pytest
import torch
from torch.nn import functional

from roadeta.model.graph import Graph
from roadeta.model.layers import HEADS, Attention, Convolution, MessagePassing, Processor, State

NODES, SNAPSHOTS, WIDTH = 12, 2, 16
LAYERS = [
    *(("message_passing", aggregate) for aggregate in ("sum", "mean", "max")),
    *((layer, "sum") for layer in ("gcn", "attention", "none")),
]


@pytest.fixture(params=range(3))
def case(request):
    """A random graph, in which the last node has no edges, its adjacency matrix [source, target], and a state."""
    torch.manual_seed(request.param)
    joined = functional.pad(torch.rand(NODES - 1, NODES - 1) < 0.2, (0, 1, 0, 1))
    graph = Graph.of(*joined.nonzero().T.numpy(), NODES)
    sizes = (NODES, SNAPSHOTS, WIDTH), (len(graph.source), SNAPSHOTS, WIDTH // 2), (SNAPSHOTS, WIDTH)
    return graph, joined, State(*map(torch.randn, sizes))


def dense(graph, edges):
    table = edges.new_zeros(NODES, NODES, *edges.shape[1:])
    table[graph.source, graph.target] = edges
    return table


@pytest.mark.parametrize("aggregate", ["sum", "mean", "max"])
def test_message_passing_follows_the_dense_formula(case, aggregate):
    (graph, joined, state), layer = case, MessagePassing(WIDTH, aggregate)
    ends = layer.source(state.nodes)[:, None] + layer.target(state.nodes)[None]
    messages = functional.silu(ends + layer.whole(state.whole) + layer.edge(dense(graph, state.edges)))
    joined = joined[..., None, None]

    def heard(axis):
        if aggregate == "max":
            return torch.where(joined.any(axis), messages.masked_fill(~joined, -torch.inf).amax(axis), 0)
        return (messages * joined).sum(axis) / (joined.sum(axis).clamp(min=1) if aggregate == "mean" else 1)

    expected = [heard(0), heard(1)], state.edges + messages[graph.source, graph.target]
    torch.testing.assert_close(layer(graph, state), expected)


def test_convolution_follows_the_dense_formula(case):
    (graph, joined, state), layer = case, Convolution(WIDTH)
    scaled = joined / (joined.sum(1, keepdim=True) * joined.sum(0, keepdim=True)).clamp(min=1).sqrt()
    ways = zip((scaled, scaled.T), layer.values, strict=True)
    expected = [torch.einsum("st,skf->tkf", way, values(state.nodes)) for way, values in ways]
    torch.testing.assert_close(layer(graph, state)[0], expected)


def test_attention_follows_the_dense_formula(case):
    (graph, joined, state), layer = case, Attention(WIDTH)
    edges, expected = dense(graph, state.edges).unflatten(-1, (HEADS, -1)), []
    for way, shift, project in zip((joined, joined.T), (edges, edges.transpose(0, 1)), layer.project, strict=True):
        query, key, value = (part.unflatten(-1, (HEADS, -1)) for part in project(state.nodes).chunk(3, -1))
        scores = torch.einsum("tkhf,stkhf->stkh", query, key[:, None] + shift) / key.shape[-1] ** 0.5
        weights = scores.masked_fill(~way[..., None, None], -torch.inf).softmax(0).nan_to_num()
        expected.append(torch.einsum("stkh,skhf->tkhf", weights, value).flatten(-2))
    torch.testing.assert_close(layer(graph, state)[0], expected)


@pytest.mark.parametrize(
    ("aggregate", "into_c", "out_of_a"), [("sum", 185 + 196, 161 + 185), ("mean", 190.5, 173), ("max", 196, 185)]
)
def test_message_passing_on_a_graph_worked_by_hand(aggregate, into_c, out_of_a):
    """Edges a→b, a→c and b→c. A message is source + 2 × target + edge + 100 × global; SiLU leaves such sizes alone.

    With a, b, c = 10, 20, 30, edges 11, 15, 16 and a global state of 1, the messages are 161, 185 and 196.
    """
    layer = MessagePassing(2, aggregate).requires_grad_(False)
    for linear, gain in ((layer.source, 1), (layer.target, 2), (layer.whole, 100)):
        linear.weight[:] = torch.tensor([gain, 0])
    layer.edge.weight[:], layer.edge.bias[:] = 1, 0
    nodes, edges = torch.tensor([[10.0, 7], [20, 7], [30, 7]]), torch.tensor([[11.0], [15], [16]])
    graph = Graph.of(np.array([0, 0, 1]), np.array([1, 2, 2]), 3)
    heard, updated = layer(graph, State(nodes[:, None], edges[:, None], torch.ones(1, 2)))
    assert torch.cat(heard, -1)[:, 0].tolist() == [[0, out_of_a], [161, 196], [into_c, 0]]
    assert updated.ravel().tolist() == [11 + 161, 15 + 185, 16 + 196]


@pytest.mark.parametrize(("layer", "aggregate"), LAYERS)
def test_renumbering_nodes_and_edges_renumbers_the_result(case, layer, aggregate):
    (graph, _, state), processor = case, Processor(WIDTH, 2, layer, aggregate)
    nodes, edges = torch.randperm(NODES), torch.randperm(len(graph.source))
    renumbered = Graph.of(*(nodes.argsort()[end[edges]].numpy() for end in (graph.source, graph.target)), NODES)

    def shuffled(state):
        return State(state.nodes[nodes], state.edges[edges], state.whole)

    torch.testing.assert_close(processor(renumbered, shuffled(state)), shuffled(processor(graph, state)))


@pytest.mark.parametrize(("layer", "aggregate"), LAYERS)
def test_torch_indexing_gives_the_values_and_gradients_of_dgl_kernels(case, layer, aggregate):
    (graph, _, state), processor = case, Processor(WIDTH, 2, layer, aggregate, hops=(1, 3))
    shares = torch.rand(len(graph.source), 2)

    def results(graph):
        inputs = State(*(part.clone().requires_grad_() for part in state))
        outputs = processor(graph, inputs, shares)
        loss = sum(part.sin().sum() for part in outputs)
        return outputs, torch.autograd.grad(loss, [*inputs, *processor.parameters()], materialize_grads=True)

    fallback = Graph(graph.source, graph.target, graph.in_degree, graph.out_degree, graph.pooled, kernels=False)
    torch.testing.assert_close(results(fallback), results(graph), rtol=1e-4, atol=1e-4)
    assert "_dgl" not in vars(fallback)
    assert "_dgl" in vars(graph) or layer == "none"


@pytest.mark.parametrize(("layer", "aggregate"), LAYERS)
def test_a_sampled_neighbourhood_gives_its_seeds_their_states_in_the_whole_graph(layer, aggregate):
    torch.manual_seed(0)
    ring, seeds = np.arange(60), np.array([20, 41])
    graph = Graph.of(np.r_[ring, ring], np.r_[(ring + 1) % 60, (ring + 2) % 60], 60, pooled=np.array([0]))
    state = State(torch.randn(60, 1, WIDTH), torch.randn(120, 1, WIDTH // 2), torch.randn(1, WIDTH))
    processor, (part, nodes, edges) = Processor(WIDTH, 2, layer, aggregate), graph.around(seeds, 2)
    assert len(nodes) == 27
    sampled = processor(part, State(state.nodes[nodes], state.edges[edges], state.whole))
    torch.testing.assert_close(sampled.nodes[np.isin(nodes, seeds)], processor(graph, state).nodes[seeds])


@pytest.mark.parametrize(("layer", "aggregate"), LAYERS)
def test_a_graph_without_edges_is_processed(layer, aggregate):
    graph = Graph.of(np.zeros(0, int), np.zeros(0, int), 3)
    state = State(torch.ones(3, 1, WIDTH), torch.ones(0, 1, WIDTH // 2), torch.ones(1, WIDTH))
    assert Processor(WIDTH, 2, layer, aggregate, (1, 2))(graph, state, torch.ones(0, 2)).nodes.isfinite().all()


def test_one_block_hears_from_as_many_hops_away_as_it_is_given_both_ways():
    torch.manual_seed(0)
    road = Graph.of(np.arange(14), np.arange(1, 15), 15, pooled=np.array([7]))
    state = State(torch.randn(15, 1, WIDTH, requires_grad=True), torch.randn(14, 1, WIDTH // 2), torch.randn(1, WIDTH))
    Processor(WIDTH, 1, "gcn", "sum", (1, 2, 4))(road, state, torch.ones(14, 2)).nodes[7].sum().backward()
    assert (state.nodes.grad.abs().sum((1, 2)).nonzero().ravel() - 7).tolist() == [-4, -2, -1, 0, 1, 2, 4]
