import logging
import pkgutil

import pandas as pd
import polars as pl
import pytest

import roadeta
from roadeta.scoring.predictor import Predictor


def test_no_module_can_shadow_a_function():
    assert {module.name for module in pkgutil.iter_modules(roadeta.__path__)}.isdisjoint(roadeta.__all__)


def test_a_misspelt_keyword_suggests_the_nearest():
    with pytest.raises(roadeta.InputError, match="Did you mean 'quantile'"):
        roadeta.score("queries.csv", quantiles=[0.9])


def test_a_path_a_frame_and_a_loaded_model_give_the_same_etas(town, trained, tmp_path):
    trained.save(model := tmp_path / "model")
    etas = roadeta.score(town.queries, model=model)
    assert etas.equals(roadeta.score(pd.read_parquet(town.queries), model=model))
    assert etas.equals(roadeta.load(model).score(pl.read_parquet(town.queries)))


def test_the_summary_goes_to_the_logger(town, caplog):
    with caplog.at_level(logging.INFO, "roadeta"):
        roadeta.check(map=town.map, trips=town.trips)
    assert town.timezone in caplog.text


def test_an_unknown_action_on_models_is_refused():
    with pytest.raises(roadeta.InputError, match="It has: list, promote"):
        roadeta.models("delete")


def test_a_keyword_that_would_be_ignored_is_refused(town, trained):
    with pytest.raises(roadeta.InputError, match="score does not use the setting map"):
        roadeta.score(town.queries, model="fleet", map=town.map)
    with pytest.raises(roadeta.InputError, match="matrix does not use the setting quantile"):
        Predictor(trained).matrix(town.places, at="now", quantile=0.9)
