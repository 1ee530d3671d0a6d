"""The embedded store: MLflow's SQLite file and artifacts under `home()`, and an index of its aliases.

Importing MLflow takes seconds, so scoring reads the index instead, for as long as the file is unchanged.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from roadeta.core.errors import InputError, RoadetaError
from roadeta.core.settings import home
from roadeta.registry.locks import lock
from roadeta.tables.write import atomic_path

OUR_EXPERIMENT = "roadeta.experiment"  # the tag of the experiments whose artifacts live in `artifacts()`

Aliases = dict[str, str]  # the id of the run behind each `NAME@ALIAS`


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


def is_read_only() -> bool:
    """Whether the embedded store exists and may not be changed."""
    return database().exists() and not all(os.access(path, os.W_OK) for path in (home(), database()))


def require(name: str) -> None:
    """Refuse to look for a name where there is no store, rather than leave an empty one in the wrong folder."""
    if is_missing():
        raise InputError(
            f"No model is named '{name}': there is no registry in {home()}. Train one, run from the project's folder,"
            " or set ROADETA_HOME or MLFLOW_TRACKING_URI."
        )


def require_writable() -> None:
    """Refuse to change an embedded store that is read-only."""
    if in_use() and is_read_only():
        raise RoadetaError(f"The registry in {home()} is read-only. Allow writing there, or set ROADETA_HOME.")


def indexed_aliases(*, even_stale: bool = False) -> Aliases | None:
    """None if the embedded store is not in use, or has changed or moved since it was indexed."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        index = json.loads(_index().read_text())
        is_fresh = index["stamp"] == _stamp() and (index["home"] == str(home()) or is_read_only())
        if in_use() and (is_fresh or even_stale):
            return dict(index["aliases"])
    return None


def update_index(read_aliases: Callable[[], Aliases]) -> None:
    """Index the store, if it can be written to."""
    if is_read_only():
        return
    with suppress(OSError), lock("index"):
        # The stamp comes first, so that a change made while the aliases are read leaves the index stale.
        index = {"stamp": _stamp(), "home": str(home()), "aliases": read_aliases()}
        with atomic_path(_index()) as draft:
            draft.write_text(json.dumps(index))


def run_model(run_id: str) -> Path | None:
    """The folder of the model that a run saved, if the embedded store has it."""
    folder = artifacts() / str(run_id) / "artifacts" / "model"
    return folder if folder.is_dir() else None


def _index() -> Path:
    return home() / "aliases.json"


def _stamp() -> list[int]:
    status = database().stat()
    return [status.st_size, status.st_mtime_ns]
