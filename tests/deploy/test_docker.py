import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.services import program

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "a", "S3_SECRET": "b", "RAY_AUTH_TOKEN": "c"}


def compose_config(secrets):
    command = [program("docker-compose"), "-f", ROOT / "docker" / "compose.yaml", "--env-file", "/dev/null", "config"]
    return subprocess.run([*command, "--format=json"], env=secrets | {"DATA": "/srv"}, capture_output=True, text=True)


def test_ports_are_published_on_loopback_only():
    services = json.loads(compose_config(SECRETS).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    ran = compose_config(SECRETS | {missing: ""})
    assert ran.returncode
    assert f"set {missing}" in ran.stderr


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
