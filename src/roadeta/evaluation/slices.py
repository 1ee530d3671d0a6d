"""The groups that errors are broken down by. Each label column is an Enum, so that it sorts as it should be read."""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import attribute_column
from roadeta.core.paths import Paths
from roadeta.evaluation.cases import IS_FEED, IS_LOGGED_TRIP
from roadeta.inference.calibration import SHORT_HOP_M
from roadeta.inference.trained import TrainedModel
from roadeta.tables.times import local

THIN_PASSES = 10  # a segment driven fewer times than this in training has thin data
MOST_LISTED_VALUES = 12  # an attribute with more probably names drivers or vehicles

KINDS = {
    "planned_trips": "origin-destination trips",
    "short_hops": "short hops",
    "under_way": "trips under way",
    "given_routes": "trips on given routes",
    "gps_trips": "trips traced by GPS",
    "feed": "feed rows",
    "feed_routes": "routes through a feed",
}
# Trips are grouped by distance, not by duration: the slowest trips are always underestimated, by any model.
DISTANCES = {1000: "under 1 km", 2000: "1–2 km", 3000: "2–3 km", 5000: "3–5 km", 10_000: "5–10 km", 25_000: "10–25 km"}
THIN_SHARES = {0.05: "well driven", 0.33: "partly thin"}


def slice_labels(cases: pl.DataFrame, model: TrainedModel) -> pl.DataFrame:
    """A column for each way of slicing these cases."""
    paths, length_m = Paths.from_frame(cases), model.network.length_m
    distance_m = paths.total(length_m)
    thin_share = paths.total(length_m * (model.coverage < THIN_PASSES)) / np.maximum(distance_m, 1)
    planned, is_short = pl.col("planned"), pl.Series(distance_m < SHORT_HOP_M)
    rules = {
        "under_way": pl.col("under_way"),
        "short_hops": planned & is_short,
        "planned_trips": planned,
        "feed_routes": IS_FEED & pl.col("derived"),
        "feed": IS_FEED,
        "given_routes": IS_LOGGED_TRIP,
    }
    kind = pl.coalesce(*(pl.when(holds).then(pl.lit(name)) for name, holds in rules.items()), pl.lit("gps_trips"))
    hours = [f"{hour:02}" for hour in range(24)]
    attributes = [column for column in map(attribute_column, model.attributes) if column in cases.columns]
    return cases.select(
        *(pl.col(column).fill_null("not given") for column in attributes),
        kind=kind.cast(pl.Enum(list(KINDS))),
        hour=local(pl.col("start_at"), model.zone).dt.strftime("%H").cast(pl.Enum(hours)),
        distance=_binned(distance_m, DISTANCES, "over 25 km"),
        roads=_binned(thin_share, THIN_SHARES, "largely thin"),
    )


def _binned(values: Array, below: dict[int, str] | dict[float, str], beyond: str) -> pl.Series:
    labels = [*below.values(), beyond]
    return pl.Series(labels, dtype=pl.Enum(labels)).gather(np.digitize(values, list(below)))
