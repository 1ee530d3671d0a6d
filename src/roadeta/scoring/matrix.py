"""Mean travel times and distances between many places, for a route optimiser."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome, Progress
from roadeta.core.settings import Settings, Source
from roadeta.core.status import status_names
from roadeta.inference.calibration import Kind, Method
from roadeta.inference.pairs import Departure, Origins, pair_times
from roadeta.inference.planning import LATE, LATE_S
from roadeta.inference.slowdowns import find_slowdowns, steered_share, way_round_factor
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.roads.hashing import vehicle_keys
from roadeta.roads.routing.planner import Planner
from roadeta.roads.routing.snap import Starts
from roadeta.roads.routing.table import Table, plan_table
from roadeta.scoring.answers import Between, Questions, answer, starts_of
from roadeta.scoring.conditions import Conditions
from roadeta.scoring.etas import count_statuses, summarise, time_column
from roadeta.tables.read import read_table
from roadeta.tables.write import check_out, write_table

MAX_PAIRS = 100_000_000
PLACES_AT_ONCE = 1200  # on each side. It bounds the memory that routes take

FEW_STEERED = 50  # pairs that meet a jam. On San Francisco, up to so many are quicker to plan singly than as a table


class Cells(NamedTuple):
    status: Array
    mean_s: Array
    distance_m: Array

    def blend(self, other: "Cells", share: float) -> None:
        moves = (self.distance_m > 0) & (other.distance_m > 0)
        self.mean_s[moves] += share * (other.mean_s[moves] - self.mean_s[moves])


def matrix(model: TrainedModel, settings: Settings, times: Sequence[Conditions], progress: Progress) -> Outcome:
    """One row for each time, origin and destination, in the order given. With several times, `at` tells them apart."""
    check_out(settings.out)
    if settings.places is None:
        raise InputError("Give the places: a table with id, lat and lon.")
    origins, notes = _read_places(settings.places, "places", model, settings)
    destinations, more = (
        (origins, []) if settings.to is None else _read_places(settings.to, "--to places", model, settings)
    )
    if len(times) * origins.height * destinations.height > MAX_PAIRS:
        raise InputError(
            f"{origins.height:,} by {destinations.height:,} places{f' at {len(times):,} times' * (len(times) > 1)} "
            f"is over the limit of {MAX_PAIRS:,} pairs. "
            "Split the origins into several files, and give all the destinations with --to."
        )

    found = fill_cells(model, origins, destinations.select("lat", "lon").to_numpy(), times, progress)
    status, mean_s, distance_m = (values.ravel() for values in found)
    time, origin, destination = np.indices(found[0].shape, np.uint32).reshape(3, -1)
    table = pl.DataFrame(
        {
            "from_id": origins["id"].gather(origin),
            "to_id": destinations["id"].gather(destination),
            "status": status_names(status),
            "mean_s": pl.Series(mean_s, nan_to_null=True),
            "distance_m": pl.Series(distance_m, nan_to_null=True),
        }
    )
    if len(times) > 1:
        table.insert_column(0, time_column("at", np.array([each.at for each in times]), times[0].zone).gather(time))
    notes += more + list(dict.fromkeys(note for each in times for note in each.notes))
    if settings.out is not None:
        write_table(table, settings.out)
        notes.append(f"Wrote {settings.out}.")
    return summarise(table, count_statuses(status), settings, notes)


def _read_places(
    source: Source, called: str, model: TrainedModel, settings: Settings
) -> tuple[pl.DataFrame, list[str]]:
    places = read_table(source, "places", settings, centre=model.network.centre)
    ids, notes = places.frame["id"], list(places.notes)
    if len(repeated := ids.filter(~ids.is_first_distinct())):
        notes.append(f"{len(repeated):,} {called} repeat an id, such as {repeated[0]!r}: tell them apart by row order.")
    return places.frame, notes


def fill_cells(
    model: TrainedModel, origins: pl.DataFrame, destinations: Array, times: Sequence[Conditions], progress: Progress
) -> Cells:
    """As [times, origins, destinations]."""
    shape = len(times), len(origins), len(destinations)
    status, mean_s, distance_m = np.empty(shape, np.uint8), np.empty(shape), np.empty(shape)
    tiles = list(product(*map(_even_parts, shape[1:])))
    for done, (rows, columns) in enumerate(tiles):
        tile = _Tile(model, origins[rows], destinations[columns])
        for time, conditions in enumerate(times):
            progress("Filling the matrix", done * len(times) + time, len(tiles) * len(times))
            cells = np.s_[time, rows, columns]
            status[cells], mean_s[cells], distance_m[cells] = (values.T for values in tile.cells(conditions))
    progress("Filling the matrix", len(tiles), len(tiles))
    return Cells(status, mean_s, distance_m)


class _Tile:
    """Some origins and destinations. Its arrays are [destinations, origins]."""

    def __init__(self, model: TrainedModel, origins: pl.DataFrame, destinations: Array) -> None:
        self.model, self.origins, self.destinations = model, origins, destinations
        self._starts = starts = starts_of(origins) or Starts.at_rest(origins.height)
        position = np.column_stack([origins[name].to_numpy() for name in ("lat", "lon")])
        self._places = Origins(position, starts.under_way, vehicle_keys(origins))

        def plan(planner: Planner, wanted: Array | None = None) -> Table:
            return plan_table(planner, *position.T, *destinations.T, origin_starts=starts, wanted=wanted)

        self._plan, self._table = plan, lru_cache(2)(plan)  # times that share a planner share their routes

    def cells(self, conditions: Conditions) -> Cells:
        """What `score` gives. It is asked, pair by pair, about those whose times are no sum along a table's legs."""
        model, at = self.model, np.array([conditions.at])
        shape = len(self.destinations), self.origins.height
        cells = Cells(np.empty(shape, np.uint8), np.empty(shape), np.empty(shape))
        singly = np.full(shape, Method.HISTORY in model.estimator.calibration.method[[Kind.PLANNED, Kind.UNDER_WAY]])
        if not singly.all():
            cells = self._in_band(conditions, model.planning.bands(at), singly)
            band, share = model.planning.neighbours(at)
            if share[0]:
                cells.blend(self._in_band(conditions, band, singly), share[0])
        if singly.any():
            self._ask(cells, singly, conditions)
        return cells

    def _in_band(self, conditions: Conditions, band: Array, singly: Array) -> Cells:
        """Marks in `singly` the pairs that may meet a closure, and those that meet a jam if they are few."""
        model, at, store = self.model, conditions.at, conditions.store
        usual = self._table(model.planning.planner_at(at, int(band[0])))
        cells, tables = Cells(usual.status.copy(), *self._times(usual, conditions)), [usual]
        snapshot = store.snapshots(np.array([conditions.as_of]))
        share = steered_share(snapshot, np.array([at]))[0]
        slowdowns = find_slowdowns(model.estimator, store, snapshot, model.codes.default_codes) if share else None
        steered = usual.either_leg(slowdowns.met_by) if slowdowns else np.zeros_like(singly)
        if np.count_nonzero(steered) <= FEW_STEERED:
            singly |= steered
        else:
            tables.append(self._plan(model.planning.planner_at(at, int(band[0]), slowdowns), steered))
            round_s, round_m = self._times(tables[1], conditions)
            blind = conditions._replace(store=LiveStore())
            blind_s = (self._times(table, blind)[0][steered] for table in (usual.only(steered), tables[1]))
            own = Cells(*(values[steered] for values in cells))
            own.blend(Cells(own.status, round_s[steered] * way_round_factor(*blind_s), round_m[steered]), share)
            cells.mean_s[steered], cells.distance_m[steered] = own.mean_s, round_m[steered]
        if closures := model.planning.closures:
            closures = closures.during(at, at + LATE * np.nanmax(cells.mean_s, initial=0) + LATE_S)
            for table in tables:
                singly |= table.either_leg(closures.met_by)
        return cells

    def _times(self, table: Table, conditions: Conditions) -> tuple[Array, Array]:
        departure = Departure(conditions.at, conditions.as_of, conditions.attributes, conditions.store)
        return pair_times(self.model.estimator, table, self._places, self.destinations, departure)

    def _ask(self, cells: Cells, singly: Array, conditions: Conditions) -> None:
        destination, origin = np.nonzero(singly)
        ends = np.hstack([self._places.position[origin], self.destinations[destination]])
        pairs = Between(ends, self._starts.take(origin), self._places.vehicle_key[origin])
        at, as_of = (np.full(len(ends), time) for time in conditions[:2])
        questions = Questions(pairs, at, as_of, np.tile(conditions.attributes, (len(at), 1)))
        found = answer(self.model, questions, conditions.store)
        for values, own in zip(cells, (found.status, found.times.mean_s, found.distance_m), strict=True):
            values[destination, origin] = own


def _even_parts(count: int) -> list[slice]:
    parts = -(-count // PLACES_AT_ONCE)
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
