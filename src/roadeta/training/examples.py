"""Observed days as examples: spans, whose durations teach segment times, and whole trips, which teach the route head.

Past a fixed budget of steps the days are sampled, so memory does not grow with the logs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners, pointers
from roadeta.core.calendar import SLOT_S
from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS, OBSERVATION, Day, attribute_column
from roadeta.core.paths import Paths
from roadeta.inference.observations import Attributes
from roadeta.roads.network import Network

MOST_STEPS = 16_000_000  # of spans, and again of trips
MOST_ATTRIBUTE_VALUES = 2000
SPAN_SECONDS = np.array([50, 110, 230, 470])
# Drives through a feed start at this share of its rows, and each is kept at about this many of its lengths.
CHAIN_SHARE, CHAIN_CUTS, CHAIN_SEGMENTS = 0.02, 3, 40
# Trips traced by GPS stand in for a kind of trip only where the log has under this share of their number.
THIN_LOG = 0.25


class ExampleFrames(NamedTuple):
    """Frames of observations, with the `ENDS` columns on the trips."""

    spans: pl.DataFrame
    given: pl.DataFrame  # trips on their own routes
    asked: pl.DataFrame  # trips that are also to be learned as a pair of ends, on whichever route we plan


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
    label_share, trip_share = (
        _affordable(tables) for tables in zip(*((d.labels(), d.trips()) for d in days), strict=True)
    )
    spans, fed, trips = [], [], []
    for day in days:
        labels = day.labels().filter(pl.col("segments").list.len() > 0).collect()
        feed = labels.filter(source="feed")
        spans.append(_sample(join_spans(labels.filter(source="points"), rng), label_share, rng))
        fed.append(_sample(pl.concat([feed, _chains(feed, network, rng)]), label_share, rng))
        trips.append(_sample(day.trips().filter(pl.col("segments").list.len() > 0).collect(), trip_share, rng))
    feed, whole = pl.concat(fed), pl.concat(trips)
    logged, traced = whole.filter(source="trips"), whole.filter(source="points")
    given = _fill_in(logged.filter(~pl.col("planned")), traced, kinds, len(logged), rng)
    asked = _fill_in(logged, traced, kinds, len(logged), rng)
    feed_as_trips = _sample(feed, len(whole) / 2 / max(len(feed), 1), rng) if len(whole) > len(feed) / 100 else feed
    given = pl.concat([given, feed_as_trips], how="diagonal")
    return ExampleFrames(pl.concat([*spans, feed]), given, asked)


def ends_of(trips: pl.DataFrame) -> Array:
    return trips.select(ENDS).to_numpy().astype(np.float64)


def _affordable(tables: Sequence[pl.LazyFrame]) -> float:
    """The share of these rows that fits the budget. A row costs about as much as three steps."""
    steps = sum(table.select((pl.col("segments").list.len() + 3).sum()).collect().item() for table in tables)
    return 2 * MOST_STEPS / max(steps, 1)


def _sample(frame: pl.DataFrame, share: float, rng: np.random.Generator) -> pl.DataFrame:
    return frame if share >= 1 else frame.filter(rng.random(len(frame)) < share)


def _fill_in(
    logged: pl.DataFrame, traced: pl.DataFrame, kinds: list[str], log_size: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Logged trips, and traced ones for the attribute values that the log is thin on, but too few to outweigh it."""
    both = pl.concat([logged, traced])
    is_logged = pl.col("source") == "trips"
    in_log, in_traces = (rows.sum().over(kinds) if kinds else rows.sum() for rows in (is_logged, ~is_logged))
    thin = both.filter(~is_logged & (in_log < THIN_LOG * in_traces))
    if log_size >= THIN_LOG * len(traced) / 4:
        thin = _sample(thin, max(log_size * THIN_LOG, 5000) / max(len(thin), 1), rng)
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


def _chains(feed: pl.DataFrame, network: Network, rng: np.random.Generator) -> pl.DataFrame:
    """Random drives through a feed's reports, each link timed by its report for the slot in which it is reached.

    They teach long routes, and that turns add nothing.
    """
    whole = (pl.col("segments").list.len() == 1) & (pl.col("end_fraction") - pl.col("start_fraction") > 0.99)
    slot = (pl.col("start_at") // SLOT_S).alias("slot")
    links = feed.filter(whole).select(slot, segment=pl.col("segments").list.first(), more_s="duration_s")
    links = links.unique(["slot", "segment"], keep="first", maintain_order=True)
    walks, finished = _sample(feed.filter(whole), CHAIN_SHARE, rng), [feed.clear()]
    straight_first = np.lexsort((np.abs(network.turn_angle), network.turn_is_u, network.turn_from))
    choices = np.bincount(network.turn_from, ~network.turn_is_u, network.segment_count)
    for length in range(2, CHAIN_SEGMENTS + 1 if network.turn_count else 0):
        at = walks["segments"].list.last().to_numpy()
        turn = network.turn_ptr[at] + (rng.random(len(at)) ** 2 * choices[at]).astype(int)
        walks = (
            walks.with_columns(
                segment=network.turn_to[straight_first[np.minimum(turn, network.turn_count - 1)]],
                slot=(pl.col("start_at") + pl.col("duration_s")) // SLOT_S,
            )
            .filter(choices[at] > 0)
            .join(links, on=["slot", "segment"], maintain_order="left")
            .with_columns(pl.concat_list("segments", "segment"), pl.col("duration_s") + pl.col("more_s"))
            .select(feed.columns)
        )
        if walks.is_empty():
            break
        finished.append(_sample(walks, CHAIN_CUTS / (length + CHAIN_SEGMENTS / 3), rng))
    return pl.concat(finished).cast({"duration_s": OBSERVATION["duration_s"]})
