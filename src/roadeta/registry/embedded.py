"""The embedded store: MLflow's SQLite file and artifacts under `home()`, read here without importing MLflow."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from roadeta.core.errors import InputError
from roadeta.core.settings import home

OUR_EXPERIMENT = "roadeta.experiment"  # the tag of the experiments whose artifacts live in `artifacts()`

# Every column in which MLflow keeps an absolute path to our artifacts.
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def database() -> Path:
    """The SQLite file."""
    return home() / "mlflow.db"


def artifacts() -> Path:
    """The folder that holds each run's files."""
    return home() / "artifacts"


def sqlite_uri(path: Path) -> str:
    """The tracking URI of an SQLite file."""
    return f"sqlite:///{quote(str(path))}"


def tracking_uri() -> str:
    """`MLFLOW_TRACKING_URI`, or else the embedded store."""
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(database())


def in_use() -> bool:
    """Whether runs and models go to the embedded store."""
    return tracking_uri() == sqlite_uri(database())


def is_missing() -> bool:
    """Whether the embedded store is in use and has not been created yet."""
    return in_use() and not database().exists()


def require(name: str) -> None:
    """Refuse to look for a name where there is no store, rather than leave an empty one in the wrong folder."""
    if is_missing():
        raise InputError(
            f"No model is named '{name}': there is no registry in {home()}. Train one, run from the project's folder,"
            " or set ROADETA_HOME or MLFLOW_TRACKING_URI."
        )


def follow_move() -> None:
    """Correct the stored paths if the project folder was moved, renamed or copied."""
    here = artifacts().as_uri()
    with closing(_connect()) as db, db:
        moved = db.execute(
            "SELECT DISTINCT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id)"
            " WHERE key = ? AND artifact_location != ?",
            (OUR_EXPERIMENT, here),
        ).fetchall()
        for (before,) in moved:
            for table, column in _PATH_COLUMNS:
                db.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:before) + 1)"
                    f" WHERE instr({column} || '/', :before || '/') = 1",
                    {"here": here, "before": before},
                )


def aliased_folder(name: str, alias: str) -> Path | None:
    """The folder of the version with this alias, if the embedded store has it. Importing MLflow takes far longer."""
    if not in_use() or is_missing():
        return None
    with suppress(sqlite3.OperationalError):  # a read-only folder can still be scored from
        follow_move()
    with closing(_connect()) as db:
        found = db.execute(
            "SELECT run_id FROM registered_model_aliases JOIN model_versions USING (name, version)"
            " WHERE name = ? AND alias = ?",
            (name, alias),
        ).fetchone()
    return run_model(found[0]) if found else None


def run_model(run_id: str) -> Path | None:
    """The folder of the model that a run saved, if the embedded store has it."""
    folder = artifacts() / str(run_id) / "artifacts" / "model"
    return folder if folder.is_dir() else None


def _connect() -> sqlite3.Connection:
    return sqlite3.connect(database(), timeout=60)
