import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from typer.testing import CliRunner

from roadeta.cli.main import app


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    trained.save(folder := tmp_path_factory.mktemp("cli") / "model")
    return folder


def roadeta(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_good_run_exits_with_0_and_keeps_ids(town, model, tmp_path):
    queries = pl.read_parquet(town.queries).head(2).with_columns(id=pl.Series(["007", "1e3"]))
    queries.write_csv(tmp_path / "q.csv", separator=";", decimal_comma=True)
    assert roadeta("score", tmp_path / "q.csv", "--model", model, "--out", tmp_path / "etas.csv").exit_code == 0
    etas = pl.read_csv(tmp_path / "etas.csv", infer_schema=False)
    assert etas.select("id", "status").rows() == [("007", "ok"), ("1e3", "ok")]


def test_too_few_answers_exit_with_3_and_are_written(town, model, tmp_path):
    pl.read_parquet(town.queries).head(2).with_columns(origin_lat=0).write_csv(tmp_path / "q.csv")
    assert roadeta("score", tmp_path / "q.csv", "--model", model, "--out", tmp_path / "etas.csv").exit_code == 3
    assert pl.read_csv(tmp_path / "etas.csv").height == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["[bold]x[/red]\x1b[2J.csv", "--out", "etas.csv"], r"No such file: [bold]x[/red]\x1b[2J.csv"),
        (["q.csv"], "give --out"),
        (["q.csv", "--out", "etas.csv", "--set", "sede=1"], "Did you mean 'seed'"),
        (["q.csv", "--out", "etas.csv", "--set", "map=a.osm"], "score does not use the setting map"),
        (["q.csv", "--out", "etas.csv", "--config", "none.yaml"], "Cannot read the config"),
    ],
)
def test_wrong_input_exits_with_2_and_one_plain_line(model, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = roadeta("score", "--model", model, *arguments)
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_a_config_can_stand_in_for_every_flag(town, tmp_path):
    (tmp_path / "config.yaml").write_text(f"map: {town.map}\ntrips: {town.trips}\n")
    result = roadeta("check", "--config", tmp_path / "config.yaml")
    assert result.exit_code == 0
    assert town.timezone in result.stdout


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_nothing(town, model, tmp_path, stop):
    pl.read_parquet(town.queries).sample(1_000_000, with_replacement=True, seed=0).write_parquet(tmp_path / "q.parquet")
    (out := tmp_path / "out").mkdir()
    command = [sys.executable, "-m", "roadeta", "score", tmp_path / "q.parquet", "--model", model]
    with subprocess.Popen(
        [*command, "--out", out / "etas.csv"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while not list(out.rglob("*.csv")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Interrupted" in process.communicate()[1]
    assert process.returncode == 128 + stop
    assert not list(out.iterdir())


STOPPED_IN_A_FINALISER = """
import signal, time
from roadeta.cli.running import stop_cleanly_on_signals
class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
stop_cleanly_on_signals()
try:
    Doomed()
    time.sleep(30)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_stop_that_lands_in_a_finaliser_is_not_lost():
    ended = subprocess.run([sys.executable, "-c", STOPPED_IN_A_FINALISER], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("stopped\n", "")
