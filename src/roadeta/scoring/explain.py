"""An ETA's mean, divided into its start, its streets, the allowance for detours, and its end."""

from functools import lru_cache

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners
from roadeta.inference.estimator import Trips
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.roads.network import Network
from roadeta.roads.timed_paths import TimedPaths
from roadeta.scoring.closures import meet_closures

PARTS = pl.Enum(["stay", "given", "start", "road", "detour", "end"])  # in the order of an ETA's rows
NUMBERS = ("length_m", "free_flow_s", "usual_s", "mean_s")


def explain(model: TrainedModel, trips: Trips, mean_s: Array, store: LiveStore) -> pl.DataFrame:
    """The parts of these trips' `mean_s`, in order, with each trip's number as `row`."""
    estimator, network, nothing = model.estimator, model.network, LiveStore()
    drives = estimator.timed(trips, store)
    usual_step_s = now_step_s = estimator.step_times(drives)
    usual_s = mean_s
    if len(store.series.slot) or model.planning.closures:
        usual_s, now_step_s = model.route_times(trips, nothing).mean_s, estimator.step_times(drives, store)
    delay_s = np.zeros(len(now_step_s))
    if closures := model.planning.closures:
        delay_s, _ = meet_closures(closures, trips.paths, trips.planned, trips.depart_at, now_step_s)

    trip, street = owners(drives.ptr), _streets(network)[drives.segment]
    first = np.flatnonzero((np.diff(trip, prepend=-1) != 0) | (np.diff(street, prepend=0) != 0))
    per_step = *(each[drives.segment] * drives.fraction for each in (network.length_m, network.free_flow_s)), delay_s
    length_m, free_flow_s, delay_s, usual_road_s, now_road_s = (
        np.add.reduceat(values, first, dtype=np.float64) for values in (*per_step, usual_step_s, now_step_s)
    )
    trip = trip[first]
    ends_s = _ends_times(model, drives, usual_s)
    usual = _divide(usual_s, usual_road_s, *ends_s, trip, drives.planned)
    now = _divide(mean_s - np.bincount(trip, delay_s), now_road_s, *ends_s, trip, drives.planned)
    names = network.name.gather(drives.segment[first])
    roads = part_rows(trip, "road", usual.pop("road"), now.pop("road") + delay_s)
    rows = [roads.with_columns(name=names, length_m=length_m, free_flow_s=free_flow_s)]
    rows += [part_rows(np.arange(drives.size), part, usual[part], now[part]) for part in now]
    return in_order(rows)


def part_rows(row: Array, part: str, usual_s: Array, mean_s: Array) -> pl.DataFrame:
    """One part of each of these rows, with no length."""
    return pl.DataFrame({"row": row.astype(np.int64), "usual_s": usual_s, "mean_s": mean_s}).select(
        "row",
        pl.lit(part, PARTS).alias("part"),
        pl.lit(None, pl.String).alias("name"),
        *(pl.lit(0.0).alias(name) for name in NUMBERS[:2]),
        pl.col(NUMBERS[2:]).cast(pl.Float64),
    )


def in_order(parts: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(parts, rechunk=True)
    place = rows["row"].to_numpy() * len(PARTS.categories) + rows["part"].to_physical().to_numpy()
    return rows[np.argsort(place, kind="stable")]


def _ends_times(model: TrainedModel, drives: TimedPaths, usual_s: Array) -> tuple[Array, Array]:
    """What starting and finishing add. For a planned trip, starting is also what it would save by being under way."""
    estimator = model.estimator
    start_s, end_s = estimator.ends_times(drives)
    if not estimator.gnn.shape.under_way[1]:  # it never saw a trip under way
        return start_s, end_s
    if (at_rest := drives.planned & ~drives.under_way).any():
        under_way_s = estimator.drive_times(drives._replace(under_way=drives.planned)).mean_s
        start_s = np.maximum(start_s, at_rest * (usual_s - under_way_s))
    return start_s, end_s + (drives.planned | drives.under_way) * float(estimator.gnn.head.pull_in_s)


def _divide(
    total_s: Array, road_s: Array, start_s: Array, end_s: Array, trip: Array, planned: Array
) -> dict[str, Array]:
    """A planned trip's time beyond its roads and ends is its allowance. Any other difference is spread over them."""
    roads_s = np.bincount(trip, road_s)
    spare_s = (total_s - roads_s).clip(0)
    ends = np.where(planned, np.minimum(spare_s / (start_s + end_s + 1e-9), 1), 1)  # they give way before the roads
    detour_s = (spare_s - start_s - end_s).clip(0) * planned
    scale = (total_s - detour_s) / np.maximum(roads_s + ends * (start_s + end_s), 1e-9)
    return {
        "start": start_s * ends * scale,
        "road": road_s * scale[trip],
        "detour": detour_s,
        "end": end_s * ends * scale,
    }


@lru_cache(maxsize=2)
def _streets(network: Network) -> Array:
    """[segments]: a number for each name. The roads that have none share one."""
    return network.name.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()
