"""`roadeta serve` on `sf`, by the wall clock, with the callers on the same cores as the server.

`wrk -t1 -c64` asks in turn for 20,000 of the test queries, or for 200 tables between their origins. Only a 200 that
holds a time counts. `osrm-routed` uses contraction hierarchies and every core. The servers take turns, and a figure
is the median of three. Ours is at 08:00 on a Tuesday, when live data has jams to plan round. One caller is Python's
`http.client`, whose own time is included.

A replay posts the live points in order, each known at its own time, and asks for an hour's test queries after each
hour. The registry is an MLflow server, and its outage is a `kill -9`. The tests cover OSRM's clients, and requests made
from the schema.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Row, model_of
from benchmarks.osrm_peer import Osrm
from benchmarks.serve_live import MORNING, caller_rows, replay_rows
from benchmarks.serve_rig import osrm_server, roadeta_server, route_paths, table_paths, under_load, wait_until
from benchmarks.serve_versions import version_rows

QUERIES, TABLE_SIZE, CONNECTIONS = 20_000, 100, 64


def run(data: Path) -> list[Row]:
    return [
        row for part in (peer_rows, caller_rows, replay_rows, version_rows, start_rows) for row in part(data / "sf")
    ]


def peer_rows(case: Path, seconds: float = 3, rounds: int = 3) -> Iterator[Row]:
    queries = pl.read_parquet(case / "queries.parquet").sample(QUERIES, seed=0, shuffle=True)
    routes, tables = route_paths(queries), table_paths(queries, TABLE_SIZE)
    with (
        osrm_server(Osrm.contracted("sf", case / "map.osm.pbf"), routes[0]) as osrm,
        roadeta_server(model_of("sf"), "--clock", MORNING.isoformat()) as plain,
        roadeta_server(model_of("sf"), *_live_flags(case)) as live,
    ):
        for measure, ours, paths, connections in [
            (f"`/route/v1` with `overview=false`, {CONNECTIONS} connections", plain, routes, CONNECTIONS),
            ("The same with live data", live, routes, CONNECTIONS),
            (f"`/table/v1`, {TABLE_SIZE} × {TABLE_SIZE}, {CONNECTIONS} connections", plain, tables, CONNECTIONS),
            ("The same with live data", live, tables, CONNECTIONS),
            ("The same with live data, one connection", live, tables, 1),
        ]:
            loads = {ours.port: [], osrm.port: []}
            for server in (ours, osrm) * rounds:
                loads[server.port].append(under_load(server, paths, connections, lambda: time.sleep(seconds)))
                wait_until(server.is_idle, "the requests that were left")
            rate, peer_rate = (np.median([load.per_second for load in each]) for each in loads.values())
            good, peer_good = (_good_share(each) for each in loads.values())
            note = f"{rate / peer_rate:.2f} times; good answers: {good:.2%}, and {peer_good:.2%} of OSRM's"
            yield Row(measure, f"{rate:,.0f} a second", f"OSRM {peer_rate:,.0f} a second", note)


def start_rows(case: Path) -> Iterator[Row]:
    """After any other part, so that the kernels are cached."""
    (path,) = route_paths(pl.read_parquet(case / "queries.parquet", n_rows=1))
    for measure, flags in [("From start to ready, kernels cached", []), ("The same with live data", _live_flags(case))]:
        with roadeta_server(model_of("sf"), *flags) as server:
            began = time.perf_counter()
            server.ask(path)
            first_ms = 1000 * (time.perf_counter() - began)
            yield Row(measure, f"{server.start_s:.1f} s", note=f"the first route then takes {first_ms:.0f} ms")


def _live_flags(case: Path) -> list[object]:
    return ["--live", case / "live_points.parquet", "--clock", MORNING.isoformat()]


def _good_share(loads: list) -> float:
    return sum(load.good for load in loads) / sum(load.good + load.bad + load.lost for load in loads)
