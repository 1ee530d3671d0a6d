"""A simulated town and fleet, written as ordinary input files, with the true times kept for comparison."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners
from roadeta.core.observations import ENDS
from roadeta.simulation.fleet import drive_fleet, is_truck, record_fixes
from roadeta.simulation.streets import RESIDENTIAL, TIMEZONE, Streets, lat_lon, plan_streets, write_osm
from roadeta.simulation.traffic import DAY_S, SLOT_S, Jam, Traffic, make_traffic

if TYPE_CHECKING:
    from roadeta.roads.network import Network

ATTRIBUTE = "vehicle_type"  # "car" or the slower "truck"
FIRST_MIDNIGHT = datetime(2024, 6, 3, tzinfo=ZoneInfo(TIMEZONE)).timestamp()  # a Monday, months from a clock change
SMALLEST_SIZE = 9
PLACES = 12


@dataclass(frozen=True)
class Town:
    """The files of a simulation, which are Parquet but for the map. The test day follows the training days."""

    map: Path
    points: Path  # GPS fixes of the training days
    trips: Path  # the same drives, as an origin-destination log
    live: Path  # GPS fixes of the test day
    queries: Path  # the test day's trips, without their durations
    test_trips: Path  # and with them
    test_routes: Path  # the same from their first junction to their last, as `nodes` with durations
    places: Path
    stops: Path | None  # with `deliveries`
    feed: Path | None  # with `feed`: the main roads' times on the training days
    live_feed: Path | None  # and on the test day

    truth: pl.DataFrame  # what `test_trips` holds
    passages: pl.DataFrame  # every block driven: `trip_id`, `vehicle_id`, `from_node`, `to_node`, `enter_at`, `exit_at`
    test_start: float  # the test day's midnight, in Unix seconds
    streets: Streets
    traffic: Traffic
    attribute: str = ATTRIBUTE
    timezone: str = TIMEZONE

    def segment_times(self, network: "Network", at: float) -> Array:
        """The true mean seconds of a car on each segment at Unix time `at`, with the wait at its end."""
        blocks = np.arange(len(self.streets.tail))
        block_s = self.traffic.drive_s(blocks, np.full(len(blocks), at - FIRST_MIDNIGHT)) + self.traffic.mean_wait_s
        is_junction = network.shape_node <= len(self.streets.has_signal)
        junction, segment = network.shape_node[is_junction] - 1, owners(network.shape_ptr)[is_junction]
        within = segment[1:] == segment[:-1]
        seconds = self.streets.graph(block_s)[junction[:-1][within], junction[1:][within]]
        return np.bincount(segment[1:][within], seconds, network.segment_count)


def simulate(
    folder: Path,
    *,
    seed: int = 0,
    size: int = 11,
    days: int = 4,
    vehicles: int = 12,
    interval_s: float = 20,
    jam: Jam | None = None,
    deliveries: bool = False,
    feed: bool = False,
) -> Town:
    """Write a town `size` junctions across into `folder`, with `days` of driving to train on and one more to test.

    With `deliveries` the vehicles stop for one to five minutes at each address and keep sending fixes meanwhile.
    """
    if size < SMALLEST_SIZE:
        raise ValueError(f"A town is at least {SMALLEST_SIZE} junctions across, not {size}.")
    street_rng, traffic_rng, fleet_rng, sensor_rng = np.random.default_rng(seed).spawn(4)
    streets = plan_streets(size, street_rng)
    traffic = make_traffic(streets, days + 1, jam, traffic_rng)
    passages = drive_fleet(streets, traffic, days=days + 1, vehicles=vehicles, deliveries=deliveries, rng=fleet_rng)
    fixes = record_fixes(streets, passages, interval_s=interval_s, while_stopped=deliveries, rng=sensor_rng)

    test_start = FIRST_MIDNIGHT + days * DAY_S
    folder.mkdir(parents=True, exist_ok=True)
    write_osm(streets, folder / "map.osm.pbf")

    def write(name: str, frame: pl.DataFrame) -> Path:
        frame.write_parquet(folder / f"{name}.parquet")
        return folder / f"{name}.parquet"

    def split(frame: pl.DataFrame, time: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        is_training = pl.col(time).dt.epoch("s") < test_start
        return frame.filter(is_training), frame.filter(~is_training)

    points, live = split(
        fixes.select(_vehicle_id(), _time("clock").alias("timestamp"), "lat", "lon", _vehicle_type()), "timestamp"
    )
    trips, truth = split(_trip_log(streets, passages), "depart_at")
    feeds = split(_feed(streets, traffic, sensor_rng), "timestamp") if feed else None
    return Town(
        map=folder / "map.osm.pbf",
        points=write("points", points),
        trips=write("trips", trips),
        live=write("live", live),
        queries=write("queries", truth.drop("duration_s")),
        test_trips=write("test_trips", truth),
        test_routes=write("test_routes", split(_route_log(streets, passages), "depart_at")[1]),
        places=write("places", truth.head(PLACES).select("id", lat="dest_lat", lon="dest_lon")),
        stops=write("stops", _stop_log(passages)) if deliveries else None,
        feed=write("feed", feeds[0]) if feeds else None,
        live_feed=write("live_feed", feeds[1]) if feeds else None,
        truth=truth,
        passages=_passage_log(streets, passages),
        test_start=test_start,
        streets=streets,
        traffic=traffic,
    )


def _time(clock: str | pl.Expr) -> pl.Expr:
    seconds = pl.col(clock) if isinstance(clock, str) else clock
    return ((seconds + FIRST_MIDNIGHT).round() * 1e6).cast(pl.Int64).cast(pl.Datetime("us", TIMEZONE))


def _vehicle_id() -> pl.Expr:
    return pl.format("V{}", (pl.col("vehicle") + 1).cast(pl.String).str.zfill(3)).alias("vehicle_id")


def _vehicle_type() -> pl.Expr:
    return pl.when(is_truck(pl.col("vehicle"))).then(pl.lit("truck")).otherwise(pl.lit("car")).alias(ATTRIBUTE)


def _with_nodes(streets: Streets, frame: pl.DataFrame) -> pl.DataFrame:
    block = frame["block"].to_numpy()
    return frame.with_columns(from_node=streets.tail[block] + 1, to_node=streets.head[block] + 1)


def _trip_log(streets: Streets, passages: pl.DataFrame) -> pl.DataFrame:
    first, last = passages.filter(pl.col("trip").is_first_distinct()), passages.filter("is_last")
    origin = lat_lon(*streets.position(first["block"].to_numpy(), first["start"].to_numpy()).T)
    destination = lat_lon(*streets.position(last["block"].to_numpy(), last["end"].to_numpy()).T)
    return first.select(
        pl.col("trip").alias("id"),
        *(pl.Series(name, degrees.round(6)) for name, degrees in zip(ENDS, origin + destination, strict=True)),
        _time("enter").alias("depart_at"),
        _vehicle_type(),
        duration_s=(last["enter"] + last["drive_s"] - first["enter"]).round(),
    ).sort("depart_at", "id")


def _route_log(streets: Streets, passages: pl.DataFrame) -> pl.DataFrame:
    whole_blocks = _with_nodes(streets, passages).filter(pl.col("start") == 0, ~pl.col("is_last"))
    routes = whole_blocks.group_by(id="trip").agg(
        nodes=pl.col("from_node").append(pl.col("to_node").last()),
        depart_at=_time("enter").first(),
        **{ATTRIBUTE: _vehicle_type().first()},
        duration_s=(pl.col("drive_s") + pl.col("wait_s")).sum().round(),
    )
    return routes.sort("depart_at", "id")


def _passage_log(streets: Streets, passages: pl.DataFrame) -> pl.DataFrame:
    return _with_nodes(streets, passages).select(
        pl.col("trip").alias("trip_id"),
        _vehicle_id(),
        "from_node",
        "to_node",
        enter_at=_time("enter"),
        exit_at=_time(pl.col("enter") + pl.col("drive_s") + pl.col("wait_s") * ~pl.col("is_last")),
    )


def _stop_log(passages: pl.DataFrame) -> pl.DataFrame:
    arrival = pl.col("enter") + pl.col("drive_s")
    return passages.filter("is_last").select(
        _vehicle_id(), arrive_at=_time(arrival), depart_at=_time(arrival + pl.col("wait_s"))
    )


def _feed(streets: Streets, traffic: Traffic, rng: np.random.Generator) -> pl.DataFrame:
    """At the end of each slot, the mean time of the few cars that a sensor saw on each block of a main road."""
    main = np.flatnonzero(streets.rank < RESIDENTIAL)
    block, clock = (axis.ravel() for axis in np.meshgrid(main, np.arange(len(traffic.slowdown) - 1) * SLOT_S))
    vehicles = 1 + rng.poisson(5, len(block))
    seconds = (traffic.drive_s(block, clock) + traffic.mean_wait_s[block]) * rng.gamma(25 * vehicles) / (25 * vehicles)
    rows = pl.DataFrame(
        {"block": block, "clock": clock + SLOT_S, "travel_time_s": seconds.round(1), "vehicles": vehicles}
    )
    return _with_nodes(streets, rows).select(
        _time("clock").alias("timestamp"), "from_node", "to_node", "travel_time_s", "vehicles"
    )
