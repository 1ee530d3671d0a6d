"""The embedded store when it is older, later, damaged, read-only, or changed by MLflow's own tools."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command
from mlflow import MlflowClient
from mlflow.store.db.utils import _get_alembic_config

from roadeta.core.errors import RoadetaError
from roadeta.registry import embedded, upkeep
from roadeta.registry.models import load_model
from roadeta.workflows import models
from tests.depot import NAME, aliases
from tests.services import own_mounts

pytest_plugins = ["tests.depot"]


@pytest.fixture
def older(depot):
    """The store as an earlier MLflow laid it out, with none of the files that roadeta 0.1.0 did not write."""
    command.downgrade(_get_alembic_config(embedded.tracking_uri()), "-1")
    for name in ("aliases.json", "mlflow-version.txt"):
        (depot.home / name).unlink()
    return depot


def contents(file):
    with closing(sqlite3.connect(file)) as store:
        return list(store.iterdump())


def test_an_older_store_is_migrated_once_and_a_copy_is_kept(older):
    before = contents(embedded.database())
    assert load_model(NAME).version == "1"
    assert aliases() == {1: ("champion",)}
    (copy,) = older.home.glob("mlflow-*.db")
    assert contents(copy) == before


def test_a_migration_that_is_stopped_leaves_the_store_as_it_was(older, monkeypatch):
    def stopped(file, migrate=upkeep._migrate):
        migrate(file)
        raise KeyboardInterrupt

    before = contents(embedded.database())
    monkeypatch.setattr(upkeep, "_migrate", stopped)
    with pytest.raises(KeyboardInterrupt):
        load_model(NAME)
    assert contents(embedded.database()) == before


def test_a_read_only_store_is_read_even_if_it_is_older_and_refuses_changes(older):
    script = f"""
import roadeta
print(roadeta.load({NAME!r}).model.version, roadeta.models("list").height)
roadeta.models("promote", {NAME!r}, 1)
"""
    read_only = 'mount --bind "$ROADETA_HOME" "$ROADETA_HOME" && mount -o remount,bind,ro "$ROADETA_HOME" && "$@"'
    command = [*own_mounts(), "sh", "-c", read_only, "sh", sys.executable, "-c", script]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.stdout == "1 1\n"
    assert "is read-only" in ran.stderr.splitlines()[-1]


def test_a_later_store_is_left_alone_and_asks_for_a_later_mlflow(depot):
    with closing(sqlite3.connect(embedded.database())) as store:
        store.executescript("CREATE TABLE novelty (id); UPDATE alembic_version SET version_num = 'future'")
    before = embedded.database().read_bytes()
    with pytest.raises(RoadetaError, match="Upgrade MLflow"):
        models.list_models()
    assert embedded.database().read_bytes() == before


@pytest.mark.parametrize("kept", [0, 50, 100_000])
def test_a_damaged_store_is_named_and_its_last_champion_still_scores(depot, caplog, kept):
    os.truncate(embedded.database(), kept)
    with pytest.raises(RoadetaError, match=r"mlflow\.db is damaged.*--model takes"):
        models.list_models()
    assert load_model(NAME).version == "1"
    assert "is damaged" in caplog.text


def test_an_alias_that_mlflow_s_own_tools_removed_is_gone_at_once(depot):
    load_model(NAME)
    MlflowClient(embedded.tracking_uri(), embedded.tracking_uri()).delete_registered_model_alias(NAME, "champion")
    with pytest.raises(RoadetaError, match="no version champion"):
        load_model(NAME)


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff"])
def test_a_damaged_index_is_rebuilt(depot, damage):
    (depot.home / "aliases.json").write_bytes(damage)
    assert load_model(NAME).version == "1"
    assert list(embedded.indexed_aliases()) == [f"{NAME}@champion"]
