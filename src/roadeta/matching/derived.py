"""Makes the kinds of question that the input does not hold, from the driving that it does.

Driving tells how long it takes to get somewhere only if it was heading there. A cruising taxi, a round of deliveries
and a shuttle are not, so each drive is held against the route that would be planned between its ends.
"""

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.observations import ENDS
from roadeta.core.paths import Paths
from roadeta.matching.cleaning import ATTRIBUTES
from roadeta.matching.feed_drives import drive_through
from roadeta.matching.frames import sample_rows
from roadeta.matching.points import Traced
from roadeta.matching.routes import ends_of_paths
from roadeta.roads.routing.planner import Planner
from roadeta.roads.routing.snap import Starts

# A drive's detour is its length or its free-flow time over the plan's, whichever is less, after this slack.
SLACK_M, SLACK_S = 100.0, 10.0
# Of San Francisco's fares, 88% are within the first, and 98% within the second.
DIRECT, ROUNDABOUT = 1.2, 2.2
SHORT_CUT = 0.7  # a drive so much shorter than its plan was probably not between the same two roads
IS_DIRECT = pl.col("detour").is_between(SHORT_CUT, DIRECT)
# Vehicles that spend this share of their time on direct trips drive with a purpose, and their detours count too.
PURPOSEFUL_SHARE = 0.65
UNDER_WAY_PIECES = 0.3  # the other pieces stand in for trips from rest
# A piece may hide an errand in even a small detour, and it has neither a start nor a finish. With these two, pieces of
# San Francisco's traces take as long as its fares do, at every length.
DIRECT_PIECE, START_AND_FINISH_S = 1.03, 20
GIVEN_RESTS = 0.25  # the share of the rests of trips that are also asked about on their own route
MOST_FEED_DRIVES = 1500  # in a day


def from_traces(traced: Traced, planner: Planner) -> pl.DataFrame:
    """Trips between two ends, from rest and under way.

    Vehicles that wander give direct pieces in place of whole trips, which may hold several errands even if direct.
    """
    rng, kinds = np.random.default_rng(0), [*traced.trips.select(ATTRIBUTES).columns, "source"]
    trips = _planned(traced.trips, planner)
    direct_share = ((pl.col("detour") <= DIRECT) * pl.col("duration_s")).sum() / pl.col("duration_s").sum()
    trips = trips.with_columns(wanders=direct_share.over(kinds) < PURPOSEFUL_SHARE)
    purposeful = trips.filter(~pl.col("wanders"), pl.col("detour") <= ROUNDABOUT)
    arriving = pl.concat([purposeful, trips.filter("wanders", IS_DIRECT)])
    rests = _planned(traced.rests.join(arriving, "trip", "semi", maintain_order="left"), planner)
    pieces = traced.pieces.join(trips.filter("wanders"), kinds, "semi", nulls_equal=True, maintain_order="left")
    pieces = _planned(pieces.with_columns(under_way=rng.random(pieces.height) < UNDER_WAY_PIECES), planner)
    pieces = pieces.filter(pl.col("detour").is_between(SHORT_CUT, DIRECT_PIECE))
    pieces = pieces.with_columns(pl.col("duration_s") + pl.when("under_way").then(0).otherwise(START_AND_FINISH_S))
    given = sample_rows(traced.rests, GIVEN_RESTS, rng)
    return pl.concat([given, *(part.select(given.columns) for part in (purposeful, rests, pieces))])


def from_routes(trips: pl.DataFrame, planner: Planner) -> pl.DataFrame:
    """Trips that were logged with their routes, as if they had only their ends."""
    return _planned(trips.filter(~pl.col("planned")), planner).filter(pl.col("detour") <= ROUNDABOUT)[trips.columns]


def from_feed(feed: pl.DataFrame, planner: Planner) -> pl.DataFrame:
    """Drives through a feed's reports: as given routes, and by their ends where that plans much the same route."""
    rng, network = np.random.default_rng(0), planner.snapper.network
    drives = drive_through(feed, network, rng)
    drives = sample_rows(drives, MOST_FEED_DRIVES / max(drives.height, 1), rng)
    drives = drives.with_columns(**dict(zip(ENDS, ends_of_paths(Paths.from_frame(drives), network).T, strict=True)))
    planned = _planned(drives, planner).filter(pl.col("detour").is_between(SHORT_CUT, 1))
    return pl.concat([drives, planned[drives.columns]])


def _planned(drives: pl.DataFrame, planner: Planner) -> pl.DataFrame:
    """Those that have a planned route, on that route, with their `detour` from it.

    A trace that begins or ends on a motorway has only entered or left the map there. Its vehicle was under way, or
    had not arrived.
    """
    network, driven = planner.snapper.network, Paths.from_frame(drives)
    at_speed, runs_on = network.no_stopping[driven.segment[[driven.ptr[:-1], driven.ptr[1:] - 1]]]
    under_way = drives["under_way"].to_numpy() | (at_speed & (drives["source"] == "points").to_numpy())
    routes = planner.plan(*drives.select(ENDS).to_numpy().T, starts=Starts(under_way, np.full(drives.height, np.nan)))
    found = routes.paths.total(network.length_m) > 0
    found[found] = network.no_stopping[routes.paths.segment[routes.paths.ptr[1:][found] - 1]] >= runs_on[found]

    def over_plan(per_segment: Array, slack: float) -> Array:
        return (driven.total(per_segment) - slack) / np.maximum(routes.paths.total(per_segment), 1e-3)

    detour = np.minimum(over_plan(network.length_m, SLACK_M), over_plan(network.free_flow_s, SLACK_S))
    planned = drives.with_columns(*routes.paths.to_frame(), planned=True, under_way=under_way, detour=detour)
    return planned.filter(found)
