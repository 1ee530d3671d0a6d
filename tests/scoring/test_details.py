import geopandas
import numpy as np
import polars as pl
import pyproj
import pytest
import shapely

from roadeta.core.errors import InputError
from roadeta.inference.calibration import Method
from roadeta.scoring import answers
from roadeta.scoring import predictor as predictor_module
from roadeta.scoring.predictor import Predictor


def lines_of(etas):
    return shapely.from_wkb(etas["geometry"].to_numpy())


def metres(lines):
    return [pyproj.Geod(a=6_371_009, f=0).geometry_length(line) for line in lines]


@pytest.fixture(scope="module")
def odd(queries):
    """A trip, one off the map, one to where it starts, and one with no time."""
    row = pl.int_range(4)
    return queries.head(4).with_columns(
        dest_lat=pl.when(row == 1).then(0).when(row == 2).then("origin_lat").otherwise("dest_lat"),
        dest_lon=pl.when(row == 2).then("origin_lon").otherwise("dest_lon"),
        depart_at=pl.when(row < 3).then("depart_at"),
    )


@pytest.fixture(scope="module")
def stops(town):
    return (
        pl.read_parquet(town.places)
        .head(5)
        .with_columns(
            route_id=pl.lit("van"),
            sequence=pl.int_range(5),
            depart_at=pl.Series(["2024-06-07 08:00", *[None] * 4]),
            not_before=pl.Series([None, None, "2024-06-07 08:45", None, None]),
            travel_s=pl.Series([None, None, None, 500, None]),
            service_s=120,
            vehicle_type=pl.lit("car"),
        )
    )


@pytest.mark.parametrize("given", [False, True])
def test_the_line_is_as_long_as_the_route(predictor, queries, town, given):
    etas = predictor.score(town.test_routes if given else queries, live=town.live, geometry=True)
    np.testing.assert_allclose(metres(lines_of(etas)), etas["distance_m"], atol=0.5)


def test_the_line_runs_from_the_origin_to_the_destination(predictor, queries):
    lines = lines_of(predictor.score(queries, geometry=True))
    for point, end in (0, "origin"), (-1, "dest"):
        found = shapely.get_coordinates(shapely.get_point(lines, point))
        np.testing.assert_allclose(found, queries.select(f"{end}_lon", f"{end}_lat"), atol=5e-4)


def test_asking_for_details_changes_no_eta(predictor, queries, town, tmp_path):
    detailed = predictor.score(queries, live=town.live, geometry=True, explain=tmp_path / "parts.csv")
    assert detailed.drop("geometry").equals(predictor.score(queries, live=town.live))


@pytest.mark.parametrize("method", Method, ids=lambda method: method.name.lower())
@pytest.mark.parametrize("form", ["planned", "under way", "given", "arrive_by"])
def test_the_parts_add_up_and_none_is_negative(trained, queries, town, method, form):
    asked = {
        "planned": queries,
        "under way": queries.with_columns(en_route=True, vehicle_id=pl.lit("V001")),
        "given": pl.read_parquet(town.test_routes),
        "arrive_by": queries.head(20).rename({"depart_at": "arrive_by"}),
    }[form]
    predictor, flags = Predictor(trained.answering_by(method)), {"live": town.live, "lead": 0}
    parts, etas = predictor.explain(asked, **flags), predictor.score(asked, **flags)
    sums = parts.group_by("id", maintain_order=True).agg(pl.sum("mean_s", "length_m"))
    np.testing.assert_allclose(sums, etas.select("id", "mean_s", "distance_m"), atol=0.01)
    assert parts.select("free_flow_s", "usual_s", "mean_s").min().min_horizontal().item() >= 0
    assert (parts.filter(part="detour")["mean_s"] == 0).all() or form != "given"
    assert (parts.filter(part="start")["mean_s"] == 0).all() or form != "under way"


def test_an_eta_is_told_street_by_street_in_order(predictor, queries):
    parts = predictor.explain(queries.head(30))
    assert parts.columns == ["id", "part", "name", "length_m", "free_flow_s", "usual_s", "mean_s"]
    for _, own in parts.group_by("id"):
        assert own["part"].rle().struct.field("value").to_list() == ["start", "road", "detour", "end"]
        assert own.filter(part="road")["name"].rle().struct.field("len").max() == 1
    np.testing.assert_allclose(parts["usual_s"], parts["mean_s"])


def test_the_usual_parts_add_up_to_the_eta_without_live_data(predictor, queries, town):
    asked = queries.filter(pl.col("depart_at").dt.hour() == 13)
    parts = (
        predictor.explain(asked, live=town.live).group_by("id", maintain_order=True).agg(pl.sum("usual_s", "mean_s"))
    )
    assert (parts["usual_s"] - predictor.score(asked)["mean_s"]).abs().median() < 0.01
    assert (parts["usual_s"] - parts["mean_s"]).abs().median() > 0.1


def test_a_row_with_no_answer_has_no_details(predictor, odd):
    lines = lines_of(predictor.score(odd, geometry=True))
    assert [line and line.length > 0 for line in lines] == [True, None, False, None]
    parts = predictor.explain(odd)
    assert parts["id"].unique(maintain_order=True).equals(odd["id"][[0, 2]])
    assert predictor.explain(odd[1]).is_empty()


def test_the_way_that_work_is_cut_up_changes_no_detail(predictor, queries, monkeypatch, tmp_path):
    asked = queries.sample(60, seed=0, shuffle=True)
    lines, parts = predictor.score(asked, geometry=True)["geometry"], predictor.explain(asked)
    monkeypatch.setattr(predictor_module, "DETAILED_CHUNK_ROWS", 25)
    monkeypatch.setattr(answers, "ROWS_AT_ONCE", 7)
    assert predictor.score(asked, geometry=True, explain=tmp_path / "parts.parquet")["geometry"].equals(lines)
    np.testing.assert_allclose(pl.read_parquet(tmp_path / "parts.parquet")["mean_s"], parts["mean_s"], atol=0.01)


def test_a_stop_has_the_details_of_its_leg(predictor, stops):
    visits, parts = predictor.score(stops, geometry=True), predictor.explain(stops)
    running = parts.group_by("sequence", maintain_order=True).agg(pl.sum("mean_s"))["mean_s"].cum_sum()
    np.testing.assert_allclose(running, visits["mean_s"], atol=0.01)
    assert parts.filter(sequence=3).select("part", "mean_s").rows() == [
        ("stay", pytest.approx(2500, rel=0.1)),
        ("given", 500),
    ]
    driven = [1, 2, 4]
    np.testing.assert_allclose(metres(lines_of(visits)[driven]), visits["distance_m"].diff()[driven], atol=0.5)


@pytest.mark.parametrize("name", ["etas.geojson", "etas.gpkg", "etas.csv", "etas.parquet"])
def test_the_lines_open_in_other_programs(predictor, odd, tmp_path, name):
    lines = lines_of(predictor.score(odd, geometry=True, out=(out := tmp_path / name)))
    if name.endswith(".csv"):
        read = shapely.from_wkt(pl.read_csv(out)["geometry"].to_numpy())
    else:
        read = lines_of(pl.read_parquet(out)) if name.endswith("parquet") else geopandas.read_file(out).geometry.array
    assert read[0].equals_exact(lines[0], 1e-6) and read[1] is None


def test_a_map_layer_needs_the_geometry(predictor, odd, tmp_path):
    with pytest.raises(InputError, match="--geometry"):
        predictor.score(odd, out=tmp_path / "etas.gpkg")
