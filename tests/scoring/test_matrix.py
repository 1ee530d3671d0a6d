import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import roadeta
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.inference import pairs
from roadeta.scoring import matrix

MORNING = "2024-06-07 08:04:10"
CAR = "vehicle_type=car"


@pytest.fixture(scope="module")
def places(queries):
    return queries.head(25).select("id", lat="dest_lat", lon="dest_lon")


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    trained.save(folder := tmp_path_factory.mktemp("model"))
    return folder


def as_queries(origins, destinations, at):
    ends = origins.select(origin_lat="lat", origin_lon="lon").join(
        destinations.select(dest_lat="lat", dest_lon="lon"), how="cross", maintain_order="left_right"
    )
    return ends.with_row_index("id").with_columns(depart_at=pl.lit(at))


@pytest.mark.parametrize("at", [MORNING, "2024-06-07 17:00", "2024-06-08 03:58:30"])
@pytest.mark.parametrize("with_live", [False, True])
def test_every_pair_has_the_mean_and_distance_that_score_gives(predictor, places, town, at, with_live):
    settings = {"attribute": "vehicle_type=truck", "live": town.live if with_live else None}
    table = predictor.matrix(places, at=at, **settings)
    etas = predictor.score(as_queries(places, places, at), **settings)
    assert (table["status"] == "ok").all()
    np.testing.assert_allclose(table.select("mean_s", "distance_m"), etas.select("mean_s", "distance_m"), atol=0.01)


def test_live_data_moves_the_means(predictor, places, town):
    usual, live = (predictor.matrix(places, at=MORNING, live=source)["mean_s"] for source in (None, town.live))
    assert (usual - live).abs().max() > 1


def test_the_way_that_work_is_cut_up_changes_nothing(predictor, places, monkeypatch):
    whole = predictor.matrix(places, at=MORNING)
    monkeypatch.setattr(matrix, "PLACES_AT_ONCE", 9)
    monkeypatch.setattr(pairs, "PAIRS_AT_ONCE", 20)
    np.testing.assert_allclose(predictor.matrix(places, at=MORNING)["mean_s"], whole["mean_s"], atol=0.01)


def test_rows_come_origin_by_origin_with_ids_unchanged(predictor, places):
    origins, destinations = places.head(2).with_columns(id=pl.Series(["007", "b"])), places.tail(3)
    table = predictor.matrix(origins, to=destinations, at=MORNING)
    assert table.columns == ["from_id", "to_id", "status", "mean_s", "distance_m"]
    assert table.select("from_id", "to_id").rows() == [(a, b) for a in ("007", "b") for b in destinations["id"]]
    etas = predictor.score(as_queries(origins, destinations, MORNING), attribute=CAR)
    np.testing.assert_allclose(table["distance_m"], etas["distance_m"], atol=0.01)


def test_a_place_is_no_time_from_itself(predictor, places):
    own = predictor.matrix(places, at=MORNING).filter(pl.col("from_id") == pl.col("to_id"))
    assert own.select("mean_s", "distance_m").unique().rows() == [(0, 0)]


def test_a_bad_place_gets_its_status_and_spares_the_other_pairs(predictor, places):
    bad = pl.DataFrame({"id": [-1, -2], "lat": [None, 0.0], "lon": [13.4, 0.0]})
    outcome = predictor.run_matrix(
        Settings(places=pl.concat([places.head(3), bad], how="vertical_relaxed"), at=MORNING)
    )
    table = outcome.frame
    assert table["status"].head(5).to_list() == ["ok", "ok", "ok", "bad_coordinates", "off_map"]
    assert (table["mean_s"].is_null() == (table["status"] != "ok")).all()
    assert outcome.needs_attention
    assert "Answered 9 of 25 rows." in outcome.notes


def test_places_that_are_all_off_the_map_get_no_times(predictor, places):
    table = predictor.matrix(places.with_columns(lat=0.0), at=MORNING)
    assert table.select("status", "mean_s").unique().rows() == [("off_map", None)]


def test_a_repeated_id_is_pointed_out(predictor, places):
    notes = predictor.run_matrix(Settings(places=places.with_columns(id=pl.lit("x")), at=MORNING)).notes
    assert any("24 places repeat an id" in note for note in notes)


def test_too_many_pairs_are_refused(predictor, places):
    with pytest.raises(InputError, match="limit of 100,000,000 pairs"):
        predictor.matrix(places.sample(10_001, with_replacement=True), at=MORNING)


def test_the_command_writes_what_it_returns(exported, town, tmp_path):
    table = roadeta.matrix(town.places, model=exported, at=MORNING, out=tmp_path / "matrix.parquet")
    assert pl.read_parquet(tmp_path / "matrix.parquet").equals(table)


def test_the_or_tools_example_visits_every_place_once_and_beats_the_listed_order(exported, predictor, town):
    example = Path(__file__).parents[2] / "examples" / "plan_deliveries.py"
    command = [sys.executable, example, town.places, "--model", exported, "--at", MORNING, "--vans", "2"]
    rounds = re.findall(r"([\d.]+) minutes: (.*)", subprocess.check_output(command, text=True))
    depot, *customers = ids = pl.read_parquet(town.places)["id"].cast(str).to_list()
    stops = [listed.split(" > ") for _, listed in rounds]
    assert [(some[0], some[-1]) for some in stops] == [(depot, depot)] * 2
    assert sorted(stop for some in stops for stop in some[1:-1]) == sorted(customers)
    seconds = predictor.matrix(town.places, at=MORNING)["mean_s"].to_numpy().reshape(len(ids), -1)
    assert 60 * sum(float(minutes) for minutes, _ in rounds) < seconds.diagonal(1).sum()


def test_several_times_give_each_ones_matrix_in_turn(predictor, places, town):
    times = [MORNING, "2024-06-07 08:30", "2024-06-07 17:00"]
    table = predictor.matrix(places.head(6), at=times, live=town.live)
    assert table["at"].dt.strftime("%H:%M").rle().to_list() == [{"len": 36, "value": at[11:16]} for at in times]
    assert table.drop("at").equals(pl.concat(predictor.matrix(places.head(6), at=at, live=town.live) for at in times))
