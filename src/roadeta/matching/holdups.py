"""Reads the street from several vehicles at once: one that is slow proves little, and several that stand, a lot.

Nothing here looks ahead, or back by more than `MEMORY_S`.
"""

from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, find_sorted, owners, ranges
from roadeta.core.calendar import SLOT_S, first_slot_after
from roadeta.core.paths import Paths
from roadeta.matching.path_cache import kernel
from roadeta.matching.stop_detection import NEAR_M
from roadeta.roads.network import Network

MEMORY_S = 3600.0  # a vehicle that has stood for longer than this is parked
# A vehicle is held up once it has lost more than a long red light against this multiple of the free-flow time.
SLOW_FACTOR, RED_LIGHT_S = 3.0, 50.0
WITNESS_S = 1200.0  # another vehicle bears out a hold-up if it was held up on the same road this recently
STRAIGHT_DEGREES = 45.0
STANDING_PER_PASSING = 2  # the road is open unless more than this many vehicles stand for each that gets past


class Holdups(NamedTuple):
    """One entry for each segment of each move that was held up."""

    segment: Array
    known_at: Array
    vehicle_key: Array


class Standing(NamedTuple):
    """Fixes of standing vehicles, with the road that each was seen to take."""

    vehicle_key: Array
    known_at: Array
    timestamp: Array
    x: Array
    y: Array
    start_at: Array
    segment: Array  # -1 if it was not seen arriving
    fraction: Array


class Street(NamedTuple):
    """All that later fixes need to know of earlier ones, across vehicles."""

    holdups: Holdups
    halts: Standing  # the last of each vehicle

    @classmethod
    def empty(cls) -> "Street":
        holdups = Holdups(*(np.zeros(0, kind) for kind in ("i4", "f8", "u8")))
        return cls(holdups, Standing(*(np.zeros(0, kind) for kind in ("u8", "f8", "f8", "f8", "f8", "f8", "i4", "f4"))))

    def at(self, now: float) -> "Street":
        """Without what can no longer matter."""
        recent, standing = self.holdups.known_at >= now - WITNESS_S, self.halts.known_at >= now - MEMORY_S - SLOT_S
        return Street(
            Holdups(*(column[recent] for column in self.holdups)),
            Standing(*(column[standing] for column in self.halts)),
        )


def held_up(duration_s: Array, free_flow_s: Array, unit: Array) -> Array:
    """Which moves were held up. Lost time adds up over the adjacent moves of a `unit`, by Page's CUSUM."""
    held = np.empty(len(unit), bool)
    _cusum(duration_s - SLOW_FACTOR * free_flow_s, unit, held)
    return held


@kernel
def _cusum(lost_s: Array, unit: Array, held: Array) -> None:
    total = least = 0.0
    for move in range(len(held)):
        if move and unit[move] != unit[move - 1]:
            total = least = 0.0
        total += lost_s[move]
        least = min(least, total)
        held[move] = total - least > RED_LIGHT_S and lost_s[move] > 0


def lone_holdups(paths: Paths, known_at: Array, vehicle_key: Array, earlier: Holdups) -> tuple[Array, Holdups]:
    """Which of these held-up moves were where no other vehicle lately was, as a van is at its own deliveries.

    Also returns them as hold-ups, together with the `earlier` ones.
    """
    move = owners(paths.ptr)
    every = Holdups(*map(np.append, earlier, (paths.segment, known_at[move], vehicle_key[move])))
    order = np.lexsort(every[::-1])
    segment, at, vehicle = (column[order] for column in every)
    new_road = np.diff(segment, prepend=-1) != 0
    run = _run_starts(new_road | (vehicle != np.roll(vehicle, 1)))  # just before it is the last other vehicle
    witnessed = np.empty(len(order), bool)
    witnessed[order] = ~new_road[run] & (at - at[run - 1] <= WITNESS_S)
    return np.bincount(move, witnessed[len(earlier.segment) :], len(known_at)) == 0, every


def follow_halts(fixes: Standing, earlier: Standing) -> tuple[Array, Standing, Standing]:
    """Each vehicle's last fix in each slot, with the start and place of its whole halt, and known at the slot's end.

    Returns their rows in `fixes`, those fixes, and what is `earlier` from now on.
    """
    every = Standing(*map(np.append, earlier, fixes))
    order = np.lexsort((every.timestamp, every.known_at, every.vehicle_key))
    halts = Standing(*(column[order] for column in every))
    new_vehicle = (halts.vehicle_key != np.roll(halts.vehicle_key, 1)) | (np.arange(len(order)) == 0)
    moved_m = np.hypot(np.diff(halts.x, prepend=0), np.diff(halts.y, prepend=0))
    first = _run_starts(new_vehicle | (moved_m >= NEAR_M) | (np.diff(halts.timestamp, prepend=0) >= SLOT_S))
    halts = halts._replace(start_at=halts.start_at[first], segment=halts.segment[first], fraction=halts.fraction[first])
    latest = Standing(*(column[np.roll(new_vehicle, -1)] for column in halts))

    row, slot = order - len(earlier.x), first_slot_after(halts.known_at)
    kept = np.flatnonzero((row >= 0) & (halts.segment >= 0) & (halts.timestamp - halts.start_at <= MEMORY_S))
    is_last = np.ones(len(kept), bool)
    is_last[:-1] = (np.diff(np.cumsum(new_vehicle)[kept]) != 0) | (np.diff(slot[kept]) != 0)
    kept = kept[is_last]
    return (
        row[kept],
        Standing(*(column[kept] for column in halts))._replace(known_at=slot[kept] * float(SLOT_S)),
        latest,
    )


def gatherings(halts: Standing, paths: Paths, known_at: Array, vehicle_key: Array, network: Network) -> Array:
    """How many vehicles stood in one carriageway with each of these; 0 if it was alone, or enough moves got past."""
    count = network.segment_count
    places, place, standing = np.unique(
        first_slot_after(halts.known_at) * count + halts.segment, return_inverse=True, return_counts=True
    )
    segment = places % count
    ptr, turn = ranges(network.turn_ptr[segment], network.turn_ptr[segment + 1])
    before, onto = owners(ptr), network.turn_to[turn]
    after = find_sorted(places, (places - segment)[before] + onto)
    straight = (after >= 0) & (after != before) & (np.abs(network.turn_angle[turn]) < STRAIGHT_DEGREES)
    pairs = np.unique(np.r_[before * len(places) + after, after * len(places) + before][np.tile(straight, 2)])
    near, beside = np.divmod(pairs, max(len(places), 1))
    together = standing + np.bincount(near, standing[beside], len(places))

    move = owners(paths.ptr)
    passed = find_sorted(places, first_slot_after(known_at)[move] * count + paths.segment)
    passed[paths.ptr[1:] - 1] = -1  # a move does not leave its last segment
    _, vehicle = np.unique(vehicle_key[move[passed >= 0]], return_inverse=True)
    passes = np.unique(vehicle * len(places) + passed[passed >= 0]) % max(len(places), 1)
    is_blocked = together > np.maximum(STANDING_PER_PASSING * np.bincount(passes, minlength=len(places)), 1)
    return (together * is_blocked)[place]


def _run_starts(starts: Array) -> Array:
    """For each row, the first of its run."""
    return np.flatnonzero(starts)[np.cumsum(starts) - 1]
