from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadeta import InputError
from roadeta.tables.times import local, parse_time
from tests.tables.reading import NOON, ZONE, column, queries, read

SPELLINGS = [
    "2024-05-31 14:03:00",
    "2024-05-31T14:03",
    "2024-05-31T12:03:00.000Z",
    "2024-05-31 05:03:00-07:00",
    "2024-05-31T17:33:00+0530",
    "2024-05-31 14:03:00 +02",
    "2024-05-31 12:03:00 UTC",
    "20240531T120300Z",
    "2024-05-31 14:03 GMT+2",
    "May 31 2024 02:03:00PM CEST",
    "2024-05-31 05:03:00 PDT",
    "Fri May 31 14:03:00 CEST 2024",
    "2024/5/31 14:03",
    "31.05.2024 14:03",
    "31.05.2024, 14.03.00",
    "31/05/2024 14:03:00,0",
    "5/31/2024 2:03 PM",
    "05/31/24 2:03:00\u202fp.m.",
    "31 May 2024 14:03",
    "31-MAY-24 02.03.00 PM",
    "May 31, 2024 at 2:03pm",
    "Fri, 31 May 2024 12:03:00 GMT",
    f" {NOON:.0f} ",
    f"{NOON * 1000:.0f}",
]


@pytest.mark.parametrize("spelled", SPELLINGS)
def test_every_spelling_is_the_same_instant(spelled):
    assert column("depart_at", [spelled]) == [NOON]
    assert column("depart_at", [spelled] * 20) == [NOON] * 20
    assert parse_time(spelled, ZONE) == NOON


def test_spellings_can_be_mixed_in_one_column():
    cells = [spelled for spelled in SPELLINGS if "/31/" not in spelled]
    assert column("depart_at", cells) == [NOON] * len(cells)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(10**9, 2 * 10**9), st.sampled_from(["%m/%d/%Y %I:%M:%S %p%z", "%b %d %Y %X %z", "%FT%X%z"]))
def test_any_instant_survives_being_spelled(instant, layout):
    spelled = datetime.fromtimestamp(instant, ZoneInfo("America/St_Johns")).strftime(layout)
    assert column("depart_at", [spelled], date_order="month_first") == [instant]


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_the_size_of_a_number_tells_its_unit(scale):
    assert column("depart_at", [int(NOON) * scale]) == [NOON]


def test_datetimes_without_a_zone_are_local():
    assert column("depart_at", [datetime(2024, 5, 31, 14, 3)]) == [NOON]
    assert column("depart_at", [datetime(2024, 5, 31, 12, 3, tzinfo=UTC)]) == [NOON]


@pytest.mark.parametrize(
    "cell",
    [
        *("soon", "2024-02-30 10:00", "2024-05-31 25:00", "5/31/2024 13:03 PM", "14:03", "May 2024 14:03"),
        *("2024-05-31 14:03 CST", "2024-05-31 14:03 XYZ", -1, 0, 20240531140300),
    ],
)
def test_what_is_no_time_is_marked_and_shown(cell):
    table = read(queries(depart_at=[cell]), "queries")
    assert table.frame.select("depart_at", "bad_time").row(0) == (None, True)
    assert str(cell) in table.notes[0]


def test_a_blank_time_is_absent_and_not_bad():
    frame = read(queries(as_of=["", "NaT", None]), "queries").frame
    assert frame.select("as_of", "bad_time").unique().rows() == [(None, False)]


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("cell", ["2024-03-31 02:30:00", "27.10.2024 02:30", datetime(2024, 10, 27, 2, 30)])
def test_a_time_that_a_clock_change_skips_or_repeats_is_reported(cell, rows):
    table = read(queries(depart_at=[cell] * rows), "queries")
    assert table.frame.select("depart_at", "bad_time").row(0) == (None, True)
    assert "clock change" in table.notes[0]
    with pytest.raises(InputError, match="clock change"):
        parse_time(cell, ZONE)


@pytest.mark.parametrize(
    "cells",
    [[45443.585], [20240531], ["0800"], [3600], [2406110800], ["1.71716E+12"], pl.Series([NOON], dtype=pl.Float32)],
)
def test_numbers_that_only_look_like_unix_time_are_refused(cells):
    with pytest.raises(InputError, match="column 'depart_at'"):
        column("depart_at", cells)


def test_a_date_is_its_first_instant_even_if_midnight_is_skipped():
    first = datetime(2024, 9, 8, 4, tzinfo=UTC).timestamp()
    assert parse_time("2024-09-08", "America/Santiago") == parse_time(date(2024, 9, 8), "America/Santiago") == first


@pytest.mark.parametrize("value", ["01/02/2024", "2024", 20240531.0, "yesterday", ""])
def test_a_doubtful_time_in_a_flag_is_refused(value):
    with pytest.raises(InputError, match="Write it as"):
        parse_time(value, ZONE)


def test_local_times_are_in_the_zone():
    times = pl.select(local(pl.lit(pl.Series([NOON, None, float("nan")])), ZONE)).to_series()
    assert times.dt.to_string("%H:%M %z").to_list() == ["14:03 +0200", None, None]


def test_an_abbreviation_with_several_meanings_has_that_of_the_zone():
    assert parse_time("2024-01-05 06:00 CST", "America/Chicago") == parse_time("2024-01-05 20:00 CST", "Asia/Shanghai")


@pytest.mark.parametrize(
    "columns",
    [
        {"date": ["2024-05-31", "2024-05-31"], "time": ["1403", "0803"]},
        {"Departure": ["2024-05-31", "2024-05-31"], "Time": ["14:03", "8:03"]},
        {"depart_at": [date(2024, 5, 31)] * 2, "time": ["2:03 PM", "8:03 AM"]},
    ],
)
def test_a_date_is_joined_to_the_time_of_day_beside_it(columns):
    assert read(queries(id=[1, 2]).drop("depart_at").hstack(pl.DataFrame(columns)), "queries").frame[
        "depart_at"
    ].to_list() == [NOON, NOON - 6 * 3600]


def test_a_bare_date_is_no_departure_and_the_advice_works():
    frame = queries(Uhrzeit=["14:03"]).drop("depart_at").with_columns(Departure=pl.lit("2024-05-31"))
    with pytest.raises(InputError, match=r"no time of day.*columns.date=Departure.*columns.depart_at=THAT"):
        read(frame, "queries")
    assert read(frame, "queries", columns={"date": "Departure", "depart_at": "Uhrzeit"}).frame["depart_at"][0] == NOON
