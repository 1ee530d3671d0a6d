"""A simulated fleet's project folder, in which each day's logs land as files."""

import shutil
from datetime import date, timedelta

import polars as pl
import pytest
import yaml

from roadeta.core.settings.load import load_settings
from roadeta.registry.versions import open_registry
from roadeta.simulation.town import simulate
from roadeta.workflows.retrain import retrain
from tests.quick import QUICK

NAME = "fleet"
MONDAY = date(2024, 6, 3)
TIME_COLUMNS = {"points": "timestamp", "trips": "depart_at", "feed": "timestamp"}
# The gate has tests of its own. Here it must not object to the chance differences of a brief training.
LENIENT = dict.fromkeys(("max_worse_pct", "max_doubt_pct", "max_slice_worse_pct", "max_coverage_error_pct"), 100)


def day(number):
    return MONDAY + timedelta(days=number)


def simulate_week(folder):
    return simulate(folder, days=5, size=9, feed=True)


class Depot:
    def __init__(self, folder, town, sources=("points", "trips")):
        self.folder, self.town, self.sources = folder, town, sources
        self.config, self.home = folder / "fleet.yaml", folder / "state"
        for source in sources:
            (folder / source).mkdir(parents=True, exist_ok=True)
        shutil.copy(town.map, folder / "map.osm.pbf")
        values = {"name": NAME, "map": "map.osm.pbf", "nightly": LENIENT, **{source: source for source in sources}}
        self.config.write_text(yaml.safe_dump(values | QUICK))

    def copy(self, folder):
        shutil.copytree(self.folder, folder)
        return Depot(folder, self.town, self.sources)

    def file(self, source, number):
        return self.folder / source / f"{day(number)}.parquet"

    def land(self, *numbers, **changes):
        """Write these days' files. A keyword names a source, and gives a function that spoils its rows."""
        for source in self.sources:
            rows = pl.read_parquet(getattr(self.town, source))
            for number in numbers:
                own = rows.filter(pl.col(TIME_COLUMNS[source]).dt.date() == day(number))
                changes.get(source, pl.DataFrame)(own).write_parquet(self.file(source, number))
        return self

    def settings(self, *overrides, **flags):
        return load_settings(self.config, overrides, **flags)

    def night(self, *overrides, **flags):
        return retrain(self.settings(*overrides, **flags))


def versions(name=NAME):
    with open_registry(name) as registry:
        return registry.versions()


def aliases(name=NAME):
    return {version.number: version.aliases for version in versions(name)}


@pytest.fixture(scope="session")
def first_night(tmp_path_factory):
    """A depot whose champion, version 1, was trained on Monday to Wednesday."""
    folder = tmp_path_factory.mktemp("depot")
    depot = Depot(folder / "project", simulate_week(folder / "town")).land(0, 1, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(depot.home))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        assert depot.night().frame.row(0) == ("trained", 1, 1)
    return depot


@pytest.fixture
def depot(first_night, fresh_home, tmp_path, monkeypatch):
    """A copy of `first_night`, as this process's project."""
    copy = first_night.copy(tmp_path / "project")
    monkeypatch.setenv("ROADETA_HOME", str(copy.home))
    return copy
