"""What the endpoints share: the version that is being served, and the threads that work on it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from roadeta.core.settings import INPUTS, Settings
from roadeta.inference.trained import TrainedModel
from roadeta.scoring.closures import with_closures
from roadeta.scoring.live import LiveSources
from roadeta.server.batching import Batcher, Work
from roadeta.server.served import Served
from roadeta.tables.times import parse_time

T = TypeVar("T")


class Service:
    """Made, and called, on the event loop."""

    def __init__(self, settings: Settings, model: TrainedModel) -> None:
        self.settings, self.is_ready = settings, True
        ahead = 0 if settings.clock is None else parse_time(settings.clock, model.zone) - time.time()
        self.now = lambda: time.time() + ahead
        plain = settings.model_copy(update=dict.fromkeys(INPUTS) | {"live": []})
        live = LiveSources(model, plain)
        for source in settings.live:
            live.add(source)
        self.current = Served(with_closures(model, settings), live, plain, self.now)
        self._batcher = Batcher(lambda: self.current)
        self._light, self._heavy = ThreadPoolExecutor(2), ThreadPoolExecutor(1)

    def batched(self, work: Work, item: Any) -> Awaitable[Any]:
        """The item's result from `work(served, items)`, which also answers the items of concurrent requests."""
        return self._batcher.submit(work, item)

    async def run(self, work: Callable[[Served], T], *, heavy: bool = False) -> T:
        """`work(served)` on another thread. Heavy work takes turns on one of its own, so it stalls nothing else."""
        pool = self._heavy if heavy else self._light
        return await asyncio.get_running_loop().run_in_executor(pool, lambda: work(self.current))

    def close(self) -> None:
        self._batcher.close()
