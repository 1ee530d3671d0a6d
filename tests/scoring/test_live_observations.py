import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadeta.core.observations import OBSERVATION
from roadeta.core.settings import Settings
from roadeta.scoring.live import LiveSources
from roadeta.tables.read import read_table

ORDER = "known_at", "vehicle_key", "start_at", "start_fraction", "end_fraction"


@pytest.fixture(scope="module")
def points(town):
    return read_table(town.live, "points", Settings()).frame


@pytest.fixture(scope="module")
def live(town, trained):
    def live(sources, since=0, until=town.test_start + 2 * 86_400):
        held = LiveSources(trained, Settings(live=sources), keep_observations=True)
        found, _ = held.observations(max(since, trained.seen_since - 86_400), until + 300)
        found = found.filter(pl.col("known_at").is_between(since, until)).select(OBSERVATION.names())
        return found.drop("trip").sort(ORDER)

    return live


def arriving_late(points, rng):
    """A tenth of the fixes are delayed, some for over an hour."""
    delay_s = rng.exponential(1000, points.height).round() * (rng.random(points.height) < 0.1)
    return points.with_columns(known_at=pl.col("timestamp") + delay_s)


@pytest.mark.parametrize("seed", range(2))
def test_what_is_known_later_changes_nothing_known_earlier(points, live, seed):
    rng = np.random.default_rng(seed)
    points = arriving_late(points, rng)
    everything = live(points)
    for as_of in rng.choice(points["timestamp"], 3):
        known = pl.col("known_at") <= as_of
        assert_frame_equal(live(points.filter(known)), everything.filter(known), check_exact=True)


@pytest.mark.parametrize("seed", range(2))
def test_the_window_changes_nothing_within_it(points, live, seed):
    rng = np.random.default_rng(seed)
    points = arriving_late(points, rng) if seed % 2 else points
    since = rng.choice(points["timestamp"])
    expected = live(points).filter(pl.col("known_at").is_between(since, since + 1800))
    assert expected.height > 10
    assert_frame_equal(live(points, since, since + 1800), expected, check_exact=True)


def test_a_late_fix_is_known_only_when_it_arrives(points, live):
    found = live(points.with_columns(known_at=pl.col("timestamp") + 500))
    assert (found["known_at"] - found["start_at"] - found["duration_s"]).unique().to_list() == [500]


def test_training_sees_the_same_live_data_as_scoring(town, observed, live):
    trained_on = pl.concat(day.live() for day in observed[0]).collect().select(OBSERVATION.names()).drop("trip")
    assert_frame_equal(live(town.points), trained_on.sort(ORDER), check_exact=True)


def test_points_and_trips_are_told_apart_by_their_columns(town, live):
    counts = dict(live([town.live, town.test_trips])["source"].value_counts().rows())
    assert counts["trips"] == town.truth.height < counts["points"]


def test_a_window_with_no_rows_gives_an_empty_frame(town, points, live):
    assert live(points, 0, town.test_start - 7200).is_empty()


def test_live_points_off_the_map_are_counted(town, trained, points):
    held = LiveSources(trained, Settings(live=points.with_columns(lat=10.0)), keep_observations=True)
    found, _ = held.observations(town.test_start, town.test_start + 2 * 86_400)
    assert (found.height, held.dropped.total()) == (0, points.height)
