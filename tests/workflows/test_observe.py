import os
import pickle
import tempfile
from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.roads.routing.router import Router
from roadeta.workflows.observe import observe_days
from tests.matching.driving import START, drive, town_network

DAY_S = 86_400


@pytest.fixture(scope="module")
def days_of():
    network = town_network()
    router = Router.build(network, Settings().routing)

    def days_of(run=map, **settings):
        return observe_days(Settings(**settings), network, router, run=run)

    return days_of


@pytest.fixture
def three_days():
    return pl.concat(drive("jGBCc", start=START + day * DAY_S, seed=day) for day in range(3))


def noting(dates):
    def run(function, jobs):
        for job in jobs:
            dates.append(job.date.day)
            yield function(job)

    return run


def test_only_a_changed_day_is_matched_again(days_of, three_days):
    days_of(points=three_days)
    corrected = three_days.filter(pl.col("timestamp") != START + DAY_S + 7).reverse()
    matched = []
    days, _ = days_of(noting(matched), points=[corrected.head(50), corrected.slice(50)])
    assert (matched, len(days)) == ([4], 3)


def test_other_settings_are_not_served_from_the_cache(days_of, three_days):
    days_of(points=three_days)
    matched = []
    days_of(noting(matched), points=three_days, matching={"gps_error_m": 20})
    assert matched == [3, 4, 5]


def test_another_release_matches_again_but_gives_the_same_fingerprints(days_of, three_days, monkeypatch):
    before, _ = days_of(points=three_days)
    monkeypatch.setattr("roadeta.workflows.observe.version", lambda _: "99")
    matched = []
    after, _ = days_of(noting(matched), points=three_days)
    assert matched == [3, 4, 5]
    assert [day.fingerprint for day in after] == [day.fingerprint for day in before]


def test_a_drive_across_midnight_is_counted_once_and_kept_whole(days_of):
    midnight = datetime(2024, 6, 4, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    points = drive("jGBCc", start=midnight - 25)
    days, dropped = days_of(points=pl.concat([points, points]))
    assert [day.trips().collect()["duration_s"].to_list() for day in days] == [[60], []]
    assert sum(day.labels().collect()["duration_s"].sum() for day in days) == 60
    assert [day.counts for day in days] == [
        {"points read": 50, "points kept": 25},
        {"points read": 72, "points kept": 36},
    ]
    assert dropped == {"points: duplicate time": 61}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({"since": "2024-06-04"}, [4, 5]), ({"until": "2024-06-05"}, [3, 4]), ({"exclude": date(2024, 6, 4)}, [3, 5])],
)
def test_since_until_and_exclude_choose_the_days(days_of, three_days, limits, expected):
    assert [day.date.day for day in days_of(points=three_days, **limits)[0]] == expected


@pytest.mark.parametrize("shift_days", [-1024 * 7, 32, 8000])
def test_rows_with_stray_dates_are_counted_and_never_matched(days_of, three_days, shift_days):
    strays, matched = three_days.head(20).with_columns(pl.col("timestamp") + shift_days * DAY_S), []
    days, dropped = days_of(noting(matched), points=[three_days, strays])
    assert (len(days), matched, dropped) == (3, [3, 4, 5], {"points: a stray date": 20})


def test_rows_outside_the_period_are_counted(days_of, three_days):
    _, dropped = days_of(points=three_days, since="2024-06-04")
    assert dropped == {"points: outside the period, or on an excluded day": three_days.height // 3}


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("labels.parquet", lambda file: file.write_bytes(file.read_bytes()[:-9])),
        ("trips.parquet", lambda file: file.write_bytes(file.read_bytes().replace(b"\0\0", b"\0\1", 1))),
        ("live.parquet", os.unlink),
        ("day.json", lambda file: file.write_text("")),
        ("checksum", os.unlink),
    ],
)
def test_a_damaged_day_in_the_cache_is_matched_again(days_of, three_days, name, damage):
    day, matched = days_of(points=three_days)[0][1], []
    labels = day.labels().collect()
    damage(day.folder / name)
    assert days_of(noting(matched), points=three_days)[0][1].labels().collect().equals(labels)
    assert matched == [4]


def test_what_a_killed_run_left_in_the_cache_is_cleared(days_of, three_days):
    days, _ = days_of(points=three_days)
    left = days[0].folder.with_name(".roadeta-killed") / days[0].folder.name
    left.mkdir(parents=True)
    (left / "labels.parquet").touch()
    days_of(points=three_days)
    assert not left.parent.exists()


def test_spilled_fixes_have_no_name_that_could_outlive_the_run(days_of, three_days, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    named = []

    def run(function, jobs):
        for job in jobs:
            named.append(list(tmp_path.iterdir()))
            yield function(job)

    days_of(run, points=three_days)
    assert named == [[], [], []]


def test_jobs_can_travel_to_another_process(days_of, three_days, monkeypatch, tmp_path):
    def remote(function, jobs):
        function, jobs = pickle.loads(pickle.dumps((function, list(jobs))))
        return pickle.loads(pickle.dumps([function(job) for job in jobs]))

    here, _ = days_of(points=three_days)
    monkeypatch.setenv("ROADETA_HOME", str(tmp_path))
    there, _ = days_of(remote, points=three_days)
    for one, other in zip(here, there, strict=True):
        assert_frame_equal(one.labels(), other.labels())


def test_days_long_unused_leave_the_cache(days_of, three_days):
    days, _ = days_of(points=three_days)
    for day in days:
        os.utime(day.folder / "day.json", (0, 0))
    days_of(points=three_days, since="2024-06-04")
    assert [day.folder.exists() for day in days] == [False, True, True]


def test_points_that_are_all_off_the_map_are_refused(days_of, three_days):
    with pytest.raises(InputError, match="off the map"):
        days_of(points=three_days.with_columns(lat=40.0))
