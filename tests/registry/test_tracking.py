import re

import numpy as np
import polars as pl
import pytest

from roadeta.core.settings import Settings, home
from roadeta.registry.store import without_secrets
from roadeta.registry.tracking import training_run
from roadeta.registry.versions import open_registry
from tests.depot import NAME, day, versions

pytest_plugins = ["tests.depot"]


def test_a_training_logs_its_settings_metrics_and_data(depot):
    with open_registry(NAME) as registry:
        run = registry.client.get_run(versions()[0].run_id)
        data = pl.read_json(registry.client.download_artifacts(run.info.run_id, "data.json")).row(0, named=True)
    assert run.info.status == "FINISHED"
    assert run.data.params["training.effort"] == str(depot.settings().training.effort)
    assert run.data.metrics["mae_s"] == pytest.approx(float(versions()[0].tags["mae_s"]), abs=0.01)
    assert data["days"][str(day(1))]["trips read"] == pl.read_parquet(depot.file("trips", 1)).height
    assert any(name.startswith("dropped/points") for name in run.data.metrics)


def test_nothing_that_is_logged_holds_a_vehicle_id_a_fix_or_a_trips_end(depot):
    depot.land(3, points=lambda rows: rows.with_columns(vehicle_id="plate-" + pl.col("vehicle_id")))
    file = depot.file("points", 3).rename(depot.folder / "points" / "plate-V001.parquet")
    assert depot.night().frame["action"][0] == "promoted"

    files = [depot.home / "mlflow.db", *(depot.home / "artifacts").rglob("*")]
    logged = b"".join(path.read_bytes() for path in files if path.is_file())
    assert not re.search(rb"plate-V\d{3}", logged)
    for latitudes in (pl.read_parquet(file)["lat"], pl.read_parquet(depot.file("trips", 1))["origin_lat"]):
        sample = latitudes.head(100).to_numpy()
        assert sum(str(value).encode() in logged or np.float64(value).tobytes() in logged for value in sample) < 5


def test_settings_are_logged_without_credentials_or_frames():
    settings = Settings(
        points=["s3://key:hunter2@bucket/a.csv", pl.DataFrame({"vehicle_id": ["hunter2"]})],
        ray="ray://me:hunter2@127.0.0.1:1?token=hunter2",
    )
    with training_run(settings) as run:
        params = run.registry.client.get_run(run.id).data.params
    assert (params["points"], params["ray"]) == ("2 given", "ray://127.0.0.1:1")
    assert b"hunter2" not in (home() / "mlflow.db").read_bytes()


def test_a_password_with_an_at_sign_is_removed_whole():
    assert without_secrets("at postgresql://me:p@ss@127.0.0.1/db now") == "at postgresql://127.0.0.1/db now"


def test_a_child_run_is_nested_and_a_failure_is_marked():
    with pytest.raises(KeyboardInterrupt), training_run(Settings(), "tune") as run:
        with run.child(Settings(seed=7)) as trial:
            trial.log({"loss (Huber): 50%": 1.5}, step=3)
        raise KeyboardInterrupt
    parent, child = map(run.registry.client.get_run, (run.id, trial.id))
    assert (parent.info.status, child.info.status) == ("FAILED", "FINISHED")
    assert (child.data.tags["mlflow.parentRunId"], child.data.params["seed"]) == (run.id, "7")
    assert list(child.data.metrics.values()) == [1.5]
