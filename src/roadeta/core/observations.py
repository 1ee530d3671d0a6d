"""The observation: a path, when it was driven and how long it took. Every kind of data becomes this."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import polars as pl

SOURCE = pl.Enum(["points", "trips", "feed"])

# Times are Unix seconds. A frame also has one `attribute_column` per attribute, null where its source has none.
OBSERVATION = pl.Schema(
    {  # type: ignore[arg-type]
        "source": SOURCE,
        # Rows that share a trip are adjacent and in time order, and each starts where and when the last one ended.
        "trip": pl.Int64,
        "start_at": pl.Float64,
        "duration_s": pl.Float32,
        "known_at": pl.Float64,
        "segments": pl.List(pl.Int32),
        "start_fraction": pl.Float32,
        "end_fraction": pl.Float32,
        "planned": pl.Boolean,  # we chose the path: only its ends were observed
        "vehicles": pl.Float32,  # how many vehicles a feed row averages, or stand together; 1 for anything else
        "vehicle_key": pl.UInt64,  # a hash of the `vehicle_id`, or 0
        "under_way": pl.Boolean,  # it starts in the middle of a trip
        "lone": pl.Boolean,  # held up where no other vehicle was. Only in live data
        "standing": pl.Boolean,  # no drive, but a vehicle that has stood this long among others. Only in live data
    }
)

ENDS = ("origin_lat", "origin_lon", "dest_lat", "dest_lon")
FIXES_PER_TRIP = 4  # with fewer than this for each logged trip, the GPS points cannot be of the same driving


def attribute_column(name: str) -> str:
    """The text column that holds an attribute. The prefix keeps users' names apart from ours."""
    return f"attribute:{name}"


@dataclass(frozen=True)
class Day:
    """One local day of observations from all sources, kept on disk so that no stage needs every day in memory."""

    date: date
    fingerprint: str  # of the day's input rows, the network and the settings that shaped the result
    folder: Path
    counts: dict[str, int] = field(default_factory=dict)  # rows read and kept, by source
    dropped: dict[str, int] = field(default_factory=dict)  # by reason

    def labels(self) -> pl.LazyFrame:
        """Feed rows and fix-to-fix observations on smoothed paths, which look ahead and so are never live data."""
        return pl.scan_parquet(self.folder / "labels.parquet")

    def live(self) -> pl.LazyFrame:
        """Feed rows and fix-to-fix observations that depend on nothing after their `known_at`."""
        return pl.scan_parquet(self.folder / "live.parquet")

    def reports(self) -> pl.LazyFrame:
        """The driving that live data would have held. Beside GPS points, logged trips would count it twice."""
        driving = self.live().filter(~pl.col("standing"))
        logged = self.trips().filter(source="trips").drop(*ENDS, "as_of", strict=False)
        are_traced = self.counts.get("points kept", 0) >= FIXES_PER_TRIP * self.counts.get("trips kept", 0)
        return driving if are_traced else pl.concat([driving, logged], how="diagonal")

    def trips(self) -> pl.LazyFrame:
        """Whole trips, logged or traced by GPS, one row each, with the `ENDS` columns too."""
        return pl.scan_parquet(self.folder / "trips.parquet")

    def derived(self) -> pl.LazyFrame:
        """Further kinds of question with known answers, cut from the same driving. The columns are those of `trips`."""
        return pl.scan_parquet(self.folder / "derived.parquet")
