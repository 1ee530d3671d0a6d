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

# An answer is written, and its caller's next request read and submitted, within so many turns of the event loop.
QUIET_TURNS, FULL_BATCH = 4, 256


class Batcher:
    """One thread does the work, so that the event loop goes on reading and writing meanwhile.

    A batch starts once the loop has run out of work, since the two are half as fast when they contend for the GIL.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._is_busy, self._count = loop, False, 0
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
        self._count += 1
        if not self._is_busy:
            self._is_busy = True
            self._gather()
        return future

    def close(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _gather(self, seen: int = -1, quiet_turns: int = 0) -> None:
        if quiet_turns < QUIET_TURNS and self._count < FULL_BATCH:
            self._loop.call_soon(self._gather, self._count, quiet_turns + 1 if seen == self._count else 0)
        elif self._waiting:
            self._inbox.put(self._waiting)
            self._waiting, self._count = {}, 0
        else:
            self._is_busy = False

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
        self._gather()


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
