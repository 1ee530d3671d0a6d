import polars as pl
import pytest

from roadeta.scoring.predictor import Predictor


@pytest.fixture(scope="session")
def predictor(trained):
    return Predictor(trained)


@pytest.fixture(scope="session")
def queries(town):
    """The test day's trips, as origin-destination queries."""
    return pl.read_parquet(town.queries)
