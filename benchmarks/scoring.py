"""Scoring on `sf`, in CPU time, with OSRM (contraction hierarchies, called from Python) in the same run.

Rates are the better of two runs of a warm `Predictor`, from a frame of queries to a frame of ETAs with ranges. Given
routes are the planned ones, written out again. A whole command includes start-up, loading the model, reading and
writing.
"""

import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, command_cost, cpu_time, model_of
from benchmarks.osrm_peer import Osrm
from roadeta.core.arrays import owners, ranges
from roadeta.core.observations import ENDS
from roadeta.matching.routes import resolve_routes

OSRM_SAMPLE = 10_000
GIVEN_ROUTES = 40_000


def many(queries: pl.DataFrame, count: int) -> pl.DataFrame:
    """`count` queries in order of time, with the departures and ends of real ones, all moved a little."""
    rng = np.random.default_rng(0)
    rows = queries[np.sort(rng.integers(queries.height, size=count))]
    return rows.with_columns(
        *(pl.col(name) + rng.normal(0, 1e-4, count) for name in ENDS),
        pl.col("depart_at") + pl.Series(rng.integers(60, size=count)) * timedelta(seconds=1),
        id=pl.int_range(count),
    )


def run(data: Path) -> list[Row]:
    case, model = data / "sf", model_of("sf")
    queries, predictor = pl.read_parquet(case / "queries.parquet"), roadeta.load(model)
    peer, ends = Osrm.contracted("sf", case / "map.osm.pbf"), queries.head(OSRM_SAMPLE).select(ENDS).to_numpy().T
    osrm_rate = OSRM_SAMPLE / min(peer.route(*ends)["cpu_s"] for _ in range(2))

    def rate(frame, **flags):
        predictor.score(frame.gather_every(50), **flags)
        return frame.height / min(cpu_time(lambda: predictor.score(frame, **flags))[1] for _ in range(2))

    def against_osrm(measure, ours):
        return Row(measure, f"{ours:,.0f} a second", f"OSRM {osrm_rate:,.0f}", f"{ours / osrm_rate:.1f} times")

    as_of = queries["depart_at"][queries.height // 2]
    soon = queries.with_columns(depart_at=as_of + pl.col("id") % 3600 * timedelta(seconds=1))
    live = {"as_of": as_of, "live": case / "live_points.parquet"}
    rows = [
        against_osrm("Origin-destination ETAs", rate(queries)),
        against_osrm("The same within an hour of one `as_of`, with live data", rate(soon, **live)),
    ]
    given = _given_routes(predictor.model, queries)
    for form in ("nodes", "geometry"):
        routes = given.select("id", "depart_at", "occupied", form)
        rows.append(Row(f"Given routes as `{form}`", f"{rate(routes):,.0f} a second", note=_size(given)))
    _, seconds = cpu_time(lambda: resolve_routes(given.select("nodes"), predictor.model.network, plan=None))
    rows.append(Row("Lists of nodes to paths alone", f"{given.height / seconds:,.0f} a second"))
    deadlines = queries.head(10_000).rename({"depart_at": "arrive_by"})
    rows.append(Row("`arrive_by`", f"{rate(deadlines):,.0f} a second"))
    for measure, flags in [("One query to a warm `Predictor`", {}), ("The same with live data", live)]:
        seconds = [
            cpu_time(lambda row=row, flags=flags: predictor.score(row, **flags))[1] for row in soon[:200].iter_slices(1)
        ]
        rows.append(Row(measure, f"{1000 * np.median(seconds):.1f} ms", note="median"))

    with tempfile.TemporaryDirectory() as folder:

        def command(frame, *flags):
            frame.write_parquet(asked := Path(folder, "queries.parquet"))
            return command_cost("score", asked, "--model", model, "--out", Path(folder, "etas.parquet"), *flags)

        cold, bulk = command(queries.head(1)), command(many(queries, 350_000))
        with_live = command(queries, "--live", live["live"])
    return [
        *rows,
        Row("One query from a cold command line", f"{cold.cpu_s:.1f} s", note=f"{cold.wall_s:.1f} s on the clock"),
        against_osrm("The whole command, 350,000 queries over five days", 350_000 / bulk.cpu_s),
        Row(
            f"The whole command, {queries.height:,} queries with five days of live points",
            f"{with_live.cpu_s:.0f} s",
            note=f"{with_live.peak_mb:,.0f} MB",
        ),
    ]


def _given_routes(model, queries):
    """Planned routes of 30 to 50 segments, as every node and as a line."""
    network = model.network
    paths = model.planning.plan(queries["depart_at"].dt.epoch("s").to_numpy(), queries.select(ENDS).to_numpy()).paths
    rows = np.resize(np.flatnonzero(np.abs(np.diff(paths.ptr) - 40) <= 10), GIVEN_ROUTES)
    paths = paths.take(rows)
    route = owners(paths.ptr)
    later = np.diff(route, prepend=-1) == 0
    ptr, point = ranges(network.shape_ptr[paths.segment] + later, network.shape_ptr[paths.segment + 1])
    points = {
        "route": route[owners(ptr)],
        "nodes": network.shape_node[point],
        "geometry": np.column_stack([network.shape_lon[point], network.shape_lat[point]]),
    }
    routes = pl.DataFrame(points).group_by("route", maintain_order=True).agg("nodes", "geometry")
    return queries[rows].hstack(routes).with_columns(segments=np.diff(paths.ptr))


def _size(given):
    return f"{given['segments'].mean():.0f} segments, {given['nodes'].list.len().mean():.0f} nodes"
