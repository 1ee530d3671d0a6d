"""Fills in the columns that follow from others, and drops the rows that cannot be used."""

from collections import Counter

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from roadeta.tables.kinds import UNITS, Kind

_ROUTE_FORMS = ("nodes", "links", "polyline", "geometry")


def complete(frame: pl.DataFrame, kind: Kind, name: str, vehicle: str, interval_s: float | None) -> pl.DataFrame:
    """Convert units, and derive what a table gave in another form. `vehicle` is for points that name none."""
    for given in UNITS.keys() & frame.columns:
        ours, factor = UNITS[given]
        frame = _fill(frame, ours, pl.col(given) * factor).drop(given)
    if kind.name in ("points", "places", "route_stops"):
        frame = _positions(frame, kind, name, interval_s)
    if kind.name == "points" and "trip_id" in frame:
        frame = _fill(frame, "vehicle_id", pl.col("trip_id"))
    elif kind.name == "points" and "vehicle_id" not in frame:
        frame = frame.with_columns(vehicle_id=pl.lit(vehicle))
    elif kind.name == "trips":
        frame = _durations(frame, name, interval_s)
    elif kind.name == "links" and "geometry" in frame:
        for end, index in (("from", 0), ("to", -1)):
            position = pl.col("geometry").list.get(index, null_on_oob=True)
            frame = _fill(_fill(frame, f"{end}_lon", position.arr.get(0)), f"{end}_lat", position.arr.get(1))
    return frame


def drop_unusable(frame: pl.DataFrame, kind: Kind) -> tuple[pl.DataFrame, Counter[str]]:
    """The usable rows, and the count of the others by the first rule that each breaks."""
    dropped: Counter[str] = Counter()
    usable = pl.repeat(True, frame.height, eager=True)
    for holds in frame.select(**_rules(frame, kind.name)).fill_null(False):
        dropped[f"{kind.name}: {holds.name}"] = int((usable & ~holds).sum())
        usable &= holds
    return frame.filter(usable).drop("bad_time", strict=False), +dropped


def _rules(frame: pl.DataFrame, kind: str) -> dict[str, pl.Expr]:
    def has(*names: str) -> pl.Expr:
        return pl.all_horizontal(pl.col(names).is_not_null()) if set(names) <= set(frame.columns) else pl.lit(False)

    def positive(name: str) -> pl.Expr:
        return pl.col(name) > 0 if name in frame else pl.lit(False)

    def on_earth(*prefixes: str) -> pl.Expr:
        if not all(f"{prefix}{axis}" in frame for prefix in prefixes for axis in ("lat", "lon")):
            return pl.lit(False)
        return pl.all_horizontal((pl.col(f"{p}lat").abs() <= 90) & (pl.col(f"{p}lon").abs() <= 180) for p in prefixes)

    def timed(*names: str) -> pl.Expr:
        return has(*names) & ~pl.col("bad_time")

    match kind:
        case "points":
            return {
                "no valid time": timed("timestamp"),
                "no valid coordinates": on_earth(""),
                "no vehicle": has("vehicle_id"),
            }
        case "trips":
            routed = pl.any_horizontal(has(*ENDS) & on_earth("origin_", "dest_"), *map(has, _ROUTE_FORMS))
            return {"no valid time": timed("depart_at"), "no duration": positive("duration_s"), "no route": routed}
        case "feed":
            return {
                "no valid time": timed("timestamp"),
                "no link": has("link_id") | has("from_node", "to_node"),
                "no travel time or speed": positive("travel_time_s") | positive("speed_kmh"),
                "no vehicles": ~has("vehicles") | positive("vehicles"),
            }
        case "stops":
            return {
                "no valid time": timed("arrive_at", "depart_at"),
                "no vehicle": has("vehicle_id"),
                "departs before it arrives": pl.col("depart_at") >= pl.col("arrive_at"),
            }
        case _:
            return {
                "no id": has("link_id"),
                "no nodes": has("from_node", "to_node"),
                "no valid coordinates": on_earth("from_", "to_"),
            }


def _fill(frame: pl.DataFrame, name: str, value: pl.Expr) -> pl.DataFrame:
    return frame.with_columns((pl.coalesce(name, value) if name in frame else value).alias(name))


def _positions(frame: pl.DataFrame, kind: Kind, name: str, interval_s: float | None) -> pl.DataFrame:
    """`lat` and `lon` from a geometry. A whole trace in one cell becomes a point for each of its positions."""
    if "lat" in frame and "lon" in frame:
        return frame.drop("polyline", "geometry", strict=False) if kind.name == "points" else frame
    if "geometry" not in frame:
        raise InputError(f"{name} has encoded polylines, which have no times for their points. Give it as trips.")
    count = pl.col("geometry").list.len()
    if kind.name == "points" and frame.select((count > 1).any()).item():
        step = _interval(interval_s, name, "has a whole trace in each row")
        frame = frame.with_columns(timestamp=pl.col("timestamp") + pl.int_ranges(count) * step)
        frame = frame.explode("geometry", "timestamp", empty_as_null=True)
        position = pl.col("geometry")
    else:
        position = pl.when(count == 1).then(pl.col("geometry").list.first())
    return frame.with_columns(lon=position.arr.get(0), lat=position.arr.get(1)).drop("geometry")


def _durations(frame: pl.DataFrame, name: str, interval_s: float | None) -> pl.DataFrame:
    if "arrive_at" in frame:
        frame = _fill(frame, "duration_s", pl.col("arrive_at") - pl.col("depart_at")).drop("arrive_at")
    if "duration_s" in frame:
        return frame
    lack = "lacks the column duration_s (or arrive_at), which a trips table needs"
    if "geometry" not in frame:
        raise InputError(f"{name} {lack}.")
    steps = pl.col("geometry").list.len().cast(pl.Float64) - 1
    return frame.with_columns(duration_s=steps * _interval(interval_s, name, lack))


def _interval(interval_s: float | None, name: str, problem: str) -> float:
    if interval_s is None:
        raise InputError(
            f"{name} {problem}. If its positions were taken at a fixed rate, "
            "give the seconds between them, such as --set sample_interval_s=15."
        )
    return interval_s
