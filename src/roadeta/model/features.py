"""What the map says about each segment and turn, as the road encoder's inputs."""

import numpy as np

from roadeta.core.arrays import Array
from roadeta.roads.network import ROAD_CLASSES, Network
from roadeta.roads.timed_paths import to_km

# Columns of `segment_facts`. A trained model has one more: the seconds that it takes from the map, for want of data.
METRES, SEGMENTS, MAP_SECONDS = 0, 3, 4


def segment_features(network: Network, centre: tuple[float, float], spread_km: float) -> Array:
    """float32 [segments, features], each roughly within ±2."""
    position = to_km(*network.locate(np.arange(network.segment_count), 0.5), centre) / spread_km
    first, last = network.shape_ptr[:-1], network.shape_ptr[1:] - 1
    bearing = np.arctan2(network.shape_x[last] - network.shape_x[first], network.shape_y[last] - network.shape_y[first])
    columns: list[Array] = [
        np.eye(len(ROAD_CLASSES), dtype=np.float32)[network.road_class],
        np.log(network.length_m / 100 + 0.03) / 1.5,
        np.log(network.speed_kmh / 40),
        network.has_limit,
        network.lanes.clip(0, 6) / 2,
        network.oneway,
        network.roundabout,
        network.end_only | network.closed,
        *(np.log1p(count) for count in (network.signals, network.stop_signs, network.crossings)),
        np.log1p(network.curvature / 90),
        np.log1p(np.diff(network.turn_ptr)) - 1,
        2 * np.tanh(position / 2),
        2 * np.tanh(np.hypot(*position.T) / 2) - 1,
        np.sin(bearing) / 2,
        np.cos(bearing) / 2,
    ]
    return np.column_stack([column.astype(np.float32) for column in columns])


def turn_features(network: Network) -> Array:
    """float32 [turns, features]."""
    angle = np.radians(network.turn_angle)
    climb = np.sign(network.road_class[network.turn_from] // 2 - network.road_class[network.turn_to] // 2)
    columns = [np.sin(angle), np.cos(angle), network.turn_is_u, ~network.turn_legal, climb]
    return np.column_stack(columns).astype(np.float32)


def segment_facts(network: Network) -> Array:
    """float32 [segments, 4]: what the route head adds up: metres, free-flow seconds, signals and a one."""
    columns = [network.length_m, network.free_flow_s, network.signals, np.ones(network.segment_count)]
    return np.column_stack(columns).astype(np.float32)
