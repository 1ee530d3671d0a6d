"""Logged trips and feed rows become observations."""

import numpy as np
import polars as pl
import polars.selectors as cs

from roadeta.core.arrays import Array
from roadeta.core.observations import ENDS
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.core.status import Status
from roadeta.matching.cleaning import ATTRIBUTES
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.frames import observations
from roadeta.matching.nodes import ROUNDED_IDS, looks_rounded
from roadeta.matching.routes import Plan, resolve_routes
from roadeta.roads.network import Network

TOO_SLOW = "trips: far too slow for the route"
SPARE_S = 900.0  # even the shortest trip can be held up for this long


def observe_trips(
    trips: pl.DataFrame, network: Network, plan: Plan, settings: MatchSettings, drops: DropCounts
) -> pl.DataFrame:
    """A row for each possible trip, with the `ENDS` and any `as_of`. Each is judged alone, as live data must be.

    Those that are `too_slow` to learn from are counted as dropped, but evaluation judges them like any other.
    """
    trips = _distinct(trips, "trips", "depart_at", drops)
    routes = resolve_routes(trips, network, plan)
    at, duration_s = trips["depart_at"], trips["duration_s"].to_numpy()
    rounded = looks_rounded(trips, routes.status, network)
    drops.add(f"trips: {ROUNDED_IDS}", at, rounded)
    usable = _usable("trips", at, routes.paths, routes.status, duration_s, network, settings, drops, rounded)
    too_slow = usable & (duration_s > settings.max_slowdown * routes.paths.total(network.free_flow_s) + SPARE_S)
    drops.add(TOO_SLOW, at, too_slow)
    return (
        observations(
            "trips",
            routes.paths,
            trips,
            start_at=at,
            duration_s=duration_s,
            known_at=_known_at(trips, at + duration_s),
            planned=routes.planned,
        )
        .with_columns(**dict(zip(ENDS, routes.ends.T, strict=True)), too_slow=too_slow)
        .hstack(trips.select(cs.by_name("as_of", require_all=False)).get_columns())
        .filter(usable)
    )


def observe_feed(
    feed: pl.DataFrame, network: Network, plan: Plan, settings: MatchSettings, drops: DropCounts
) -> pl.DataFrame:
    """A row for each believable reading, which starts and is known at its timestamp unless it says it came later."""
    feed = _distinct(feed, "feed", "timestamp", drops)
    keys = feed.select(cs.by_name("link_id", "from_node", "to_node", require_all=False))
    links = keys.unique(maintain_order=True)
    link = keys.join(links.with_row_index(), on=keys.columns, nulls_equal=True, maintain_order="left")["index"]
    routes = resolve_routes(_as_routes(links, network), network, plan)
    paths, status = routes.paths.take(link.to_numpy().astype(np.int64)), routes.status[link]

    def column(name: str) -> pl.Expr:
        return pl.when(pl.col(name) > 0).then(name) if name in feed.columns else pl.lit(None, pl.Float64)

    at = feed["timestamp"]
    read = feed.with_columns(length_m=routes.paths.total(network.length_m)[link]).select(
        duration_s=pl.coalesce(column("travel_time_s"), 3.6 * pl.col("length_m") / column("speed_kmh")),
        vehicles=column("vehicles").fill_null(1),
    )
    usable = _usable("feed", at, paths, status, read["duration_s"].to_numpy(), network, settings, drops)
    seen = observations("feed", paths, feed, start_at=at, known_at=_known_at(feed, at), **read.to_dict())
    return seen.filter(usable)


def split_traces(trips: pl.DataFrame, interval_s: float | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The trips whose `geometry` is a fix every `interval_s`, as points known on arrival; and the other trips."""
    if interval_s is None or "geometry" not in trips.columns:
        return pl.DataFrame(), trips
    steps = trips["geometry"].list.len().cast(pl.Int64) - 1
    is_trace = ((steps * interval_s - trips["duration_s"]).abs() <= interval_s).fill_null(False)
    traces = trips.filter(is_trace)
    position = pl.col("geometry")
    name = pl.format("trace {} {}", "depart_at", position.list.first().arr.sum())
    points = traces.select(
        "geometry",
        ATTRIBUTES,
        vehicle_id=pl.coalesce(cs.by_name("vehicle_id", require_all=False), name),
        trip_id=name,
        timestamp=pl.col("depart_at") + pl.int_ranges(position.list.len()) * interval_s,
        known_at=_known_at(traces, traces["depart_at"] + traces["duration_s"]),
    ).explode("geometry", "timestamp")
    points = points.with_columns(lon=position.arr.get(0), lat=position.arr.get(1)).drop("geometry")
    return points.filter(pl.col("lat").abs() <= 90, pl.col("lon").abs() <= 180), trips.filter(~is_trace)


def _distinct(rows: pl.DataFrame, source: str, time: str, drops: DropCounts) -> pl.DataFrame:
    """In order of time, without exact copies."""
    rows = rows.sort(time, maintain_order=True)
    is_first = rows.hash_rows().is_first_distinct()
    drops.add(f"{source}: duplicate", rows[time], ~is_first)
    return rows.filter(is_first)


def _as_routes(links: pl.DataFrame, network: Network) -> pl.DataFrame:
    """A feed may carry link ids of its own beside OSM nodes, so ids are used only where the map has some."""
    routes = pl.DataFrame({"links": pl.repeat(None, links.height, dtype=pl.List(pl.String), eager=True)})
    by_nodes = {"from_node", "to_node"} <= set(links.columns)
    if "link_id" in links.columns and (not by_nodes or network.link_id.is_not_null().any()):
        routes = links.select(links=pl.concat_list("link_id").list.drop_nulls())
    if by_nodes:
        nodes = links.select(pl.concat_list("from_node", "to_node")).to_series()
        routes = routes.with_columns(nodes=pl.when(pl.col("links").list.len().fill_null(0) == 0).then(nodes))
    return routes


def _known_at(rows: pl.DataFrame, earliest: pl.Series) -> Array:
    return np.fmax(earliest.to_numpy(), rows["known_at"].to_numpy() if "known_at" in rows.columns else np.nan)


def _usable(
    source: str,
    at: pl.Series,
    paths: Paths,
    status: Array,
    duration_s: Array,
    network: Network,
    settings: MatchSettings,
    drops: DropCounts,
    counted: Array | np.bool = np.False_,
) -> Array:
    for code in np.unique(status[(status != Status.OK) & ~counted]):
        drops.add(f"{source}: {Status(code).name.lower().replace('_', ' ')}", at, (status == code) & ~counted)
    too_fast = (status == Status.OK) & (3.6 * paths.total(network.length_m) > settings.max_speed_kmh * duration_s)
    drops.add(f"{source}: impossibly fast", at, too_fast)
    return (status == Status.OK) & ~too_fast
