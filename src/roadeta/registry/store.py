"""The connection to MLflow, embedded or on a server, with its failures turned into plain messages."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from alembic.util import CommandError
from mlflow import MlflowClient, MlflowException
from mlflow.entities.model_registry import RegisteredModel
from sqlalchemy.exc import SQLAlchemyError

from roadeta.core.errors import RoadetaError, disk_fault
from roadeta.registry import embedded
from roadeta.registry.upkeep import embedded_client

_FAILURES = (MlflowException, SQLAlchemyError, CommandError, sqlite3.Error)


class UnavailableError(RoadetaError):
    """The MLflow server does not answer, or the embedded store cannot be used."""


@contextmanager
def connect() -> Iterator[MlflowClient]:
    """A client of the store in use. The embedded store is created on first use."""
    uri = embedded.tracking_uri()
    try:
        with embedded_client() if embedded.in_use() else nullcontext(MlflowClient(uri, uri)) as client:
            try:
                yield client
            finally:
                index_aliases(client)
    except _FAILURES as error:
        raise _in_plain_words(error, uri) from None


def index_aliases(client: MlflowClient) -> None:
    """After a change to the embedded store, let scoring do without MLflow again."""

    def read() -> embedded.Aliases:
        return {
            f"{entry.name}@{alias}": client.get_model_version(entry.name, number).run_id or ""
            for entry in entries(client)
            for alias, number in entry.aliases.items()
        }

    if embedded.in_use():
        with suppress(*_FAILURES):
            embedded.update_index(read)


def entries(client: MlflowClient) -> list[RegisteredModel]:
    """Every registered name's entry."""
    found = page = client.search_registered_models()
    while page.token:
        page = client.search_registered_models(page_token=page.token)
        found += page
    return found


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


def _in_plain_words(error: Exception, uri: str) -> RoadetaError:
    place, cause = without_secrets(uri), without_secrets(str(error).partition("\n")[0]).rstrip(".")
    if isinstance(error.__context__, OSError) and uri.startswith("http"):
        return UnavailableError(
            f"The MLflow server at {place} does not answer. Start it or correct MLFLOW_TRACKING_URI, and run again."
        )
    if not embedded.in_use():
        return RoadetaError(f"The MLflow store at {place} failed: {cause}.")
    store = f"The registry {embedded.database()}"
    if fault := disk_fault(error):
        return UnavailableError(f"{store} cannot be written. {fault}")
    if isinstance(error, CommandError):
        return UnavailableError(f"{store} was written by a later MLflow ({cause}). Upgrade MLflow.")
    if re.search(r"malformed|not a database|file is empty|no such (table|column)", cause):
        return UnavailableError(
            f"{store} is damaged ({cause}). Restore it from a backup, or move it away to start afresh. "
            f"Its models are in {embedded.artifacts()}/*/artifacts/model, and --model takes any of those folders."
        )
    return UnavailableError(f"{store} failed: {cause}.")
