import os

import pytest

import roadeta.registry  # noqa: F401 (it turns off MLflow's telemetry, before any test imports MLflow)
from roadeta.core.settings import Settings
from roadeta.evaluation.assess import assess
from roadeta.evaluation.baselines import fit_baselines
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.simulation.town import simulate
from roadeta.training.stages import fit_model
from roadeta.workflows.observe import observe_days


def pytest_configure(config):
    if config.getoption("numprocesses"):
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers inherit it, and so do not fight over the cores


@pytest.fixture(autouse=True)
def fresh_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROADETA_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="session")
def observed(town, tmp_path_factory):
    """The town's training days, with what they were made from: the arguments of `fit_model`."""
    settings = Settings(map=town.map, points=town.points, trips=town.trips, attribute=town.attribute)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(tmp_path_factory.mktemp("observed")))
        network = load_network(settings)
        router = Router.build(network, settings.routing)
        days, _ = observe_days(settings, network, router)
    return days, network, router, settings


@pytest.fixture(scope="session")
def trained(observed):
    model = fit_model(*observed).model
    model.baselines = fit_baselines(model, observed[0]).to_arrays()
    return model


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
