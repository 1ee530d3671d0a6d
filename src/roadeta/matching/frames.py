"""Builds frames of observations."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import OBSERVATION, attribute_column
from roadeta.core.paths import Paths
from roadeta.matching.cleaning import ATTRIBUTES
from roadeta.roads.hashing import vehicle_keys


def observations(source: str, paths: Paths, rows: pl.DataFrame, **columns: Array | pl.Series | bool) -> pl.DataFrame:
    """An `OBSERVATION` frame with the vehicles and attributes of `rows`. By default, a row is its own trip."""
    return (
        paths.to_frame()
        .hstack(rows.select(ATTRIBUTES))
        .with_columns(source=pl.lit(source), trip=pl.int_range(pl.len()), vehicles=1.0, vehicle_key=vehicle_keys(rows))
        .with_columns(planned=False, under_way=False, lone=False, standing=False)
        .with_columns(**columns)
        .select(*(pl.col(name).cast(dtype) for name, dtype in OBSERVATION.items()), ATTRIBUTES)
    )


def schema_with(attributes: Sequence[str], extra: Sequence[str] = ()) -> pl.Schema:
    """`OBSERVATION`, with these attributes and extra columns of numbers."""
    texts = dict.fromkeys(map(attribute_column, attributes), pl.String())
    return pl.Schema({**OBSERVATION, **texts, **dict.fromkeys(extra, pl.Float64())})


def stack(frames: Sequence[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
    """Observations from several sources, or none, as one frame in which their trips stay apart."""
    stacked, next_trip = [schema.to_frame()], 0
    for frame in frames:
        stacked.append(frame.with_columns(pl.col("trip").rle_id().cast(pl.Int64) + next_trip))
        next_trip += frame.height
    # Pickling would join the chunks while holding the GIL, which freeing those that NumPy owns needs: a deadlock.
    return pl.concat(stacked, how="diagonal").select(schema.names()).rechunk()


def sample_rows(frame: pl.DataFrame, share: float, rng: np.random.Generator) -> pl.DataFrame:
    return frame if share >= 1 else frame.filter(rng.random(len(frame)) < share)
