import polars as pl
import pytest

from tests.matching.driving import START, drive, observe, town_network

NETWORK = town_network()


def live_of(*vehicles):
    return observe(pl.concat(vehicles), NETWORK).live


def standing(count, route="FjGk", **options):
    """Vehicles that come along the middle street, one after another, and stand for a quarter of an hour."""
    waits = {route[-1]: 900}
    return [
        drive(route, every_s=15, waits=waits, start=START + 20 * n, vehicle=f"{route}{n}", **options)
        for n in range(count)
    ]


def test_one_van_that_stops_from_door_to_door_is_held_up_alone():
    live = live_of(drive("FjGkHlIm", every_s=10, waits=dict.fromkeys("jkl", 100)))
    assert live["lone"].sum() >= 3 and live.filter(lone=False)["duration_s"].max() <= 20


def test_one_van_at_walking_pace_is_believed_for_no_more_than_a_red_light():
    assert live_of(drive("FjGkH", every_s=20, speed_ms=1, noise_m=0)).filter(lone=False)["duration_s"].sum() <= 100


@pytest.mark.parametrize(("later_s", "believed"), [(300, 1), (2000, 0)])
def test_a_second_vehicle_that_is_held_up_in_the_same_place_is_believed(later_s, believed):
    vehicles = (drive("FjGkH", every_s=10, waits={"k": 100}, start=START + s, vehicle=str(s)) for s in (0, later_s))
    assert (live_of(*vehicles).filter(lone=False)["duration_s"] > 100).sum() == believed


@pytest.mark.parametrize(("count", "most"), [(1, None), (4, 4)])
def test_vehicles_that_stand_together_are_counted(count, most):
    assert live_of(*standing(count)).filter("standing")["vehicles"].max() == most


def test_the_two_carriageways_are_counted_apart():
    assert live_of(*standing(2), *standing(3, "IlHk")).filter("standing")["vehicles"].unique().sort().to_list() == [
        2,
        3,
    ]


def test_standing_beside_flowing_traffic_is_no_blockage():
    passing = [drive("FjGkHl", every_s=10, start=START + 60 * n, vehicle=f"passing {n}") for n in range(25)]
    assert live_of(*standing(4), *passing).filter("standing").is_empty()


def test_vehicles_that_were_never_seen_to_arrive_are_parked():
    parked = (fixes.filter(pl.col("timestamp") > START + 150) for fixes in standing(4))
    assert live_of(*parked).filter("standing").is_empty()


def test_a_blockage_lasts_across_the_hour_but_not_for_ever():
    fixes = (drive("FjGk", every_s=30, waits={"k": 9000}, vehicle=str(n)) for n in range(3))
    assert 3300 < live_of(*fixes).filter("standing")["duration_s"].max() <= 3600
