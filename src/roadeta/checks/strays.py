"""Finds the dates that only a wrong clock could have written: a GPS week rollover, a reset, a clock months ahead.

The dates are cut into stretches at long gaps. A gap alone proves nothing, since logs have outages and campaigns. A
stretch is stray if it also holds only a few rows, or only a few of the fleet's clocks.
"""

from collections.abc import Collection
from datetime import date, timedelta
from itertools import compress

import polars as pl

GAP_DAYS = 7  # in a log that has rows every day. A sparser log's own gaps set a multiple of this
LONGEST_TAIL_DAYS = 3  # of thin days after the last full one, as over a long weekend
THIN_SHARE, FEW_SHARE, FEW_ROWS = 0.5, 0.05, 50  # the shares are of a usual day's rows
FEW_CLOCKS_SHARE, SMALLEST_FLEET = 0.1, 3
# The week number of GPS wraps after 19.6 years, and a clock that was reset starts in 1970, 1980 or 2000.
ROLLOVER = timedelta(days=15 * 365)

_IS_THIN = pl.col("rows") < THIN_SHARE * pl.col("usual_rows")
_IS_FEW = pl.col("rows") <= FEW_SHARE * pl.col("usual_rows")
_HAS_FEW_CLOCKS = (pl.col("usual_clocks") >= SMALLEST_FLEET) & pl.col("clocks").is_between(
    1, (FEW_CLOCKS_SHARE * pl.col("usual_clocks")).clip(1)
)


def stray_dates(daily: pl.DataFrame, today: date, vouched: Collection[date] = ()) -> set[date]:
    """`daily` has the `rows` of each `kind` and `day`, and the `clocks` (vehicles or links, or 0) that wrote them.

    A stretch that holds a `vouched` date is real.
    """
    is_future = pl.col("day") > today + timedelta(days=1)
    past = daily.filter(~is_future)
    # A log that lies in the future as a whole has no right clock to go by.
    past = past if 2 * past["rows"].sum() > daily["rows"].sum() else daily
    if past.is_empty():
        return set()
    past = past.with_columns(_usual("rows"), _usual("clocks"))
    stretches = _stretches(past)
    real = [
        days for days in stretches if not set(days).isdisjoint(vouched) or _is_real(past, pl.col("day").is_in(days))
    ] or stretches
    kept = {day for days in real if real[-1][0] - days[-1] < ROLLOVER for day in days}
    return set(daily["day"]).difference(kept, vouched)


def _usual(name: str) -> pl.Expr:
    """The weighted median of a source's days, which any number of thin days cannot move."""
    ordered = pl.col(name).cast(pl.Int64).sort()
    return ordered.filter(2 * ordered.cum_sum() >= ordered.sum()).first().over("kind").alias(f"usual_{name}")


def _stretches(daily: pl.DataFrame) -> list[list[date]]:
    """A clock that is ahead by less than the log is long leaves no gap, but a long thin tail. That is cut off too."""
    days = daily.group_by("day").agg(is_full=(~_IS_FEW & ~_HAS_FEW_CLOCKS).any()).sort("day")
    full_gaps = days.filter("is_full")["day"].diff().dt.total_days()
    longest = GAP_DAYS * (full_gaps.quantile(0.75, "lower") or 1)
    stretches, follows_gap = [], pl.col("day").diff().dt.total_days().fill_null(0) > longest
    for part in days.with_columns(run=follows_gap.cum_sum()).partition_by("run"):
        dates = part["day"].to_list()
        last_full = max(compress(dates, part["is_full"]), default=dates[-1])
        cut = dates.index(last_full) + 1
        stretches += [dates[:cut], dates[cut:]] if (dates[-1] - last_full).days > LONGEST_TAIL_DAYS else [dates]
    return stretches


def _is_real(daily: pl.DataFrame, is_inside: pl.Expr) -> bool:
    """Whether any source has more in a stretch than a wrong clock would write."""
    rows = pl.col("rows")
    has_few_in_all = rows.sum() <= (FEW_SHARE * pl.col("usual_rows").first()).clip(FEW_ROWS)
    is_scattered = (_IS_FEW & (rows <= FEW_ROWS)).all()
    is_stray = (_IS_THIN.all() & has_few_in_all) | is_scattered | _HAS_FEW_CLOCKS.all()
    return not daily.filter(is_inside).group_by("kind").agg(is_stray=is_stray)["is_stray"].all()
