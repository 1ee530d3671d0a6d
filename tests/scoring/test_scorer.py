from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from tests.polylines import encode, shape_points

SECONDS = ["eta_s", "mean_s", "p10_s", "p90_s"]


def test_etas_have_the_documented_columns_and_one_row_per_query(predictor, queries):
    etas = predictor.score(queries)
    assert etas.columns == [
        *("id", "status", *SECONDS, "depart_at", "arrive_at", "as_of"),
        *("distance_m", "snap_m", "notes", "model_version"),
    ]
    assert etas["id"].equals(queries["id"]) and etas["depart_at"].equals(queries["depart_at"])
    travel_s = (etas["arrive_at"] - etas["depart_at"]).dt.total_milliseconds() / 1000
    np.testing.assert_allclose(travel_s, etas["eta_s"], atol=0.001)


def test_any_quantiles_are_added_in_order(predictor, queries):
    etas = predictor.score(queries, quantile=[0.999, 0.05, 0.975])
    ordered = etas.select("p5_s", "p10_s", "eta_s", "p90_s", "p97.5_s", "p99.9_s").to_numpy()
    assert (np.diff(ordered) > 0).all()


def test_one_path_gets_the_same_eta_in_every_form(predictor, trained, queries):
    network, query = trained.network, queries.drop(ENDS).head(1)
    segments = trained.planning.plan(np.zeros(1), queries.select(ENDS).head(1).to_numpy()).paths.segment
    points = shape_points(network, segments)
    lat, lon = network.shape_lat[points], network.shape_lon[points]
    forms = [
        {"nodes": [network.shape_node[points].tolist()]},
        {"nodes": [[network.from_node[segments[0]], *network.to_node[segments]]]},
        {"polyline": [encode(lat, lon, 5)]},
        {"polyline": [encode(lat, lon, 6)]},
        {"geometry": [f"LINESTRING ({', '.join(f'{x} {y}' for x, y in zip(lon, lat, strict=True))})"]},
    ]
    etas = pl.concat(predictor.score(query.hstack(pl.DataFrame(form))) for form in forms)
    assert etas["eta_s"].min() > 0 and etas.select(SECONDS).n_unique() == 1


def test_a_bad_row_gets_its_status_and_no_time_and_spares_the_others(predictor, queries):
    good = queries.with_columns(pl.col("depart_at").dt.to_string("%Y-%m-%d %H:%M:%S")).row(0, named=True)
    cases = [
        ("ok", {}),
        ("bad_time", {"depart_at": None}),
        ("bad_time", {"depart_at": "soon"}),
        ("bad_time", {"depart_at": "2024-03-31 02:30:00"}),
        ("bad_time", {"as_of": "earlier"}),
        ("bad_coordinates", {"dest_lat": None}),
        ("bad_coordinates", {"origin_lat": 123.0}),
        ("off_map", {"dest_lat": good["dest_lat"] + 1}),
        ("unknown_node", {"nodes": [1, 10**12]}),
        ("broken_route", {"nodes": [1, 60]}),
        ("unknown_link", {"links": ["a"]}),
    ]
    etas = predictor.score(pl.DataFrame([good | change for _, change in cases]))
    assert etas["status"].to_list() == [status for status, _ in cases]
    assert etas[1:].select(pl.col(*SECONDS, "arrive_at", "distance_m").count()).sum_horizontal().item() == 0
    assert etas["eta_s"][0] == pytest.approx(predictor.score(queries.head(1))["eta_s"][0])


def test_swapped_coordinates_are_named(predictor, queries):
    swapped = queries.head(1).rename(dict(zip(ENDS, np.array(ENDS)[[1, 0, 3, 2]], strict=True)))
    assert predictor.score(swapped).select("status", "eta_s", "notes").row(0) == (
        "off_map",
        None,
        "latitude and longitude look swapped",
    )


def test_equal_ends_take_no_time(predictor, queries):
    etas = predictor.score(queries.with_columns(dest_lat="origin_lat", dest_lon="origin_lon"))
    assert etas.select("distance_m", *SECONDS).unique().rows() == [(0, 0, 0, 0, 0)]


@pytest.mark.parametrize(
    ("own_min", "flags", "expected_min"),
    [
        (None, {}, 0),
        (None, {"lead": 30}, 30),
        (None, {"as_of": "2024-06-07 11:00"}, 60),
        (10, {}, 10),
        (10, {"lead": 30}, 30),
        (90, {"as_of": "2024-06-07 11:00"}, 90),
    ],
)
def test_as_of_is_the_earliest_that_is_stated_or_else_the_departure(predictor, queries, own_min, flags, expected_min):
    noon = datetime(2024, 6, 7, 12)
    query = queries.head(1).with_columns(depart_at=noon, as_of=own_min and noon - timedelta(minutes=own_min))
    etas = predictor.score(query, **flags)
    assert etas["depart_at"][0] - etas["as_of"][0] == timedelta(minutes=expected_min)


def test_a_future_departure_is_asked_now(predictor, queries):
    before = datetime.now(UTC) - timedelta(seconds=1)
    etas = predictor.score(queries.head(1).with_columns(depart_at=before + timedelta(days=2)))
    assert before <= etas["as_of"][0] <= datetime.now(UTC) + timedelta(seconds=1)


def test_as_of_and_lead_do_not_go_together(predictor, queries):
    with pytest.raises(InputError, match="not both"):
        predictor.score(queries, as_of="2024-06-07", lead=5)
