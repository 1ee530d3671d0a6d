from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.core.observations import ENDS
from roadeta.scoring.predictor import Predictor
from roadeta.simulation.town import simulate

START = datetime(2024, 6, 7, 11)


@pytest.fixture(scope="module")
def tour(queries):
    stops = queries.head(6).select(lat="dest_lat", lon="dest_lon").with_row_index("sequence")
    first = pl.when(pl.col("sequence") == 0)
    return stops.with_columns(route_id=pl.lit("007"), depart_at=first.then(START), vehicle_type=pl.lit("car"))


def at_stop(sequence, value):
    return pl.when(pl.col("sequence") == sequence).then(value)


def legs_of(predictor, tour, etas):
    ends = np.hstack([tour.select("lat", "lon")[:-1], tour.select("lat", "lon")[1:]])
    legs = pl.DataFrame(ends, list(ENDS), orient="row").with_row_index("id")
    return predictor.score(legs.with_columns(depart_at=etas["leave_at"][:-1]), attribute="vehicle_type=car")


def test_the_first_leg_is_an_ordinary_eta(predictor, tour):
    etas, columns = predictor.score(tour), ["eta_s", "mean_s", "p10_s", "p90_s", "distance_m"]
    assert etas.select(columns).row(0) == (0, 0, 0, 0, 0)
    assert etas.select(columns).row(1) == pytest.approx(legs_of(predictor, tour, etas).select(columns).row(0), abs=0.01)


def test_means_and_service_add_up_and_ranges_do_not(predictor, tour):
    etas = predictor.score(tour.with_columns(service_s=600))
    legs, last = legs_of(predictor, tour, etas), etas.row(-1, named=True)
    assert last["mean_s"] == pytest.approx(legs["mean_s"].sum() + 4 * 600, abs=0.1)
    widths = (legs["p90_s"] - legs["p10_s"]).to_numpy()
    assert np.linalg.norm(widths) < last["p90_s"] - last["p10_s"] < 0.8 * widths.sum()


def test_a_long_wait_absorbs_the_uncertainty_before_it(predictor, tour):
    opens = START + timedelta(hours=2)
    stops = tour.with_columns(not_before=at_stop(4, opens), service_s=at_stop(4, 60))
    etas = predictor.score(stops)
    assert etas["leave_at"][4].replace(tzinfo=None) == opens + timedelta(seconds=60)
    assert etas["eta_s"][4] + etas["wait_s"][4] == pytest.approx(7200)
    last_leg = legs_of(predictor, tour, etas).select("p10_s", "mean_s", "p90_s").to_numpy()[-1]
    assert etas.select("p10_s", "mean_s", "p90_s").row(-1) == pytest.approx(7260 + last_leg, abs=1)


def test_a_route_does_not_depend_on_the_order_of_rows_or_on_other_routes(predictor, tour):
    other = tour.head(3).with_columns(route_id=pl.lit("7"), lat=pl.col("lat").reverse())
    mixed = pl.concat([tour, other]).sample(fraction=1, shuffle=True, seed=0)
    etas = predictor.score(mixed)
    assert etas.select("route_id", "sequence").rows() == mixed.select("route_id", "sequence").rows()
    own = etas.filter(route_id="007").sort("sequence")
    np.testing.assert_allclose(own["p90_s"], predictor.score(tour)["p90_s"], atol=0.01)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"lat": at_stop(2, 0.0).otherwise("lat")}, ["ok", "ok", "off_map", "broken_route"]),
        ({"service_s": at_stop(2, -5)}, ["ok", "ok", "bad_time", "broken_route"]),
        ({"service_s": at_stop(2, 1e12)}, ["ok", "ok", "bad_time", "broken_route"]),
        ({"travel_s": at_stop(2, 1e300)}, ["ok", "ok", "bad_time", "broken_route"]),
        ({"not_before": at_stop(1, pl.lit("noonish"))}, ["ok", "bad_time", "broken_route", "broken_route"]),
        ({"depart_at": None}, ["bad_time", *["broken_route"] * 3]),
        ({"sequence": pl.col("sequence").clip(0, 2)}, ["broken_route"] * 4),
    ],
)
def test_no_stop_after_a_bad_one_gets_a_time(predictor, tour, change, expected):
    etas = predictor.score(tour.head(4).with_columns(**change))
    assert etas["status"].to_list() == expected
    assert etas["eta_s"].is_null().equals(etas["status"] != "ok") and etas["leave_at"].count() == expected.count("ok")


def test_the_range_holds_nearly_as_often_at_the_sixth_stop_as_at_the_first(predictor, tmp_path):
    """Each simulated trip starts where the last ended, and the time parked between them is given as service."""
    town = simulate(tmp_path, vehicles=30)
    drivers = town.passages.select("vehicle_id", id="trip_id").unique()
    legs = pl.concat([pl.read_parquet(town.trips), town.truth]).join(drivers, "id").sort("vehicle_id", "depart_at")
    until_next_s = (pl.col("depart_at").shift(-1) - pl.col("depart_at")).dt.total_seconds()
    shift = (until_next_s.shift().abs() > 3600).fill_null(True) | pl.col("vehicle_id").is_first_distinct()
    legs = legs.with_columns(shift=shift.cum_sum())
    place = pl.int_range(pl.len()).over("shift")
    legs = legs.with_columns(
        route_id=pl.format("{} {}", "shift", place // 6),
        sequence=place % 6 + 1,
        service_s=(until_next_s - pl.col("duration_s")).over("shift"),
    )
    true_s = (pl.col("depart_at") - pl.col("depart_at").first().over("route_id")).dt.total_seconds() + pl.col(
        "duration_s"
    )
    starts = legs.filter(sequence=1).with_columns(sequence=0, lat="origin_lat", lon="origin_lon")
    stops = pl.concat([legs.with_columns(lat="dest_lat", lon="dest_lon"), starts], how="vertical_relaxed")

    def coverage(model):
        etas = Predictor(model).score(stops.drop(ENDS)).head(legs.height).hstack(legs.select(true_s=true_s))
        held = etas.group_by("sequence").agg(pl.col("true_s").is_between("p10_s", "p90_s").mean())
        return held.sort("sequence")["true_s"]

    independent, estimator = copy(predictor.model), predictor.model.estimator
    independent.estimator = replace(estimator, calibration=estimator.calibration._replace(leg_correlation=np.zeros(2)))
    learned = coverage(predictor.model)
    assert learned[-1] == pytest.approx(learned[0], abs=0.15)
    assert learned[-1] > coverage(independent)[-1] + 0.03


def test_a_round_goes_on_from_a_stop_off_the_map_whose_time_is_given(predictor, tour):
    away = tour.head(5).with_columns(lat=at_stop(2, 0.0).otherwise("lat"))
    assert "travel_s" in predictor.score(away)["notes"][2]
    without = predictor.score(tour.head(5).filter(pl.col("sequence") != 2))["mean_s"]
    there_and_back = predictor.score(away.with_columns(travel_s=at_stop(2, 60)))
    assert (there_and_back["status"] == "ok").all() and "retraces" in there_and_back["notes"][3]
    assert there_and_back["mean_s"][2] == pytest.approx(without[1] + 60)
    assert there_and_back["mean_s"][3] == pytest.approx(without[2] + 120, abs=5)
    both_ways = predictor.score(away.with_columns(travel_min=at_stop(2, 1).otherwise(at_stop(3, 2))))
    assert both_ways["mean_s"][3] == pytest.approx(without[1] + 180) and both_ways["status"][4] == "ok"


def test_a_round_may_begin_off_the_map(predictor, tour):
    away = tour.head(3).with_columns(lat=at_stop(0, 0.0).otherwise("lat"), travel_s=at_stop(1, 600))
    etas = predictor.score(away)
    assert etas["status"].to_list() == ["ok"] * 3 and etas["eta_s"][1] == 600 < etas["eta_s"][2]


def test_a_round_is_resumed_from_a_vehicle_under_way(predictor, tour):
    for heading in (0, 90, 180, 270):
        etas = predictor.score(tour.head(3).with_columns(en_route=at_stop(0, True), heading=at_stop(0, heading)))
        ends = dict(zip(ENDS, tour.select("lat", "lon")[:2].to_numpy().ravel(), strict=True))
        leg = pl.DataFrame({"id": 1, **ends, "depart_at": START, "en_route": True, "heading": heading})
        assert etas["mean_s"][1] == pytest.approx(predictor.score(leg, attribute="vehicle_type=car")["mean_s"][0])
