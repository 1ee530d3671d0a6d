from pathlib import Path

import pytest

from roadeta.core.settings.load import load_settings

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.name)
def test_each_example_loads_and_names_a_map_and_data(config):
    settings = load_settings(config)
    assert settings.map
    assert settings.points or settings.trips or settings.feed
