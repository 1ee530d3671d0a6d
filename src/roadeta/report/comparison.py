"""Whether the model's ETAs are closer than the user's own, overall and in each group."""

from math import inf
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from roadeta.core.metrics import Difference, paired_bootstrap
from roadeta.evaluation.assessment import FEWEST_PERIODS, SHARED_TRAFFIC_S, Assessment


class Comparison(NamedTuple):
    rows: int
    ours_s: float  # mean errors, on the same rows
    theirs_s: float
    gain: Difference
    verdict: Literal["ours", "theirs", "close", "few"]  # whose are closer, or why that cannot be told


def paired_errors(assessment: Assessment, name: str) -> pl.DataFrame:
    """For each trip: `ours_s`, `theirs_s`, `start_at` and the slices."""
    error_s = (pl.col("eta_s") - pl.col("duration_s")).abs()
    theirs = assessment.rows_of(name).select(theirs_s=error_s)
    return assessment.rows.select("start_at", *assessment.slice_names, ours_s=error_s).hstack(theirs)


def compare(errors: pl.DataFrame) -> Comparison:
    """Judge some of the `paired_errors`."""
    ours_s, theirs_s, start_at = (errors[name].to_numpy() for name in ("ours_s", "theirs_s", "start_at"))
    periods = start_at // SHARED_TRAFFIC_S
    figures = len(errors), float(ours_s.mean()), float(theirs_s.mean())
    if len(np.unique(periods)) < FEWEST_PERIODS:
        return Comparison(*figures, Difference(figures[2] - figures[1], -inf, inf), "few")
    gain = paired_bootstrap(theirs_s, ours_s, groups=periods)
    return Comparison(*figures, gain, "ours" if gain.low > 0 else "theirs" if gain.high < 0 else "close")
