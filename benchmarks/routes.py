"""Planning alone on `sf`, without the model: snapping, searching and listing the segments, in CPU time.

OSRM uses contraction hierarchies, is called from Python, and is asked for no geometry.
"""

from pathlib import Path

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, cpu_time, model_of
from benchmarks.osrm_peer import Osrm
from roadeta.core.observations import ENDS
from roadeta.core.status import Status
from roadeta.roads.routing.router import Router

OSRM_SAMPLE = 10_000


def run(data: Path) -> list[Row]:
    model = roadeta.load(model_of("sf")).model
    network, costs = model.network, model.planning.costs
    ends = pl.read_parquet(data / "sf" / "queries.parquet").select(ENDS).to_numpy().T
    peer = Osrm.contracted("sf", data / "sf" / "map.osm.pbf").route(*ends[:, :OSRM_SAMPLE])

    Router.build(network, model.settings.routing).free_flow().plan(*ends[:, :1])  # loads the kernels
    router, build_s = cpu_time(lambda: Router.build(network, model.settings.routing))
    free_flow = router.free_flow().plan(*ends[:, :OSRM_SAMPLE])
    planner, customise_s = cpu_time(lambda: router.planner(costs.segment[0], costs.turn[0], costs.end))
    routes, plan_s = cpu_time(lambda: planner.plan(*ends))
    one_s = np.median([cpu_time(lambda row=row: planner.plan(*ends[:, [row]]))[1] for row in range(500)])

    rate, osrm_rate = ends.shape[1] / plan_s, OSRM_SAMPLE / peer["cpu_s"]
    ratio = free_flow.paths.total(network.length_m) / peer["distance_m"]
    return [
        Row("Routes", f"{rate:,.0f} a second", f"OSRM {osrm_rate:,.0f}", f"{rate / osrm_rate:.0f} times"),
        Row("One route", f"{1000 * one_s:.2f} ms", f"OSRM {1000 / osrm_rate:.2f} ms"),
        Row("Queries answered", f"{np.mean(routes.status == Status.OK):.2%}", f"OSRM {np.isfinite(ratio).mean():.2%}"),
        Row("Building the hierarchy, once per map", f"{build_s:.2f} s", note=f"{network.segment_count:,} segments"),
        Row("Taking on a set of costs", f"{1000 * customise_s:.0f} ms"),
        Row(
            "Length of a free-flow route over OSRM's",
            f"{np.nanmedian(ratio):.3f} (median)",
            note=f"{np.mean(np.abs(ratio - 1) < 0.1):.0%} are within 10%; speeds, turn costs and snapping differ",
        ),
    ]
