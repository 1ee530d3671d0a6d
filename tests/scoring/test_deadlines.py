from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.core.errors import InputError
from roadeta.scoring.deadlines import latest_departures


@pytest.fixture(scope="module")
def deadlines(queries):
    return queries.gather_every(10).rename({"depart_at": "arrive_by"})


def test_the_search_finds_what_trying_every_second_finds():
    rng = np.random.default_rng(0)
    by_slot_s = rng.uniform(550, 650, 100)
    arrive_by = rng.uniform(2000, 29_000, 300)
    seconds = np.arange(30_000)

    def travel_s(_, depart_at):
        return np.interp(depart_at, 300 * np.arange(100), by_slot_s)

    in_time = seconds + travel_s(None, seconds) <= arrive_by[:, None]
    found = latest_departures(arrive_by, travel_s)
    assert found.tolist() == (in_time * seconds).max(axis=1).tolist()


@pytest.mark.parametrize(("column", "flags"), [("eta_s", {}), ("p95_s", {"quantile": 0.95})])
@pytest.mark.parametrize("with_live", [False, True])
def test_the_departure_is_in_time_and_a_later_one_is_not(predictor, town, deadlines, column, flags, with_live):
    flags = flags | ({"live": town.live, "lead": 10} if with_live else {})
    found = predictor.score(deadlines, **flags)

    def slack_s(later_s):
        asked = deadlines.with_columns(depart_at=found["depart_at"] + timedelta(seconds=later_s), as_of=found["as_of"])
        available = (asked["arrive_by"] - asked["depart_at"]).dt.total_seconds()
        return available - predictor.score(asked, **flags | {"lead": None})[column]

    assert slack_s(0).min() >= -0.01
    assert (slack_s(1) < 0.01).mean() > 0.95


def test_a_past_deadline_with_live_data_must_state_its_as_of(predictor, town, deadlines):
    with pytest.raises(InputError, match="needs an as_of"):
        predictor.score(deadlines, live=town.live)
    some = deadlines.head(2).with_columns(as_of=pl.Series([None, "2024-06-06 20:00"]))
    assert predictor.score(some, live=town.live)["status"].to_list() == ["bad_time", "ok"]


def test_a_deadline_that_can_no_longer_be_met_is_noted(predictor, deadlines):
    etas = predictor.score(deadlines.head(1).with_columns(arrive_by=datetime.now(UTC), as_of=datetime.now(UTC)))
    assert "too late" in etas["notes"][0]


def test_an_unanswered_deadline_gets_no_departure(predictor, deadlines):
    etas = predictor.score(deadlines.head(1).with_columns(dest_lat=0.0))
    assert etas.select("status", "depart_at").row(0) == ("off_map", None)
