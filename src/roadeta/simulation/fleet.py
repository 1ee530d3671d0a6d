"""Vehicles that drive from address to address through the traffic, and the GPS fixes that they send."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse.csgraph import dijkstra

from roadeta.core.arrays import Array, owners, ranges
from roadeta.simulation.streets import RESIDENTIAL, TRUNK, Streets, lat_lon
from roadeta.simulation.traffic import DAY_S, HOUR_S, Traffic

SHIFT_S = 9 * HOUR_S
HABITS = 3  # drivers disagree about the best way
TRUCK_SLOWDOWN = 1.2
SHORTEST_TRIP_M = 550.0
PARKED_S = (360, 900)
DELIVERY_S = (60, 300)
STOP_LINE = 0.96  # how far along a block vehicles wait for green
GPS_NOISE_M = 5.0
GPS_OUTLIER_SHARE, GPS_OUTLIER_M = 0.005, 60.0


class Address(NamedTuple):
    block: Array
    fraction: Array


class Drivers:
    """The quickest ways between all junctions, as each habit sees them."""

    def __init__(self, streets: Streets, traffic: Traffic, rng: np.random.Generator) -> None:
        self.streets = streets
        self.block_s = traffic.empty_s * np.where(streets.rank == RESIDENTIAL, 1.15, 1) + traffic.mean_wait_s
        searches = [
            dijkstra(streets.graph(self.block_s * rng.lognormal(0, 0.1, len(self.block_s))).T, return_predecessors=True)
            for _ in range(HABITS)
        ]
        # Both are indexed by habit, the junction to reach, and the junction where the vehicle is.
        self.seconds, self.next_junction = (np.stack(tables) for tables in zip(*searches, strict=True))
        self.block_between = streets.graph(np.arange(len(streets.tail))).toarray()

    def choose_sides(self, habit: Array, origin: Address, goal: Address, may_turn: bool) -> tuple[Address, Address]:
        """The directions in which to leave and arrive that make each trip quickest."""
        origins = [origin, self._other_side(origin)] if may_turn else [origin]
        options = [(start, end) for start in origins for end in (goal, self._other_side(goal))]
        seconds = [
            (1 - start.fraction) * self.block_s[start.block]
            + self.seconds[habit, self.streets.tail[end.block], self.streets.head[start.block]]
            + end.fraction * self.block_s[end.block]
            for start, end in options
        ]
        best = np.argmin(seconds, axis=0)
        origin, goal = (
            Address(np.choose(best, [side.block for side in sides]), np.choose(best, [side.fraction for side in sides]))
            for sides in zip(*options, strict=True)
        )
        return origin, goal

    def next_block(self, habit: Array, block: Array, goal_block: Array) -> Array:
        here, there = self.streets.head[block], self.streets.tail[goal_block]
        onward = np.maximum(self.next_junction[habit, there, here], 0)
        return np.where(here == there, goal_block, self.block_between[here, onward])

    def _other_side(self, address: Address) -> Address:
        reverse = self.streets.reverse[address.block]
        return Address(
            np.where(reverse < 0, address.block, reverse), np.where(reverse < 0, address.fraction, 1 - address.fraction)
        )


def is_truck(vehicle: pl.Expr) -> pl.Expr:
    return vehicle % 4 == 3


def drive_fleet(
    streets: Streets, traffic: Traffic, *, days: int, vehicles: int, deliveries: bool, rng: np.random.Generator
) -> pl.DataFrame:
    """Every passage over a block, in order of `trip`, with a shift for each vehicle on each day.

    A passage drives from `start` to `end` of its `block` in `drive_s`, and then stands for `wait_s`: at a signal, or,
    if it `is_last` of its trip, at the address.
    """
    drivers = Drivers(streets, traffic, rng)
    day, vehicle = np.divmod(np.arange(days * vehicles), vehicles)
    trucks = pl.select(is_truck(pl.lit(vehicle))).to_series().to_numpy()
    pace = rng.lognormal(0, 0.05, len(vehicle)) * np.where(trucks, TRUCK_SLOWDOWN, 1)
    habit = rng.integers(HABITS, size=len(vehicle))
    # Most shifts start around dawn or noon, and the last end before midnight.
    clock = day * DAY_S + np.interp(rng.random(len(day)), [0, 0.08, 0.55, 0.65, 1], [0, 5, 8, 11, 14.4]) * HOUR_S
    shift_end = clock + SHIFT_S

    # All shifts advance together: by one trip in the outer loop, and by one block in the inner.
    passages: list[tuple[Array, ...]] = []
    here = _draw_addresses(streets, len(vehicle), rng)
    while (working := clock < shift_end).any():
        goal = _draw_goals(streets, here, rng)
        origin, here = drivers.choose_sides(habit, here, goal, may_turn=not deliveries)
        shift, first_trip = np.flatnonzero(working), len(passages) * len(vehicle)
        block, start = origin.block[shift], origin.fraction[shift]
        while len(shift):
            is_last = block == here.block[shift]
            end = np.where(is_last, here.fraction[shift], 1)
            luck = rng.gamma(50, 1 / 50, len(shift))
            drive_s = (end - start) * traffic.drive_s(block, clock[shift]) * pace[shift] * luck
            stay_s = rng.uniform(*(DELIVERY_S if deliveries else PARKED_S), len(shift))
            wait_s = np.where(is_last, stay_s, traffic.draw_wait_s(block, rng))
            passages.append(
                (first_trip + shift, vehicle[shift], block, start, end, clock[shift], drive_s, wait_s, is_last)
            )
            clock[shift] += drive_s + wait_s
            shift, block = shift[~is_last], block[~is_last]
            block, start = drivers.next_block(habit[shift], block, here.block[shift]), np.zeros(len(shift))

    names = ("trip", "vehicle", "block", "start", "end", "enter", "drive_s", "wait_s", "is_last")
    frame = pl.DataFrame(dict(zip(names, map(np.concatenate, zip(*passages, strict=True)), strict=True)))
    return frame.sort("vehicle", "enter").with_columns(pl.col("trip").rle_id().cast(pl.Int64))


def _draw_addresses(streets: Streets, count: int, rng: np.random.Generator) -> Address:
    """Downtown is in most demand, and nobody stops on the ring road."""
    radius_m = np.linalg.norm(streets.middle, axis=1)
    demand = np.exp(-3.5 * radius_m / radius_m.max()) * (streets.rank != TRUNK)
    return Address(rng.choice(len(demand), count, p=demand / demand.sum()), rng.uniform(0.2, 0.8, count))


def _draw_goals(streets: Streets, here: Address, rng: np.random.Generator) -> Address:
    goal, start = Address(here.block.copy(), here.fraction.copy()), streets.position(*here)
    while (too_near := np.linalg.norm(streets.position(*goal) - start, axis=1) < SHORTEST_TRIP_M).any():
        goal.block[too_near], goal.fraction[too_near] = _draw_addresses(streets, too_near.sum(), rng)
    return goal


def record_fixes(
    streets: Streets, passages: pl.DataFrame, *, interval_s: float, while_stopped: bool, rng: np.random.Generator
) -> pl.DataFrame:
    """Noisy positions every `interval_s`: `vehicle`, `clock`, `lat` and `lon`. A parked vehicle's logger is off."""
    columns = ("vehicle", "block", "start", "end", "enter", "drive_s", "wait_s", "is_last")
    vehicle, block, start, end, enter, drive_s, wait_s, is_last = (passages[name].to_numpy() for name in columns)
    leave = enter + drive_s + wait_s * (while_stopped | ~is_last)
    phase_s = rng.integers(0, np.ceil(interval_s), vehicle.max() + 1)[vehicle]
    ptr, tick = ranges(*(np.ceil((clock - phase_s) / interval_s).astype(np.int64) for clock in (enter, leave)))
    row = owners(ptr)
    clock = tick * interval_s + phase_s[row]

    # Drive up to the stop line, wait there, and drive on.
    halt_s = drive_s * np.where(is_last, 1, (STOP_LINE - start) / (end - start))
    elapsed_s = clock - enter[row]
    moving_s = elapsed_s - np.clip(elapsed_s - halt_s[row], 0, wait_s[row])
    fraction = start[row] + (end - start)[row] * moving_s / drive_s[row]

    noise_m = np.where(rng.random(len(row)) < GPS_OUTLIER_SHARE, GPS_OUTLIER_M, GPS_NOISE_M)
    lat, lon = lat_lon(*(streets.position(block[row], fraction) + rng.normal(0, noise_m, (2, len(row))).T).T)
    return pl.DataFrame({"vehicle": vehicle[row], "clock": clock, "lat": lat.round(6), "lon": lon.round(6)})
