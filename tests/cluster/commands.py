"""The commands that the tests run both on Ray and in process."""

import polars as pl
import pytest
import yaml

import roadeta
from tests.quick import QUICK


@pytest.fixture(scope="module")
def config(town, tmp_path_factory):
    inputs = {name: str(getattr(town, name)) for name in ("map", "points", "trips", "attribute")}
    path = tmp_path_factory.mktemp("config") / "town.yaml"
    path.write_text(yaml.safe_dump(inputs | QUICK))
    return path


@pytest.fixture(scope="module")
def error_in_process(town, config, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(home := tmp_path_factory.mktemp("in_process")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        roadeta.train(config=config)
    return mean_error_s(town, home)


def mean_error_s(town, home):
    """Of the model registered in `home`, which must be the only version there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(home))
        assert roadeta.models("list").height == 1
        etas = roadeta.score(town.queries, model="roadeta", live=town.live)
    return etas.join(town.truth, on="id").select((pl.col("eta_s") - pl.col("duration_s")).abs().mean()).item()
