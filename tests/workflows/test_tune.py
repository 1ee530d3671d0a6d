"""What needs no Ray. A whole search runs in `tests/cluster`."""

import polars as pl
import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings.load import load_settings
from roadeta.workflows.tune import draw_choices, with_choice, write_config


def test_the_given_settings_come_first_and_no_choice_twice():
    search = {"gnn.hidden": [16, "16", 48], "gnn.layer": ["gcn", "none"]}
    choices = draw_choices(load_settings(trials=50, gnn={"hidden": 40, "layer": "gcn"}, cluster={"search": search}))
    first, *others = (tuple(choice.values()) for choice in choices)
    assert first == (40, "gcn")
    assert sorted(others) == [(16, "gcn"), (16, "none"), (48, "gcn"), (48, "none")]


def test_the_seed_fixes_the_choices():
    first, again, other = (draw_choices(load_settings(trials=6, seed=seed)) for seed in (1, 1, 2))
    assert len(first) == 6
    assert first == again != other


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"gnn.hiden": [16]}, "Did you mean 'gnn.hidden'"),
        ({"gnn.hidden": [16, 17]}, "cannot be 17"),
        ({"matching.cache_mb": [1]}, "cannot vary"),
        ({"training.validation_share": [0.2]}, "cannot vary"),
    ],
)
def test_a_wrong_search_is_refused_before_any_trial(search, message):
    with pytest.raises(InputError, match=message):
        draw_choices(load_settings(cluster={"search": search}))


def test_the_config_means_the_same_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"name": "007", "map": "map.pbf", "points": ["logs/*.csv", "s3://fleet/logs"], "exclude": ["2024-06-04"]}
    settings = with_choice(load_settings(**given, out="best.yaml", gnn={"blocks": 3}), {"training.learning_rate": 1e-5})
    assert write_config(settings, tmp_path / "elsewhere" / "best.yaml") == []
    absolute = {"map": str(tmp_path / "map.pbf"), "points": [str(tmp_path / "logs/*.csv"), "s3://fleet/logs"]}
    expected = settings.model_copy(update=absolute | {"out": None})
    assert load_settings(tmp_path / "elsewhere" / "best.yaml").model_dump() == expected.model_dump()


def test_a_frame_that_no_config_can_hold_is_named(tmp_path):
    (note,) = write_config(load_settings(trips=pl.DataFrame({"id": [1]})), tmp_path / "best.yaml")
    assert "`trips`" in note
