"""Rules that hold for any question, whatever the model has learned."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.core.observations import ENDS
from roadeta.inference.calibration import Method
from roadeta.scoring.predictor import Predictor
from roadeta.tables.times import parse_time

NOON = datetime(2024, 6, 7, 12)
CAR = "vehicle_type=car"


@pytest.fixture(params=Method, ids=lambda method: method.name.lower())
def by_any_method(request, trained):
    return Predictor(trained.answering_by(request.param))


def along(model, query, every_m):
    """Positions along the query's planned route, in order, with the heading there."""
    network, ends = model.network, query.select(ENDS).to_numpy()
    path = model.planning.plan(np.array([parse_time(NOON, model.zone)]), ends).paths
    length_m = network.length_m[path.segment]
    reached_m = np.cumsum(length_m)
    at_m = np.arange(path.start[0] * length_m[0], reached_m[-1] - (1 - path.end[0]) * length_m[-1], every_m)
    step = np.searchsorted(reached_m, at_m)
    segment, fraction = path.segment[step], 1 - (reached_m[step] - at_m) / length_m[step]
    lat, lon = network.locate(segment, fraction)
    heading = np.degrees(network.bearings(segment, fraction)) % 360
    places = pl.DataFrame({"origin_lat": lat, "origin_lon": lon, "heading": heading}).with_row_index("id")
    return places.with_columns(dest_lat=ends[0, 2], dest_lon=ends[0, 3], depart_at=NOON)


@pytest.mark.parametrize("en_route", [False, True])
def test_a_nearer_start_is_no_slower(by_any_method, queries, en_route):
    for row in range(25):
        starts = along(by_any_method.model, queries[row], 20).with_columns(en_route=en_route)
        eta_s = by_any_method.score(starts, attribute=CAR)["eta_s"].to_numpy()
        assert (eta_s - np.minimum.accumulate(eta_s)).max() <= 5
        assert eta_s[-1] < 45 < eta_s[0]


@pytest.mark.parametrize("with_live_data", [False, True])
def test_leaving_later_never_arrives_earlier(by_any_method, queries, town, with_live_data):
    """Either side of every five minutes: through a Friday and its night, or for as long as live data has a say."""
    first = NOON if with_live_data else NOON - timedelta(hours=12)
    slots = pl.datetime_range(first, first + timedelta(hours=7 if with_live_data else 30), "5m", eager=True)
    times = pl.concat([slots + timedelta(seconds=s) for s in (299, 300)]).sort().to_frame("depart_at")
    asked = queries.head(20).drop("depart_at").join(times, how="cross", maintain_order="left_right")
    etas = by_any_method.score(asked, live=town.live if with_live_data else None, as_of=first)
    for column in ("eta_s", "mean_s"):
        arrive_s = pl.col("depart_at").dt.epoch("s") + pl.col(column)
        assert etas.select(arrive_s.diff().over("id").min()).item() > 0


def crawling(predictor, query, vehicles, speed_ms, minutes=25):
    """Fixes of vehicles that come along the query's route, and go at this speed from its middle on, until noon."""
    road = along(predictor.model, query, 1).select(lat="origin_lat", lon="origin_lon")
    fixes = []
    for vehicle in range(vehicles):
        seconds = np.arange(0, 60 * (minutes - vehicle), 20)
        metres = len(road) // 2 - 200 + np.minimum(10 * seconds, 200) + speed_ms * (seconds - 20).clip(0)
        own = road[metres[metres < len(road) // 2 + 300].astype(int)]
        at = parse_time(NOON, predictor.model.zone) - 60 * (minutes - vehicle) + seconds[: len(own)]
        fixes.append(own.with_columns(vehicle_id=pl.lit(f"v{vehicle}"), timestamp=at, vehicle_type=pl.lit("car")))
    return pl.concat(fixes)


@pytest.fixture(scope="module")
def long_trips(predictor, queries):
    far = queries.filter(predictor.score(queries)["distance_m"] > 1200)
    return far.with_columns(depart_at=NOON, vehicle_type=pl.lit("car"))


def rise(predictor, queries, live):
    return (predictor.score(queries, live=live)["eta_s"] / predictor.score(queries)["eta_s"]).to_numpy()


def rise_along(predictor, query, live):
    """On the query's usual route, which leaves no way round."""
    return rise(
        predictor,
        query.select("id", "depart_at", "vehicle_type", predictor.score(query, geometry=True)["geometry"]),
        live,
    )[0]


@pytest.mark.parametrize("row", range(4))
def test_a_jam_slows_its_route_and_speeds_none_up(by_any_method, long_trips, row):
    live = by_any_method.watch(crawling(by_any_method, long_trips[row], 10, 0.8))
    assert rise_along(by_any_method, long_trips[row], live) > 1.3
    assert rise(by_any_method, long_trips, live).min() > 0.97


@pytest.mark.parametrize("row", range(4))
def test_several_standing_vehicles_are_a_blockage_and_one_slow_van_is_not(predictor, long_trips, row):
    assert rise_along(predictor, long_trips[row], crawling(predictor, long_trips[row], 6, 0)) > 1.5
    assert rise(predictor, long_trips, crawling(predictor, long_trips[row], 1, 0.5, minutes=10)).max() < 1.2


def test_vehicles_at_a_rank_are_no_blockage(predictor, long_trips, monkeypatch):
    traffic = predictor.model.estimator.traffic
    monkeypatch.setitem(vars(traffic), "ranks", np.full_like(traffic.ranks, 5))
    assert rise(predictor, long_trips, crawling(predictor, long_trips[0], 6, 0)).max() < 1.1
