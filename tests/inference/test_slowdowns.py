"""A simulated blockage on one way of the town's main street, with quiet streets either side of it."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import shapely

from roadeta.core.observations import ENDS
from roadeta.inference import slowdowns
from roadeta.roads.routing import planner
from roadeta.scoring.predictor import Predictor
from roadeta.simulation.town import simulate
from roadeta.simulation.traffic import Jam
from tests.scoring.test_matrix import as_queries

AT = datetime(2024, 6, 7, 12, 45)


class Blockage:
    def __init__(self, model, folder):
        town = simulate(folder, vehicles=60, jam=Jam(0, 0, hour=12, slowdown=8, radius_m=0, heading=90))
        self.predictor, self.network = Predictor(model), model.network
        self.flags = {"live": self.predictor.watch(town.live), "as_of": AT, "attribute": "vehicle_type=car"}
        self.true_s, before_s = (town.segment_times(self.network, town.test_start + h * 3600) for h in (12.75, 11.9))
        self.road = (self.true_s - before_s).argmax()
        queries = pl.read_parquet(town.queries).select("id", *ENDS).with_columns(depart_at=AT)
        paths = model.planning.plan(
            np.full(queries.height, town.test_start + 12.75 * 3600), queries[ENDS].to_numpy()
        ).paths
        step = np.flatnonzero(paths.segment == self.road)
        route = paths.owner_of(step)
        self.queries = queries[route[(step - paths.ptr[route] > 2) & (paths.ptr[route + 1] - step > 3)]]

    def true_seconds(self, line):
        """Of the roads whose middles the line passes in their direction."""
        every = np.arange(self.network.segment_count)
        before, after = (shapely.points(*self.network.locate(every, at)[::-1]) for at in (0.49, 0.51))
        driven = (shapely.distance(line, before) < 1e-6) & (line.project(before) < line.project(after))
        return self.true_s[driven].sum(), driven[self.road]


@pytest.fixture(scope="module")
def blockage(trained, tmp_path_factory):
    return Blockage(trained, tmp_path_factory.mktemp("blocked"))


def test_routes_go_round_it_and_their_etas_are_near_the_truth(blockage):
    etas = blockage.predictor.score(blockage.queries, geometry=True, **blockage.flags)
    true_s, crosses = np.transpose(
        [blockage.true_seconds(line) for line in shapely.from_wkb(etas["geometry"].to_numpy())]
    )
    assert len(crosses) >= 5 and not crosses.any()
    assert np.median(np.abs(etas["mean_s"].to_numpy() / true_s - 1)) < 0.2


def test_going_round_saves_time(blockage, monkeypatch):
    round_s = blockage.predictor.score(blockage.queries, **blockage.flags)["mean_s"]
    monkeypatch.setattr(slowdowns, "STRENGTH", 0)
    assert (blockage.predictor.score(blockage.queries, **blockage.flags)["mean_s"] > round_s + 30).all()


def test_leaving_later_never_arrives_earlier_as_the_steering_fades(blockage):
    times = pl.datetime_range(AT, AT + timedelta(minutes=70), "20s", eager=True).to_frame("depart_at")
    asked = blockage.queries.head(4).drop("depart_at").join(times, how="cross", maintain_order="left_right")
    etas = blockage.predictor.score(asked, **blockage.flags)
    assert etas.select((pl.col("depart_at").dt.epoch("s") + pl.col("eta_s")).diff().over("id").min()).item() > 0


@pytest.mark.parametrize(("minutes", "few"), [(0, 0), (45, 0), (45, 10_000)])
def test_a_matrix_goes_round_as_score_does(blockage, minutes, few, monkeypatch):
    monkeypatch.setattr("roadeta.scoring.matrix.FEW_STEERED", few)
    at = AT + timedelta(minutes=minutes)
    origins, destinations = (blockage.queries.select("id", lat=f"{e}_lat", lon=f"{e}_lon") for e in ("origin", "dest"))
    table = blockage.predictor.matrix(origins, to=destinations, at=at, **blockage.flags)
    etas = blockage.predictor.score(as_queries(origins, destinations, at), **blockage.flags)
    np.testing.assert_allclose(table.select("mean_s", "distance_m"), etas.select("mean_s", "distance_m"), atol=0.01)


def test_a_row_is_answered_alone_as_it_is_beside_rows_that_live_data_does_not_reach(blockage):
    later = pl.Series([timedelta(minutes=minutes) for minutes in (0, 45, 90, 600, 0)])
    asked = blockage.queries.head(5).with_columns(pl.col("depart_at") + later)
    together = blockage.predictor.score(asked, **blockage.flags)
    alone = pl.concat(blockage.predictor.score(row, **blockage.flags) for row in asked.iter_slices(1))
    np.testing.assert_allclose(together.select("^.*_s$"), alone.select("^.*_s$"), atol=0.01)


def test_a_way_round_that_is_hard_to_find_is_the_same_way(blockage, monkeypatch):
    found = blockage.predictor.score(blockage.queries, **blockage.flags)

    def give_up(*arguments):
        for part in arguments[-1]:
            part[:] = 0
        return np.zeros(0, np.int32)

    monkeypatch.setattr(planner, "find_detours", give_up)
    assert blockage.predictor.score(blockage.queries, **blockage.flags).equals(found)
