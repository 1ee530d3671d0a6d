import re

import polars as pl
import pytest

import roadeta
from roadeta import InputError


@pytest.fixture(scope="module")
def points(town):
    """Two days of them, since `check` matches small inputs."""
    return pl.read_parquet(town.points).filter(pl.col("timestamp").dt.day() < 5)


@pytest.fixture(scope="module")
def trips(town):
    return pl.read_parquet(town.trips)


@pytest.fixture(autouse=True)
def shared_cache(fresh_home, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROADETA_HOME", str(tmp_path_factory.getbasetemp() / "checked inputs"))


def findings(town, level, **inputs):
    return " ".join(roadeta.check(map=town.map, **inputs).filter(level=level)["finding"])


def test_it_says_what_it_understood(town, points):
    said = findings(town, "info", points=points.rename({"lat": "Latitude"}), attribute=town.attribute)
    vehicles = points["vehicle_id"].n_unique()
    for fact in (town.timezone, "lat (your 'Latitude')", f"{points.height:,} rows, {vehicles} vehicles", "'truck'"):
        assert fact in said
    assert "from 2024-06-03" in said
    assert "A fix every 20 s" in said


def test_sound_data_gets_no_warning_but_for_its_size(town, points):
    frame = roadeta.check(map=town.map, points=points, trips=[town.trips, town.test_routes])
    assert frame.filter(level="warning")["finding"].str.starts_with("This is little data").to_list() == [True, True]


def test_swapped_coordinates_are_refused(town, points):
    with pytest.raises(InputError, match="swapped"):
        roadeta.check(map=town.map, points=points.rename({"lat": "lon", "lon": "lat"}))


def test_the_wrong_map_is_refused(town, points):
    with pytest.raises(InputError, match=r"off the map.*wrong map"):
        roadeta.check(map=town.map, points=points.with_columns(pl.col("lat") - 1))


def test_nodes_of_another_map_are_refused(town):
    with pytest.raises(InputError, match="ids are not the map's"):
        roadeta.check(map=town.map, trips=pl.read_parquet(town.test_routes).with_columns(pl.col("nodes") + 10**9))


def test_a_map_that_covers_little_of_the_data_is_a_warning(town, points):
    moved = points.with_columns(pl.col("lat") - (pl.col("timestamp").dt.minute() > 15))
    assert "are on the map, and the rest" in findings(town, "warning", points=moved)


def test_it_says_which_calendar_it_keeps(town):
    said = findings(town, "info", trips=town.trips, timezone="UTC", calendar={"region": "BY", "days_off": "2030-01-02"})
    assert f"Local time is {town.timezone}, with the public holidays of DE-BY, and 1 day off of your own." in said
    assert "are read in UTC, as you set" in said


def test_the_rush_hour_is_judged_in_local_time_whatever_zone_the_log_is_written_in(town, points):
    written = points.with_columns(
        pl.col("timestamp").dt.convert_time_zone("America/Noronha").dt.replace_time_zone(None)
    )
    assert "rush hour" not in findings(town, "warning", points=written, timezone="America/Noronha")
    assert "were read in Europe/Berlin. If that is wrong" in findings(town, "warning", points=written)


def test_a_rush_hour_at_night_is_a_warning(town, points):
    shifted = points.with_columns(pl.col("timestamp").dt.offset_by("-5h"))
    assert "rush hour at 0" in findings(town, "warning", points=shifted)


def test_vehicles_that_are_mixed_up_are_a_warning(town, points):
    assert "columns.vehicle_id" in findings(town, "warning", points=points.rename({"vehicle_id": "Kennzeichen"}))


def test_minutes_taken_for_seconds_are_a_warning(town, trips):
    assert "duration_min" in findings(town, "warning", trips=trips.with_columns(pl.col("duration_s") / 60))


def test_a_misspelt_column_of_ours_is_a_warning(town):
    assert "Did you mean 'vehicle_id'" in findings(town, "warning", trips=town.trips, columns={"vehicel_id": "cab"})


def test_an_attribute_that_no_input_has_is_refused(town):
    with pytest.raises(InputError, match="No input has a column called 'colour'"):
        roadeta.check(map=town.map, trips=town.trips, attribute="colour")


def test_only_the_period_asked_for_is_described(town):
    assert ": 1 day, from 2024-06-04" in findings(
        town, "info", trips=town.trips, since="2024-06-04", until="2024-06-05"
    )


def test_training_runs_the_same_checks_first(town, points):
    with pytest.raises(InputError, match="swapped"):
        roadeta.train(map=town.map, points=points.rename({"lat": "lon", "lon": "lat"}))


@pytest.mark.parametrize("command", [roadeta.check, roadeta.train])
def test_a_constant_offset_is_named_and_refused(town, points, command):
    with pytest.raises(InputError, match=r"constant offset of 33\d m .* 33\d m south.*GCJ-02"):
        command(map=town.map, points=points.with_columns(pl.col("lat") - 0.003))


@pytest.mark.parametrize("most_matched", [0, 10**6])
def test_stray_dates_are_counted(town, trips, monkeypatch, most_matched):
    monkeypatch.setattr("roadeta.workflows.check.MOST_MATCHED_ROWS", most_matched)
    ahead = trips.head(5).with_columns(pl.col("depart_at").dt.offset_by("3mo"))
    assert f"drops 5 of {trips.height + 5:,} trips: a stray date" in findings(town, "info", trips=[trips, ahead])


def test_unused_columns_are_listed_and_the_likely_ones_suggested(town, points):
    extra = points.with_columns(satellites=pl.int_range(pl.len()) % 7, row=pl.int_range(pl.len()), tags=pl.lit([1]))
    said = findings(town, "info", points=extra.rename({"vehicle_id": "Wagen"}))
    assert "Not used: 'Wagen', 'vehicle_type', 'satellites', 'row', 'tags'." in said
    assert re.findall(r"'(\w+)' looks like (?:the|an) (\w+)", said) == [
        ("Wagen", "vehicle"),
        ("vehicle_type", "attribute"),
    ]


def test_the_vehicle_of_a_trip_log_is_suggested(town, trips):
    """A hundred cabs take the trips in turn, so none has two at once."""
    log = trips.sort("depart_at").with_columns(fare=pl.int_range(pl.len()) // 30, hack=pl.int_range(pl.len()) % 100)
    assert "columns.vehicle_id=hack" in findings(town, "info", trips=log)
