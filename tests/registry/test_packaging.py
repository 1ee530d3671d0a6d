import json
import os
import subprocess
import sys
import sysconfig
from http.client import HTTPConnection

import pandas as pd
import polars as pl
import pytest
import shapely
from mlflow import MlflowException

import roadeta
from roadeta.core.settings import INPUTS, OUTPUTS
from roadeta.core.settings.uses import COMMANDS
from roadeta.registry.models import load_model, model_folder
from roadeta.registry.packaging import pyfunc
from tests.depot import NAME
from tests.polylines import encode
from tests.services import LOOPBACK, OFFLINE, Server, free_ports, http_answers, program

pytest_plugins = ["tests.depot"]

ANSWER = ["id", "status", "eta_s", "p90_s", "distance_m", "model_version"]


@pytest.fixture
def records(depot):
    """A query in each form that the town's map allows, and one off the map."""
    trip = pl.read_parquet(depot.town.queries).drop("vehicle_type").row(0, named=True)
    trip["depart_at"] = trip["depart_at"].isoformat()
    nodes = max(pl.read_parquet(depot.town.test_routes)["nodes"].to_list(), key=len)
    network = load_model(NAME).network
    points = [list(network.shape_node).index(node) for node in nodes]
    lat, lon = network.shape_lat[points], network.shape_lon[points]
    routes = [{"nodes": nodes}, {"polyline": encode(lat, lon, 5)}, {"geometry": shapely.linestrings(lon, lat).wkt}]
    rows = [trip, *({"depart_at": trip["depart_at"], **route} for route in routes), trip | {"origin_lat": 1.5}]
    return [row | {"id": number} for number, row in enumerate(rows)]


@pytest.fixture
def expected(records):
    etas = roadeta.score(pl.DataFrame(records), model=NAME)
    assert etas["status"].to_list() == ["ok"] * 4 + ["off_map"]
    return etas.select(ANSWER).to_dicts()


def test_pyfunc_gives_the_etas_of_score_for_every_form_of_route(records, expected):
    answers = pyfunc.load_model(model_folder(NAME)).predict(pd.DataFrame(records))
    assert pl.from_pandas(answers).select(ANSWER).to_dicts() == expected


def test_pyfunc_takes_zoned_times_and_live_files(depot):
    model = pyfunc.load_model(model_folder(NAME), model_config={"live": [str(depot.town.live)]})
    answers = model.predict(pd.read_parquet(depot.town.queries))
    etas = roadeta.score(depot.town.queries, model=NAME, live=depot.town.live)
    assert answers["eta_s"].to_list() == etas["eta_s"].to_list()
    assert not etas.equals(roadeta.score(depot.town.queries, model=NAME))


@pytest.mark.parametrize("service", ["service_min", "service_minutes"])
def test_pyfunc_takes_the_columns_and_flags_of_score(depot, service):
    places = pd.read_parquet(depot.town.places).head(3)[["lat", "lon"]]
    stops = places.assign(route_id="r", sequence=[0, 1, 2], depart_at="2024-06-10 08:00", **{service: 10})
    flags = {"quantile": [0.95], "lead": 30, "timezone": "UTC"}
    answers = pyfunc.load_model(model_folder(NAME), model_config={"lead": 5}).predict(stops, params=flags)
    etas = roadeta.score(stops, model=NAME, **flags)
    assert etas["eta_s"][-1] > 600
    assert pl.from_pandas(answers).drop("status").equals(etas.drop("status"))


def test_no_request_can_name_a_file(depot, tmp_path):
    model = pyfunc.load_model(model_folder(NAME))
    for name in {"config", "set", "model", "ray", *COMMANDS["score"] & {*INPUTS, *OUTPUTS}}:
        with pytest.raises(roadeta.InputError, match=f"does not take {name} in params"):
            model.predict(model.input_example, params={name: str(tmp_path / "file.csv")})
    with pytest.raises((MlflowException, roadeta.InputError)):
        model.predict(str(depot.town.queries))


def test_the_input_example_is_answered_in_the_columns_of_the_signature(depot):
    model = pyfunc.load_model(model_folder(NAME))
    answers = model.predict(model.input_example)
    assert list(answers.columns) == model.metadata.get_output_schema().input_names()
    assert answers["status"].to_list() == ["ok", "ok"]


def test_the_requirements_are_pinned_and_name_nothing_that_pypi_lacks(depot):
    lines = (model_folder(NAME) / "requirements.txt").read_text().split()
    assert {"mlflow", "torch", "dgl"} <= {line.partition("==")[0] for line in lines}
    assert not [line for line in lines if "==" not in line or "+" in line or line.startswith("roadeta")]


def test_a_model_brings_its_own_code(depot, tmp_path):
    # Without `site`, Python finds the libraries through PYTHONPATH, but not an editable install of roadeta.
    script = (
        "import sys, mlflow; mlflow.pyfunc.load_model(sys.argv[1]);"
        "import roadeta; assert roadeta.__file__.startswith(sys.argv[1]), roadeta.__file__"
    )
    environment = os.environ | OFFLINE | {"PYTHONPATH": sysconfig.get_path("purelib")}
    environment["MLFLOW_ALLOW_PICKLE_DESERIALIZATION"] = "false"
    subprocess.run([sys.executable, "-S", "-c", script, model_folder(NAME)], check=True, env=environment, cwd=tmp_path)


def test_mlflow_serves_the_etas_of_score_as_strict_json(records, expected, tmp_path):
    (port,) = free_ports(1)
    command = [program("mlflow"), "models", "serve", "-m", model_folder(NAME), "--env-manager=local"]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    # The first request compiles the kernels of the model's own copy of the code.
    options = {
        "env": os.environ | OFFLINE | {"PATH": path, "MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT": "600"},
        "cwd": tmp_path,
    }
    with Server([*command, f"--host={LOOPBACK}", f"--port={port}"], lambda: http_answers(port, "/ping"), **options):
        connection = HTTPConnection(LOOPBACK, port)
        body = json.dumps({"dataframe_records": records})
        connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert response.status == 200, response.read()
        reply = json.load(response, parse_constant=pytest.fail)
    assert [{name: row[name] for name in ANSWER} for row in reply["predictions"]] == expected
    assert reply["predictions"][-1]["arrive_at"] is None
