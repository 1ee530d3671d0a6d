"""A live source that cannot be right is left out, and one that is only unusual is believed."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.core.settings import Settings

CAR = "vehicle_type=car"
TIME = pl.col("timestamp")


@pytest.fixture(scope="module")
def points(town):
    return pl.read_parquet(town.live)


@pytest.fixture(scope="module")
def feed(town, trained, predictor):
    """Reports on every fifth road, all day and night, of about the times that the model expects."""
    roads = predictor.forecast(at=town.test_start, horizon=list(range(0, 1440, 15)))
    roads = roads.filter(pl.col("segment_id") % 5 == 0).select("from_node", "to_node", "travel_time_s", timestamp="at")
    return roads.with_columns(pl.col("travel_time_s") * np.random.default_rng(0).lognormal(0, 0.1, roads.height))


@pytest.fixture(scope="module")
def ask(predictor, queries):
    return lambda live: predictor.run_score(Settings(queries=queries.gather_every(3), live=live))


def slowed(feed, factor):
    return feed.with_columns(pl.col("travel_time_s") * factor)


def share_as_without(outcome, ask):
    return (outcome.frame["eta_s"] == ask([]).frame["eta_s"]).mean()


@pytest.mark.parametrize(
    ("factor", "cause"),
    [
        (2, "twice as slow"),
        (60, "twice as slow"),
        (1.609, "miles an hour"),
        (0.621, "faster than"),
        (0.05, "no vehicle has"),
    ],
)
def test_a_feed_in_another_unit_is_left_out(ask, feed, factor, cause):
    outcome = ask(slowed(feed, factor))
    assert outcome.needs_attention and cause in " ".join(outcome.notes)
    assert share_as_without(outcome, ask) > 0.95


def test_a_feed_is_left_out_from_when_its_unit_changes_until_it_is_mended(predictor, town, feed):
    live = predictor.watch(slowed(feed, pl.when(TIME.dt.hour().is_between(11, 13)).then(2).otherwise(1)))
    hours = [10.9, 11.5, 13.9, 15]
    outcomes = [predictor.run_forecast(Settings(at=town.test_start + 3600 * hour, live=live)) for hour in hours]
    assert [outcome.needs_attention for outcome in outcomes] == [False, True, True, False]


@pytest.mark.parametrize(("worst", "from_hour"), [(1.4, -9), (2.2, 4)], ids=["all day", "setting in"])
def test_a_snow_day_is_believed(ask, feed, worst, from_hour):
    fallen = ((TIME.dt.hour() + TIME.dt.minute() / 60 - from_hour) / 4).clip(0, 1)
    snow, clear = ask(slowed(feed, 1 + (worst - 1) * fallen)), ask(feed)
    assert not snow.needs_attention and not clear.needs_attention
    assert (snow.frame["eta_s"] / clear.frame["eta_s"]).median() > 1.05  # the feed has only the main roads


def test_a_few_roads_can_be_as_slow_as_they_like(ask, feed):
    assert not ask(
        slowed(feed.filter(pl.col("from_node").is_in(feed["from_node"].head(6).implode())), 6)
    ).needs_attention


def test_empty_roads_on_a_working_day_are_believed(ask, feed):
    assert not ask(feed.with_columns(pl.col("travel_time_s").first().over("from_node", "to_node"))).needs_attention


@pytest.mark.parametrize(("hours", "cause"), [(-2, "clock behind"), (3, "clock ahead")])
def test_points_in_the_wrong_time_zone_are_left_out(ask, points, hours, cause):
    outcome = ask(points.with_columns(TIME + timedelta(hours=hours)))
    assert outcome.needs_attention and cause in " ".join(outcome.notes)


def test_points_whose_vehicles_are_mixed_up_are_left_out(ask, points):
    outcome = ask(points.with_columns(vehicle_id=pl.lit("fleet")))
    assert outcome.needs_attention and "several vehicles" in " ".join(outcome.notes)
    assert share_as_without(outcome, ask) > 0.7  # at times only one vehicle drives, and its fixes are right


def test_a_bad_source_costs_only_itself(ask, feed, points):
    good, bad = (feed.filter(pl.col("from_node") % 2 == rest) for rest in (0, 1))
    outcome, sound = ask([points, good, slowed(bad, 3.6)]), ask([points, good])
    assert outcome.needs_attention and "feed of frame 3" in " ".join(outcome.notes) and not sound.needs_attention
    np.testing.assert_allclose(outcome.frame["eta_s"], sound.frame["eta_s"], atol=0.01)


def test_a_verdict_depends_neither_on_later_rows_nor_on_the_batch(predictor, queries, points):
    live, batch = (
        points.with_columns(TIME - timedelta(hours=2)),
        queries.sort("depart_at").gather_every(queries.height // 10),
    )
    alone = [predictor.score(row, live=live.filter(row["depart_at"][0] >= TIME)) for row in batch.iter_slices(1)]
    np.testing.assert_allclose(pl.concat(alone)["eta_s"], predictor.score(batch, live=live)["eta_s"], atol=0.01)


def test_a_matrix_needs_attention_too(predictor, town, queries, feed):
    places = queries.head(3).select("id", lat="origin_lat", lon="origin_lon")
    asked = {"places": places, "at": town.test_start + 12 * 3600, "attribute": CAR}
    outcomes = [predictor.run_matrix(Settings(**asked, live=slowed(feed, factor))) for factor in (1, 2)]
    assert [outcome.needs_attention for outcome in outcomes] == [False, True]
