import pytest

from roadeta import InputError
from roadeta.tables.guard import guarded_settings
from tests.tables.reading import CSV, saved


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("logs/a.csv", "archive/b.csv", "model/MLmodel"):
        saved(tmp_path, CSV, name)
    saved(tmp_path, "seed: 1", "fleet.yaml")
    (tmp_path / "logs/old").symlink_to(tmp_path / "archive")
    (tmp_path / "soft.csv").symlink_to(tmp_path / "logs/a.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "logs/a.csv")
    (tmp_path / "alias").symlink_to(tmp_path / "logs")


@pytest.mark.parametrize(
    ("source", "out"),
    [
        *(("logs", out) for out in ("logs/a.csv", "logs/new/c.csv", "alias/c.csv", "archive/c.csv", "hard.csv")),
        *((source, "logs/c.csv") for source in ("logs/*.csv", "alias/*.csv", "l*", "**/*.csv", ".")),
        ("logs/a.csv", "soft.csv"),
        ("soft.csv", "archive/../logs/a.csv"),
        ("logs/a.csv", "fleet.yaml"),
        ("logs/a.csv", "model/artifacts/roads.parquet"),
        *((source, "s3://bucket/may/a.csv") for source in ("s3://bucket/may/", "s3://bucket/*/a.csv", "s3://bucket")),
    ],
)
def test_an_output_that_is_or_lies_among_the_inputs_is_refused(source, out):
    with pytest.raises(InputError, match="Write to another"):
        guarded_settings("score", "fleet.yaml", live=["elsewhere.csv", source], out=out)


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("logs/a.csv", "logs/c.csv"),
        ("logs/*.csv", "logs/c.parquet"),
        ("logs", "logs/report.html"),
        ("logs", "logs/_out/c.csv"),
        ("logs", "logs2/a.csv"),
        ("s3://bucket/may", "s3://bucket/may.csv"),
    ],
)
def test_an_output_that_no_reader_would_pick_up_is_allowed(source, out):
    assert guarded_settings("match", points=source, out=out).out == out


def test_two_outputs_cannot_be_one_file():
    with pytest.raises(InputError, match="turns_out"):
        guarded_settings("forecast", out="alias/c.csv", turns_out="logs/c.csv")
