import shlex
from pathlib import Path

import polars as pl
import pytest

import roadeta
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.workflows import demo
from tests.commands import serve_settings
from tests.quick import QUICK


@pytest.fixture(autouse=True)
def small_town(monkeypatch):
    monkeypatch.setattr(demo, "TOWN", {"size": 9, "days": 3, "vehicles": 6})


def test_it_beats_speed_limits_ends_with_the_report_and_can_run_again(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    settings = Settings(out=tmp_path, **QUICK)
    outcome = demo.demo(settings)

    errors = dict(outcome.frame["method", "mean error (s)"].iter_rows())
    assert errors["roadeta"] < errors["speed limits"] / 2
    assert Path(outcome.notes[-1].removeprefix("Report: ")).samefile(tmp_path / "report.html")
    etas = roadeta.score(tmp_path / "queries.parquet", model=demo.NAME, live=tmp_path / "live.parquet")
    assert etas["eta_s"].equals(pl.read_parquet(tmp_path / "etas.parquet")["eta_s"])
    serving = serve_settings(shlex.split(next(note for note in outcome.notes if note.startswith("  roadeta serve"))))
    then = {"model": serving.model, "at": serving.clock}
    assert not roadeta.forecast(**then, live=serving.live).equals(roadeta.forecast(**then))
    assert demo.demo(settings).frame.equals(outcome.frame)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["trips.parquet", "report.html"])
def test_it_refuses_to_replace_a_file_that_it_did_not_write(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        roadeta.demo(out=tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}
