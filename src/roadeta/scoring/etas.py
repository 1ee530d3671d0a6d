"""The table of ETAs, and the summary that goes with it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.outcome import Outcome
from roadeta.core.settings import Settings
from roadeta.core.status import Status, status_names
from roadeta.live.store import LEFT_OUT

# Besides the statuses and `LiveStore.left_out`, `Scored.counts` has these keys, each with its sentence for the summary.
REMARKS = {
    "live": "Live data had a say in {} ETAs.",
    "stale": "For {} of them it was over 30 minutes old, so they lean on history.",
    "history": "{} ETAs come from history alone: no live data was recent enough for their departures.",
    "no live": "No live data was given, so the ETAs come from history.",
    "paced": "{} ETAs go by their vehicle's own recent pace.",
    "undriven": "{} routes are mostly on roads that were never driven in training, so their times are guesses.",
    "old": "For {} rows the model is old: its data ends over three months before they depart. Retrain it.",
    "pooled": "{} rows have an attribute value that is missing or new, and got the pooled estimate.",
    "departed": "{} rows depart before their as_of. They use the live data known at departure.",
    "seen": "{} rows have an as_of before the end of the model's training data, so they are no fair test of it.",
}


class Estimates(NamedTuple):
    """One entry per row. Times and lengths are NaN where the status is not ok."""

    status: Array
    quantiles: dict[float, Array]  # by level, the median included
    mean_s: Array
    depart_at: Array
    as_of: Array
    distance_m: Array
    snap_m: Array
    undriven_m: Array
    live: Array  # bool
    paced: Array  # bool


def range_levels(settings: Settings) -> list[float]:
    """The quantiles that get a column, ascending."""
    return sorted({0.1, 0.9, *settings.quantile})


def eta_table(
    keys: Sequence[pl.Series],
    estimates: Estimates,
    notes: Sequence[pl.Series],
    levels: Sequence[float],
    zone: str,
    version: str,
) -> pl.DataFrame:
    """`keys` are the caller's own columns. Each of `notes` is null for the rows that it says nothing about."""
    count, median = len(estimates.status), estimates.quantiles[0.5]
    seconds = {"eta_s": median, "mean_s": estimates.mean_s}
    seconds |= {f"p{100 * level:.10g}_s": estimates.quantiles[level] for level in levels}
    times = {"depart_at": estimates.depart_at, "arrive_at": estimates.depart_at + median, "as_of": estimates.as_of}
    lengths = {"distance_m": estimates.distance_m, "snap_m": estimates.snap_m}
    return pl.DataFrame(
        [
            *keys,
            status_names(estimates.status),
            *(pl.Series(name, values, nan_to_null=True) for name, values in seconds.items()),
            *(time_column(name, values, zone) for name, values in times.items()),
            *(pl.Series(name, values, nan_to_null=True) for name, values in lengths.items()),
            _joined(notes, count),
            pl.Series("model_version", [version]).new_from_index(0, count),
        ]
    )


def time_column(name: str, seconds: Array, zone: str) -> pl.Series:
    """Unix seconds as times in a zone, to the millisecond. For a few rows this is ten times quicker than `local`."""
    return pl.Series(name, np.rint(seconds * 1e3) * 1e3, nan_to_null=True).cast(pl.Datetime("us", zone))


def row_note(rows: Array, text: str) -> list[pl.Series]:
    """A note for the rows of a mask, or nothing if it has none."""
    return [pl.select(pl.when(pl.Series(rows)).then(pl.lit(text))).to_series()] if rows.any() else []


def summarise(frame: pl.DataFrame, counts: Counter[str], settings: Settings, notes: Sequence[str] = ()) -> Outcome:
    """The outcome of scoring, with further `notes` about its inputs."""
    by_status = {name: counts[name] for status in Status if counts[name := status.name.lower()]}
    total, ok = sum(by_status.values()), by_status.pop("ok", 0)
    summary = [f"Answered {ok:,} of {total:,} rows."]
    if by_status:
        summary.append(f"Not answered: {', '.join(f'{count:,} {name}' for name, count in by_status.items())}.")
    if too_few := ok < settings.min_ok_share * total:
        summary.append(f"That is under min_ok_share ({settings.min_ok_share:g}). See the columns status and notes.")
    if counts["arrive_by"]:
        summary.append(f"Rows with arrive_by leave in time for the {deadline_level(settings):g} quantile.")
    summary += [sentence.format(f"{counts[key]:,}") for key, sentence in REMARKS.items() if counts[key]]
    left_out = [f"{key} That touched {count:,} ETAs." for key, count in counts.items() if key.startswith(LEFT_OUT)]
    return Outcome(frame, [*summary, *left_out, *notes], needs_attention=too_few or bool(left_out))


def deadline_level(settings: Settings) -> float:
    """The quantile that must meet an `arrive_by`: the highest that was asked for, or else the median."""
    return max(settings.quantile, default=0.5)


def count_statuses(status: Array) -> Counter[str]:
    counts = np.bincount(status).tolist()
    return Counter({Status(code).name.lower(): count for code, count in enumerate(counts) if count})


def _joined(notes: Sequence[pl.Series], count: int) -> pl.Series:
    if not notes:
        return pl.Series("notes", [None], pl.String).new_from_index(0, count)
    return pl.select(notes=pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None)).to_series()
