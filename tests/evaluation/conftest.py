import pytest

from roadeta.core.settings import Settings
from roadeta.evaluation.assess import assess
from roadeta.workflows.observe import observe_days


@pytest.fixture(scope="session")
def later_days(town, trained, tmp_path_factory):
    """The town's test day, as GPS points and as a trip log."""
    settings = Settings(points=town.live, trips=town.test_trips, attribute=town.attribute)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(tmp_path_factory.mktemp("later")))
        return observe_days(settings, trained.network, trained.router)[0]


@pytest.fixture(scope="session")
def assessment(trained, later_days):
    return assess(trained, later_days)
