"""Reads the street from several vehicles at once: one that is slow proves little, and several that stand, a lot.

Nothing here looks ahead, or back by more than `MEMORY_S`.
"""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S
from roadeta.core.paths import Paths
from roadeta.matching.stop_detection import NEAR_M
from roadeta.roads.network import Network

MEMORY_S = 3600.0  # a vehicle that has stood for longer than this is parked
# A vehicle is held up once it has lost more than a long red light against this multiple of the free-flow time.
SLOW_FACTOR, RED_LIGHT_S = 3.0, 50.0
WITNESS_S = 1200.0  # another vehicle bears out a hold-up if it was held up on the same road this recently
STRAIGHT_DEGREES = 45.0
STANDING_PER_PASSING = 2  # the road is open unless more than this many vehicles stand for each that gets past


def lone_holdups(moves: pl.DataFrame, unit: Array, counts: Array, network: Network) -> Array:
    """Which moves were held up where no other vehicle lately was, as a van is by its own deliveries.

    Lost time adds up over the moves of a `unit`, by Page's CUSUM. Moves for which `counts` is false are only context.
    """
    lost_s = moves["duration_s"].to_numpy() - SLOW_FACTOR * Paths.from_frame(moves).total(network.free_flow_s)
    total = pl.col("lost_s").cum_sum()
    is_held = (total - total.cum_min().clip(upper_bound=0) > RED_LIGHT_S).over("unit") & (pl.col("lost_s") > 0)
    held = pl.DataFrame({"lost_s": lost_s, "unit": unit}).select(is_held).to_series().to_numpy() & counts

    steps = moves.select("segments", "known_at", "vehicle_key").with_row_index().filter(held)
    steps = steps.explode("segments", empty_as_null=False).sort("segments", "known_at", "vehicle_key")
    on_same_road = pl.col("segments") == pl.col("segments").shift()
    changes = ~(on_same_road & (pl.col("vehicle_key") == pl.col("vehicle_key").shift())).fill_null(False)
    other_at = pl.when(changes).then(pl.when(on_same_road).then(pl.col("known_at").shift()).otherwise(-np.inf))
    held[steps.filter(pl.col("known_at") - other_at.forward_fill() <= WITNESS_S)["index"]] = False
    return held


def gatherings(standing: pl.DataFrame, moves: pl.DataFrame, network: Network) -> pl.DataFrame:
    """A row for each slot and vehicle that stood with others in one carriageway, while few got past.

    It is known at the slot's end, and `vehicles` counts those that stood. `standing` holds fixes, in order for each
    vehicle, with a `segment` where its arrival was seen.
    """
    slot_end = (pl.col("known_at") / SLOT_S).ceil() * SLOT_S
    moved_m = (pl.col("x").diff() ** 2 + pl.col("y").diff() ** 2).sqrt()
    goes_on = (pl.col("vehicle_key") == pl.col("vehicle_key").shift()) & (moved_m < NEAR_M)
    goes_on &= pl.col("timestamp").diff() < SLOT_S
    rows = (
        standing.sort("vehicle_key", "timestamp")
        .with_columns(halt=(~goes_on).fill_null(True).cum_sum())
        .with_columns(pl.col("segment", "fraction", "start_at").first().over("halt"), known_at=slot_end)
        .with_columns(duration_s=pl.col("timestamp") - pl.col("start_at"))
        .filter(pl.col("segment").is_not_null(), pl.col("duration_s") <= MEMORY_S)
        .unique(["vehicle_key", "known_at"], keep="last", maintain_order=True)
    )
    place = ["segment", "known_at"]
    counts = rows.group_by(place).len()
    beside = counts.join(_carriageways(network, counts["segment"].unique().to_numpy()), "segment")
    together = beside.group_by(pl.col("near").alias("segment"), "known_at").agg(vehicles=pl.col("len").sum())

    left = pl.col("segments").list.slice(0, pl.col("segments").list.len() - 1)
    passes = moves.select("vehicle_key", segment=left, known_at=slot_end).explode("segment", empty_as_null=False)
    passing = passes.join(counts, place, "semi").group_by(place).agg(passing=pl.col("vehicle_key").n_unique())
    rows = rows.join(together, place, maintain_order="left").join(passing, place, "left", maintain_order="left")
    return rows.filter(pl.col("vehicles") > (STANDING_PER_PASSING * pl.col("passing").fill_null(0)).clip(1))


def _carriageways(network: Network, segments: Array) -> pl.DataFrame:
    """Each of these segments, with itself and those of them straight before and after it as `near`."""
    straight = (np.abs(network.turn_angle) < STRAIGHT_DEGREES) & (network.turn_from != network.turn_to)
    straight &= np.isin(network.turn_from, segments) & np.isin(network.turn_to, segments)
    before, after = network.turn_from[straight], network.turn_to[straight]
    return pl.DataFrame({"segment": np.r_[segments, before, after], "near": np.r_[segments, after, before]}).unique()
