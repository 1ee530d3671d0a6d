"""`roadeta serve`: ETAs over HTTP."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.server.running import Server

# A batch lets go of the GIL hundreds of times. Beside a busy thread it waits this long each time, by default 5 ms.
SWITCH_INTERVAL_S = 0.0002
# With Python's 700, the objects of a batch's requests live through several collections, which take a sixth of the time.
YOUNG_OBJECTS = 20_000


def serve(settings: Settings, progress: Progress = silent) -> Outcome:
    """Returns once it has been told to stop, and has answered the requests that had begun."""
    with _without_pauses(), _logging():
        Server(settings).run()
    return Outcome(pl.DataFrame(), ["Stopped."])


@contextmanager
def _without_pauses() -> Iterator[None]:
    before, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    gc.set_threshold(YOUNG_OBJECTS)
    gc.freeze()  # or each full collection would go through all that has been imported
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(before)


@contextmanager
def _logging() -> Iterator[None]:
    """To stderr, unless the caller has seen to it."""
    logger, handler = logging.getLogger("roadeta.server"), logging.StreamHandler()
    if not logger.hasHandlers():
        logger.addHandler(handler)
    logger.setLevel(logger.level or logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
