"""The town's training jobs, for tests of the loop. Use the fixture by importing it."""

from dataclasses import replace

import numpy as np
import pytest

from roadeta.model.gnn import Gnn
from roadeta.training.job import Result
from roadeta.training.loop import weights_of
from roadeta.training.stages import fit_model


@pytest.fixture(scope="module")
def jobs(observed):
    """By stage, each of 24 steps."""
    found = {}

    def keep(job, log, progress):
        found[job.stage.name] = varied(job, steps=24)
        return Result(job.weights, 0)

    fit_model(*observed, run_loop=keep)
    return found


def varied(job, layer=None, **stage):
    """The job with another layer or stage. Its weights are shaken, since layers that start at zero pass no gradient."""
    shape, rng = replace(job.shape, layer=layer or job.shape.layer), np.random.default_rng(0)
    weights = {}
    for name, fresh in weights_of(Gnn(shape)).items():
        start = job.weights[name] if np.shape(job.weights.get(name)) == fresh.shape else 0
        weights[name] = (start + rng.normal(0, 0.02, fresh.shape)).astype(fresh.dtype)
    return job._replace(stage=replace(job.stage, **stage), shape=shape, weights=weights)


def assert_same_weights(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name)
