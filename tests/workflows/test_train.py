import numpy as np
import polars as pl
import pytest

import roadeta
from tests.quick import QUICK


def test_a_first_training_is_the_champion_and_a_second_a_challenger(town, caplog):
    caplog.set_level("INFO", "roadeta")
    roadeta.train(map=town.map, trips=town.trips, name="fleet", **QUICK)
    first = roadeta.score(town.queries, model="fleet")
    roadeta.train(map=town.map, points=town.points, name="fleet", **QUICK)
    assert "roadeta models promote fleet 2" in caplog.text
    assert roadeta.score(town.queries, model="fleet").equals(first)
    second = roadeta.score(town.queries, model="models:/fleet@challenger")
    assert np.median(np.abs(second["eta_s"] / first["eta_s"] - 1)) < 0.1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda points: "absent.csv", "absent.csv"),
        (lambda points: points.drop("lon"), "lon"),
        (lambda points: points.clear(), "no rows"),
        (lambda points: points.with_columns(pl.col("lat") + 1), "map"),
        (lambda points: points.head(8), "Too little data"),
    ],
)
def test_unusable_input_is_refused_and_registers_nothing(town, spoil, cause):
    with pytest.raises(roadeta.InputError, match=cause):
        roadeta.train(map=town.map, points=spoil(pl.read_parquet(town.points)), name="fleet")
    assert roadeta.models("list").is_empty()
