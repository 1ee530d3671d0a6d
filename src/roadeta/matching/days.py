"""One local day's rows become its observations. A job carries all its data, so it can run on another machine."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

import polars as pl
import polars.selectors as cs

from roadeta.core.observations import ENDS, attribute_column
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.derived import from_feed, from_routes, from_traces
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.frames import schema_with, stack
from roadeta.matching.logs import observe_feed, observe_trips
from roadeta.matching.observe import TIME_COLUMN, observe_points, on_free_flow
from roadeta.matching.own_etas import eta_column
from roadeta.roads.hashing import hash_rows
from roadeta.roads.network import Network

if TYPE_CHECKING:
    from roadeta.roads.routing.router import Router

_OWN_ETAS = cs.starts_with(eta_column(""))


class Observed(NamedTuple):
    """`OBSERVATION` frames, as a `Day` describes them."""

    labels: pl.DataFrame
    live: pl.DataFrame
    trips: pl.DataFrame
    derived: pl.DataFrame
    slow: pl.DataFrame  # logged trips that are too slow to learn from, but are judged like any other
    dropped: Counter[str]


class DayRows(NamedTuple):
    """A day's input. Its points run on either side of it, so that a drive across midnight is matched whole."""

    date: date
    since: float
    until: float
    tables: dict[str, pl.DataFrame]  # by kind: points, stops, trips and feed, where the day has any

    def own(self, kind: str) -> pl.DataFrame:
        return self.tables[kind].filter(pl.col(TIME_COLUMN[kind]).is_between(self.since, self.until, closed="left"))

    def fingerprint(self, recipe: str) -> str:
        """A hash of the rows, in whatever order and from whichever files they came, a dash, and one of `recipe`."""
        digest = hashlib.sha256(f"{self.since} {self.until}".encode())
        for kind, table in sorted(self.tables.items()):
            names = sorted(column.name for column in table.drop(_OWN_ETAS) if column.null_count() < table.height)
            digest.update(f"{kind} {names} {table.height} {hash_rows(table.select(names)).sum()}".encode())
        return f"{digest.hexdigest()[:16]}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"

    def etas_fingerprint(self) -> int:
        """A hash of the user's own ETAs. They teach nothing, so `fingerprint` leaves them out."""
        trips = self.tables.get("trips", pl.DataFrame())
        return int(hash_rows(trips).sum()) if trips.select(_OWN_ETAS).width else 0


def is_known(fingerprint: str, stored: str | None, *, by_rows_alone: bool = False) -> bool:
    """Whether a day is as it was when a model stored its fingerprint.

    Those of release 0.1.0 have no dash and cannot be computed again, so their days are taken to be unchanged.
    """
    if stored is None:
        return False
    rows, dash, _ = stored.partition("-")
    return not dash or fingerprint.startswith(rows if by_rows_alone else stored)


@dataclass(frozen=True)
class DayObserver:
    """The function that turns `DayRows` into observations and counts of rows."""

    network: Network
    router: "Router"
    settings: MatchSettings
    attributes: list[str]
    compare: list[str]

    def __call__(self, day: DayRows) -> tuple[Observed, dict[str, int]]:
        labels, live, trips, derived, slow, drops = [], [], [], [], [], DropCounts(day.since, day.until)
        plan, planner = on_free_flow(self.router), self.router.free_flow()
        if "points" in day.tables:
            stops = day.tables.get("stops")
            traced, reports = observe_points(day.tables["points"], self.network, self.settings, drops, stops)
            labels, live, trips, derived = [traced.labels], [reports], [traced.trips], [from_traces(traced, planner)]
        if "trips" in day.tables:
            logged = self._logged(day.tables["trips"], drops)
            slow.append(logged.filter("too_slow"))
            trips.append(logged.filter(too_slow=False))
            derived.append(from_routes(trips[-1], planner))
        if "feed" in day.tables:
            feed = observe_feed(day.tables["feed"], self.network, plan, self.settings, drops)
            labels.append(feed)
            live.append(feed)
            derived.append(from_feed(feed, planner))
        schema = schema_with(self.attributes)
        with_ends = schema_with(self.attributes, (*ENDS, "as_of", *map(eta_column, self.compare)))
        frames = stack(labels, schema), stack(live, schema), stack(trips, with_ends), stack(derived, with_ends)
        return Observed(*frames, stack(slow, with_ends), drops.counts), _counts(day, drops.counts)

    def _logged(self, trips: pl.DataFrame, drops: DropCounts) -> pl.DataFrame:
        """Logged trips, however slow. The user's own ETAs travel with them as attributes do."""
        carried = {name: attribute_column(name) for name in trips.select(_OWN_ETAS).columns}
        logged = observe_trips(trips.rename(carried), self.network, on_free_flow(self.router), self.settings, drops)
        return logged.rename({alias: name for name, alias in carried.items()})


def _counts(day: DayRows, dropped: Counter[str]) -> dict[str, int]:
    counts = {}
    for kind in (kind for kind in TIME_COLUMN if kind in day.tables):
        rows = day.own(kind)
        counts[f"{kind} read"] = rows.height
        counts[f"{kind} kept"] = rows.height - sum(n for reason, n in dropped.items() if reason.startswith(f"{kind}:"))
        if kind == "points" and "speed_kmh" in rows.columns:
            moving = rows["speed_kmh"].filter(rows["speed_kmh"] > 0)
            counts |= {"points with speed": len(moving), "points speed sum": round(moving.sum())}
    return counts
