"""Errors of ETAs against true durations, kept as sums and counts so that parts of the data add up."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array

# A bad ETA is off by more than both of these.
BAD_S, BAD_SHARE = 120.0, 0.25
QUANTILE_COLUMNS = {0.1: "p10_s", 0.5: "eta_s", 0.9: "p90_s"}
FIGURES = ("mae_s", "mape_pct", "bad_pct", "pinball_s", "coverage_pct", "bias_pct")
RESAMPLES = 2000


def error_sums(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Sums over `duration_s`, `eta_s`, `mean_s`, `p10_s` and `p90_s`, for each group. A row may lack a range."""
    truth = pl.col("duration_s").cast(pl.Float64)
    error = (pl.col("eta_s") - truth).abs()
    pinball = pl.mean_horizontal(
        (pl.max_horizontal(q * (truth - pl.col(name)), (q - 1) * (truth - pl.col(name))))
        for q, name in QUANTILE_COLUMNS.items()
    )
    has_range = pl.col("p10_s").is_not_null()
    sums = {
        "rows": pl.len(),
        "rows_with_range": has_range.sum(),
        "true_s": truth.sum(),
        "excess_s": (pl.col("mean_s") - truth).sum(),
        "error_s": error.sum(),
        "relative_error": (error / truth).sum(),
        "bad": (error > pl.max_horizontal(BAD_S, BAD_SHARE * truth)).sum(),
        "pinball_s": pinball.filter(has_range).sum(),
        "covered": truth.is_between("p10_s", "p90_s").sum(),
    }
    return rows.group_by(*by, maintain_order=True).agg(**sums) if by else rows.select(**sums)


def figures(sums: pl.DataFrame, *by: str) -> pl.DataFrame:
    """`rows` and the `FIGURES` from `error_sums`. A figure with nothing behind it is null, never 0."""

    def per(total: str, count: str) -> pl.Expr:
        return pl.when(pl.col(count) > 0).then(pl.col(total) / pl.col(count))

    return sums.select(
        *by,
        "rows",
        mae_s=per("error_s", "rows"),
        mape_pct=100 * per("relative_error", "rows"),
        bad_pct=100 * per("bad", "rows"),
        pinball_s=per("pinball_s", "rows_with_range"),
        coverage_pct=100 * per("covered", "rows_with_range"),
        bias_pct=100 * per("excess_s", "true_s"),
    )


def summarise(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    """The `figures` of these rows, for each group."""
    return figures(error_sums(rows, *by), *by)


class Difference(NamedTuple):
    """A difference of means, and the interval that it falls in with the confidence asked for."""

    mean: float
    low: float
    high: float


def paired_bootstrap(
    loss: Array, other_loss: Array, *, groups: Array | None = None, confidence: float = 0.95, seed: int = 0
) -> Difference:
    """How much greater `loss` is than `other_loss` on the same rows.

    Rows with the same label in `groups` are drawn together: trips at the same time share their traffic, and counting
    them as independent would make the interval too narrow.
    """
    group = np.arange(len(loss)) if groups is None else np.unique(groups, return_inverse=True)[1]
    total, count = np.bincount(group, loss - other_loss), np.bincount(group)
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(total), size=len(total)) for _ in range(RESAMPLES))
    means = [total[drawn].sum() / count[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    return Difference(float(total.sum() / count.sum()), float(low), float(high))
