"""Gathers the requests that come while one batch is being answered into the next. An idle server never waits."""

import asyncio
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Thread
from typing import Any

from roadeta.server.served import Served

# Answers some items from one version, in order. A result that is an exception fails its own item alone.
Work = Callable[[Served, list[Any]], Sequence[Any]]
Batches = dict[tuple[Work, Served], tuple[list[Any], list[asyncio.Future[Any]]]]


class Batcher:
    """One thread does the work, so that the event loop goes on reading and writing meanwhile."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._is_busy = loop, False
        self._waiting: Batches = {}
        self._inbox: SimpleQueue[Batches | None] = SimpleQueue()
        self._thread = Thread(target=self._work, name="batches", daemon=True)
        self._thread.start()

    def submit(self, work: Work, served: Served, item: Any) -> asyncio.Future[Any]:
        """Items whose `work` is equal, and that are for one version, go into one call."""
        if (batch := self._waiting.get((work, served))) is None:
            batch = self._waiting[work, served] = [], []
        batch[0].append(item)
        batch[1].append(future := self._loop.create_future())
        if not self._is_busy:
            self._is_busy = True
            self._loop.call_soon(self._hand_over)  # after the other requests that this turn of the loop has read
        return future

    def close(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _hand_over(self) -> None:
        self._is_busy = bool(self._waiting)
        if self._waiting:
            self._inbox.put(self._waiting)
            self._waiting = {}

    def _work(self) -> None:
        while (batches := self._inbox.get()) is not None:
            done = [(futures, _results(*key, items)) for key, (items, futures) in batches.items()]
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._deliver, done)
            del batches, done  # or an idle thread would keep a version that has been replaced

    def _deliver(self, done: list[tuple[list[asyncio.Future[Any]], Sequence[Any]]]) -> None:
        for futures, results in done:
            for future, result in zip(futures, results, strict=True):
                if not future.cancelled():
                    (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
        self._hand_over()


def _results(work: Work, served: Served, items: list[Any]) -> Sequence[Any]:
    """A batch that fails is halved until only the items at fault do."""
    try:
        results = work(served, items)
        assert len(results) == len(items), "each item needs one result"
    except BaseException as error:  # Polars' panics are no `Exception`
        if len(items) == 1:
            return [error if isinstance(error, Exception) else RuntimeError(error)]
        half = len(items) // 2
        return [*_results(work, served, items[:half]), *_results(work, served, items[half:])]
    return results
