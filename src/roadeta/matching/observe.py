"""Any mix of points, logged trips and feed rows in; observations out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.settings import Settings, Source
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import sort_fixes
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.frames import schema_with, stack
from roadeta.matching.holdups import MEMORY_S
from roadeta.matching.live_points import MAX_DELAY_S, PERIOD_S, live_observations, warm_up_s
from roadeta.matching.logs import observe_feed, observe_trips, split_traces
from roadeta.matching.matched_traces import match_traces
from roadeta.matching.points import Traced, cut_up
from roadeta.matching.routes import Plan
from roadeta.roads.network import Network
from roadeta.tables.read import detect_kind, list_parts, read_chunks

if TYPE_CHECKING:
    from roadeta.roads.routing.planner import Routes
    from roadeta.roads.routing.router import Router

TIME_COLUMN = {"points": "timestamp", "trips": "depart_at", "feed": "timestamp"}


def observe_points(
    points: pl.DataFrame,
    network: Network,
    settings: MatchSettings,
    drops: DropCounts,
    stops: pl.DataFrame | None = None,
) -> tuple[Traced, pl.DataFrame]:
    """What a table of points shows in the period of `drops`, with hindsight and live. Other rows serve as context.

    Live observations ignore `stops`, which a live feed of points does not come with.
    """
    fixes = sort_fixes(points, drops)
    traced = cut_up(match_traces(fixes, network, settings, stops, drops), settings, drops)
    live = live_observations(fixes, network, settings, DropCounts())
    began, known = (pl.col(at).is_between(drops.since, drops.until, closed="left") for at in ("start_at", "known_at"))
    return Traced(*(frame.filter(began) for frame in traced)), live.filter(known)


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
    earliest = np.floor((max(since, 0) - MAX_DELAY_S - MEMORY_S) / PERIOD_S) * PERIOD_S - warm_up_s(settings.matching)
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
    return stack(found, schema_with(attributes)).filter(pl.col("known_at").is_between(since, until)), drops.counts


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
    """Chunks of a source, each with its kind."""
    for table in read_chunks(source, kind, settings, zone, attributes, allow_empty=allow_empty):
        dropped.update(table.dropped)
        yield from kinds_in(table.frame, kind, settings)


def kinds_in(chunk: pl.DataFrame, kind: str, settings: Settings) -> list[tuple[str, pl.DataFrame]]:
    """A chunk's rows by their kind: trips that are traces at a fixed rate come as points."""
    parts = [(kind, chunk)]
    if kind == "trips" and chunk.height:
        parts = list(zip(("points", "trips"), split_traces(chunk, settings.sample_interval_s), strict=True))
    return [(name, frame) for name, frame in parts if frame.height]


def on_free_flow(router: "Router") -> Plan:
    """Plans at the speed limits, and prepares to only if a row needs it."""

    def plan(rows: Array, ends: Array) -> "Routes":
        return router.free_flow().plan(*ends.T)

    return plan


def _became_known(frame: pl.DataFrame, kind: str) -> pl.Expr:
    happened = pl.col("depart_at") + pl.col("duration_s") if kind == "trips" else pl.col("timestamp")
    return pl.max_horizontal(happened, "known_at") if "known_at" in frame.columns else happened
