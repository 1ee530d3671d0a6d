"""A real MLflow server on PostgreSQL, with its artifacts in S3."""

import pytest

import roadeta
from roadeta.core.errors import RoadetaError
from roadeta.core.settings import home
from roadeta.workflows import retrain
from tests.depot import Depot, aliases, versions
from tests.services import s3_client

pytest_plugins = ["tests.depot", "tests.services"]


@pytest.fixture
def remote(mlflow_server, first_night, fresh_home, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.uri.replace("://", "://me:hunter2@"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    return Depot(tmp_path / "project", first_night.town).land(0, 1, 2)


def scored_by(depot, name):
    return roadeta.score(depot.town.queries, model=name)["model_version"].unique().to_list()


def test_train_promote_score_and_roll_back(remote, s3_server, tmp_path, monkeypatch):
    for seed in (1, 2):
        roadeta.train(config=remote.config, name="by hand", seed=seed)
    monkeypatch.setenv("ROADETA_HOME", str(tmp_path / "another machine"))
    assert scored_by(remote, "by hand") == ["1"]
    roadeta.models("promote", "by hand", 2)
    assert scored_by(remote, "by hand") == ["2"]
    roadeta.models("rollback", "by hand")
    assert scored_by(remote, "by hand") == ["1"]

    for file in home().glob("cache/models/*/artifacts/trained/model.json"):
        file.write_text(file.read_text().replace('"format"', '"formal"'))
    assert scored_by(remote, "by hand") == ["1"]  # a damaged download is fetched again

    stored = s3_client(s3_server).list_objects_v2(Bucket="mlflow")["Contents"]
    assert any(item["Key"].endswith(f"{versions('by hand')[0].run_id}/artifacts/model/MLmodel") for item in stored)
    assert not (home() / "mlflow.db").exists()


def test_a_server_that_goes_down_in_a_night_costs_neither_scoring_nor_a_version(
    remote, mlflow_server, monkeypatch, caplog
):
    remote.night()
    assert scored_by(remote, "fleet") == ["1"]

    def stop_when_registering(work, done, total):
        if work == "Registering":
            mlflow_server.stop()

    try:
        with pytest.raises(RoadetaError, match="does not answer") as failure:
            retrain.retrain(remote.land(3).settings(), stop_when_registering)
        assert scored_by(remote, "fleet") == ["1"]
    finally:
        mlflow_server.start()
    assert "last loaded here" in caplog.text
    assert "hunter2" not in str(failure.value) + caplog.text
    assert remote.night().frame.row(0) == ("promoted", 2, 2)
    assert aliases() == {1: (), 2: ("champion",)}
