import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import home
from roadeta.workflows import models
from tests.depot import NAME, day

pytest_plugins = ["tests.depot"]


def test_the_list_shows_aliases_errors_periods_and_a_hold(depot):
    depot.land(3).night()
    models.rollback(NAME)
    outcome = models.list_models()
    assert outcome.frame.select("name", "version", "alias", "gate").rows() == [
        (NAME, 1, "champion", None),
        (NAME, 2, None, "passed"),
    ]
    assert outcome.frame["mae_s"].min() > 0
    assert outcome.frame["seen_since"].str.starts_with(str(day(0))).all()
    assert outcome.notes == [models.hold_note(NAME)]
    models.promote(NAME, 2)
    assert not models.list_models(NAME).notes


def test_listing_an_empty_project_creates_nothing():
    assert models.list_models().frame.is_empty()
    assert not any(home().iterdir())


def test_a_wrong_name_version_or_folder_is_an_input_error(depot):
    with pytest.raises(InputError, match="No model is named 'feelt'"):
        models.list_models("feelt")
    with pytest.raises(InputError, match="has no version 2"):
        models.promote(NAME, 2)
    with pytest.raises(InputError, match="not empty"):
        models.export(NAME, depot.folder)
