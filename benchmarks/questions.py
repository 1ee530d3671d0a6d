"""Other questions than a whole fare's, and other input than a clean log, on `sf`'s test days with default settings.

- **No attribute**: trained on raw fixes without `occupied`: of all the taxis, or of ten for a week.
- **Under way**: the rest of each fare from one of its fixes at random, with no heading, with the `vehicle_id` and live
  data. The peer is LightGBM on OSRM's route, trained on such queries. Coverage is by the length of the planned route.
- **Nearer**: origins every 25 m, to the last of them, along each straight stretch of 500 m or more of one named
  street in 1,000 fares' routes. **Later**: 100 fares, a second before and at every five minutes of 30 hours.
"""

from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

import roadeta
from benchmarks.harness import Row, model_of
from benchmarks.variants import Variant, errors
from roadeta.core.arrays import owners
from roadeta.core.observations import ENDS
from roadeta.scoring.predictor import Predictor

RAW = {
    "all the taxis": Variant("sf", "raw", inputs={"trips": None}, attribute=False),
    "ten taxis": Variant(
        "sf", "ten", inputs={"trips": None, "points": "../faults/sf/ten_cabs.parquet"}, attribute=False
    ),
}
BANDS_M = (100, 250, 500, 1000, 2000, 4000, np.inf)
RUSH_HOUR = datetime(2008, 6, 3, 17, 30)


def run(data: Path) -> list[Row]:
    rows = []
    for name, variant in RAW.items():
        blind, live = (variant.figures(data)[told] for told in ("history", "live"))
        note = f"with live data {live['mae']:.1f} s, holds {live['coverage']:.1f}%"
        rows.append(Row(f"No attribute, {name}", f"{blind['mae']:.1f} s, holds {blind['coverage']:.1f}%", note=note))
    predictor, case = roadeta.load(model_of("sf")), data / "sf"
    fares = pl.read_parquet(case / "queries.parquet")
    return [*rows, *by_vehicle(predictor, case, fares), *nearer(predictor, fares), later(predictor, fares)]


def by_vehicle(predictor: Predictor, case: Path, fares: pl.DataFrame) -> list[Row]:
    live, rests = predictor.watch(case / "live_points.parquet"), pl.read_parquet(case / "en_route" / "queries.parquet")
    named = fares.join(rests.select("id", "vehicle_id"), "id")
    without, with_id = (errors(case, asked, predictor.score(asked, live=live))["mae"] for asked in (fares, named))
    etas = predictor.score(rests, live=live)
    overall = errors(case / "en_route", rests, etas)
    bands = (etas.filter(pl.col("distance_m").is_between(*band)) for band in pairwise(BANDS_M))
    held = [errors(case / "en_route", rests, band)["coverage"] for band in bands]
    return [
        Row("Fares with their `vehicle_id`", f"{with_id:.2f} s", note=f"{without - with_id:.2f} s better than without"),
        Row(
            "Under way",
            f"{overall['mae']:.1f} s, holds {overall['coverage']:.1f}%",
            "50.8 s",
            f"{min(held):.1f}% to {max(held):.1f}% in six bands from 100 m",
        ),
    ]


def nearer(predictor: Predictor, fares: pl.DataFrame) -> list[Row]:
    network, fares = predictor.model.network, fares.sample(1000, seed=0)
    paths = predictor.model.planning.plan(np.zeros(fares.height), fares.select(ENDS).to_numpy()).paths
    steps = pl.DataFrame(
        {"segment": paths.segment, "fare": owners(paths.ptr), "name": network.name.gather(paths.segment)}
    )
    bends = np.abs(np.append(network.turn_angle, 180)[network.turns_along(paths)]) > 20
    steps = steps.with_columns(
        street=((pl.col("name") != pl.col("name").shift()) | pl.Series(bends)).fill_null(True).cum_sum()
    )
    streets = (
        steps.filter(~network.no_stopping[paths.segment]).group_by("street").agg("segment")["segment"].unique().sort()
    )
    starts = []
    for number, segment in enumerate(street.to_numpy() for street in streets):
        reached_m = np.cumsum(network.length_m[segment])
        if reached_m[-1] >= 500:
            step = np.searchsorted(reached_m, at_m := np.arange(10, reached_m[-1], 25))
            lat, lon = network.locate(segment[step], 1 - (reached_m[step] - at_m) / network.length_m[segment[step]])
            starts.append(pl.DataFrame(dict(zip(("id", *ENDS), (number, lat, lon, lat[-1], lon[-1]), strict=True))))
    asked, rows = pl.concat(starts).with_columns(depart_at=RUSH_HOUR, occupied=1), []
    for name, en_route in (("from rest", False), ("under way", True)):
        etas = predictor.score(asked.with_columns(en_route=en_route))
        longer_s = etas.select((pl.col("eta_s") - pl.col("eta_s").cum_min()).over("id"))["eta_s"]
        note = f"{(longer_s > 5).sum()} of {len(longer_s):,} starts on {len(starts)} streets are over 5 s longer"
        rows.append(Row(f"A nearer start, {name}", f"at most {longer_s.max():.1f} s longer", note=note))
    return rows


def later(predictor: Predictor, fares: pl.DataFrame) -> Row:
    slots = pl.datetime_range(friday := datetime(2008, 6, 6), friday + timedelta(hours=30), "5m", eager=True)
    times = pl.concat([slots - timedelta(seconds=1), slots]).sort().to_frame("depart_at")
    etas = predictor.score(
        fares.sample(100, seed=0).drop("depart_at").join(times, how="cross", maintain_order="left_right")
    )
    least_s = etas.select((pl.col("depart_at").dt.epoch("s") + pl.col("eta_s")).diff().over("id").min()).item()
    return Row("Leaving a second later", f"arrives at least {least_s:+.2f} s later")
