import numpy as np
import torch

from roadeta.live.inputs import RECENT_SLOTS, WINDOWS
from roadeta.live.series import CHANNELS, RANK_SCALE
from roadeta.model.graph import Graph
from roadeta.training.jams import EDGES, Jams

ROAD = Graph.of(np.arange(9), np.arange(1, 10), 10)


def jam_on(node, windows):
    """A short one, that began long ago and will last."""
    draws = torch.tensor([[0.5, 0.9, 0.9, 0.0, 0.5, 0.5]])
    return Jams.draw(ROAD, torch.ones(9, 2), windows, (torch.arange(10) != node).float()[:, None], draws, 0.01)


def observed(surprise):
    return torch.tensor([1, surprise, np.tanh(surprise / RANK_SCALE)]).float().expand(10, 1, WINDOWS, CHANNELS) * 2


def test_the_queue_weakens_upstream_and_nothing_changes_downstream():
    slowdown = jam_on(6, observed(0)).on_nodes(torch.tensor([[1]]), torch.tensor([[2]])).ravel()
    assert (slowdown[2:7].diff() > 0).all()
    assert not slowdown[7:].any()


def test_a_made_up_jam_reads_as_a_real_one_would():
    jam = jam_on(6, windows := observed(-0.1))
    jam.add_to_windows(windows, torch.tensor(EDGES))
    torch.testing.assert_close(
        windows[6, 0, :RECENT_SLOTS], observed(jam.size[6, 0, 0].item() - 0.1)[6, 0, :RECENT_SLOTS]
    )


def test_no_jam_starts_where_no_vehicle_could_see_it():
    windows = observed(0)
    windows[6] = 0
    assert not jam_on(6, windows).size.any()
