"""The model times segments and turns apart. A road's speed needs them together."""

import numpy as np

from roadeta.core.arrays import Array
from roadeta.inference.trained import TrainedModel


def waits_at_ends(model: TrainedModel, turn_s: Array) -> Array:
    """[segments]: the mean seconds of the turns out of each, weighted by the traffic on the roads that they lead to."""
    network = model.network
    weight = (model.coverage[network.turn_to] + 1.0) * (network.turn_legal & ~network.turn_is_u)
    wait_s, total = (np.bincount(network.turn_from, v, network.segment_count) for v in (weight * turn_s, weight))
    return wait_s / np.maximum(total, 1)
