"""A log that is written in another zone than its map's."""

from datetime import date, datetime

import polars as pl
import pytest

import roadeta
from roadeta.core.outcome import silent
from roadeta.core.settings import Settings
from roadeta.registry.models import load_model
from roadeta.registry.tracking import inputs_fingerprint
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.tables.period import period
from roadeta.workflows.intake import take_in
from roadeta.workflows.observe import observe_days
from roadeta.workflows.train import train
from tests.quick import QUICK

FAR = "America/Los_Angeles"  # its midnight is 09:00 in the town


def written_in(zone, town):
    return pl.read_parquet(town.trips).with_columns(
        pl.col(pl.Datetime("us", "*")).dt.convert_time_zone(zone).dt.replace_time_zone(None)
    )


@pytest.fixture
def router(town):
    return Router.build(load_network(Settings(map=town.map)), Settings().routing)


def test_the_days_are_the_same_whatever_zone_the_log_is_written_in(town, router):
    def days(**given):
        settings = Settings(since="2024-06-04", until=date(2024, 6, 7), exclude="2024-06-05", **given)
        return [(day.date.day, day.fingerprint) for day in observe_days(settings, router.network, router)[0]]

    local = days(trips=town.trips)
    assert [day for day, _ in local] == [4, 6]
    assert days(trips=written_in(FAR, town), timezone=FAR) == local


@pytest.mark.parametrize(
    ("since", "instant"),
    [
        ("2024-06-04", "2024-06-04T00:00+02:00"),
        ("31 May 2024", "2024-05-31T00:00+02:00"),
        ("2024-06-04 00:00", "2024-06-04T00:00Z"),
        (datetime(2024, 6, 4), "2024-06-04T00:00Z"),
        (1_717_459_200, "2024-06-04T00:00Z"),
    ],
)
def test_a_date_is_local_and_a_time_is_read_like_the_logs(since, instant):
    start, _ = period(Settings(since=since, timezone="UTC"), "Europe/Berlin")
    assert start == datetime.fromisoformat(instant).timestamp()


def test_a_last_day_that_stops_at_the_logs_own_midnight_waits(town, router):
    trips = written_in(FAR, town).filter(pl.col("depart_at") < datetime(2024, 6, 5))
    intake = take_in(Settings(trips=trips, timezone=FAR), router, {}, silent)
    assert ([day.date.day for day in intake.days], intake.faults) == ([3, 4], {})


def test_a_model_trained_in_utc_keeps_local_hours_and_the_users_days_off(town):
    calendar = {"days_off": "2024-12-03"}
    outcome = train(Settings(map=town.map, trips=written_in("UTC", town), timezone="UTC", calendar=calendar, **QUICK))
    assert any(note.startswith(f"Local time is {town.timezone}") for note in outcome.notes)

    # Tuesdays. The clocks change between the first and the second, and the last is the day off.
    times = ["2024-10-22T08:00+02:00", "2024-11-05T08:00+01:00", "2024-11-05 08:00", "2024-12-03 08:00"]
    trip = pl.read_parquet(town.queries).head(1).drop("id", "depart_at")
    queries = pl.DataFrame({"id": range(4), "depart_at": times}).join(trip, how="cross")
    summer, winter, no_offset, day_off = roadeta.score(queries, model="roadeta")["eta_s"]
    assert winter == pytest.approx(summer, rel=0.002)
    assert no_offset == winter != pytest.approx(day_off, rel=0.002)
    assert load_model("roadeta").zone == town.timezone


def test_another_calendar_is_another_input():
    assert inputs_fingerprint([], Settings(calendar={"region": "BY"})) != inputs_fingerprint([], Settings())
