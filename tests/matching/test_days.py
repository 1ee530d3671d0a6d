from datetime import date

import polars as pl

from roadeta.matching.days import DayRows, is_known

TRIPS = pl.DataFrame(
    {
        "depart_at": [10.5, 20.0, 30.0],
        "duration_s": [60.0, None, 90.0],
        "vehicle_id": ["é1", "", None],
        "nodes": [[1, 2**40], [], None],
        "links": [None, ["a", "b"], ["c"]],
        "ignition": [True, False, None],
    }
)


def fingerprint(trips=TRIPS, recipe="map"):
    return DayRows(date(1970, 1, 1), 0.0, 86_400.0, {"trips": trips}).fingerprint(recipe)


def test_a_fingerprint_is_the_same_in_every_release():
    assert fingerprint() == "77500515d7fb6361-60be9861"


def test_the_order_of_rows_and_columns_does_not_matter():
    assert fingerprint(TRIPS.reverse().select(TRIPS.columns[::-1])) == fingerprint()


def test_values_that_change_rows_change_the_fingerprint():
    assert not is_known(fingerprint(TRIPS.with_columns(pl.col("duration_s").reverse())), fingerprint())


def test_another_recipe_changes_a_day_but_not_its_rows():
    assert not is_known(fingerprint(recipe="new map"), fingerprint())
    assert is_known(fingerprint(recipe="new map"), fingerprint(), by_rows_alone=True)
