import numpy as np
import polars as pl
import pytest
from scipy.spatial import KDTree

from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network
from roadeta.simulation.streets import RESIDENTIAL, lat_lon
from roadeta.simulation.town import simulate
from roadeta.simulation.traffic import DAY_S, HOUR_S, Jam

SMALL = {"size": 9, "days": 1, "vehicles": 4}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_seed_decides_every_file(tmp_path):
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        simulate(tmp_path / name, seed=seed, **SMALL)
    assert contents(tmp_path / "first") == contents(tmp_path / "again") != contents(tmp_path / "other")


def test_training_files_end_before_the_test_day(town):
    last = max(pl.read_parquet(town.points)["timestamp"].max(), pl.read_parquet(town.trips)["depart_at"].max())
    first = min(pl.read_parquet(town.live)["timestamp"].min(), town.truth["depart_at"].min())
    assert last.timestamp() < town.test_start <= first.timestamp()


def test_each_block_of_a_trip_starts_where_and_when_the_last_one_ended(town):
    steps = town.passages.with_columns(pl.col("to_node", "exit_at").shift().over("trip_id").name.prefix("last_"))
    steps = steps.drop_nulls()
    assert (steps["from_node"] == steps["last_to_node"]).all()
    assert (steps["enter_at"] - steps["last_exit_at"]).dt.total_seconds().abs().max() <= 1


def test_the_map_has_signals_one_way_streets_and_names(town):
    network = load_network(Settings(map=town.map))
    assert network.timezone == town.timezone
    assert network.length_m.sum() == pytest.approx(town.streets.length_m.sum(), rel=0.01)
    assert network.signals.any() and network.oneway.any() and network.name.null_count() == 0


def test_true_segment_times_add_up_to_what_cars_took(town):
    network = load_network(Settings(map=town.map))
    whole = pl.col("trip_id").is_first_distinct().not_() & pl.col("trip_id").is_last_distinct().not_()
    segments = pl.DataFrame({"from_node": network.from_node, "to_node": network.to_node}).with_row_index("segment")
    segments = segments.filter(np.diff(network.shape_ptr) == town.streets.shape.shape[1])
    cars = pl.read_parquet(town.points).filter(vehicle_type="car")["vehicle_id"].unique()
    passages = town.passages.filter(whole, pl.col("vehicle_id").is_in(cars.implode()))
    passages = passages.join(segments, on=["from_node", "to_node"]).sample(1500, seed=0)

    true_s = sum(town.segment_times(network, at.timestamp())[s] for at, s in passages["enter_at", "segment"].rows())
    assert (passages["exit_at"] - passages["enter_at"]).dt.total_seconds().sum() == pytest.approx(true_s, rel=0.04)


def test_fixes_lie_a_few_metres_from_the_roads(town):
    blocks, fractions = np.meshgrid(np.arange(len(town.streets.tail)), np.linspace(0, 1, 100))
    roads = np.column_stack(lat_lon(*town.streets.position(blocks.ravel(), fractions.ravel()).T))
    metres = np.array([111_195, 67_540])
    distance_m, _ = KDTree(roads * metres).query(pl.read_parquet(town.live).select("lat", "lon").to_numpy() * metres)
    assert 2 < np.median(distance_m) < 6


def test_rush_hour_is_slower_than_the_night(town):
    blocks = np.arange(len(town.streets.tail))
    rush, night = (town.traffic.drive_s(blocks, np.full(len(blocks), hour * HOUR_S)).sum() for hour in (8, 2))
    assert rush > 1.3 * night


def test_a_jam_spreads_upstream_and_leaves_the_rest_alone(tmp_path):
    calm = simulate(tmp_path / "calm", **SMALL)
    jammed = simulate(tmp_path / "jammed", jam=Jam(0, 0, hour=12, radius_m=0), **SMALL)
    streets, extra = calm.streets, jammed.traffic.slowdown / calm.traffic.slowdown
    start = (DAY_S + 12 * HOUR_S) // 300
    early, late = extra[start] > 1, extra[start + 12] > 1

    assert not (extra[:start] > 1).any()
    assert 0 < early.sum() < late.sum() < len(late) / 4
    spread_to = late & ~early & (streets.rank < RESIDENTIAL)
    radius_m = np.linalg.norm(streets.shape[spread_to], axis=2)
    assert spread_to.any() and (radius_m[:, -1] < radius_m[:, 0]).mean() > 0.8


def test_delivery_vans_keep_sending_fixes_while_they_stand(tmp_path):
    town = simulate(tmp_path, deliveries=True, **SMALL)
    stops = pl.read_parquet(town.stops)
    assert (stops["depart_at"] - stops["arrive_at"]).dt.total_seconds().is_between(59, 301).all()
    gaps = pl.read_parquet(town.points).select(pl.col("timestamp").diff().over("vehicle_id").dt.total_seconds())
    assert gaps.max().item() == 20


def test_the_feed_reports_main_roads_every_five_minutes(tmp_path):
    town = simulate(tmp_path, feed=True, **SMALL)
    reports = pl.read_parquet(town.live_feed).group_by("from_node", "to_node").len()
    assert len(reports) == (town.streets.rank < RESIDENTIAL).sum()
    assert set(reports["len"]) == {288}
