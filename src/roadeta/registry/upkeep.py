"""Creates the embedded store, and keeps it opening after MLflow is upgraded or its folder is moved.

MLflow's tables are its own, so nothing here names one: SQLite copies the file whole, and MLflow migrates it.
"""

import filecmp
import logging
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.db import commands as db_commands
from mlflow.entities import ViewType

from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import home
from roadeta.registry import embedded
from roadeta.registry.locks import lock
from roadeta.tables.write import atomic_path

WAIT_S = 60  # for another process's transaction

log = logging.getLogger(__name__)


@contextmanager
def embedded_client() -> Iterator[MlflowClient]:
    """A client of the embedded store, which is first created, migrated or told of its move as needed."""
    if embedded.is_read_only() and not _is_migrated():
        with scratch_folder() as scratch:
            with closing(_connect()) as store:
                _save(store, copy := scratch / "mlflow.db")
            _migrate(copy)
            yield _client(copy)
        return
    if not embedded.is_read_only():
        with lock("store"):
            _prepare()
    yield _client(embedded.database())


def _prepare() -> None:
    if not embedded.database().exists():
        # MLflow builds its tables in many steps, and cannot open a file that it left half built.
        with atomic_path(embedded.database()) as draft:
            _client(draft)
    elif not _is_migrated():
        _migrate_a_copy()
    _follow_move()
    if not _is_migrated():
        with suppress(OSError), atomic_path(_record()) as draft:  # without it, the next command checks again
            draft.write_text(_schema())


def _migrate_a_copy() -> None:
    """MLflow itself would refuse an older store, or migrate it in place, in steps that cannot be undone."""
    with _alone() as store, scratch_folder(home(), ".roadeta-") as scratch:
        _save(store, before := scratch / "before.db")
        _migrate(after := shutil.copyfile(before, scratch / "after.db"))
        if filecmp.cmp(before, after, shallow=False):
            return
        _client(after).search_registered_models()
        shutil.copymode(embedded.database(), before)
        kept = before.rename(home() / f"mlflow-{datetime.now(UTC):%Y%m%dT%H%M%S}.db")
        with closing(sqlite3.connect(after)) as migrated:
            migrated.backup(store)
    log.warning("Migrated the registry to MLflow %s. A copy of it as it was is in %s.", mlflow.__version__, kept)


def _migrate(file: Path) -> None:
    """`mlflow db upgrade`."""
    db_commands.main(["upgrade", embedded.sqlite_uri(file)], standalone_mode=False)


def _follow_move() -> None:
    """MLflow stores absolute paths and has no call that changes them, so they are replaced in a dump of the store."""
    here = embedded.artifacts().as_uri()
    ours = f"tags.`{embedded.OUR_EXPERIMENT}` = 'true'"
    experiments = _client(embedded.database()).search_experiments(ViewType.ALL, filter_string=ours)
    if not (earlier := {experiment.artifact_location for experiment in experiments} - {here}):
        return
    path = re.compile(f"(?<=')({'|'.join(map(re.escape, earlier))})(?=['/])")
    with _alone() as store, closing(sqlite3.connect(":memory:")) as moved:
        moved.executescript("\n".join(path.sub(here, line) for line in store.iterdump()))
        moved.backup(store)


def _is_migrated() -> bool:
    """Whether this MLflow has checked the store as it is laid out now."""
    schema = _schema()
    return _record().is_file() and _record().read_bytes() == schema.encode()


def _schema() -> str:
    """MLflow's version, and the number that SQLite raises whenever a table changes."""
    with closing(_connect()) as store:
        (changes,) = store.execute("PRAGMA schema_version").fetchone()
    if not changes:
        raise sqlite3.DatabaseError("the file is empty")  # MLflow would start afresh in it, and hide the loss
    return f"{mlflow.__version__} {changes}"


def _record() -> Path:
    return home() / "mlflow-version.txt"


@contextmanager
def _alone() -> Iterator[sqlite3.Connection]:
    """The store, with every other connection kept waiting. A `backup` into it is one transaction."""
    with closing(_connect()) as store:
        store.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        yield store


def _save(store: sqlite3.Connection, file: Path) -> None:
    with closing(sqlite3.connect(file)) as copy:
        store.backup(copy)


def _connect() -> sqlite3.Connection:
    return sqlite3.connect(embedded.database(), timeout=WAIT_S)


def _client(file: Path) -> MlflowClient:
    return MlflowClient(embedded.sqlite_uri(file), embedded.sqlite_uri(file))
