"""ETAs on `sf` tiled 6 × 6, between random roads whose route is up to 50 km long, in CPU time.

The model is trained briefly on the first tile's fares: its speed counts here, not its accuracy. OSRM uses contraction
hierarchies. The first run trains the model and contracts the map, which takes far longer than measuring.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, command_cost, cost_of, cpu_time, model_of
from benchmarks.osrm_peer import Osrm
from roadeta.core.observations import ENDS
from roadeta.roads.earth import distance_m

NAME = "sf_6x6"
QUERIES, OSRM_SAMPLE, LONGEST_M = 20_000, 3000, 50_000
DEPART_AT = "2008-06-02 11:00"


def run(data: Path) -> list[Row]:
    model = model_of("sf").with_name(NAME)
    map_file = model.with_suffix(".osm.pbf")
    if not map_file.exists():
        cost_of(
            sys.executable, "-m", "benchmarks.tiling", data / "sf" / "map.osm.pbf", map_file, "--columns=6", "--rows=6"
        )
    if not model.exists():
        trips = data / "sf" / "train_fares_3pct.parquet"
        command_cost(
            "train", "--map", map_file, "--trips", trips, "--name", NAME, "--promote", "--set=training.effort=0.05"
        )
        command_cost("models", "export", NAME, model)

    predictor = roadeta.load(model)
    queries = _queries(predictor)
    etas, score_s = cpu_time(lambda: predictor.score(queries))
    ends, planner = queries.select(ENDS).to_numpy().T, predictor.model.planning.planner_at(0, band=0)
    _, plan_s = cpu_time(lambda: planner.plan(*ends))
    _, one_s = cpu_time(lambda: [planner.plan(*ends[:, [row]]) for row in range(100)])
    with TemporaryDirectory() as folder:
        queries.write_parquet(asked := Path(folder, "queries.parquet"))
        command = command_cost("score", asked, "--model", model, "--out", Path(folder, "etas.parquet"))
    osrm_rate = OSRM_SAMPLE / Osrm.contracted(NAME, map_file, excludable=False).route(*ends[:, :OSRM_SAMPLE])["cpu_s"]

    def against_osrm(measure, seconds):
        rate = queries.height / seconds
        return Row(measure, f"{rate:,.0f} a second", f"OSRM {osrm_rate:,.0f}", f"{rate / osrm_rate:.1f} times")

    size = f"{predictor.model.network.segment_count:,} segments; routes of {etas['distance_m'].mean() / 1000:.0f} km"
    return [
        against_osrm("ETAs with ranges, warm", score_s),
        against_osrm("Planning alone", plan_s),
        Row("Planning one route", f"{10 * one_s:.2f} ms"),
        Row(
            f"The whole command, {queries.height:,} queries",
            f"{command.cpu_s:.0f} s, {command.peak_mb:,.0f} MB",
            note=size,
        ),
    ]


def _queries(predictor) -> pl.DataFrame:
    network, rng = predictor.model.network, np.random.default_rng(0)
    ends = np.vstack([network.locate(rng.integers(network.segment_count, size=3 * QUERIES), 0.5) for _ in range(2)])
    near = ends[:, distance_m(*ends) < 0.8 * LONGEST_M]
    queries = (
        pl.DataFrame(dict(zip(ENDS, near, strict=True))).with_row_index("id").with_columns(depart_at=pl.lit(DEPART_AT))
    )
    return queries.filter(predictor.score(queries)["distance_m"] <= LONGEST_M).head(QUERIES)
