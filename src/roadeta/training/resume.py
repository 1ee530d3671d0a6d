"""Keeps each stage's latest checkpoint under a hash of its job, so that a training that is run again carries on.

A finished stage hands the same weights to the next, which is therefore the same job too. Other data or settings make
other jobs, and never meet these checkpoints.
"""

import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import home
from roadeta.core.settings.cluster import ClusterSettings
from roadeta.tables.files import is_s3, s3
from roadeta.tables.write import atomic_path
from roadeta.training import storage
from roadeta.training.checkpoint import Checkpoint, Progress, Runner
from roadeta.training.job import Job, Log, Result
from roadeta.training.loop import log_losses

ENDING = ".roadeta-checkpoint.npz"
LEAST_SAVED_S = 5.0  # less work than this is quicker to do again than to save
UNUSED_DAYS = 14  # the checkpoints of a training that nobody has resumed for this long are deleted


@dataclass
class Resumable:
    """A `RunLoop`."""

    runner: Runner
    settings: ClusterSettings
    notes: list[str] = field(default_factory=list)
    _used: list[str] = field(default_factory=list)

    def __call__(self, job: Job, log: Log, progress: Progress) -> Result:
        file = f"{self._folder}/{version('roadeta')}-{storage.fingerprint(job)}{ENDING}"
        self._used.append(file)
        if saved := self._read(file):
            self.notes[:] = [f"Resumed an interrupted training at step {saved.step} of the stage '{job.stage.name}'."]
            log_losses(job.stage, saved.losses[1:], log)
            if saved.finished:
                return saved.best
        due = 0.0
        for checkpoint in self.runner(job, saved, progress):
            if checkpoint.finished or time.monotonic() >= due:
                with atomic_path(file) as draft:
                    storage.save(checkpoint, draft)
                due = time.monotonic() + LEAST_SAVED_S
            log_losses(job.stage, checkpoint.losses[-1:], log)
        return checkpoint.best

    def clean_up(self) -> None:
        """Delete this training's checkpoints, once its model is safe, and those that were abandoned."""
        with self._store() as store:
            for file in (file for file in store.find(self._folder) if file.endswith(ENDING)):
                with suppress(FileNotFoundError):  # another training is cleaning up too
                    is_ours = any(Path(file).name == Path(used).name for used in self._used)
                    if is_ours or time.time() - store.modified(file).timestamp() > UNUSED_DAYS * 86_400:
                        store.rm_file(file)

    def _read(self, file: str) -> Checkpoint | None:
        with self._store() as store, scratch_folder() as scratch:
            try:
                store.get_file(file, str(copy := scratch / "checkpoint.npz"))
            except FileNotFoundError:
                return None
            return storage.load(copy)

    @property
    def _folder(self) -> str:
        folder = self.settings.checkpoints or str(home() / "checkpoints")
        return folder.rstrip("/") if is_s3(folder) else str(Path(folder).expanduser().absolute())

    def _store(self) -> AbstractContextManager[Any]:
        return s3(self._folder) if is_s3(self._folder) else nullcontext(LocalFileSystem())
