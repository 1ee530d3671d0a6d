from datetime import date

import pytest

from roadeta import InputError
from roadeta.core.settings.load import load_settings


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_text(text, encoding)
        return tmp_path / "config.yaml"

    return write


def test_flags_beat_set_which_beats_the_config(config):
    path = config("name: a\nseed: 1\nworkers: 1\nmatching:\n  radius_m: 10\n  max_gap_s: 20")
    settings = load_settings(path, ["seed=2", "workers=2", "matching.radius_m=30"], name=None, workers=3)
    assert (settings.name, settings.seed, settings.workers) == ("a", 2, 3)
    assert (settings.matching.radius_m, settings.matching.max_gap_s) == (30, 20)


@pytest.mark.parametrize(
    ("key", "nearest"), [("timezon", "timezone"), ("matching.radius", "matching.radius_m"), ("layer", "gnn.layer")]
)
def test_an_unknown_key_suggests_the_nearest(key, nearest):
    with pytest.raises(InputError, match=f"no setting '{key}'. Did you mean '{nearest}'"):
        load_settings(set=[f"{key}=1"])


@pytest.mark.parametrize(
    "pair",
    [
        "seed=x",
        "timezone=Mars/Base",
        "calendar.zone=Mars/Base",
        "calendar.country=England",
        "calendar.days_off=[Easter]",
        "gnn.layer=big",
        "quantile=[0.5, 95]",
        "bbox=1,2,3",
        "encoding=klingon",
        "lead=nan",
    ],
)
def test_a_wrong_value_is_one_line_that_names_its_setting(pair):
    with pytest.raises(InputError, match=rf"\AThe setting {pair.partition('=')[0]} cannot be .*\Z"):
        load_settings(set=[pair])


@pytest.mark.parametrize("name", ["007", "no", "1.10", "12:30", "2024", "2024-05-31", "1e3"])
def test_a_name_is_never_reread_as_something_else(config, name):
    assert load_settings(config(f"name: {name}")).name == load_settings(set=[f"name={name}"]).name == name


def test_values_are_read_as_their_settings_types(config):
    settings = load_settings(config("promote: yes\nlead: 1e1\nexclude: [2024-05-31]\nas-of: 2024-05-31 14:03\ngnn:"))
    assert (settings.promote, settings.lead, settings.exclude) == (True, 10, [date(2024, 5, 31)])
    assert settings.as_of == "2024-05-31 14:03"


def test_columns_can_be_set_one_by_one_or_as_a_list(config):
    assert load_settings(config("columns: {lat: a}"), ["columns.lon=b: c"]).columns == {"lat": "a", "lon": "b: c"}
    assert load_settings(set=["columns=a, b"]).columns == load_settings(set=["columns=[a,b]"]).columns == ["a", "b"]


def test_paths_in_a_config_are_beside_it(config, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGS", "/data")
    settings = load_settings(config("map: a.pbf\nmodel: fleet\npoints: [s3://b/c, $LOGS/*.csv]"), trips="t.csv")
    assert (settings.map, settings.points) == (str(tmp_path / "a.pbf"), ["s3://b/c", "/data/*.csv"])
    assert (settings.model, settings.trips) == ("fleet", ["t.csv"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_is_read(config, encoding):
    assert load_settings(config("name: Zoë\r\nseed: 1\r\n", encoding)).name == "Zoë"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2", "line 2: seed is given twice"),
        ("gnn:\n\tlayer: gcn", "line 2"),
        ("seed=1", "space after the colon"),
        ("name: !!python/name:os.system", "line 1"),
    ],
)
def test_a_broken_config_is_refused_with_the_cause(config, text, cause):
    with pytest.raises(InputError, match=cause):
        load_settings(config(text))
