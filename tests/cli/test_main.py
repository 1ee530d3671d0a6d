import inspect
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import roadeta
from roadeta.cli.main import app
from roadeta.core.settings.uses import USES

HEAVY = {"numpy", "polars", "pandas", "pyarrow", "numba", "torch", "dgl", "mlflow", "ray", "pydantic"}
COMMANDS = {command.callback.__name__: command.callback for command in app.registered_commands}


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "roadeta", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint(HEAVY)


def test_the_version_is_shown():
    assert CliRunner().invoke(app, ["--version"]).output.startswith("roadeta 0.")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_and_keyword_is_a_setting_that_the_command_uses(name):
    flags = inspect.signature(COMMANDS[name]).parameters.keys()
    keywords = inspect.signature(getattr(roadeta, name)).parameters.keys()
    assert flags - USES[name] == {"config", "set"}
    assert keywords - flags == {"settings"}
