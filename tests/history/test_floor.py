from dataclasses import replace

import numpy as np
import pytest
import torch

from roadeta.history.floor import floor_seconds
from roadeta.roads.network import ROAD_CLASSES
from roadeta.training.dataset import Dataset


@pytest.fixture(scope="module")
def drives(observed):
    days, network, _, settings = observed
    return Dataset.of(days, network, settings, None, np.random.default_rng(0)).measured


def test_no_weights_can_make_a_road_impossibly_fast(trained, town):
    roads = trained.estimator.roads
    patterns = roads.segment + 5 * torch.randn(roads.segment.shape, generator=torch.Generator().manual_seed(0))
    estimator, network = replace(trained.estimator, roads=roads._replace(segment=patterns)), trained.network
    for at in town.test_start + 3600 * np.arange(0, 24, 3):
        segment_s, _ = estimator.road_times(at, at, trained.codes.default_codes, trained.live_store(None))
        speed_kmh = 3.6 * network.length_m / segment_s
        assert speed_kmh.max() <= 140
        assert 50 < speed_kmh[network.road_class == ROAD_CLASSES.index("residential")].max() <= 80


def test_a_road_that_is_reported_faster_than_the_map_allows_may_be_so(observed, drives):
    network = observed[1]
    by_map = floor_seconds(network, drives)
    reports = drives.take(np.zeros(30, int))._replace(
        ptr=np.arange(31), segment=np.zeros(30, np.int32), fraction=np.ones(30), duration_s=np.full(30, by_map[0] / 2)
    )
    by_feed = floor_seconds(network, reports)
    assert by_feed[0] < by_map[0] / 2
    np.testing.assert_array_equal(by_feed[1:], by_map[1:])
