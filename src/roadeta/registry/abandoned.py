"""Ends the runs of processes that were killed, which MLflow would show as running for ever.

An open run has a file under `home()` and holds a lock. A file whose lock is free is therefore a dead run's.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout
from mlflow import MlflowClient, MlflowException

from roadeta.core.settings import home
from roadeta.registry import embedded
from roadeta.registry.locks import digest, lock


@contextmanager
def ending(client: MlflowClient, run_id: str) -> Iterator[None]:
    """End the run as finished, or as failed if the body raises. If that cannot be done, `end_abandoned` will."""
    with lock("run", run_id):
        try:
            _open_runs().mkdir(parents=True, exist_ok=True)
            (_open_runs() / run_id).touch()
            yield
        except BaseException:
            with suppress(MlflowException, OSError):  # the store may be the cause, and must not hide it
                _end(client, run_id, "FAILED")
            raise
        _end(client, run_id, "FINISHED")


def end_abandoned(client: MlflowClient) -> None:
    """Mark the dead runs as killed. Those that are alive, or were started from another home, are left alone."""
    for file in _open_runs().glob("*"):
        with suppress(Timeout, MlflowException), lock("run", file.name).acquire(blocking=False):
            if file.exists():  # or it has just ended
                _end(client, file.name, "KILLED")


def _end(client: MlflowClient, run_id: str, status: str) -> None:
    """A model that was never registered goes first: on a full disk, the store needs its room."""
    is_running = client.get_run(run_id).info.status == "RUNNING"
    model = embedded.run_model(run_id) if embedded.in_use() else None
    if model and not client.search_model_versions(f"run_id = '{run_id}'"):
        shutil.rmtree(model)
    if is_running:
        client.set_terminated(run_id, status)
    (_open_runs() / run_id).unlink(missing_ok=True)
    Path(lock("run", run_id).lock_file).unlink(missing_ok=True)


def _open_runs() -> Path:
    return home() / "locks" / ("runs" if embedded.in_use() else f"runs-{digest(embedded.tracking_uri())}")
