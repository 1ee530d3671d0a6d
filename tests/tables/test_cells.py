from datetime import timedelta

import polars as pl
import pytest

from roadeta import InputError
from roadeta.tables import cells
from roadeta.tables.limits import MAX_ROUTE_POINTS
from tests.tables.reading import column


@pytest.mark.parametrize("cell", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1\xa0234,5", "1'234.5", " 1.2345e3 "])
def test_a_number_that_can_mean_one_thing_needs_no_setting(cell):
    assert cells.number(pl.Series([cell]), pytest.fail).item() == 1234.5


def test_what_is_no_finite_number_is_null():
    assert cells.number(pl.Series(["inf", "NaN", "about 5", "1,2,3", ""]), pytest.fail).null_count() == 5
    assert cells.degrees(pl.Series([float("nan"), float("inf")])).null_count() == 2


def test_a_comma_in_a_coordinate_is_a_decimal_mark():
    assert cells.degrees(pl.Series(["−122,408", "37.789"])).to_list() == [-122.408, 37.789]


@pytest.mark.parametrize("cell", [754, "754", "0:12:34", timedelta(seconds=754)])
def test_a_length_of_time_is_seconds(cell):
    assert cells.seconds(pl.Series([cell]), pytest.fail).item() == 754


@pytest.mark.parametrize("cell", [1, 1.0, True, "1", " 1.0", "TRUE"])
def test_an_attribute_has_one_spelling_however_it_is_stored(cell):
    assert cells.attribute(pl.Series([cell])).item() == cells.attribute_value(cell) == "1"


def test_an_attribute_that_is_a_word_or_a_code_stays():
    assert cells.attribute(pl.Series(["007", "none", "Van", "nan"])).to_list() == ["007", "none", "Van", None]


@pytest.mark.parametrize(
    "cell",
    [
        "[1, 8402558867]",
        "1 8402558867",
        "1;8402558867",
        "[1.0 8.402558867e9]",
        [1.0, 8402558867.0],
        ["1", "8402558867"],
    ],
)
def test_every_spelling_of_nodes_is_the_same_list(cell):
    assert column("nodes", [None, cell]) == [None, [1, 8402558867]]


def test_a_list_with_a_bad_node_is_null_and_not_shorter():
    assert column("nodes", ["1 2.5 3", "4 5"]) == [None, [4, 5]]
    assert column("nodes", pl.Series([[9], [1, None, 3], [4, 5]])[1:]) == [None, [4, 5]]


def test_a_node_with_a_name_has_the_same_number_everywhere():
    (route,) = column("nodes", ["Depot N2 Depot"])
    assert route[0] == route[2] == cells.node(pl.Series(["Depot"])).item() != route[1]


@pytest.mark.parametrize(
    ("cell", "ids"),
    [("007 8", ["007", "8"]), ("A 1;B 2", ["A 1", "B 2"]), ("['a,b', 'c']", ["a,b", "c"]), ([7.0, 8.0], ["7", "8"])],
)
def test_link_ids_are_text(cell, ids):
    assert column("links", [cell]) == [ids]


def test_a_route_past_the_limit_is_refused():
    with pytest.raises(InputError, match="over the limit"):
        column("nodes", [list(range(MAX_ROUTE_POINTS + 1))])
