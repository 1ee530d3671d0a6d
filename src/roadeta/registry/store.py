"""The connection to MLflow, embedded or on a server, with its failures turned into plain messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow import MlflowClient, MlflowException

from roadeta.core.errors import RoadetaError
from roadeta.registry import embedded
from roadeta.registry.locks import lock
from roadeta.tables.write import atomic_path


class UnreachableError(RoadetaError):
    """The MLflow server does not answer."""


@contextmanager
def connect() -> Iterator[MlflowClient]:
    """A client of the store in use. The embedded store is created on first use."""
    uri = embedded.tracking_uri()
    try:
        if embedded.in_use():
            _prepare_embedded()
        yield MlflowClient(uri, uri)
    except MlflowException as error:
        place = without_secrets(uri)
        if isinstance(error.__context__, OSError) and uri.startswith("http"):
            raise UnreachableError(
                f"The MLflow server at {place} does not answer. Start it or correct MLFLOW_TRACKING_URI, and run again."
            ) from None
        cause = without_secrets(str(error.message).partition("\n")[0])
        raise RoadetaError(f"The MLflow store at {place} failed: {cause}") from None


@contextmanager
def unless_taken() -> Iterator[None]:
    """Ignore the failure to create something that exists, since another process may always get there first."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def without_secrets(text: str) -> str:
    """Remove the user, password and query from every URL in a text."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://[^\s/]*@", "://", text))


def _prepare_embedded() -> None:
    with lock("store"):
        if not embedded.database().exists():
            # MLflow builds its tables in many steps, and cannot open a file that it left half built.
            with atomic_path(embedded.database()) as draft:
                MlflowClient(embedded.sqlite_uri(draft))
        embedded.follow_move()
