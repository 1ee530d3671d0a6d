"""What a `roadeta serve` command line means, without starting a server."""

from unittest.mock import patch

import polars as pl
from typer.testing import CliRunner

from roadeta.cli.main import app
from roadeta.core.outcome import Outcome


def serve_settings(command):
    assert command[0] == "roadeta"
    with patch("roadeta.workflows.serve.serve", return_value=Outcome(pl.DataFrame(), [])) as serve:
        result = CliRunner().invoke(app, command[1:])
    assert result.exit_code == 0, result.output
    return serve.call_args.args[0]
