"""Days of observations as questions with known answers, and the live data that may be used to answer them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import ENDS, Day
from roadeta.core.paths import Paths
from roadeta.inference.estimator import Trips
from roadeta.inference.trained import TrainedModel
from roadeta.roads.hashing import hash_rows

IS_FEED = pl.col("source") == "feed"
IS_LOGGED_TRIP = pl.col("source") == "trips"


def cases_of(day: Day, *, with_slow: bool = False) -> pl.LazyFrame:
    """Every whole trip and feed row of a day, and the questions that are `derived` from them.

    Trips that are too `slow` to learn from are still to be judged on, since leaving them out would flatter any ETA.
    """
    parts = [day.trips(), day.labels().filter(IS_FEED), day.derived().with_columns(derived=True)]
    slow = pl.scan_parquet(day.folder / "slow.parquet") if with_slow else day.trips().clear()
    cases = pl.concat([*parts, slow.with_columns(slow=True)], how="diagonal")
    cases = cases.with_columns(pl.col("derived", "slow").fill_null(False))
    return cases.filter(pl.col("duration_s") > 0, pl.col("segments").list.len() > 0)


def sample_sources(cases: pl.DataFrame, most: int, most_derived: int | None = None) -> pl.DataFrame:
    """At most this many rows of each source, chosen by their values, so that two models are asked about the same.

    Each kind of derived question gets `most_derived`, or a quarter as many.
    """
    lot = pl.Series(hash_rows(cases.select("start_at", "duration_s")))
    place = pl.col("lot").rank("ordinal").over("source", "derived", "under_way", pl.col("planned") & pl.col("derived"))
    limit = pl.when("derived").then(-(-most // 4) if most_derived is None else most_derived).otherwise(most)
    return cases.with_columns(lot=lot).filter(place <= limit).drop("lot")


def live_of(days: Sequence[Day]) -> pl.LazyFrame:
    """What these days' own sources would have reported as they went."""
    return pl.concat([day.reports() for day in days], how="diagonal")


def as_trips(cases: pl.DataFrame, model: TrainedModel, lead_s: Array | float = 0.0) -> Trips:
    """Ask about these rows `lead_s` before they start, and in any case before their own answers are known."""
    depart_at = cases["start_at"].to_numpy()
    has_ends = set(ENDS) <= set(cases.columns)
    return Trips(
        paths=Paths.from_frame(cases),
        depart_at=depart_at,
        as_of=np.minimum(depart_at - lead_s, cases["known_at"].to_numpy() - 1),
        attributes=model.encode_attributes(cases),
        planned=cases["planned"].to_numpy(),
        ends=cases.select(ENDS).to_numpy() if has_ends else np.full((len(cases), len(ENDS)), np.nan),
        snap_m=cases["snap_m"].to_numpy() if "snap_m" in cases.columns else np.zeros(len(cases), np.float32),
        under_way=cases["under_way"].to_numpy(),
        vehicle_key=cases["vehicle_key"].to_numpy(),
    )
