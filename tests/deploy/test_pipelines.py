import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path
from string import Template

import polars as pl
import pytest
import yaml

from roadeta.core.settings.load import load_settings
from tests.commands import serve_settings
from tests.depot import NAME, day
from tests.services import program

pytest_plugins = ["tests.depot"]

ROOT = Path(__file__).parents[2]
PIPELINES = ROOT / "pipelines"


def assignments(name):
    return dict(re.findall(r"(?m)^(\w+)=(.*)", (PIPELINES / name).read_text()))


@pytest.fixture
def variables(depot, tmp_path):
    values = {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "ROADETA_HOME": depot.home,
        "ROADETA_CONFIG": depot.config,
        "ROADETA_MODEL": NAME,
        "ROADETA_QUERIES": depot.town.queries,
        "ROADETA_ETAS": tmp_path / "the etas.parquet",
    }
    assert set(values) == set(assignments("nightly.env"))
    return {name: str(value) for name, value in values.items()}


def test_the_cron_line_scores_and_reports_on_a_night_that_sets_a_day_aside(depot, variables, tmp_path):
    depot.land(3, trips=lambda rows: pl.concat([rows, rows]))
    (tmp_path / "nightly.env").write_text("\n".join(f"{name}={shlex.quote(text)}" for name, text in variables.items()))
    (tmp_path / "nightly.sh").symlink_to(PIPELINES / "nightly.sh")
    command = (PIPELINES / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    mail = subprocess.check_output(command.replace("/srv/roadeta", str(tmp_path)), shell=True, env={}, text=True)
    assert f"Set aside {day(3)}" in mail
    assert pl.read_parquet(variables["ROADETA_ETAS"])["model_version"][0] == "1"


def test_systemd_accepts_the_units():
    units = (PIPELINES / "systemd").iterdir()
    ran = subprocess.run([program("systemd-analyze"), "verify", *units], capture_output=True, text=True)
    assert ran.returncode == 0
    assert "roadeta" not in ran.stderr


def test_the_servers_unit_serves_the_nightly_model_on_loopback_and_has_time_to_drain():
    unit, variables = map(assignments, ("systemd/roadeta-serve.service", "nightly.env"))
    variables["ROADETA_CONFIG"] = str(ROOT / "configs" / Path(variables["ROADETA_CONFIG"]).name)
    settings = serve_settings(shlex.split(Template(unit["ExecStart"]).substitute(variables))[1:])
    assert (settings.model, settings.host) == (settings.name, "127.0.0.1")
    assert Path(settings.record).is_relative_to(unit["ReadWritePaths"])
    assert int(unit["TimeoutStopSec"]) > settings.server.drain_s


def test_airflow_retrains_up_to_its_date_and_scores_with_the_new_champion(depot, variables, tmp_path):
    airflow = program("airflow")
    depot.land(3, 4)
    settings = {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(PIPELINES / "airflow"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    for command in (["db", "migrate"], ["dags", "test", "roadeta_nightly", f"{day(4)}T03:30:00+00:00"]):
        subprocess.run([airflow, *command], env=os.environ | variables | settings, check=True)
    assert pl.read_parquet(variables["ROADETA_ETAS"])["model_version"][0] == "2"
    assert depot.night().frame["action"][0] == "promoted"  # Friday was left for the next night


def test_the_ray_job_agrees_with_its_config_and_image():
    job = yaml.safe_load((PIPELINES / "kuberay" / "rayjob.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    (head,) = cluster["headGroupSpec"]["template"]["spec"]["containers"]
    given = {item["name"]: item["value"] for item in head["env"]}
    settings = load_settings(ROOT / "configs" / Path(given["ROADETA_CONFIG"]).name)
    assert given["ROADETA_MODEL"] == settings.name
    assert cluster["workerGroupSpecs"][0]["replicas"] == settings.workers
    script = Path(job["entrypoint"].split()[0])
    assert f"COPY pipelines/{script.name} {script.parent}/" in (ROOT / "docker" / "Dockerfile").read_text()
