"""The true state of the town's roads: how long each block takes, at any time."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra

from roadeta.core.arrays import Array
from roadeta.simulation.streets import HIGHWAYS, RESIDENTIAL, Streets

HOUR_S, DAY_S = 3600, 86_400
SLOT_S = 300
SLOTS_PER_DAY = DAY_S // SLOT_S
SIGNAL_CYCLE_S = 70.0
QUEUE_REACH_M = 800.0
QUEUE_SPEED_M_PER_S = 1.0  # how fast the back of a queue moves upstream
JAM_RAMP_S = 600.0
MAIN_BLOCKS_PER_DAILY_JAM = 40


@dataclass(frozen=True)
class Jam:
    """A jam on the test day, on every road near a place given in metres from the town's centre."""

    east_m: float
    north_m: float
    hour: float  # when it starts, in local time
    hours: float = 2.0
    slowdown: float = 4.0
    radius_m: float = 250.0
    heading: float | None = None  # only the traffic that goes this way, in degrees from north


@dataclass(frozen=True)
class Traffic:
    """A clock counts seconds from the first day's midnight, which is a Monday's."""

    empty_s: Array  # [blocks]: driving time on an empty road
    red_s: Array  # [blocks]: how much of each cycle the signal at a block's end is red
    slowdown: Array  # [slots, blocks]

    def drive_s(self, block: Array, clock: Array) -> Array:
        """The mean time in motion of a car that enters these blocks at these times."""
        slot = np.minimum(clock // SLOT_S, len(self.slowdown) - 1).astype(int)
        return self.empty_s[block] * self.slowdown[slot, block]

    def draw_wait_s(self, block: Array, rng: np.random.Generator) -> Array:
        """The wait at the end of these blocks, for vehicles that arrive at a random point of the signal's cycle."""
        return np.maximum(self.red_s[block] - rng.uniform(0, SIGNAL_CYCLE_S, len(block)), 0)

    @property
    def mean_wait_s(self) -> Array:
        return self.red_s**2 / (2 * SIGNAL_CYCLE_S)


def make_traffic(streets: Streets, days: int, jam: Jam | None, rng: np.random.Generator) -> Traffic:
    """Rush hours that differ from day to day, random jams on main roads, and `jam` on the last day."""
    limit_kmh = HIGHWAYS["limit_kmh"].to_numpy()[streets.rank]
    # Whole streets are quicker or slower than their signs say, and so is each block.
    _, street = np.unique(streets.name, return_inverse=True)
    character = np.exp(rng.normal(0.1, 0.12, street.max() + 1)[street] + rng.normal(0, 0.1, len(street)))
    red_s = np.where(streets.has_signal[streets.head], 22.0 + 8 * streets.rank, 0)

    slowdown = _rush_hours(streets, days, rng)
    main = np.flatnonzero(streets.rank < RESIDENTIAL)
    for _ in range(days * max(len(main) // MAIN_BLOCKS_PER_DAILY_JAM, 3)):
        start = int(rng.integers(days)) * DAY_S + rng.uniform(6, 20) * HOUR_S
        _add_jam(slowdown, streets, rng.choice(main, 1), start, rng.uniform(0.7, 2) * HOUR_S, rng.uniform(2.5, 5))
    if jam:
        distance_m = np.linalg.norm(streets.middle - [jam.east_m, jam.north_m], axis=1)
        if jam.heading is not None:
            east, north = (streets.shape[:, -1] - streets.shape[:, 0]).T
            distance_m[np.cos(np.arctan2(east, north) - np.radians(jam.heading)) < np.cos(np.pi / 4)] = np.inf
        blocks = np.flatnonzero(distance_m <= max(jam.radius_m, distance_m.min()))
        start = (days - 1) * DAY_S + jam.hour * HOUR_S
        _add_jam(slowdown, streets, blocks, start, jam.hours * HOUR_S, jam.slowdown)
    return Traffic(streets.length_m / (limit_kmh / 3.6) * character, red_s, slowdown)


def _rush_hours(streets: Streets, days: int, rng: np.random.Generator) -> Array:
    """Commuters slow the roads into town in the morning and out of it in the evening, most of all downtown."""
    slot = np.arange(days * SLOTS_PER_DAY)
    day, hour = slot // SLOTS_PER_DAY, (slot % SLOTS_PER_DAY + 0.5) * SLOT_S / HOUR_S
    is_workday = day % 7 < 5

    def peak(at_hour: float, width_hours: float) -> Array:
        return rng.lognormal(0, 0.2, days)[day] * np.exp(-0.5 * ((hour - at_hour) / width_hours) ** 2)

    demand = np.column_stack([peak(8, 1) * is_workday, peak(17, 1.3) * is_workday, 0.3 * peak(13.5, 3.5)])

    radius_m = np.linalg.norm(streets.shape, axis=2)
    inbound = (radius_m[:, 0] - radius_m[:, -1]) / streets.length_m
    centrality = np.exp(-((radius_m.mean(axis=1) / (0.55 * radius_m.max())) ** 2))
    sensitivity = np.array([0.9, 1.3, 1.1, 0.45])[streets.rank] * (0.35 + centrality)
    response = sensitivity * np.stack([0.75 + 0.45 * inbound, 0.85 - 0.45 * inbound, np.ones_like(inbound)])
    return (1 + demand @ response).astype(np.float32)


def _add_jam(slowdown: Array, streets: Streets, blocks: Array, start: float, duration_s: float, factor: float) -> None:
    """Slow these blocks down, and then, later and less with distance, those that lead towards them."""
    junctions = len(streets.has_signal)
    # Nobody joins a queue by turning round, so the opposite way stays clear.
    opposite = np.isin(streets.head * junctions + streets.tail, (streets.tail * junctions + streets.head)[blocks])
    lengths_m = np.where(opposite, QUEUE_REACH_M, streets.length_m)
    to_jam_m = dijkstra(streets.graph(lengths_m).T, indices=streets.tail[blocks], min_only=True)
    leads_there = (to_jam_m[streets.tail] > to_jam_m[streets.head]) & ~opposite
    # Side streets feed a queue less than main roads do, so it reaches less far along them.
    stretch = np.where(streets.rank == RESIDENTIAL, 3, 1)
    upstream_m = np.where(leads_there, to_jam_m[streets.tail] * stretch, np.inf)
    upstream_m[blocks] = 0
    queue = np.flatnonzero(upstream_m < QUEUE_REACH_M)

    clock = (np.arange(len(slowdown))[:, None] + 0.5) * SLOT_S
    since_s = clock - start - upstream_m[queue] / QUEUE_SPEED_M_PER_S
    strength = np.clip(np.minimum(since_s, duration_s - since_s) / JAM_RAMP_S, 0, 1)
    slowdown[:, queue] *= 1 + (factor - 1) * strength * (1 - upstream_m[queue] / QUEUE_REACH_M)
