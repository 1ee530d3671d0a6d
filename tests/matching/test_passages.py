import numpy as np
import polars as pl
import pytest

from tests.matching.driving import START, drive, passages, town_network


@pytest.fixture(scope="module")
def network():
    return town_network()


@pytest.mark.parametrize("every_s", [1, 25])
def test_times_and_fractions_are_those_driven(network, every_s):
    found = passages(drive("jm", every_s=every_s, noise_m=0), network)
    np.testing.assert_allclose(found["enter_at"] - START, [0, 10, 30, 50], atol=0.5)
    np.testing.assert_allclose(found["fraction"], [0.5, 1, 1, 0.5], atol=0.08)
    assert found["exit_at"][-1] == START + 60


def test_a_wait_falls_on_the_segment_where_it_happened(network):
    found = passages(drive("jkm", every_s=20, waits={"k": 60}, noise_m=0), network)
    np.testing.assert_allclose(found["exit_at"] - found["enter_at"], [10, 80, 20, 10], atol=3)


@pytest.mark.parametrize("noise_m", [0, 8])
def test_parking_lies_between_trips(network, noise_m):
    found = passages(drive("jkm", waits={"k": 900}, noise_m=noise_m), network)
    trips = found.group_by("trip").agg(pl.col("enter_at").min() - START, pl.col("exit_at").max() - START).sort("trip")
    np.testing.assert_allclose(trips["enter_at", "exit_at"], [[0, 20], [920, 960]], atol=5)
