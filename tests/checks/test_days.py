"""Simulated days, spoiled in the files and then observed as `retrain` observes them."""

import os
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from benchmarks.harness import ATTRIBUTES, CASES
from roadeta.core.settings import Settings
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.simulation.town import simulate
from roadeta.workflows.intake import take_in, take_in_all
from tests.depot import TIME_COLUMNS, day

LAST = 9  # a Wednesday, after a week with its weekend
SPOILS = {
    "doubled": (lambda rows, time: pl.concat([rows, rows]), "duplicates"),
    "cut at noon": (lambda rows, time: rows.filter(time.dt.hour() < 12), "volume"),
    "cut before 14:00": (lambda rows, time: rows.filter(time.dt.hour() >= 14), "volume"),
    "an hour ahead": (lambda rows, time: rows.with_columns(time + timedelta(hours=1)), "clock"),
    "an hour behind": (lambda rows, time: rows.with_columns(time - timedelta(hours=1)), "clock"),
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("fleet"), days=LAST + 1, size=9, vehicles=60, interval_s=60, feed=True)


@pytest.fixture(autouse=True)
def shared_cache(fresh_home, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROADETA_HOME", str(tmp_path_factory.getbasetemp() / "checked days"))


def faults_of(**inputs):
    settings = Settings(**inputs)
    router = Router.build(load_network(settings), settings.routing)
    faults = take_in(settings, router, {}, lambda *progress: None).faults
    return {when: [fault.check for fault in found] for when, found in faults.items()}


def faults(fleet, source, spoil, *, since=LAST, columns=(), **settings):
    rows, time = pl.read_parquet(getattr(fleet, source)).with_columns(columns), pl.col(TIME_COLUMNS[source])
    is_spoiled = time.dt.date() >= day(since)
    rows = pl.concat([rows.filter(~is_spoiled), spoil(rows.filter(is_spoiled), time)])
    return faults_of(map=fleet.map, until=day(LAST + 1), **{source: rows}, **settings)


def test_good_days_pass_weekends_included(fleet):
    assert faults_of(map=fleet.map, points=fleet.points, trips=fleet.trips, feed=fleet.feed) == {}


@pytest.mark.parametrize("source", TIME_COLUMNS)
@pytest.mark.parametrize("how", SPOILS)
def test_a_spoiled_day_and_no_other_is_set_aside(fleet, source, how):
    spoil, check = SPOILS[how]
    assert faults(fleet, source, spoil) == {day(LAST): [f"{source} {check}"]}


@pytest.mark.parametrize("factor", [1.609, 1 / 1.609])
@pytest.mark.parametrize(
    ("source", "column", "check"),
    [("feed", "travel_time_s", "speed"), ("trips", "duration_s", "speed"), ("points", "speed_kmh", "speed column")],
)
def test_miles_for_kilometres_are_noticed(fleet, source, column, check, factor):
    columns = [pl.lit(30.0).alias(column)] if source == "points" else []
    found = faults(fleet, source, lambda rows, time: rows.with_columns(pl.col(column) * factor), columns=columns)
    assert found == {day(LAST): [f"{source} {check}"]}


def test_a_file_in_order_of_vehicle_that_is_cut_short_is_noticed(fleet):
    found = faults(fleet, "points", lambda rows, time: rows.sort("vehicle_id").head(len(rows) * 2 // 5))
    assert found == {day(LAST): ["points volume"]}


def test_swapped_coordinates_are_noticed(fleet):
    found = faults(fleet, "points", lambda rows, time: rows.with_columns(lat="lon", lon="lat"))
    assert found == {day(LAST): ["points matched"]}


def test_bad_days_never_become_the_usual_but_one_accepted_day_starts_a_new_normal(fleet):
    def fewer(rows, time):
        return rows.gather_every(3)

    assert list(faults(fleet, "trips", fewer, since=7)) == [day(7), day(8), day(9)]
    assert faults(fleet, "trips", fewer, since=7, nightly={"accept": [day(7)]}) == {}


def trained_days(fleet, trips):
    settings = Settings(map=fleet.map, trips=trips)
    return take_in_all(settings, Router.build(load_network(settings), settings.routing), lambda *progress: None)


def test_a_training_sets_aside_days_in_the_wrong_unit_and_counts_their_rows(fleet):
    trips, is_late = pl.read_parquet(fleet.trips), pl.col("depart_at").dt.date() >= day(LAST - 1)
    intake = trained_days(fleet, trips.with_columns(pl.col("duration_s") * pl.when(is_late).then(1.6).otherwise(1)))
    assert list(intake.faults) == [day(LAST - 1), day(LAST)]
    assert intake.days[-1].date == day(LAST - 2)
    said = f"Dropped {len(trips.filter(is_late)):,} of {len(trips):,} trips: on a day that was set aside."
    assert said in intake.tally.sentences()


def test_a_training_keeps_a_day_that_is_cut_short_and_one_on_which_snow_began(fleet):
    date, hour = pl.col("depart_at").dt.date(), pl.col("depart_at").dt.hour()
    snow = pl.when(date == day(LAST - 1), hour >= 12).then(2).otherwise(1)
    trips = pl.read_parquet(fleet.trips).filter((date < day(LAST)) | (hour < 12))
    intake = trained_days(fleet, trips.with_columns(pl.col("duration_s") * snow))
    assert intake.faults == {}
    assert [note[:21] for note in intake.tally.notes] == [f"{day(number)} is unusual" for number in (LAST - 1, LAST)]


def test_a_thin_first_day_after_an_outage_is_used(fleet):
    trips = pl.read_parquet(fleet.trips)
    resumed = trips.filter(pl.col("depart_at").dt.date() == day(LAST)).gather_every(5)
    settings = Settings(map=fleet.map, trips=[trips, resumed.with_columns(pl.col("depart_at") + timedelta(days=35))])
    intake = take_in(settings, Router.build(load_network(settings), settings.routing), {}, lambda *progress: None)
    assert (intake.days[-1].date, intake.faults) == (day(LAST + 35), {})


def test_two_unreadable_files_of_three_do_not_end_a_night(fleet, tmp_path):
    pl.read_parquet(fleet.trips).write_parquet(tmp_path / "c.parquet")
    for name in "ab":
        (tmp_path / f"{name}.parquet").write_bytes(b"PAR1")
    settings = Settings(map=fleet.map, trips=tmp_path)
    intake = take_in(settings, Router.build(load_network(settings), settings.routing), {}, lambda *progress: None)
    assert (len(intake.days), [Path(file).stem for file in intake.tally.unreadable]) == (LAST + 1, ["a", "b"])


@pytest.mark.skipif("ROADETA_DATA" not in os.environ, reason="needs real data")
@pytest.mark.parametrize(("case", "source"), [("sf", "trips"), ("porto", "trips"), ("aarhus", "feed")])
def test_no_real_training_day_is_set_aside(case, source):
    inputs = {name: Path(os.environ["ROADETA_DATA"], case, CASES[case][name]) for name in ("map", source)}
    assert faults_of(**inputs, attribute=ATTRIBUTES.get(case)) == {}
