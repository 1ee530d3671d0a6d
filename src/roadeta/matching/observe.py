"""Any mix of points, logged trips and feed rows in; observations out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import OBSERVATION, attribute_column
from roadeta.core.settings import Settings, Source
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import sort_fixes
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.logs import observe_feed, observe_trips, split_traces
from roadeta.matching.matched_traces import match_traces
from roadeta.matching.points import MAX_DELAY_S, PERIOD_S, labels_and_trips, live_observations, warm_up_s
from roadeta.matching.routes import Plan
from roadeta.roads.network import Network
from roadeta.tables.read import detect_kind, list_parts, read_chunks

if TYPE_CHECKING:
    from roadeta.roads.routing.planner import Routes
    from roadeta.roads.routing.router import Router

TIME_COLUMN = {"points": "timestamp", "trips": "depart_at", "feed": "timestamp"}


class Observed(NamedTuple):
    """`OBSERVATION` frames, as a `Day` describes them."""

    labels: pl.DataFrame
    live: pl.DataFrame
    trips: pl.DataFrame
    dropped: Counter[str]


def observe_points(
    points: pl.DataFrame,
    network: Network,
    settings: MatchSettings,
    stops: pl.DataFrame | None = None,
    since: float = -inf,
    until: float = inf,
) -> Observed:
    """What a table of points shows from `since` until `until`. Rows outside that time serve as context.

    Live observations ignore `stops`, which a live feed of points does not come with.
    """
    drops = DropCounts(since, until)
    fixes = sort_fixes(points, drops)
    labels, trips = labels_and_trips(match_traces(fixes, network, settings, stops, drops), settings, drops)
    live = live_observations(fixes, network, settings, DropCounts())
    began = pl.col("start_at").is_between(since, until, closed="left")
    known = pl.col("known_at").is_between(since, until, closed="left")
    return Observed(labels.filter(began), live.filter(known), trips.filter(began), drops.counts)


def observe_live(
    sources: Source,
    network: Network,
    router: "Router",
    settings: Settings,
    zone: str,
    attributes: Sequence[str],
    since: float,
    until: float,
) -> tuple[pl.DataFrame, Counter[str]]:
    """The observations that became known from `since` to `until`, both included, and the count of dropped rows.

    Each is the same whatever the window, and whatever became known after it. Only the numbering of trips varies.
    """
    earliest = np.floor((max(since, 0) - MAX_DELAY_S) / PERIOD_S) * PERIOD_S - warm_up_s(settings.matching)
    parts: dict[str, list[Source]] = {}
    for part in list_parts(sources):
        parts.setdefault(detect_kind(part, settings), []).append(part)

    drops = DropCounts()
    rows: dict[str, list[pl.DataFrame]] = {}
    for given, source in parts.items():
        for kind, frame in read_rows(source, given, settings, zone, attributes, drops.counts, allow_empty=True):
            wanted = _became_known(frame, kind).is_between(since, until)
            if kind == "points":
                wanted = (_became_known(frame, kind) <= until) & (pl.col("timestamp") >= earliest)
            if (frame := frame.filter(wanted)).height:
                rows.setdefault(kind, []).append(frame)

    found = []
    for kind, frames in sorted(rows.items()):
        frame = pl.concat(frames, how="diagonal_relaxed")
        if kind == "points":
            found.append(live_observations(sort_fixes(frame, drops), network, settings.matching, drops))
        else:
            observe = observe_trips if kind == "trips" else observe_feed
            found.append(observe(frame, network, on_free_flow(router), settings.matching, drops))
    return stack(found, schema_with(attributes)).filter(pl.col("known_at") >= since), drops.counts


def read_rows(
    source: Source,
    kind: str,
    settings: Settings,
    zone: str,
    attributes: Sequence[str],
    dropped: Counter[str],
    *,
    allow_empty: bool = False,
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Chunks of a source, each with its kind: trips that are traces at a fixed rate come as points."""
    for table in read_chunks(source, kind, settings, zone, attributes, allow_empty=allow_empty):
        dropped.update(table.dropped)
        chunks = [(kind, table.frame)]
        if kind == "trips" and table.frame.height:
            chunks = list(zip(("points", "trips"), split_traces(table.frame, settings.sample_interval_s), strict=True))
        yield from ((name, frame) for name, frame in chunks if frame.height)


def on_free_flow(router: "Router") -> Plan:
    """Plans at the speed limits, and prepares to only if a row needs it."""

    def plan(rows: Array, *ends: Array) -> "Routes":
        return router.free_flow().plan(*ends)

    return plan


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
    return pl.concat(stacked, how="diagonal").select(schema.names())


def _became_known(frame: pl.DataFrame, kind: str) -> pl.Expr:
    happened = pl.col("depart_at") + pl.col("duration_s") if kind == "trips" else pl.col("timestamp")
    return pl.max_horizontal(happened, "known_at") if "known_at" in frame.columns else happened
