"""Follows what `model` stands for: a name's champion, an alias, or a folder that is exported again."""

import gc
import logging
import time
from pathlib import Path

from roadeta.core.errors import InputError, RoadetaError, explain
from roadeta.inference.trained import TrainedModel
from roadeta.registry.folder import RECORD_FILE, read_model
from roadeta.registry.models import model_folder
from roadeta.server.state import State

RETRY_S = 300.0  # after so long, a version that failed is tried again

log = logging.getLogger(__name__)


class Champion:
    def __init__(self, reference: str | Path | None) -> None:
        if not reference:
            raise InputError("Give the model to serve: --model NAME.")
        self._reference, self._serving = reference, (Path(), 0)
        self._failed, self._retry_at = self._serving, 0.0
        self.is_behind = False  # whether it names a version that could not be swapped in

    def load(self) -> TrainedModel:
        self._serving = self._named(or_last=True)
        return read_model(self._serving[0])

    def look(self, state: State) -> None:
        """Whatever this raises, the version that was serving still is."""
        if (named := self._named(or_last=False)) == self._serving:
            self.is_behind = False
        elif named != self._failed or time.monotonic() > self._retry_at:
            gc.collect()  # the version before last may be waiting for it
            try:
                state.swap(read_model(named[0]))
            except Exception as error:
                self._failed, self._retry_at, self.is_behind = named, time.monotonic() + RETRY_S, True
                kept = f"Version {state.served.version} goes on serving, since the one in {named[0]} failed."
                raise RoadetaError(f"{kept} {explain(error) or repr(error)}") from error
            self._serving, self.is_behind = named, False
            log.info("Now serving version %s.", state.served.version)

    def _named(self, *, or_last: bool) -> tuple[Path, int]:
        """The folder, and when it was written."""
        folder = model_folder(self._reference, or_last=or_last).resolve()
        marks = [file for name in (RECORD_FILE, "model.json") if (file := folder / name).exists()]
        return folder, marks[0].stat().st_ctime_ns if marks else 0
