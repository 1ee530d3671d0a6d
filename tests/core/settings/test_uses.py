import pytest

from roadeta import InputError
from roadeta.core.settings import SECTIONS
from roadeta.core.settings.cluster import ClusterSettings
from roadeta.core.settings.load import setting_names, settings_for
from roadeta.core.settings.uses import COMMANDS

USED = set().union(*COMMANDS.values())


def test_every_setting_belongs_to_a_command():
    names = set(setting_names())
    assert {name for name in names - SECTIONS.keys() if USED.isdisjoint({name, name.partition(".")[0]})} == set()
    assert names >= USED


@pytest.mark.parametrize(
    ("command", "given", "key"),
    [
        ("score", {"set": ["map=a.osm"]}, "map"),
        ("score", {"map": "a.osm"}, "map"),
        ("score", {"set": {"routing.max_snap_m": 9}}, "routing.max_snap_m"),
        ("score", {"cluster": ClusterSettings(chunk_rows=5, checkpoints="here")}, "cluster.checkpoints"),
        ("forecast", {"set": "min-ok-share=0"}, "min_ok_share"),
        ("retrain", {"promote": True}, "promote"),
        ("Predictor.score", {"model": "other"}, "model"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(command, given, key):
    with pytest.raises(InputError, match=rf"{command} does not use the setting {key}, .* It is for: \w"):
        settings_for(command, **given)


def test_a_config_may_hold_other_commands_settings(tmp_path):
    (config := tmp_path / "fleet.yaml").write_text("map: a.osm\nlead: 5\ncluster: {checkpoints: here}")
    settings = settings_for("score", config, ["cluster.chunk_rows=5"], points=None)
    assert (settings.lead, settings.cluster.chunk_rows, settings.cluster.checkpoints) == (5, 5, "here")
