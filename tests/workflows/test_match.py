import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.workflows import match as workflow
from roadeta.workflows.match import match


@pytest.fixture(scope="module")
def matched(town, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(tmp_path_factory.mktemp("home")))
        return match(Settings(map=town.map, points=town.live)).frame


def test_trips_are_connected_and_their_times_increase(matched):
    joins = matched.select(
        same_trip=pl.col("trip_id").diff() == 0,
        meets=(pl.col("from_node") == pl.col("to_node").shift()) & (pl.col("enter_at") == pl.col("exit_at").shift()),
    )
    assert joins.filter("same_trip")["meets"].all()
    assert (matched["exit_at"] > matched["enter_at"]).all()
    assert matched["trip_id"].is_sorted()


def test_the_simulated_blocks_are_found(town, matched):
    truth = town.passages.filter(pl.col("enter_at").dt.epoch("s") >= town.test_start)
    truth = truth.filter(
        pl.col("from_node").is_in(matched["from_node"].implode()), pl.col("to_node").is_in(matched["to_node"].implode())
    )
    found = truth.sort("enter_at").join_asof(
        matched.sort("enter_at"),
        on="enter_at",
        by=["vehicle_id", "from_node", "to_node"],
        strategy="nearest",
        tolerance="90s",
        check_sortedness=False,
    )
    assert found["segment_id"].is_not_null().mean() > 0.9


def test_batches_and_the_order_of_rows_do_not_change_the_file(town, matched, tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "BATCH_POINTS", 1000)
    shuffled = pl.read_parquet(town.live).sample(fraction=1, shuffle=True, seed=0)
    match(Settings(map=town.map, points=list(shuffled.iter_slices(3000)), out=tmp_path / "out.parquet"))
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), matched)


def test_a_long_result_is_written_whole_and_not_held(town, matched, tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "RETURNED_ROWS", 100)
    outcome = match(Settings(map=town.map, points=town.live, out=tmp_path / "out.parquet"))
    assert (outcome.frame.height, pl.read_parquet(tmp_path / "out.parquet").height) == (0, matched.height)
    assert "no rows in memory" in outcome.notes[-1]


def test_a_links_map_names_links_and_given_trips_keep_their_ids():
    lon = pl.Series([13.4, 13.403, 13.406])
    links = pl.DataFrame(
        {"link_id": ["a", "b"], "from_node": [1, 2], "to_node": [2, 3], "from_lon": lon[:2], "to_lon": lon[1:]}
    )
    points = pl.DataFrame({"trip_id": "mine", "timestamp": [1.7e9, 1.7e9 + 30], "lat": 52.5, "lon": [13.401, 13.405]})
    frame = match(Settings(map=links.with_columns(from_lat=52.5, to_lat=52.5), points=points)).frame
    assert frame["given_trip_id", "link_id"].rows() == [("mine", "a"), ("mine", "b")]


def test_points_that_are_all_off_the_map_are_refused_and_nothing_is_written(town, tmp_path):
    elsewhere = pl.read_parquet(town.live).with_columns(lat=pl.col("lat") - 5)
    with pytest.raises(InputError, match="off the map"):
        match(Settings(map=town.map, points=elsewhere, out=tmp_path / "out.parquet"))
    assert not list(tmp_path.iterdir())


def test_fixes_with_stray_dates_are_left_out_and_counted(town, matched):
    points = pl.read_parquet(town.live)
    rolled = points.head(20).with_columns(pl.col("timestamp").dt.offset_by("-1024w"))
    outcome = match(Settings(map=town.map, points=[points, rolled]))
    assert_frame_equal(outcome.frame, matched)
    assert f"Left out 20 of {points.height + 20:,} points: a stray date." in outcome.notes


def test_points_with_a_constant_offset_are_refused(town):
    with pytest.raises(InputError, match=r"constant offset of 33\d m"):
        match(Settings(map=town.map, points=pl.read_parquet(town.live).with_columns(pl.col("lat") + 0.003)))


def test_fixes_that_are_too_far_apart_to_match_are_counted(town):
    points = pl.read_parquet(town.live).filter(pl.col("vehicle_id") == pl.min("vehicle_id")).head(30)
    rare = points.with_columns(pl.min("timestamp") + pl.duration(minutes=10 * pl.int_range(30)), vehicle_id=pl.lit("x"))
    assert (
        "Left out 30 of 60 points: no neighbour to pair with."
        in match(Settings(map=town.map, points=[points, rare])).notes
    )
