import numpy as np
import polars as pl
import pytest

from roadeta.core.paths import Paths
from roadeta.core.settings import Settings
from roadeta.tables.read import read_table
from tests.matching.driving import START, drive, observe, town_network


@pytest.fixture(scope="module", params=range(3))
def seen(request, town, observed):
    """The town's test day with rows missing, shuffled, and thrown far off."""
    rng = np.random.default_rng(request.param)
    points = read_table(town.live, "points", Settings()).frame.sample(fraction=0.7, shuffle=True, seed=request.param)
    error = rng.normal(0, 0.002, points.height) * (rng.random(points.height) < 0.05)
    return observe(points.with_columns(pl.col("lat") + error), observed[1]), points.height


@pytest.mark.parametrize("part", ["labels", "live", "trips", "rests", "pieces"])
def test_paths_are_connected_and_run_forwards(seen, observed, part):
    frame, network = getattr(seen[0], part), observed[1]
    paths = Paths.from_frame(frame)
    assert np.count_nonzero(network.turns_along(paths) < 0) == frame.height > 50
    assert (paths.start <= paths.end)[np.diff(paths.ptr) == 1].all()
    assert (frame["duration_s"] > 0).all()


@pytest.mark.parametrize("part", ["labels", "live"])
def test_each_row_of_a_trip_starts_where_and_when_the_last_ended(seen, part):
    joins = getattr(seen[0], part).select(
        same_trip=pl.col("trip").diff() == 0,
        meets=(pl.col("segments").list.first() == pl.col("segments").list.last().shift())
        & (pl.col("start_fraction") == pl.col("end_fraction").shift())
        & (pl.col("start_at") == (pl.col("start_at") + pl.col("duration_s")).shift()),
    )
    assert joins["same_trip"].sum() > 1000
    assert joins.filter("same_trip")["meets"].all()


def test_a_whole_trip_is_the_sum_of_its_labels():
    network = town_network()
    found = observe(drive("jGBCHMNIm", every_s=7, waits={"C": 40}), network)
    trips, labels = (Paths.from_frame(frame).total(network.length_m).sum() for frame in (found.trips, found.labels))
    assert trips == pytest.approx(labels)
    assert found.trips["duration_s"].item() == found.labels["duration_s"].sum() == 180


def test_a_whole_trip_runs_from_parking_to_parking():
    trips = observe(drive("aBGLt", every_s=20, waits={"a": 605, "t": 600}), town_network()).trips
    assert trips.select(pl.col("start_at") - START, "duration_s").rows() == [pytest.approx((605, 60), abs=3)]


def test_live_data_reports_a_wait_once_the_vehicle_moves_on():
    live = observe(drive("jHm", every_s=10, waits={"H": 40}), town_network()).live
    assert live.filter(pl.col("duration_s") > 10).select("duration_s", pl.col("known_at") - START).rows() == [(50, 80)]


def test_the_rest_of_a_trip_starts_at_one_of_its_fixes_and_ends_with_it():
    network = town_network()
    found = observe(drive("jGBCHMNIm", every_s=10), network)
    assert (found.rests["start_at"] + found.rests["duration_s"]).to_list() == [START + 140] * found.rests.height != []
    np.testing.assert_allclose(
        Paths.from_frame(found.rests).total(network.length_m), 10 * found.rests["duration_s"], atol=15
    )


def test_live_data_leaves_out_parking_that_spans_the_hour():
    start = 3600 * (START // 3600) - 600
    live = observe(drive("jHm", every_s=10, waits={"H": 600}, start=start), town_network()).live
    assert live["duration_s"].to_list() == [10] * 5
