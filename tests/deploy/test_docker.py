import json
import re
import subprocess
from pathlib import Path

import pytest

from roadeta.core.errors import InputError
from roadeta.server.guard import Guard
from tests.commands import serve_settings
from tests.services import program

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "a", "S3_SECRET": "b", "RAY_AUTH_TOKEN": "c"}


def compose_config(secrets, profile="serve"):
    command = [program("docker-compose"), "-f", ROOT / "docker" / "compose.yaml", "--env-file", "/dev/null"]
    command += [f"--profile={profile}", "config", "--format=json"]
    return subprocess.run(command, env=secrets | {"DATA": "/srv"}, capture_output=True, text=True)


def test_ports_are_published_on_loopback_only():
    services = json.loads(compose_config(SECRETS).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    ran = compose_config(SECRETS | {missing: ""})
    assert ran.returncode
    assert f"set {missing}" in ran.stderr


def test_the_server_starts_only_when_it_is_asked_for():
    assert "serve" not in json.loads(compose_config(SECRETS, profile="").stdout)["services"]


def test_the_server_listens_where_it_is_published_and_only_with_a_token(monkeypatch):
    def guard(**variables):
        service = json.loads(compose_config(SECRETS | {"ROADETA_MODEL": "taxi"} | variables).stdout)["services"][
            "serve"
        ]
        monkeypatch.setenv("ROADETA_TOKEN", service["environment"]["ROADETA_TOKEN"])
        settings = serve_settings(service["command"])
        assert (settings.model, settings.port) == ("taxi", service["ports"][0]["target"])
        return Guard(settings)

    guard(ROADETA_TOKEN="d" * 48)
    with pytest.raises(InputError, match="Set ROADETA_TOKEN"):
        guard()


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_image_does_not_run_as_root(target):
    stages = (ROOT / "docker" / "Dockerfile").read_text().split("\nFROM ")
    (stage,) = (stage for stage in stages if stage.startswith(f"base AS {target}\n"))
    assert re.findall(r"(?m)^USER (.*)", stage)[-1] == "1000"


def test_the_files_that_the_build_copies_exist_and_are_let_in():
    lines = re.findall(r"(?m)^COPY (?!--from)(.*) \S+$", (ROOT / "docker" / "Dockerfile").read_text())
    allowed = (ROOT / "docker" / "Dockerfile.dockerignore").read_text().split()
    for name in " ".join(lines).split():
        assert (ROOT / name).exists()
        assert f"!{name}" in allowed


def test_one_service_builds_the_image_and_none_pulls_it():
    services = json.loads(compose_config(SECRETS).stdout)["services"].values()
    ours = [("build" in service, service["pull_policy"]) for service in services if "roadeta" in service["image"]]
    assert sorted(ours) == [(False, "never")] * 3 + [(True, "build")]


def test_compiled_kernels_are_kept_in_the_volume():
    variables = dict(re.findall(r"(\w+)=(/\S+)", (ROOT / "docker" / "Dockerfile").read_text()))
    assert Path(variables["NUMBA_CACHE_DIR"]).is_relative_to(variables["ROADETA_HOME"])


def test_pip_has_a_compiler_and_the_images_do_not():
    stages = (ROOT / "docker" / "Dockerfile").read_text().split("\nFROM ")
    assert [stage.split()[2] for stage in stages if "build-essential" in stage] == ["source"]
