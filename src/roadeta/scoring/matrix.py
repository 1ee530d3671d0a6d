"""Mean travel times and distances between many places, for a route optimiser."""

from itertools import product

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from roadeta.core.outcome import Outcome, Progress
from roadeta.core.settings import Settings, Source
from roadeta.core.status import status_names
from roadeta.inference.calibration import Kind, Method
from roadeta.inference.pairs import Departure, Origins, pair_times
from roadeta.inference.trained import TrainedModel
from roadeta.roads.hashing import vehicle_keys
from roadeta.roads.routing.snap import Starts
from roadeta.roads.routing.table import plan_table
from roadeta.scoring.answers import Questions, answer, starts_of
from roadeta.scoring.conditions import Conditions
from roadeta.scoring.etas import count_statuses, summarise
from roadeta.tables.read import read_table
from roadeta.tables.write import check_out, write_table

MAX_PAIRS = 100_000_000
PLACES_AT_ONCE = 1200  # on each side. It bounds the memory that routes take


def matrix(model: TrainedModel, settings: Settings, conditions: Conditions, progress: Progress) -> Outcome:
    """One row for each origin and destination, origin by origin, in the order given."""
    check_out(settings.out)
    if settings.places is None:
        raise InputError("Give the places: a table with id, lat and lon.")
    origins, notes = _read_places(settings.places, "places", settings)
    destinations, more = (origins, []) if settings.to is None else _read_places(settings.to, "--to places", settings)
    if origins.height * destinations.height > MAX_PAIRS:
        raise InputError(
            f"{origins.height:,} by {destinations.height:,} places is over the limit of {MAX_PAIRS:,} pairs. "
            "Split the origins into several files, and give all the destinations with --to."
        )

    found = _fill(model, origins, destinations.select("lat", "lon").to_numpy(), conditions, progress)
    status, mean_s, distance_m = (values.ravel() for values in found)
    origin, destination = np.indices((origins.height, destinations.height), np.uint32).reshape(2, -1)
    table = pl.DataFrame(
        {
            "from_id": origins["id"].gather(origin),
            "to_id": destinations["id"].gather(destination),
            "status": status_names(status),
            "mean_s": pl.Series(mean_s, nan_to_null=True),
            "distance_m": pl.Series(distance_m, nan_to_null=True),
        }
    )
    notes += more + conditions.notes
    if settings.out is not None:
        write_table(table, settings.out)
        notes.append(f"Wrote {settings.out}.")
    return summarise(table, count_statuses(status), settings, notes)


def _read_places(source: Source, called: str, settings: Settings) -> tuple[pl.DataFrame, list[str]]:
    places = read_table(source, "places", settings)
    ids, notes = places.frame["id"], list(places.notes)
    if len(repeated := ids.filter(~ids.is_first_distinct())):
        notes.append(f"{len(repeated):,} {called} repeat an id, such as {repeated[0]!r}: tell them apart by row order.")
    return places.frame, notes


def _fill(
    model: TrainedModel, origins: pl.DataFrame, destinations: Array, conditions: Conditions, progress: Progress
) -> tuple[Array, Array, Array]:
    """The status, seconds and metres, as [origins, destinations]."""
    shape = len(origins), len(destinations)
    status, mean_s, distance_m = np.empty(shape, np.uint8), np.empty(shape), np.empty(shape)
    tiles, methods = list(product(*map(_even_parts, shape))), model.estimator.calibration.method
    fill = _by_pairs if Method.HISTORY in methods[[Kind.PLANNED, Kind.UNDER_WAY]] else _by_table
    for done, (rows, columns) in enumerate(tiles):
        progress("Filling the matrix", done, len(tiles))
        tile = fill(model, origins[rows], destinations[columns], conditions)
        status[rows, columns], mean_s[rows, columns], distance_m[rows, columns] = tile
    progress("Filling the matrix", len(tiles), len(tiles))
    return status, mean_s, distance_m


def _by_table(
    model: TrainedModel, origins: pl.DataFrame, destinations: Array, conditions: Conditions
) -> tuple[Array, Array, Array]:
    starts, at = starts_of(origins) or Starts.at_rest(origins.height), np.array([conditions.at])
    places = Origins(origins.select("lat", "lon").to_numpy(), starts.under_way, vehicle_keys(origins))

    def times(band: Array) -> tuple[Array, Array, Array]:
        table = plan_table(
            model.planning.planner_at(conditions.at, int(band[0])),
            *places.position.T,
            *destinations.T,
            origin_starts=starts,
        )
        return table.status, *pair_times(model.estimator, table, places, destinations, Departure(*conditions[:4]))

    status, mean_s, distance_m = times(model.planning.bands(at))
    band, share = model.planning.neighbours(at)
    if share[0]:
        _, other_s, other_m = times(band)
        mean_s += share * (other_s - mean_s) * ((distance_m > 0) & (other_m > 0))
    return status.T, mean_s.T, distance_m.T


def _by_pairs(
    model: TrainedModel, origins: pl.DataFrame, destinations: Array, conditions: Conditions
) -> tuple[Array, Array, Array]:
    """One query for each, since history's times are not summed along a table's legs."""
    pairs = origins.rename({"lat": ENDS[0], "lon": ENDS[1]}).join(
        pl.DataFrame(destinations, list(ENDS[2:]), orient="row"), how="cross", maintain_order="left_right"
    )
    at, as_of = (np.full(pairs.height, time) for time in conditions[:2])
    found = answer(model, Questions(pairs, at, as_of, np.tile(conditions.attributes, (len(at), 1))), conditions.store)
    shape = origins.height, len(destinations)
    return found.status.reshape(shape), found.times.mean_s.reshape(shape), found.distance_m.reshape(shape)


def _even_parts(count: int) -> list[slice]:
    parts = -(-count // PLACES_AT_ONCE)
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
