"""Gives the baselines of a format 1 model the present layout."""

from collections.abc import Mapping

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import BANDS
from roadeta.roads.network import Network


def migrate_baselines(arrays: Mapping[str, Array], network: Network) -> dict[str, Array]:
    """Format 1 had one time for each segment, which included its turns and the ends of trips."""
    if not arrays:
        return {}
    contexts = len(BANDS) + 1
    return {
        **arrays,
        "segment_s": np.tile(arrays["segment_s"], (contexts, 1)),
        "turn_s": np.zeros((contexts, network.turn_count + 1), np.float32),
        "ends_s": np.zeros((2, network.segment_count), np.float32),
        # Trips under way are taken for planned ones.
        **{name: arrays[name].reshape(-1, 2, 4)[:, [0, 1, 1]].transpose(1, 0, 2) for name in ("ratios", "live_ratios")},
    }
