import polars as pl
import pytest

from roadeta import InputError
from roadeta.core.settings import Settings
from roadeta.tables.read import read_chunks
from roadeta.tables.times import parse_time
from tests.tables.reading import NOON, ZONE, column, queries, read

FEBRUARY_1, JANUARY_2 = parse_time("2024-02-01 08:00", ZONE), parse_time("2024-01-02 08:00", ZONE)


def travel_times(cells, **settings):
    feed = pl.DataFrame({"timestamp": NOON, "link_id": 1, "travel_time_s": cells})
    return read(feed, "feed", **settings).frame["travel_time_s"].to_list()


def test_days_that_could_be_months_are_refused_with_the_setting():
    with pytest.raises(
        InputError, match=r"'01/02/2024' may be 01 February 2024 or 02 January 2024.*date_order=day_first"
    ):
        column("depart_at", ["03/03/2024 08:00", "01/02/2024 08:00"])


def test_the_setting_settles_day_and_month():
    assert column("depart_at", ["01/02/2024 08:00"], date_order="day_first") == [FEBRUARY_1]
    assert column("depart_at", ["01/02/2024 08:00"], date_order="month_first") == [JANUARY_2]


@pytest.mark.parametrize(("proof", "expected"), [("13/02/2024 09:00", FEBRUARY_1), ("02/13/2024 09:00", JANUARY_2)])
def test_a_later_chunk_or_file_settles_the_first(proof, expected):
    sources = [queries(depart_at=["01/02/2024 08:00"]), queries(depart_at=["99/99/2024 09:00", proof])]
    assert next(read_chunks(sources, "queries", Settings(), ZONE, rows=1)).frame["depart_at"].item() == expected


def test_both_orders_in_one_input_are_refused():
    with pytest.raises(InputError, match="no one order of day and month fits"):
        column("depart_at", ["13/02/2024", "02/13/2024"])


def test_a_year_that_may_come_first_is_a_doubt_until_a_run_of_days_settles_it():
    with pytest.raises(InputError, match=r"24 June 2011 or 11 June 2024.*date_order=year_first"):
        column("depart_at", ["24-06-11 08:00"])
    expected = [parse_time(f"2024-06-{day} 08:00", ZONE) for day in (13, 14, 15)] * 6
    for layout in ("24-06-{} 08:00", "{}/06/24 08:00"):
        assert column("depart_at", [layout.format(day) for day in (13, 14, 15)] * 6) == expected


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_mark_that_could_be_for_thousands_is_refused_with_the_setting(cell):
    with pytest.raises(InputError, match="decimal=point"):
        travel_times(["60", cell])


def test_another_number_or_the_setting_settles_the_mark():
    assert travel_times(["1.234", "1,234", "12,5"]) == [1234, 1.234, 12.5]
    assert travel_times(["1.234", "1,234", "12.5"]) == [1.234, 1234, 12.5]
    assert travel_times(["1.234"], decimal="comma") == [1234]
