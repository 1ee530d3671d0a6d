"""Observed days as examples: spans, whose durations teach segment times, and whole trips, which teach the route head.

Past a fixed budget of steps the days are sampled, so memory does not grow with the logs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, pointers
from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS, Day, attribute_column
from roadeta.core.paths import Paths
from roadeta.inference.observations import Attributes
from roadeta.matching.feed_drives import drive_through
from roadeta.matching.frames import sample_rows
from roadeta.roads.network import Network

MOST_STEPS = 16_000_000  # of spans, and again of trips
MOST_ATTRIBUTE_VALUES = 2000
SPAN_SECONDS = np.array([50, 110, 230, 470])
# Trips traced by GPS stand in for a kind of trip only where the log has under this share of their number.
THIN_LOG = 0.25
UNDER_WAY_SHARE, FEWEST_UNDER_WAY = 0.4, 3000  # trips under way, for each from rest; but at least so many


class ExampleFrames(NamedTuple):
    """Frames of observations, with the `ENDS` columns on the trips."""

    spans: pl.DataFrame
    given: pl.DataFrame  # trips on their own routes
    asked: pl.DataFrame  # trips to be learned by their ends, on the route that we plan. `by_ends` marks those logged so


def find_attributes(days: Sequence[Day], names: Sequence[str]) -> Attributes:
    """Each attribute's values, each in its commonest letter case, and the commonest in the trip logs."""
    values, defaults = {}, {}
    for name in names:
        value = pl.col(attribute_column(name)).cast(pl.String).alias("value")
        tables = [table.select("source", value) for day in days for table in (day.labels(), day.trips())]
        counts = pl.concat(tables).drop_nulls().group_by("source", "value").len().sort("len", "value").collect()
        counts = counts.with_columns(pl.col("value").last().over(pl.col("value").str.to_lowercase()))
        values[name] = sorted(set(counts["value"]))
        if len(values[name]) > MOST_ATTRIBUTE_VALUES:
            raise InputError(
                f"The attribute {name!r} has {len(values[name]):,} values; the limit is {MOST_ATTRIBUTE_VALUES:,}. "
                "An attribute is a category, such as a type of vehicle."
            )
        logged = counts.filter(source="trips").group_by("value").agg(pl.col("len").sum())
        defaults[name] = logged.sort("len", "value").select(pl.col("value").last()).item()
    return Attributes(values, defaults)


def gather_examples(
    days: Sequence[Day], network: Network, names: Sequence[str], rng: np.random.Generator
) -> ExampleFrames:
    kinds = [attribute_column(name) for name in names]
    label_share = _affordable([day.labels() for day in days])
    trip_share = _affordable([table for day in days for table in (day.trips(), _derived(day))])
    spans, fed, trips, derived = [], [], [], []
    for day in days:
        labels = day.labels().filter(pl.col("segments").list.len() > 0).collect()
        feed = labels.filter(source="feed")
        spans.append(sample_rows(join_spans(labels.filter(source="points"), rng), label_share, rng))
        fed.append(sample_rows(pl.concat([feed, drive_through(feed, network, rng)]), label_share, rng))
        trips.append(sample_rows(day.trips().filter(pl.col("segments").list.len() > 0).collect(), trip_share, rng))
        derived.append(sample_rows(_derived(day).collect(), trip_share, rng))
    feed, whole, direct = pl.concat(fed), pl.concat(trips), pl.concat(derived)
    logged, traced = whole.filter(source="trips"), whole.filter(source="points")
    given = _fill_in(logged.filter(~pl.col("planned")), traced, kinds, len(logged), rng)
    rests, direct = direct.filter("under_way"), direct.filter(~pl.col("under_way"))
    direct, rests = (frame.with_columns(by_ends=False) for frame in (direct, rests))
    asked = pl.concat([logged.filter("planned").with_columns(by_ends=True), direct.filter(source="trips")])
    asked = _fill_in(asked, direct.filter(source="points"), kinds, len(logged), rng)
    rests = sample_rows(rests, max(UNDER_WAY_SHARE * len(asked), FEWEST_UNDER_WAY) / max(len(rests), 1), rng)
    asked, given = (
        pl.concat([asked, rests.filter("planned")]),
        pl.concat([given, rests.filter(~pl.col("planned")).drop("by_ends")]),
    )
    feed_as_trips = sample_rows(feed, len(whole) / 2 / max(len(feed), 1), rng) if len(whole) > len(feed) / 100 else feed
    given = pl.concat([given, feed_as_trips], how="diagonal")
    return ExampleFrames(pl.concat([*spans, feed]), given, asked)


def ends_of(trips: pl.DataFrame) -> Array:
    return trips.select(ENDS).to_numpy().astype(np.float64)


def _derived(day: Day) -> pl.LazyFrame:
    """Training makes drives through a feed of its own, and many more."""
    return day.derived().filter(pl.col("source") != "feed")


def _affordable(tables: Sequence[pl.LazyFrame]) -> float:
    """The share of these rows that fits the budget. A row costs about as much as three steps."""
    steps = sum(table.select((pl.col("segments").list.len() + 3).sum()).collect().item() for table in tables)
    return 2 * MOST_STEPS / max(steps, 1)


def _fill_in(
    logged: pl.DataFrame, traced: pl.DataFrame, kinds: list[str], log_size: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Logged trips, and traced ones for the attribute values that the log is thin on, but too few to outweigh it."""
    both = pl.concat([logged, traced])
    is_logged = pl.col("source") == "trips"
    in_log, in_traces = (rows.sum().over(kinds) if kinds else rows.sum() for rows in (is_logged, ~is_logged))
    thin = both.filter(~is_logged & (in_log < THIN_LOG * in_traces))
    if log_size >= THIN_LOG * len(traced) / 4:
        thin = sample_rows(thin, max(log_size * THIN_LOG, 5000) / max(len(thin), 1), rng)
    return pl.concat([logged, thin])


def join_spans(labels: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Join each trip's consecutive observations into spans, all of about one length that is drawn for the trip."""
    if labels.is_empty():
        return labels
    trip = labels["trip"].rle_id().to_numpy()
    length_s = rng.choice(SPAN_SECONDS, trip[-1] + 1)
    lap = (labels["start_at"].to_numpy() / length_s[trip] + rng.random(len(length_s))[trip]).astype(np.int64)
    opens = np.r_[True, (np.diff(trip) != 0) | (np.diff(lap) != 0)]
    paths = Paths.from_frame(labels)
    # An observation usually starts on the segment where the last one ended, and that is one step, not two.
    first_step = paths.ptr[:-1]
    repeats = ~opens & (paths.segment[first_step] == paths.segment[first_step - 1])
    kept = np.ones(len(paths.segment), bool)
    kept[first_step[repeats]] = False
    span, first = np.cumsum(opens) - 1, np.flatnonzero(opens)
    last = np.r_[first[1:], len(labels)] - 1
    ptr = pointers(np.bincount(span[owners(paths.ptr)[kept]]))
    return labels[first].with_columns(
        *Paths(ptr, paths.segment[kept], paths.start[first], paths.end[last]).to_frame(),
        duration_s=np.bincount(span, labels["duration_s"].to_numpy()).astype(np.float32),
    )
