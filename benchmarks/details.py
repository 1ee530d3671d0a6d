"""`--geometry`, `--explain` and `--closures` on `sf`'s test queries, with a warm `Predictor`, in CPU time.

Each time is over that of the same `score` without the flag, files included, the better of two runs. The closure is a
square kilometre of downtown, shut for the second test day. A route counts as outside if both its ends are over 50 m
from it.
"""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyproj
import shapely

import roadeta
from benchmarks.harness import Row, cpu_time, model_of
from roadeta.roads.earth import EARTH_RADIUS_M
from roadeta.scoring.predictor import Predictor

DOWNTOWN = shapely.box(-122.415, 37.782, -122.403, 37.791)
CLEAR_M, CHECKED = 50, 5000


def run(data: Path) -> list[Row]:
    predictor, queries = roadeta.load(model_of("sf")), pl.read_parquet(data / "sf" / "queries.parquet")
    predictor.explain(queries, geometry=True)
    with TemporaryDirectory() as folder:
        return [*_times(predictor, queries, Path(folder)), *_sums(predictor, queries), *_closed(predictor, queries)]


def _times(predictor: Predictor, queries: pl.DataFrame, folder: Path) -> Iterator[Row]:
    for ending in ("parquet", "csv"):

        def seconds(out: Path = folder / f"etas.{ending}", **flags: object) -> float:
            return min(cpu_time(lambda: predictor.score(queries, out=out, **flags))[1] for _ in range(2))

        plain_s = seconds()
        yield Row(f"`--geometry`, to `.{ending}`", f"{seconds(geometry=True) / plain_s:.2f} times")
        yield Row(f"`--explain`, to `.{ending}`", f"{seconds(explain=folder / f'parts.{ending}') / plain_s:.2f} times")


def _sums(predictor: Predictor, queries: pl.DataFrame) -> Iterator[Row]:
    asked = queries.sample(CHECKED, seed=0)
    etas, parts = predictor.score(asked, geometry=True), predictor.explain(asked)
    sums = parts.group_by("id").agg(total_s=pl.sum("mean_s")).join(etas, "id")
    yield Row("The parts' sum against `mean_s`", f"within {(sums['total_s'] - sums['mean_s']).abs().max():.3f} s")
    earth, etas = pyproj.Geod(a=EARTH_RADIUS_M, f=0), etas.filter(status="ok")
    metres = np.array([earth.geometry_length(line) for line in shapely.from_wkb(etas["geometry"].to_numpy())])
    yield Row(
        "The line's length against `distance_m`", f"within {np.abs(metres - etas['distance_m'].to_numpy()).max():.2f} m"
    )


def _closed(predictor: Predictor, queries: pl.DataFrame) -> Iterator[Row]:
    start_at, network = queries["depart_at"].min() + timedelta(days=1), predictor.model.network
    closure = pl.DataFrame({"geometry": DOWNTOWN.wkt, "start_at": start_at, "end_at": start_at + timedelta(days=1)})
    usual, usual_s = cpu_time(lambda: predictor.score(queries, geometry=True))
    etas, closed_s = cpu_time(lambda: predictor.score(queries, geometry=True, closures=closure))

    def projected(shapes: object) -> object:
        return shapely.transform(shapes, lambda at: np.column_stack(network.project(at[:, 1], at[:, 0])))

    ends = (shapely.points(queries.select(f"{end}_lon", f"{end}_lat").to_numpy()) for end in ("origin", "dest"))
    is_outside = np.minimum(*(shapely.distance(projected(end), projected(DOWNTOWN)) for end in ends)) > CLEAR_M
    hours = ((queries["depart_at"] - start_at).dt.total_seconds() / 3600).to_numpy()
    during, apart = (hours >= 0) & (hours < 23.5), (hours < -2) | (hours > 24)
    before, after = (
        shapely.intersects(shapely.from_wkb(each["geometry"].filter(during & is_outside).to_numpy()), DOWNTOWN).sum()
        for each in (usual, etas)
    )
    statuses = etas["status"].filter(during)
    yield Row("`--closures`", f"{closed_s / usual_s:.2f} times")
    yield Row("Routes from outside that cross it in its period", f"{after:,}", note=f"{before:,} without the closure")
    yield Row("Queries in its period with no way left", f"{(statuses == 'closed').sum():,} of {len(statuses):,}")
    moved = ((etas["mean_s"] - usual["mean_s"]).filter(apart).abs() > 0.01).sum()
    yield Row("ETAs that move, from two hours before its period or after it", f"{moved:,} of {apart.sum():,}")
