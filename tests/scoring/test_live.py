from copy import copy
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.scoring.predictor import Predictor
from roadeta.simulation.streets import lat_lon
from roadeta.simulation.town import simulate
from roadeta.simulation.traffic import Jam

SECONDS = ["eta_s", "mean_s", "p10_s", "p90_s"]
JAM = Jam(east_m=-550, north_m=-550, hour=12, radius_m=400)


@pytest.fixture(scope="module")
def jammed(tmp_path_factory):
    """The same town, with a larger fleet and a jam in its south-west on the test day."""
    return simulate(tmp_path_factory.mktemp("jammed"), vehicles=40, jam=JAM, feed=True)


def live_rows(town, kind):
    """A live table, and when each of its rows happened."""
    rows = pl.read_parquet({"points": town.live, "trips": town.test_trips, "feed": town.live_feed}[kind])
    return rows, rows["depart_at"] + rows["duration_s"] * timedelta(seconds=1) if kind == "trips" else rows["timestamp"]


@pytest.mark.parametrize("late", [False, True], ids=["prompt", "late"])
@pytest.mark.parametrize("kind", ["points", "trips", "feed"])
def test_an_eta_ignores_later_live_rows_and_the_rest_of_its_batch(predictor, jammed, queries, kind, late):
    rng = np.random.default_rng(0)
    live, known_at = live_rows(jammed, kind)
    if late:
        known_at += pl.Series(rng.exponential(120, live.height) * (rng.random(live.height) < 0.2)) * timedelta(
            seconds=1
        )
        live = live.with_columns(known_at=known_at)
    ahead = pl.Series(rng.integers(0, 1800, queries.height)) * timedelta(seconds=1)
    # Half are asked just as a snapshot begins, where a leak of a second would show.
    as_of = pl.col("depart_at") - ahead
    batch = queries.with_columns(as_of=pl.when(pl.col("id") % 2 == 0).then(as_of.dt.truncate("5m")).otherwise(as_of))
    together = predictor.score(batch, live=live).select(SECONDS).to_numpy()
    assert np.abs(together - predictor.score(batch).select(SECONDS).to_numpy()).mean() > 0.1
    for row in rng.choice(batch.height, 12).tolist():
        alone = predictor.score(batch[row], live=live.filter(known_at <= batch["as_of"][row]))
        np.testing.assert_allclose(alone.select(SECONDS).row(0), together[row], rtol=0, atol=0.01)


def test_a_jam_raises_the_eta_through_it_and_not_one_across_town(predictor, town, jammed):
    def trip(east_m, north_m):
        (origin_lat, dest_lat), (origin_lon, dest_lon) = lat_lon(east_m + np.array([-250, 250]), np.full(2, north_m))
        return {"origin_lat": origin_lat, "origin_lon": origin_lon, "dest_lat": dest_lat, "dest_lon": dest_lon}

    trips = pl.DataFrame([trip(JAM.east_m, JAM.north_m), trip(-JAM.east_m, -JAM.north_m)])
    trips = trips.with_row_index("id").with_columns(depart_at=datetime(2024, 6, 7, 13), vehicle_type=pl.lit("car"))
    through, across = predictor.score(trips, live=jammed.live)["eta_s"] / predictor.score(trips)["eta_s"]
    assert through > 1.3  # of so few vehicles, the first on each road is held up alone
    assert abs(across - 1) < 0.2


@pytest.mark.parametrize("heading", [90, 180])
def test_a_jam_is_believed_and_queues_upstream_but_spares_the_opposite_way(predictor, tmp_path, heading):
    jam, at = Jam(0, 0, hour=12, radius_m=0, heading=heading), datetime(2024, 6, 7, 12, 45)
    jammed, clear = (simulate(tmp_path / str(each is None), vehicles=60, jam=each) for each in (jam, None))
    network = predictor.model.network
    true_s, true_clear_s = (each.segment_times(network, each.test_start + 12.75 * 3600) for each in (jammed, clear))
    seconds, clear_s = (
        predictor.forecast(at=at, live=each.live)["travel_time_s"].to_numpy() for each in (jammed, clear)
    )
    road = (true_s - true_clear_s).argmax()
    assert seconds[road] == pytest.approx(true_s[road], rel=0.25)
    assert (seconds / clear_s)[network.turn_from[network.turn_to == road]].max() > 1.5
    # The fleet drives differently on the two days, which alone moves a road by several percent.
    assert (seconds / clear_s)[network.reverse[road]] == pytest.approx(1, abs=0.15)


def test_live_data_after_the_departure_is_not_used_whatever_the_as_of(predictor, town, queries):
    late = predictor.score(queries, live=town.live, as_of="2024-06-08 12:00")
    np.testing.assert_allclose(late["eta_s"], predictor.score(queries, live=town.live)["eta_s"], atol=0.01)


def test_watched_data_gives_the_same_etas_in_any_order_of_asking(predictor, town, queries):
    batch, live = queries.gather_every(40), predictor.watch([town.points, town.live])
    batch = batch.with_columns(pl.col("depart_at") - pl.duration(days=pl.int_range(pl.len()) % 4)).sample(8, seed=1)
    one_by_one = [predictor.score(row, live=live)["eta_s"][0] for row in batch.iter_slices(1)]
    np.testing.assert_allclose(one_by_one, predictor.score(batch, live=[town.points, town.live])["eta_s"], atol=0.01)


def test_watched_data_serves_only_the_model_that_matched_it(predictor, trained, town, queries):
    with pytest.raises(InputError, match="another model"):
        Predictor(copy(trained)).score(queries, live=predictor.watch(town.live))


def test_a_live_file_is_read_again_when_it_changes(trained, town, queries, tmp_path):
    predictor, file, points = Predictor(trained), tmp_path / "live.parquet", pl.read_parquet(town.live)
    points.clear().write_parquet(file)
    assert predictor.score(queries, live=file).equals(predictor.score(queries))
    points.write_parquet(file)
    assert predictor.score(queries, live=file).equals(predictor.score(queries, live=points))


@pytest.mark.parametrize(
    ("lead", "phrase"), [(None, "No live data was given"), (5, "had a say"), (1440, "come from history alone")]
)
def test_the_summary_says_whether_live_data_was_used(predictor, town, queries, lead, phrase):
    outcome = predictor.run_score(Settings(queries=queries, lead=lead, live=lead and town.live))
    assert phrase in " ".join(outcome.notes)


@pytest.mark.parametrize(("hours_old", "phrase"), [(2, "over 30 minutes old"), (12, "come from history alone")])
def test_stale_live_data_fades_to_history_and_the_summary_says_so(predictor, town, queries, hours_old, phrase):
    live = pl.read_parquet(town.live).filter(pl.col("timestamp").dt.hour() < 10)
    query = queries.head(1).with_columns(depart_at=datetime(2024, 6, 7, 10 + hours_old))
    outcome = predictor.run_score(Settings(queries=query, live=live))
    assert phrase in " ".join(outcome.notes)
    assert outcome.frame["eta_s"][0] == pytest.approx(predictor.score(query)["eta_s"][0], rel=0.2 * (hours_old < 6))
