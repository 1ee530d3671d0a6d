"""`roadeta match`: GPS points in, the segments that they drove out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from roadeta.checks.screen import Screen, local_day
from roadeta.cluster.compute import computing
from roadeta.core.errors import InputError
from roadeta.core.observations import attribute_column
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.matching.disk_partitions import DiskPartitions, Mapper, disk_partitions
from roadeta.matching.drop_counts import Tally, nothing_matched
from roadeta.matching.passages import Matched, PassageFinder
from roadeta.roads.network import Network
from roadeta.roads.place import zone_of
from roadeta.roads.sources import load_network
from roadeta.tables.read import read_chunks, read_table
from roadeta.tables.times import local
from roadeta.tables.write import check_out, write_chunks

BATCH_POINTS = 500_000
RETURNED_ROWS = 2_000_000  # a longer result that goes to a file is not also held in memory


@dataclass
class Summary:
    """What has happened so far."""

    trips: int = 0
    passages: int = 0
    tally: Tally = field(default_factory=Tally)
    names_trips: bool = False  # some of the points have a `trip_id`


def match(settings: Settings, progress: Progress = silent) -> Outcome:
    """Match points a batch of vehicles at a time. The rows are in order of vehicle and time."""
    if not settings.points:
        raise InputError("Give the GPS points to match.")
    check_out(settings.out)
    with computing(settings) as compute:
        return compute.noted(_match(settings, progress, compute.run))


def _match(settings: Settings, progress: Progress, run: Mapper) -> Outcome:
    progress("Building the network", 0, 0)
    network = load_network(settings)
    zone, summary, kept = settings.timezone or zone_of(network, settings), Summary(), []

    def chunks(spill: DiskPartitions) -> Iterator[pl.DataFrame]:
        jobs = _batches(Screen(network, settings, zone_of(network, settings)), spill, summary, progress)
        for matched in run(PassageFinder(network, settings.matching), jobs):
            frame = _as_frame(matched, network, zone, settings, summary)
            summary.trips += matched.trips.height
            summary.passages += frame.height
            summary.tally.dropped.update(matched.dropped)
            kept.append(frame)
            if settings.out is not None and summary.passages > RETURNED_ROWS:
                kept[:] = [frame.clear()]
            yield frame
        if not summary.passages:
            raise InputError(nothing_matched("points", summary.tally.dropped))

    with disk_partitions() as spill:
        if settings.out is None:
            kept = list(chunks(spill))
        else:
            write_chunks(chunks(spill), settings.out)

    frame, points = pl.concat(kept), summary.tally.read["points"]
    notes = [
        f"Matched {points:,} points to {summary.trips:,} trips over {summary.passages:,} segments.",
        *summary.tally.sentences("Left out"),
    ]
    if settings.out is not None:
        notes.append(f"Wrote {settings.out}." if frame.height else f"Wrote {settings.out}, and kept no rows in memory.")
    return Outcome(frame, notes)


def _batches(
    screen: Screen, spill: DiskPartitions, summary: Summary, progress: Progress
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame | None]]:
    settings, tally, stops = screen.settings, summary.tally, None
    if settings.stops is not None:
        table = read_table(settings.stops, "stops", settings, settings.timezone or screen.zone)
        tally.add("stops", table)
        tally.notes += table.notes
        stops = table.frame
    _spill_by_vehicles(screen, spill, summary, progress)
    done = 0
    for batch in sorted(spill.extents):  # type: ignore[type-var]
        progress("Matching points", done, tally.read["points"])
        points = spill.pop(batch)
        done += points.height
        yield points, None if stops is None else stops.join(points.select("vehicle_id"), on="vehicle_id", how="semi")
    progress("Matching points", done, done)


def _spill_by_vehicles(screen: Screen, spill: DiskPartitions, summary: Summary, progress: Progress) -> None:
    """Spill the input as it comes, count each vehicle's points, then file it by numbered batches of whole vehicles."""
    settings, tally, sizes = screen.settings, summary.tally, []
    zone = settings.timezone or screen.zone
    chunks = read_chunks(settings.points, "points", settings, zone, settings.attribute, centre=screen.network.centre)
    day = local_day("points", screen.zone)
    with disk_partitions() as as_read:
        for number, table in enumerate(chunks):
            as_read.add(number, table.frame)
            screen.add("points", table.frame.with_columns(day))
            sizes.append(table.frame.group_by("vehicle_id").len())
            tally.add("points", table)
            tally.notes += table.notes
            summary.names_trips |= "trip_id" in table.frame.columns
            progress("Reading points", tally.read["points"], 0)

        strays, size = screen.verdict(tally), pl.col("len").cast(pl.Int64)
        vehicles = pl.concat(sizes).group_by("vehicle_id").agg(size.sum()).sort("vehicle_id")
        vehicles = vehicles.select("vehicle_id", batch=((size.cum_sum() - size) // BATCH_POINTS).rle_id())
        for number in range(len(sizes)):
            rows = as_read.pop(number).join(vehicles, on="vehicle_id", nulls_equal=True, maintain_order="left")
            rows = rows.filter(~day.is_in(list(strays))) if strays else rows
            for (batch,), part in rows.partition_by("batch", as_dict=True, include_key=False).items():
                spill.add(batch, part)


def _as_frame(matched: Matched, network: Network, zone: str, settings: Settings, summary: Summary) -> pl.DataFrame:
    """Trips are numbered on from those before, since one of the input's trips may hold several."""
    trip, segment, enter_at, exit_at, fraction = matched.passages
    given = {"vehicle_id": "vehicle_id"} | ({"given_trip_id": "trip_id"} if summary.names_trips else {})
    given |= {name: attribute_column(name) for name in settings.attribute}
    columns = {
        "trip_id": pl.Series(trip).cast(pl.Int64) + summary.trips,
        "segment_id": pl.Series(segment),
        "from_node": pl.Series(network.from_node[segment]),
        "to_node": pl.Series(network.to_node[segment]),
        **({"link_id": network.link_id.gather(segment)} if network.link_id.is_not_null().any() else {}),
        "enter_at": pl.Series(enter_at),
        "exit_at": pl.Series(exit_at),
        "fraction": pl.Series(fraction),
    }
    for name, column in given.items():
        absent = pl.repeat(None, matched.trips.height, dtype=pl.String, eager=True)
        values = matched.trips.get_column(column, default=absent)
        columns.setdefault(name, values.gather(trip))
    return pl.DataFrame(columns).with_columns(local(pl.col("enter_at", "exit_at"), zone))
