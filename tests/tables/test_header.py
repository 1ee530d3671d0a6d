import polars as pl
import pytest

from roadeta import InputError
from tests.tables.reading import CSV, NOON, POINTS, is_the_points, read, saved

GERMAN = {"vehicle_id": "Wagen", "timestamp": "Zeit", "lat": "Breite", "lon": "Länge"}


def test_the_columns_setting_works_in_either_direction():
    assert is_the_points(POINTS.rename(GERMAN), columns=GERMAN)
    assert is_the_points(POINTS.rename(GERMAN), columns={theirs: ours for ours, theirs in GERMAN.items()})


def test_the_columns_setting_can_swap_two_columns():
    assert is_the_points(POINTS.rename({"lat": "lon", "lon": "lat"}), columns={"lat": "lon", "lon": "lat"})


def test_our_own_name_beats_a_synonym():
    assert is_the_points(POINTS.select(pl.lit(1).alias("latitude"), pl.lit("x").alias("device_id"), pl.all()))


def test_a_mapping_meant_for_another_table_is_not_turned_round():
    frame = read(POINTS.with_columns(id=1, trip_id=pl.lit("a")), columns={"id": "trip_id"}).frame
    assert frame["trip_id"].to_list() == ["a", "a"]


def test_a_missing_column_is_named_with_the_fix():
    with pytest.raises(InputError, match=r"lacks the column lon .*'lat'.*--set columns\.lon="):
        read(POINTS.drop("lon"))


def test_a_column_that_appears_twice_is_refused(tmp_path):
    with pytest.raises(InputError, match="two columns called 'lat'"):
        read(saved(tmp_path, CSV.replace("lon", "lon,lat")))


def test_a_time_column_that_says_utc_is_utc():
    frame = pl.DataFrame({"Time (UTC)": ["2024-05-31 12:03"], "lat": 1, "lon": 1})
    assert read(frame).frame["timestamp"].item() == NOON


def test_a_column_can_be_one_of_ours_and_an_attribute():
    frame = read(POINTS.with_columns(ignition=pl.lit("on")), attributes=["ignition", "absent"]).frame
    assert frame.select(pl.selectors.contains("ignition", "absent")).row(0) == (True, "on")


def test_a_header_with_more_spaces_than_commas_is_shown_split_at_its_commas(tmp_path):
    with pytest.raises(InputError, match="'Time of the first fix', 'North in degrees'"):
        read(saved(tmp_path, "Time of the first fix,North in degrees\n2024-05-31 14:03,52\n"))
