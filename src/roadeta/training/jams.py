"""Data augmentation: made-up jams, added to a batch's inputs and labels alike.

Weeks of logs may hold no real jam, and a model that has seen none takes the first for noise. A jam here slows one way
of a road that vehicles have just been seen on, and its queue then spreads against the traffic.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from roadeta.live.inputs import LONGER_SLOTS, RECENT_SLOTS
from roadeta.live.series import CHANNELS, RANK_SCALE
from roadeta.model.graph import Graph

JAMS_PER_NODE = 0.003  # in a snapshot
MOST_FED_JAMS = 5  # in a batch. A feed's clean labels need fewer, and more would blur the real ones
LOG_SLOWDOWN = (0.6, 2.9)  # about twice to eighteen times as slow
OLDEST_SLOTS, MEAN_LEFT_SLOTS = 30, 18
RINGS = 4  # the jam, and then its queue, node by node
SLOWEST_RING_SLOTS, WEAKEST_RING = 3.0, 0.4
# Jams start on nodes in proportion to their weight in these slots. Thin data gets fewer, or it would be mostly jams.
SEEN_SLOTS, MOST_SEEN, THIN_SEEN = 3, 4.0, 0.2
DRAWS = 6  # random numbers for each snapshot
EDGES = (*range(RECENT_SLOTS), *LONGER_SLOTS[:3])  # of the windows that a jam can reach back to


class Jams(NamedTuple):
    size: Tensor  # [nodes, snapshots, RINGS]: the log of the slowdown
    start: Tensor  # [snapshots, RINGS]: in slots after the snapshot
    stop: Tensor

    @classmethod
    def draw(
        cls, graph: Graph, shares: Tensor, windows: Tensor, for_nodes: Tensor, draws: Tensor, rate: float
    ) -> "Jams":
        """`for_nodes` [nodes, snapshots] and `draws` [snapshots, DRAWS] are uniform. `rate` is jams per node."""
        slowdown, age, left, length, ring_slots, fading = draws.unbind(-1)
        seen = windows[:, :, :SEEN_SLOTS, ::CHANNELS].sum((2, 3)).clamp(max=MOST_SEEN)
        mean = seen.mean(0)
        chosen = for_nodes * mean < rate * seen * (mean / THIN_SEEN).clamp(max=1) ** 2
        jam = chosen * (LOG_SLOWDOWN[0] + (LOG_SLOWDOWN[1] - LOG_SLOWDOWN[0]) * slowdown)
        straight_on = (shares.amin(1) > 0.5).float()
        for longer in (0.4, 0.7):
            jam = torch.maximum(jam, graph.propagate(jam, straight_on) * (length > longer))
        rings, total = [jam], jam
        for _ in range(RINGS - 1):
            queue = graph.reversed.propagate(rings[-1], shares[:, 1]) * (WEAKEST_RING + (1 - WEAKEST_RING) * fading)
            rings.append((queue - total).relu())
            total = total + rings[-1]
        delay = torch.arange(RINGS, device=draws.device) * (SLOWEST_RING_SLOTS * ring_slots[:, None])
        start, stop = -1 - OLDEST_SLOTS * age**2, 1 - MEAN_LEFT_SLOTS * torch.log1p(-left)
        return cls(torch.stack(rings, -1), start[:, None] + delay, stop[:, None].expand_as(delay))

    def during(self, since: Tensor, until: Tensor) -> Tensor:
        """[snapshots, periods, RINGS]: the share of each period [snapshots or 1, periods] that each ring lasts for."""
        overlap = torch.minimum(self.stop[:, None], until[..., None]) - torch.maximum(
            self.start[:, None], since[..., None]
        )
        return overlap.relu() / (until - since)[..., None]

    def on_nodes(self, since: Tensor, until: Tensor) -> Tensor:
        """[nodes, snapshots, periods]: the mean log slowdown."""
        return torch.einsum("nbr,bpr->nbp", self.size, self.during(since, until))

    def on_points(self, node: Tensor, ahead: Tensor) -> Tensor:
        """The log slowdown at these nodes in these slots, all three [snapshots, points]."""
        size = self.size[node, torch.arange(len(node), device=node.device)[:, None]]
        return (size * self.during(ahead, ahead + 1)).sum(-1)

    def add_to_windows(self, windows: Tensor, edges: Tensor) -> None:
        """`windows` are [nodes, snapshots, windows, channels], and `edges` are EDGES on their device."""
        slowdown = self.on_nodes(-edges[None, 1:], -edges[None, :-1])[..., None]
        weight, surprise, rank = windows[:, :, : len(edges) - 1].unflatten(-1, (-1, CHANNELS)).unbind(-1)
        surprise += weight * slowdown
        more = torch.tanh(slowdown / RANK_SCALE)  # by the rule for the tanh of a sum
        rank.copy_((rank + weight * more) / (1 + more * (rank / (weight + 1e-6)).clamp(min=-0.999)))
