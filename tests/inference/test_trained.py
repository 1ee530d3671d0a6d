import json

import numpy as np
import pytest

from roadeta.core.errors import InputError
from roadeta.inference.trained import FORMAT, TrainedModel
from roadeta.scoring.predictor import Predictor


@pytest.fixture
def saved(trained, tmp_path):
    trained.save(tmp_path)
    return tmp_path


def test_a_saved_model_gives_the_same_etas(trained, saved, town):
    before, after = (
        Predictor(model).score(town.queries, live=town.live) for model in (trained, TrainedModel.load(saved))
    )
    assert after.equals(before)


def test_a_saved_model_is_json_and_plain_arrays(saved):
    files = [file for file in saved.rglob("*") if file.is_file()]
    assert {file.suffix for file in files} <= {".json", ".npz", ".parquet"}
    with np.load(saved / "model.npz", allow_pickle=False) as arrays:
        assert all(values.dtype != object for values in arrays.values())


def test_a_model_of_a_later_format_is_refused(saved):
    facts = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(facts | {"format": FORMAT + 1}))
    with pytest.raises(InputError, match="Upgrade roadeta"):
        TrainedModel.load(saved)


def test_a_truncated_model_is_refused(saved):
    (saved / "model.npz").write_bytes((saved / "model.npz").read_bytes()[:5000])
    with pytest.raises(InputError, match="not hold a whole"):
        TrainedModel.load(saved)
