import numpy as np
import polars as pl
import pytest
import torch

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.scoring import answers
from roadeta.scoring import predictor as module


def test_chunks_and_blocks_change_neither_the_order_nor_the_etas(predictor, town, queries, tmp_path, monkeypatch):
    shuffled = queries.sample(fraction=1, shuffle=True, seed=0)
    whole = predictor.score(shuffled, live=town.live)
    monkeypatch.setattr(module, "CHUNK_ROWS", 100)
    monkeypatch.setattr(answers, "ROWS_AT_ONCE", 40)
    monkeypatch.setattr(answers, "STEPS_AT_ONCE", 200)
    settings = Settings(queries=shuffled, live=pl.read_parquet(town.live), out=tmp_path / "etas.parquet")
    assert predictor.run_score(settings, keep_frame=False).frame.is_empty()
    streamed = pl.read_parquet(settings.out)
    assert streamed["id"].equals(shuffled["id"])
    np.testing.assert_allclose(streamed["eta_s"], whole["eta_s"], atol=0.01)


def test_ids_come_back_as_they_were_written(predictor, queries, tmp_path):
    ids = ["007", "7", "7", "1e3", "-0"]
    queries.head(5).with_columns(id=pl.Series(ids)).write_csv(tmp_path / "queries.csv")
    predictor.score(tmp_path / "queries.csv", out=tmp_path / "etas.csv")
    assert pl.read_csv(tmp_path / "etas.csv", infer_schema=False)["id"].to_list() == ids


def test_pandas_queries_give_the_same_etas(predictor, queries):
    assert predictor.score(queries.to_pandas()).equals(predictor.score(queries))


@pytest.mark.parametrize(("bad_rows", "needs_attention"), [(5, False), (6, True)])
def test_too_few_answers_need_attention(predictor, queries, bad_rows, needs_attention):
    rows = queries.head(100).with_columns(dest_lat=pl.when(pl.int_range(100) >= bad_rows).then("dest_lat"))
    outcome = predictor.run_score(Settings(queries=rows))
    assert outcome.needs_attention == needs_attention
    assert f"{bad_rows} bad_coordinates" in " ".join(outcome.notes)


def test_an_error_in_a_later_file_leaves_no_output(predictor, queries, tmp_path):
    with pytest.raises(InputError, match="vehicle_type"):
        predictor.score([queries, queries.drop("vehicle_type")], out=tmp_path / "etas.csv")
    assert not list(tmp_path.iterdir())


def test_a_missing_live_file_is_refused_even_where_it_is_not_needed(predictor, queries, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        predictor.score(queries, live=tmp_path / "absent.csv", lead=1440)


def test_scoring_leaves_the_callers_threads_as_they_were(predictor, queries):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        predictor.score(queries.head(1))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
