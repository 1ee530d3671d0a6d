"""What training and live data share in turning rows into observations."""

from typing import TYPE_CHECKING

import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.settings import Settings
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.cleaning import sort_fixes
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.live_points import live_observations
from roadeta.matching.logs import split_traces
from roadeta.matching.matched_traces import match_traces
from roadeta.matching.points import Traced, cut_up
from roadeta.matching.routes import Plan
from roadeta.roads.network import Network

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
