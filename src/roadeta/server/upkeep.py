"""The chores that go on beside the requests, each on a thread of its own."""

import ctypes
import logging
import time
from collections.abc import Callable
from threading import Event, Thread

from roadeta.core.errors import explain

REST = 4  # a chore rests so many times as long as it worked, up to the next limit, so that it never takes a whole core
LONGEST_REST_S = 30.0
GRACE_S = 5.0  # for a chore to end once the server has

log = logging.getLogger(__name__)


def give_back_memory() -> None:
    """glibc keeps what threads have freed, such as a replaced model, until it is asked for it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Upkeep:
    """A chore that fails is tried again, and its failure is logged once."""

    def __init__(self) -> None:
        self._stopping, self._threads = Event(), list[Thread]()
        self.failures: dict[str, str | None] = {}  # by chore: why its last round failed

    def every(self, interval_s: float, name: str, chore: Callable[[], None]) -> None:
        self.failures[name] = None
        self._threads.append(Thread(target=self._repeat, args=(interval_s, name, chore), name=name, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        self._stopping.set()
        until = time.monotonic() + GRACE_S
        for thread in self._threads:
            thread.join(max(until - time.monotonic(), 0))

    def _repeat(self, interval_s: float, name: str, chore: Callable[[], None]) -> None:
        worked_s = 0.0
        while not self._stopping.wait(max(interval_s, min(REST * worked_s, LONGEST_REST_S))):
            began, failure = time.thread_time(), None
            try:
                chore()
            except BaseException as error:  # Polars' panics are no `Exception`
                failure = explain(error) or repr(error)
                if failure != self.failures[name]:
                    log.warning("%s: %s", name, failure, exc_info=not explain(error))
            self.failures[name], worked_s = failure, time.thread_time() - began
