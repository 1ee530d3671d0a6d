from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import shapely

from roadeta.simulation.streets import lat_lon
from tests.scoring.test_matrix import as_queries

NOON, CAR = datetime(2024, 6, 7, 12), {"attribute": "vehicle_type=car"}
PERIOD = {"start_at": NOON - timedelta(hours=1), "end_at": NOON + timedelta(hours=2)}


def box(half_m, east_m=0):
    (south, north), (west, east) = lat_lon(east_m + np.array([-half_m, half_m]), np.array([-half_m, half_m]))
    return shapely.box(west, south, east, north)


CENTRE = box(260)


def closures(area=CENTRE, **columns):
    return pl.DataFrame([{"id": "parade", "geometry": area.wkt, **PERIOD, **columns}])


def lines_of(etas):
    return shapely.from_wkb(etas["geometry"].to_numpy())


@pytest.fixture(scope="module")
def at_noon(queries):
    return queries.with_columns(depart_at=NOON)


def ends_within(queries, area):
    return [shapely.contains_xy(area, *queries[f"{end}_lon", f"{end}_lat"].to_numpy().T) for end in ("origin", "dest")]


def test_no_planned_route_crosses_a_shut_area(predictor, at_noon):
    outside = at_noon.filter(~np.logical_or(*ends_within(at_noon, box(300))))
    usual, etas = (predictor.score(outside, geometry=True, closures=each) for each in (None, closures()))
    crossed = shapely.intersects(lines_of(usual), CENTRE)
    assert crossed.sum() > 20 and (etas["status"] == "ok").mean() > 0.97
    assert not shapely.intersects(lines_of(etas), CENTRE).any()
    np.testing.assert_allclose(etas["mean_s"].filter(~crossed), usual["mean_s"].filter(~crossed), atol=0.01)


def test_an_end_inside_is_reached(predictor, at_noon):
    inside = at_noon.filter(np.logical_or(*ends_within(at_noon, CENTRE)))
    assert inside.height > 20 and (predictor.score(inside, closures=closures())["status"] == "ok").all()


def test_answers_outside_the_period_do_not_move(predictor, queries):
    asked = queries.filter(~pl.col("depart_at").dt.hour().is_between(10, 13))
    assert predictor.score(asked, closures=closures()).equals(predictor.score(asked))


def test_a_route_that_gets_there_after_it_begins_goes_round(predictor, at_noon):
    outside = at_noon.filter(~np.logical_or(*ends_within(at_noon, box(500))))
    etas = predictor.score(outside, geometry=True, closures=closures(start_at=NOON + timedelta(seconds=10)))
    assert not shapely.intersects(lines_of(etas), CENTRE).any()


def test_an_eta_under_closures_ignores_the_rest_of_its_batch(predictor, queries, town):
    both = pl.concat([closures(), closures(box(150, 450), start_at=NOON, end_at=NOON + timedelta(minutes=40))])
    asked, flags = (
        queries.filter(pl.col("depart_at").dt.hour().is_between(10, 14)),
        {"closures": both, "live": town.live},
    )
    together = predictor.score(asked, **flags)["mean_s"]
    alone = pl.concat(predictor.score(row, **flags) for row in asked.gather_every(5).iter_slices(1))["mean_s"]
    np.testing.assert_allclose(alone, together.gather_every(5), atol=0.01)


def test_a_closure_that_leaves_no_way_says_so(predictor, at_noon):
    moat = box(420).difference(box(380))
    (origin, destination), near = ends_within(at_noon, box(400)), ends_within(at_noon, box(480).difference(box(320)))
    etas = predictor.score(at_noon, closures=closures(moat))
    clear = ~np.logical_or(*near)
    assert set(etas["status"].filter(clear & (origin != destination))) == {"closed"}
    assert (etas["status"].filter(clear & origin & destination) == "ok").all()


def test_a_given_route_through_one_says_so_in_its_period(predictor, town):
    routes = pl.read_parquet(town.test_routes).with_columns(depart_at=NOON)
    through = shapely.intersects(lines_of(predictor.score(routes, geometry=True)), CENTRE)
    etas = predictor.score(routes, closures=closures(), geometry=True)
    assert (etas["status"] == "closed").to_list() == through.tolist() == etas["geometry"].is_null().to_list()
    assert (predictor.score(routes, closures=closures(start_at=NOON + timedelta(hours=1)))["status"] == "ok").all()


def test_a_deadline_just_after_a_closure_is_not_met_by_arriving_late(predictor, town):
    routes = pl.read_parquet(town.test_routes).drop("depart_at")
    etas = predictor.score(routes.with_columns(arrive_by=NOON + timedelta(seconds=5)), closures=closures(end_at=NOON))
    assert set(etas["status"]) == {"ok", "closed"}
    assert (etas["arrive_at"].dt.replace_time_zone(None) <= NOON + timedelta(seconds=5)).all()


def test_a_slowed_road_takes_its_speed_and_the_explanation_shows_where(predictor, town):
    routes, everywhere = pl.read_parquet(town.test_routes).head(20).with_columns(depart_at=NOON), box(5000)
    slowed = closures(everywhere, speed_kmh=3)
    etas, parts = predictor.score(routes, closures=slowed), predictor.explain(routes, closures=slowed)
    np.testing.assert_allclose(3.6 * etas["distance_m"] / etas["mean_s"], 3, rtol=0.05)
    assert (
        parts["mean_s"].sum() == pytest.approx(etas["mean_s"].sum())
        and parts["usual_s"].sum() < parts["mean_s"].sum() / 3
    )
    quick = predictor.score(routes, closures=closures(everywhere, speed_kmh=200))
    np.testing.assert_allclose(quick["eta_s"], predictor.score(routes)["eta_s"], atol=0.01)


@pytest.mark.parametrize("columns", [{}, {"speed_kmh": 8}, {"start_at": NOON + timedelta(minutes=1)}])
def test_a_matrix_gives_what_score_does(predictor, town, columns):
    places, flags = pl.read_parquet(town.places), {"closures": closures(**columns), **CAR}
    table, etas = predictor.matrix(places, at=NOON, **flags), predictor.score(as_queries(places, places, NOON), **flags)
    assert table["status"].equals(etas["status"]) and not table.equals(predictor.matrix(places, at=NOON))
    np.testing.assert_allclose(table.select("mean_s", "distance_m"), etas.select("mean_s", "distance_m"), atol=0.01)


def test_a_forecast_has_the_closures_of_each_horizon(predictor):
    usual = predictor.forecast(at=NOON, horizon=[0, 180])
    shut, slowed = (predictor.forecast(at=NOON, horizon=[0, 180], closures=closures(speed_kmh=s)) for s in (None, 5))
    inside = shapely.intersects(predictor.model.network.geometries(), CENTRE)
    assert (shut["speed_kmh"] == 0).to_list() == [*inside, *inside & False] == shut["travel_time_s"].is_null().to_list()
    assert slowed["speed_kmh"].min() == pytest.approx(5) and slowed.tail(len(inside)).equals(usual.tail(len(inside)))
