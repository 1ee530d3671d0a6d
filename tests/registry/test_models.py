import json
import subprocess
import sys

import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import home
from roadeta.registry import embedded
from roadeta.registry.models import load_model, model_folder
from roadeta.registry.packaging import pyfunc
from roadeta.workflows import models
from tests.depot import NAME

pytest_plugins = ["tests.depot"]


@pytest.mark.parametrize("reference", [NAME, f"models:/{NAME}@champion", f"models:/{NAME}/1", f"models:/{NAME}/latest"])
def test_a_name_and_each_uri_load_the_version(depot, reference):
    assert load_model(reference).version == "1"


def test_an_export_loads_without_the_registry(depot, tmp_path, monkeypatch):
    models.export(NAME, tmp_path / "exported")
    monkeypatch.setenv("ROADETA_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.chdir(tmp_path)
    assert load_model("exported").version == "1"
    assert not home().exists()


def test_a_data_folder_with_the_models_name_does_not_hide_it(depot, tmp_path, monkeypatch):
    (tmp_path / NAME).mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_model(NAME).version == "1"


def test_a_moved_project_loads_in_roadeta_and_in_mlflow(depot, monkeypatch):
    moved = depot.folder.rename(depot.folder.with_name("été 100% #2?"))
    monkeypatch.setenv("ROADETA_HOME", str(moved / "state"))
    assert load_model(NAME).version == "1"

    monkeypatch.setenv("MLFLOW_TRACKING_URI", embedded.tracking_uri())
    assert pyfunc.load_model(f"models:/{NAME}@champion").unwrap_python_model().predictor.model.version == "1"


def test_loading_a_name_neither_imports_mlflow_nor_runs_the_models_code(depot):
    for file in model_folder(NAME).rglob("*.py"):
        file.write_text("raise SystemExit('ran')")
    script = f"import sys, roadeta; roadeta.load({NAME!r}); assert 'mlflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("feelt", "Registered names: fleet"),
        (f"models:/{NAME}/7", "has no version 7"),
        (f"models:/{NAME}@challenger", "has no version challenger"),
        (f"models:/{NAME}", "not a model URI"),
        ("no/such/folder", "no model folder"),
    ],
)
def test_an_unknown_model_is_an_input_error(depot, reference, message):
    with pytest.raises(InputError, match=message):
        load_model(reference)


def test_asking_in_the_wrong_folder_creates_no_store():
    with pytest.raises(InputError, match="there is no registry in"):
        load_model(NAME)
    assert not any(home().iterdir())


def test_a_later_format_is_refused(depot):
    (model_folder(NAME) / "roadeta.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        load_model(NAME)
