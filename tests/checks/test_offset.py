import numpy as np
import polars as pl
import pytest

from roadeta.checks.offset import constant_offset, positions_of


@pytest.fixture(scope="module")
def network(observed):
    return observed[1]


def places_in(file, network):
    positions = positions_of(pl.read_parquet(file).sample(fraction=1, shuffle=True, seed=0).head(5000))
    x, y = network.project(positions["lat"].to_numpy(), positions["lon"].to_numpy())
    return x + 1j * y


@pytest.mark.parametrize(("source", "shift"), [("points", 360), ("points", -900 + 700j), ("trips", 40j)])
def test_a_constant_offset_is_measured(town, network, source, shift):
    assert abs(constant_offset(places_in(getattr(town, source), network) + shift, network, 24) - shift) < 4


def test_noise_a_small_offset_and_places_beyond_the_map_are_no_offset(town, network):
    places = places_in(town.points, network)
    noise = np.random.default_rng(0).normal(0, 40, (len(places), 2)) @ [1, 1j]
    for doubtful in (places + noise, places + 15, np.append(places, places + 2500)):
        assert constant_offset(doubtful, network, 24) is None
