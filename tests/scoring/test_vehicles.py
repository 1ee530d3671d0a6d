"""Questions about a particular vehicle: where it is, which way it faces, and how it drives."""

import time

import numpy as np
import polars as pl
import pytest

from tests.scoring.test_common_sense import CAR, NOON, along


def test_a_heading_chooses_the_carriageway(predictor, queries):
    network = predictor.model.network
    longer = []
    for row in range(10):
        starts = along(predictor.model, queries[row], 70).with_columns(en_route=True)
        ahead, back = (
            predictor.score(starts.with_columns(heading=(pl.col("heading") + turn) % 360), attribute=CAR)
            for turn in (0, 180)
        )
        assert (ahead["status"] == "ok").all() and (back["status"] == "ok").all()
        longer += (back["distance_m"] - ahead["distance_m"]).to_list()
    assert np.mean(np.array(longer) > 1) > 0.5 * (network.reverse >= 0).mean() and np.median(longer) > 20


def test_the_rest_of_a_trip_is_timed_well(predictor, later_days):
    rests = later_days[0].derived().filter("under_way", "planned").collect()
    asked = rests.select(pl.col("^.*_(lat|lon)$"), depart_at="start_at", vehicle_type="attribute:vehicle_type")
    etas = predictor.score(asked.with_row_index("id").with_columns(en_route=True))
    assert etas["mean_s"].sum() == pytest.approx(rests["duration_s"].sum(), rel=0.08)
    assert 0.7 < rests["duration_s"].is_between(etas["p10_s"], etas["p90_s"]).mean() < 0.9


def test_a_slow_driver_gets_longer_times_than_the_rest_of_the_fleet(predictor, town, queries):
    live = pl.read_parquet(town.live)
    until = live.select(pl.col("timestamp").quantile(0.5)).item()
    own = live.filter(pl.col("timestamp") <= until, vehicle_type="car")
    own = own.filter(pl.col("vehicle_id") == own.sort("timestamp").tail(600)["vehicle_id"].mode().min())
    slow = own.with_columns(vehicle_id=pl.lit("slow"), timestamp=until - (until - pl.col("timestamp")) * 1.4)
    watched = predictor.watch(pl.concat([live, slow], how="vertical_relaxed"))
    asked = queries.head(50).with_columns(depart_at=until, vehicle_type=pl.lit("car"))

    def mean_s(vehicle):
        return predictor.score(asked.with_columns(vehicle_id=pl.lit(vehicle, pl.String)), live=watched)["mean_s"]

    assert mean_s("never seen").equals(mean_s(None))
    assert (mean_s("slow") / mean_s(None)).min() > 1.05


def test_a_matrix_starts_each_origin_as_score_does(predictor, town, queries):
    names = pl.read_parquet(town.live)["vehicle_id"].unique().sort().head(6)
    origins = queries.head(6).select("id", lat="origin_lat", lon="origin_lon", vehicle_id=names)
    origins = origins.with_columns(en_route=pl.int_range(6) % 2 == 0, heading=pl.int_range(6) * 70 - 1)
    goals = queries.head(4).select("id", lat="dest_lat", lon="dest_lon")
    pairs = origins.rename({"lat": "origin_lat", "lon": "origin_lon"}).join(
        goals.select(dest_lat="lat", dest_lon="lon"), how="cross", maintain_order="left_right"
    )
    for at in (NOON, NOON.replace(hour=15, minute=28)):  # the second is where the planner's costs change
        table = predictor.matrix(origins, to=goals, at=at, live=town.live, attribute=CAR)
        etas = predictor.score(pairs.with_columns(depart_at=at), live=town.live, attribute=CAR)
        np.testing.assert_allclose(table["mean_s"], etas["mean_s"], rtol=1e-3)


def test_a_departure_may_be_now(predictor, queries):
    etas = predictor.score(queries.head(3).with_columns(depart_at=pl.Series(["now", " Now", "2024-06-07 12:00"])))
    assert etas["depart_at"].dt.epoch("s")[:2].to_list() == pytest.approx([time.time()] * 2, abs=60)
    assert etas["notes"].str.contains("three months old").to_list() == [True, True, None]
