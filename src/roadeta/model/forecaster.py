"""The traffic forecaster: a spatio-temporal GNN. One pass gives every node's state at every horizon of a snapshot.

A temporal convolution reads each node's last hour, graph blocks pass messages up and down the roads as in DCRNN (Li et
al., 2018), and the decoder gates between a filtered reading of the present and the node's history. The filter is a
weighted mean, so a jam worse than any in training passes through it at its full size.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roadeta.core.calendar import BANDS, MOMENT_FEATURES
from roadeta.live.inputs import KNOTS, LONGER_SLOTS, NODE_FEATURES, RECENT_SLOTS, WINDOWS, ForecastInputs
from roadeta.live.series import CHANNELS, REACH_SLOTS
from roadeta.model.graph import Graph
from roadeta.model.layers import READS_EDGES, Processor, State, mlp, zeroed
from roadeta.model.shape import Shape

# A node's state at a horizon. FACTOR is the log of mean over usual time. Where a feed reports, TRUST is 1, MEDIAN is
# the log of median over mean, and BELOW and ABOVE are the logs from the median to p10 and p90. The rest is learned.
FACTOR, MEDIAN, BELOW, ABOVE, TRUST = range(5)
LIVE_WIDTH = 7
HOPS = (1, 2, 4)
CARRIED = 3  # neighbours whose surprise a node can take on: one and two ahead of it, and one behind
KERNEL, FILTERS = 3, 16  # of the temporal convolution, whose stride is its kernel
FILTERED = RECENT_SLOTS + len(LONGER_SLOTS)  # the windows that the present is read from
# A mean is drawn towards zero as if by this much weight: next to none for a feed, and minutes of driving for probes.
FED_PRIOR, PROBE_PRIOR, CITY_PRIOR = 0.05, 2.0, 2.0
CITY_FADE_SLOTS = (4, 18, 200)  # the whole map's surprise also reaches each node directly, in parts that fade so fast
OUTLYING = 0.4  # a node with this surprise over the last hour counts half towards the whole map's
# The global state reads nothing that would name a single day, or it learns each day's traffic by heart: the last six
# hours, and of the clock only the bands, the daily waves and the day off.
CITY_WINDOWS, CLOCK_FEATURES = RECENT_SLOTS + 2, len(BANDS) + 17


class Dropout(NamedTuple):
    """Masks, drawn with the batch so that a step is the same on any number of workers."""

    nodes: Tensor  # [nodes, snapshots, width]
    city: Tensor  # [snapshots, city_features]


def city_features(shape: Shape) -> int:
    return CITY_WINDOWS * shape.groups * CHANNELS + CLOCK_FEATURES


class Forecaster(nn.Module):
    clock: Tensor
    fades: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.has_feed, self.is_temporal = shape.has_feed, shape.temporal == "convolution"
        width, groups = shape.traffic_hidden, shape.groups
        per_window = groups * CHANNELS
        per_slot = per_window + 2 * shape.has_feed
        self.register_buffer("clock", torch.tensor(MOMENT_FEATURES[:, :CLOCK_FEATURES]), persistent=False)
        self.convolve = nn.Linear(KERNEL * per_slot, FILTERS)
        self.encode_series = nn.Linear(RECENT_SLOTS // KERNEL * FILTERS, width, bias=False)
        context = KERNEL * per_slot + (WINDOWS - RECENT_SLOTS) * per_window + len(KNOTS) * (1 + 4 * shape.has_feed)
        self.encode_context = nn.Linear(context + 1, width)
        self.encode_features = nn.Linear(NODE_FEATURES, width, bias=False)
        self.encode_node = nn.Linear(width, width)
        self.encode_edge = nn.Linear(3, width // 2) if shape.layer in READS_EDGES else nn.Identity()
        self.encode_whole = mlp(city_features(shape), width, width)
        self.process = Processor(width, shape.blocks + 1, shape.layer, shape.aggregate, HOPS)
        self.norm = nn.LayerNorm(width)
        self.gains = zeroed(width, FILTERED * groups)
        self.decode = zeroed(width, (LIVE_WIDTH + 1) * len(KNOTS))
        self.carry = None if shape.layer == "none" else zeroed(width, CARRIED * len(KNOTS))
        self.city = zeroed(WINDOWS * groups * (CHANNELS - 1), len(CITY_FADE_SLOTS), bias=False)
        fades = torch.exp(-torch.tensor(KNOTS) / torch.tensor(CITY_FADE_SLOTS)[:, None])
        self.register_buffer("fades", fades, persistent=False)
        # At first, probes are averaged over the last half hour, a feed's newest reading stands, and both fade.
        age = torch.arange(FILTERED).repeat_interleave(groups)
        self.first_gains = nn.Parameter(torch.stack([-1 - 0.25 * age, 3 - 1.5 * age]))
        self.first_gates = nn.Parameter((3.2 - 1.4 * torch.tensor(KNOTS).log()).repeat(2, 1))

    def forward(self, graph: Graph, edges: Tensor, inputs: ForecastInputs, dropout: Dropout | None = None) -> Tensor:
        """[nodes, snapshots, KNOTS, LIVE_WIDTH]"""
        if not self.is_temporal:
            inputs = _without_order(inputs)
        fed = inputs.features[:, None, :1]
        city = _describe(_pool(inputs.windows), CITY_PRIOR)
        nodes = self._encode(inputs, fed)
        whole = torch.cat([city[:, :CITY_WINDOWS].flatten(1), self.clock[inputs.moments]], -1)
        if dropout:
            nodes, whole = nodes * dropout.nodes, whole * dropout.city
        start = State(nodes, self.encode_edge(edges)[:, None], self.encode_whole(whole))
        hidden = self.norm(self.process(graph, start, edges[:, :2]).nodes)

        gate, correction, follows, skew, below, above, *learned = self.decode(hidden).chunk(LIVE_WIDTH + 1, -1)
        correction = correction + (1 + follows) * (self.city(city[..., 1:].flatten(1)) @ self.fades)
        gate = torch.sigmoid(gate + torch.lerp(self.first_gates[0], self.first_gates[1], fed))
        present = self._filter(hidden, inputs, fed)
        usual = inputs.usual[..., RECENT_SLOTS:]
        # What lasts on a feed's road is its speed. Probes are too few to know that, so what lasts is their surprise.
        lasting = present + fed * (inputs.usual[..., :1] - usual)
        history = (inputs.profile[..., 0] - usual) * (inputs.profile[..., -1] > 0)
        centre, skew = torch.lerp(history, lasting, gate) + correction / 4, fed * skew / 4
        if self.carry:  # a feed's road reports its own queue, and only blurs that with its neighbours'
            shares = ((1 - fed) * self.carry(hidden)).unflatten(-1, (CARRIED, -1)) / 4
            centre = centre + (shares * _neighbours(graph, edges, present)).sum(-2)
        spreads = [fed * torch.exp(side.clamp(max=4) - 2.3) for side in (below, above)]
        return torch.stack([centre + skew, -skew, *spreads, fed.expand_as(skew), *(part / 4 for part in learned)], -1)

    def _encode(self, inputs: ForecastInputs, fed: Tensor) -> Tensor:
        """[nodes, snapshots, width]: each node on its own."""
        prior = (PROBE_PRIOR + (FED_PRIOR - PROBE_PRIOR) * fed)[..., None]
        windows = _describe(inputs.windows, prior).flatten(-2)
        series, now, ahead = windows[:, :, :RECENT_SLOTS], inputs.usual[..., :1], inputs.usual[..., RECENT_SLOTS:]
        context = [windows[:, :, RECENT_SLOTS:].flatten(2), 2 * now - 1.5, 4 * (ahead - now)]
        if self.has_feed:
            weight, surprise, _ = inputs.windows[:, :, :RECENT_SLOTS, 0].unbind(-1)
            seen = (weight > 0) * fed
            speed = torch.exp(-surprise / weight.clamp(min=1e-6) - inputs.usual[..., :RECENT_SLOTS])
            change = functional.pad(speed.diff(dim=-1) * seen[..., 1:], (0, 1))
            series = torch.cat([series, torch.stack([(4 * speed - 2.5) * seen, _squash(20 * change) * seen], -1)], -1)
            share = inputs.profile[..., -1:]
            speeds = (4 * torch.exp(-inputs.profile[..., :-1]) - 2.5) * (share > 0)
            context += [speeds.flatten(2), (share[..., 0] - 1) * fed]
        patches = series.reshape(*series.shape[:2], RECENT_SLOTS // KERNEL, -1)
        hidden = self.encode_series(functional.silu(self.convolve(patches)).flatten(2))
        hidden = hidden + self.encode_context(torch.cat([patches[:, :, 0], *context], -1))
        return hidden + self.encode_node(functional.silu(hidden + self.encode_features(inputs.features)[:, None]))

    def _filter(self, hidden: Tensor, inputs: ForecastInputs, fed: Tensor) -> Tensor:
        """[nodes, snapshots, 1]: the surprise now, as a mean of the windows with learned gains.

        It is drawn towards zero by a heavy-tailed prior, which gives way to strong evidence.
        """
        weight, surprise, _ = inputs.windows[:, :, :FILTERED].unbind(-1)
        drift = fed * (inputs.usual[..., :RECENT_SLOTS] - inputs.usual[..., :1])
        surprise = surprise + weight * functional.pad(drift, (0, FILTERED - RECENT_SLOTS))[..., None]
        gains = (
            (2 * self.gains(hidden) + torch.lerp(self.first_gains[0], self.first_gains[1], fed)).clamp(-20, 10).exp()
        )
        evidence, weight = ((gains * values.flatten(2)).sum(-1, True) for values in (surprise, weight))
        return evidence / (weight + 1 / (1 + evidence**2))


def knot_shares(ahead: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
    """For horizons in slots: the knot before each, and how far it is to the next."""
    ahead = ahead.clamp(knots[0], knots[-1])
    knot = (torch.searchsorted(knots, ahead, right=True) - 1).clamp(max=len(knots) - 2)
    return knot, (ahead - knots[knot]) / (knots[knot + 1] - knots[knot])


def fade_out(states: Tensor) -> Tensor:
    """States as routes use them: nothing is left at the last knot, so that the usual times take over smoothly."""
    assert KNOTS[-1] == REACH_SLOTS
    return functional.pad(states[..., :-1, :], (0, 0, 0, 1))


def _neighbours(graph: Graph, edges: Tensor, present: Tensor) -> Tensor:
    """[nodes, snapshots, CARRIED, 1]. They enter linearly, so the queue behind a jam grows with the jam.

    A queue behind a road can confirm that it is slow, but cannot make it so: it may be waiting for another turn.
    """
    ahead = graph.reversed.propagate(present, edges[:, 1])
    behind = torch.minimum(graph.propagate(present, edges[:, 0]), present.relu())
    return torch.stack([ahead, graph.reversed.propagate(ahead, edges[:, 1]), behind], -2)


def _pool(windows: Tensor) -> Tensor:
    """The whole map's windows, in units of thirty nodes. A local jam counts for little, and a snowstorm in full."""
    weight, surprise, _ = windows[:, :, :RECENT_SLOTS].sum((2, 3)).unbind(-1)
    ordinary = 1 / (1 + (surprise / (weight + PROBE_PRIOR) / OUTLYING) ** 2)
    return (windows * ordinary[..., None, None, None]).sum(0) / 30


def _describe(windows: Tensor, prior: Tensor | float) -> Tensor:
    """Sums [..., groups, CHANNELS] as features: how much was seen, and means that shrink when little was."""
    weight, surprise, rank = windows.unbind(-1)
    share = 1 / (weight + prior)
    return torch.stack([torch.log1p(weight) / 2, _squash(5 * surprise * share), 2 * rank * share], -1)


def _squash(values: Tensor) -> Tensor:
    """Linear near zero, and like a root far from it."""
    return values * (1 + values.abs()).rsqrt()


def _without_order(inputs: ForecastInputs) -> ForecastInputs:
    """The newest slot, and the rest of the hour as one mean: what the temporal layer is measured against."""
    windows = inputs.windows.clone()
    windows[:, :, 1:RECENT_SLOTS] = windows[:, :, 1:RECENT_SLOTS].mean(2, keepdim=True)
    return inputs._replace(windows=windows)
