"""Encoded roads as they serve: where the data does not speak, the map does."""

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array
from roadeta.history.fit import guess_turn_s
from roadeta.model.road_encoder import EncodedRoads
from roadeta.roads.network import ROAD_CLASSES, Network

START, FINISH, SMOOTH_START = range(3)  # columns of `ends_s`. The last is for planned routes
KNOWN_PASSES = 3  # a road driven this often is known, and so are those around it
AROUND_M = (1500.0, 3000.0)  # in full up to the first distance, and not at all from the second
# An unknown street keeps the pace of the fleet's own streets, and an open road takes a tenth longer than at its limit.
STREET_KMH, OPEN_ROAD_KMH, OPEN_ROAD_FACTOR = 50.0, 80.0, 1.1
SMOOTHING_ROUNDS = 12  # a few blocks' worth


def timetabled(network: Network) -> Array:
    """bool [segments]: ferries whose duration the map gives."""
    return (network.road_class == ROAD_CLASSES.index("ferry")) & network.has_limit


def how_well_known(network: Network, passes: Array) -> Array:
    """float32 [segments], 0 to 1: how far what was learned holds for each."""
    from scipy.spatial import KDTree

    middle = np.column_stack(network.project(*network.locate(np.arange(network.segment_count), 0.5)))
    away_m, _ = KDTree(middle[passes >= KNOWN_PASSES]).query(middle, distance_upper_bound=AROUND_M[1])
    known = np.maximum(np.interp(away_m, AROUND_M, (1, 0)), np.minimum(passes / KNOWN_PASSES, 1))
    return (known * ~timetabled(network)).astype(np.float32)


def served(roads: EncodedRoads, network: Network, known: Array, mean_mix: Tensor) -> EncodedRoads:
    """Unknown roads lose the town's daily patterns. `mean_mix` is the clock's, over the whole week."""
    by_map = np.maximum(np.interp(network.speed_kmh, (STREET_KMH, OPEN_ROAD_KMH), (0, 1)), timetabled(network))
    map_s = network.free_flow_s * np.where(timetabled(network), 1, OPEN_ROAD_FACTOR)
    segment, segment_s = _flatten(roads.segment, mean_mix, map_s, by_map, known)
    onto = network.turn_to
    turn, _ = _flatten(roads.turn, mean_mix, guess_turn_s(network), by_map[onto], known[onto])
    return roads._replace(
        segment=segment,
        turn=turn,
        ends_s=torch.column_stack([roads.ends_s, _smoothed(roads.ends_s[:, START], network)]),
        facts=torch.column_stack([roads.facts, segment_s * torch.from_numpy(1 - known)]),
        floor_s=roads.floor_s * torch.from_numpy(known),
    )


def _flatten(patterns: Tensor, mix: Tensor, map_s: Array, by_map: Array, known: Array) -> tuple[Tensor, Tensor]:
    """The patterns, moved towards one time for the whole week; and that time."""
    map_log_s, share, kept = (torch.from_numpy(values).float() for values in (np.log(map_s), by_map, known))
    level = torch.lerp(patterns @ mix[: patterns.shape[1]], map_log_s, share)
    patterns = patterns * kept[:, None]
    patterns[:, 0] += (1 - kept) * level
    return patterns, level.exp()


def _smoothed(values: Tensor, network: Network) -> Tensor:
    """Averaged over the roads at each junction, again and again, so that it changes little from one to the next."""
    ends, smooth = np.stack([network.tail, network.head]), values.numpy()
    roads = np.bincount(ends.ravel())
    for _ in range(SMOOTHING_ROUNDS):
        smooth = (np.bincount(ends.ravel(), np.tile(smooth, 2)) / roads)[ends].mean(0)
    return torch.from_numpy(smooth).float()
