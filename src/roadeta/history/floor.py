"""The least time that a segment can take, and the smooth maximum that keeps every estimate above it.

Labels are sums, so nothing in the data stops a fit from moving a short segment's seconds onto the turn beside it.
"""

from typing import Any

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.roads.network import ROAD_CLASSES, Network
from roadeta.roads.timed_paths import TimedPaths

# The highest average speed that is credible on each of the ROAD_CLASSES: a little above its commonest national limits.
TOP_KMH = np.array([138, 110, 130, 100, 120, 90, 110, 80, 100, 80, 100, 70, 45, 60, 80, 138], np.float32)
# A signed limit lowers that to the greater of these two margins over it, and raises it to the last.
SPEEDING, SPEEDING_KMH, OVER_LIMIT_KMH = 1.3, 30, 10
# A feed overrules the map: a road may be this much faster than the fastest tenth of its reports.
FASTEST_SHARE, HEADROOM, FEWEST_REPORTS = 0.1, 1.25, 20
assert len(TOP_KMH) == len(ROAD_CLASSES)


def floor_seconds(network: Network, drives: TimedPaths) -> Array:
    """float32 [segments]. `drives` are observed, and only those over one whole segment count."""
    by_class, limit = TOP_KMH[network.road_class], network.speed_kmh
    signed = np.minimum(np.maximum(SPEEDING * limit, limit + SPEEDING_KMH), by_class)
    top_kmh = np.maximum(np.where(network.has_limit, signed, by_class), limit + OVER_LIMIT_KMH)
    floor_s = (3.6 * network.length_m / top_kmh).astype(np.float32)

    first = drives.ptr[:-1]
    alone = (np.diff(drives.ptr) == 1) & (drives.fraction[first] == 1)
    reports = pl.DataFrame({"segment": drives.segment[first[alone]], "seconds": drives.duration_s[alone]})
    fastest = reports.group_by("segment").agg(pl.col("seconds").quantile(FASTEST_SHARE), pl.len())
    segment, seconds, _ = fastest.filter(pl.col("len") >= FEWEST_REPORTS)
    floor_s[segment] = np.minimum(floor_s[segment], seconds.to_numpy() / HEADROOM)
    return floor_s


def above_floor(seconds: Any, floor_s: Any) -> Any:
    """The 4-norm of the two: within 2% of `seconds` from twice the floor on. For arrays, tensors and Numba alike."""
    return ((seconds**4 + floor_s**4) ** 0.5) ** 0.5  # square roots are several times as fast as a fourth
