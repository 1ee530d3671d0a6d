"""The time and speed of every segment or supersegment, as a table or a map layer."""

from typing import Any

import numpy as np
import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.roads.export import WGS84
from roadeta.roads.network import ROAD_CLASSES
from roadeta.scoring.closures import read_closures
from roadeta.scoring.conditions import Conditions
from roadeta.scoring.osrm import export_osrm
from roadeta.scoring.waits import waits_at_ends
from roadeta.tables.times import local
from roadeta.tables.write import GEO_ENDINGS, TABLE_ENDINGS, check_out, write_geo, write_table

MAX_HORIZON_MIN = 366 * 24 * 60
MAX_ROWS = 200_000_000


def check_forecast(settings: Settings) -> None:
    """Refuse, before any work, settings that do not go together."""
    if isinstance(settings.at, list):
        raise InputError("A forecast has one --at. For later times, repeat --horizon.")
    if max(settings.horizon, default=0) > MAX_HORIZON_MIN:
        raise InputError(f"A horizon is in minutes, and at most {MAX_HORIZON_MIN:,} (a year).")
    if settings.format != "osrm":
        check_out(settings.out, TABLE_ENDINGS + GEO_ENDINGS)
        if settings.turns_out is not None:
            raise InputError("A turn file goes with a speed file: add --format osrm.")
        return
    if len(set(settings.horizon)) > 1 or settings.level != "segment":
        raise InputError("An OSRM speed file holds one time for each segment: give one --horizon at most, no --level.")
    check_out(settings.out, (".csv", ".txt"))
    check_out(settings.turns_out, (".csv", ".txt"))


def forecast(model: TrainedModel, settings: Settings, conditions: Conditions) -> Outcome:
    """One row per road and horizon, horizon by horizon."""
    horizons, closures = sorted(set(settings.horizon)) or [0.0], read_closures(model, settings)
    if settings.format == "osrm":
        return export_osrm(model, settings, conditions._replace(at=conditions.at + 60 * horizons[0]), closures)
    if len(horizons) * model.network.segment_count > MAX_ROWS:
        raise InputError(f"A forecast has at most {MAX_ROWS:,} rows. Ask for fewer horizons at a time.")

    by_segment = settings.level == "segment"
    roads = _segments(model) if by_segment else _supersegments(model)
    tables = []
    for minutes in horizons:
        at = conditions.at + 60 * minutes
        segment_s, turn_s = model.estimator.road_times(at, conditions.as_of, conditions.attributes, conditions.store)
        seconds = segment_s + waits_at_ends(model, turn_s)
        seconds = closures.during(at, at).slowed(seconds) if closures else seconds
        seconds = seconds if by_segment else np.bincount(model.supersegment, seconds)
        tables.append(
            roads.with_columns(
                horizon_min=pl.lit(minutes),
                at=local(pl.lit(at), conditions.zone),
                travel_time_s=pl.Series(seconds).replace(np.inf, None),
                speed_kmh=3.6 * roads["length_m"] / seconds,
                model_version=pl.lit(model.version),
            )
        )
    table = pl.concat(tables)

    notes = [f"Forecast {roads.height:,} {settings.level}s, {', '.join(f'{m:g}' for m in horizons)} minutes ahead."]
    notes += conditions.notes
    if settings.out is not None:
        if str(settings.out).lower().endswith(GEO_ENDINGS):
            write_geo({"forecast": _layer(table, model, by_segment)}, settings.out)
        else:
            write_table(table, settings.out)
        notes.append(f"Wrote {settings.out}.")
    return Outcome(table, notes)


def _segments(model: TrainedModel) -> pl.DataFrame:
    network = model.network
    table = pl.DataFrame(
        {
            "segment_id": np.arange(network.segment_count, dtype=np.int32),
            "supersegment_id": model.supersegment,
            **{name: getattr(network, name) for name in ("from_node", "to_node", "link_id", "name")},
            "road_class": pl.Series(ROAD_CLASSES).gather(network.road_class),
            "length_m": network.length_m.astype(np.float64),
            "free_flow_s": network.free_flow_s.astype(np.float64),
            "times_driven": model.coverage.astype(np.float64),
        }
    )
    return table if network.link_id.null_count() < table.height else table.drop("link_id")


def _supersegments(model: TrainedModel) -> pl.DataFrame:
    start, end = pl.col("from_node"), pl.col("to_node")
    chains = _segments(model).group_by("supersegment_id")
    return chains.agg(
        # The ends of a chain meet no other of its segments. A ring has no ends, and any of its junctions will do.
        start.filter(~start.is_in(end.implode())).first().fill_null(start.first()),
        end.filter(~end.is_in(start.implode())).first().fill_null(start.first()),
        pl.col("name", "road_class").get(pl.col("length_m").arg_max()),
        pl.len().alias("segments"),
        pl.col("length_m", "free_flow_s").sum(),
        pl.col("times_driven").mean(),
    ).sort("supersegment_id")


def _layer(table: pl.DataFrame, model: TrainedModel, by_segment: bool) -> Any:
    import geopandas
    import shapely

    if by_segment:
        lines = model.network.geometries()
    else:
        order = np.argsort(model.supersegment, kind="stable")
        chains = shapely.multilinestrings(model.network.geometries(order), indices=model.supersegment[order])
        lines = shapely.line_merge(chains, directed=True)
    table = table.with_columns(pl.col("at").dt.convert_time_zone("UTC"))  # as a GeoPackage requires
    return geopandas.GeoDataFrame(table.to_pandas(), geometry=np.tile(lines, table.height // len(lines)), crs=WGS84)
