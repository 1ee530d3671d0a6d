"""What the endpoints share: the version that is being served, and the threads that work on it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.server.batching import Batcher, Work
from roadeta.server.champion import Champion
from roadeta.server.files import ClosuresFile, LiveFiles
from roadeta.server.http import busy
from roadeta.server.metrics import Metrics
from roadeta.server.record import Record
from roadeta.server.served import Served
from roadeta.server.state import State, Warm
from roadeta.server.upkeep import Upkeep, give_back_memory
from roadeta.tables.files import is_name
from roadeta.tables.times import parse_time

T = TypeVar("T")

MOST_HEAVY = 64  # requests that are on the thread for heavy work, or wait for it
WARM_EVERY_S, TRIM_EVERY_S = 1.0, 10.0

_pinned = ContextVar[Served]("served")


class Service:
    """Loads and warms all that the settings name. `model` stands in for `settings.model`, which is then not followed.

    It can be made on any thread, and its methods are then called on the loop.
    """

    def __init__(
        self,
        settings: Settings,
        loop: asyncio.AbstractEventLoop,
        record: Record | None,
        model: TrainedModel | None,
        warm: Warm,
    ) -> None:
        self.settings, self.record, self._loop = settings, record, loop
        self._champion = None if model else Champion(settings.model)
        model = self._champion.load() if self._champion else model
        assert model
        self._clock = None if settings.clock is None else parse_time(settings.clock, settings.timezone or model.zone)
        self._ahead_s: float | None = None
        self.state = State(settings, model, self.now, record, warm)
        closures = ClosuresFile(self.state, settings)
        sources = [
            LiveFiles(source, str(source) if is_name(source) else f"frame {number}", self.state, settings)
            for number, source in enumerate(settings.live, 1)
        ]
        warm(self.state.served)

        self.upkeep, self.metrics = Upkeep(), Metrics(self)
        self._keep_warm()
        self._ahead_s = 0.0 if self._clock is None else self._clock - time.time()
        self._batcher, self._posts = Batcher(loop), Batcher(loop)
        self._light, self._heavy, self._heavy_count = ThreadPoolExecutor(2), ThreadPoolExecutor(1), 0
        self.upkeep.every(WARM_EVERY_S, "live data", self._keep_warm)
        self.upkeep.every(TRIM_EVERY_S, "memory", give_back_memory)
        self.upkeep.every(settings.server.poll_s, "closures file", closures.look)
        for number, source in enumerate(sources, 1):
            self.upkeep.every(settings.server.poll_s, f"live source {number}", source.look)
        if self._champion:
            self.upkeep.every(settings.server.champion_poll_s, "champion", partial(self._champion.look, self.state))

    def now(self) -> float:
        """Unix seconds. A `clock` starts to run once the server is ready."""
        return (self._clock or time.time()) if self._ahead_s is None else time.time() + self._ahead_s

    @property
    def current(self) -> Served:
        """Within a request, the one with which it began. Elsewhere, the latest."""
        return _pinned.get(self.state.served)

    @property
    def is_behind(self) -> bool:
        return bool(self._champion and self._champion.is_behind)

    def pin(self) -> Served:
        """Make the latest version that of the calling request."""
        _pinned.set(served := self.state.served)
        return served

    def batched(self, work: Work, item: Any) -> Awaitable[Any]:
        """The item's result from `work(served, items)`, which also answers the items of concurrent requests."""
        return self._batcher.submit(work, self.current, item)

    async def run(self, work: Callable[[Served], T], *, heavy: bool = False) -> T:
        """`work(served)` on another thread. Heavy work takes turns on one of its own, so it stalls nothing else."""
        if heavy and self._heavy_count >= MOST_HEAVY:
            raise busy(f"{MOST_HEAVY} large requests are waiting already.")
        self._heavy_count += heavy
        try:
            return await self._loop.run_in_executor(self._heavy if heavy else self._light, work, self.current)
        finally:
            self._heavy_count -= heavy

    def in_turn(self, work: Work, item: Any) -> Awaitable[Any]:
        """`batched`, on the one thread that takes posted rows."""
        return self._posts.submit(work, self.current, item)

    def close(self) -> None:
        self._batcher.close()
        self._posts.close()
        for pool in (self._light, self._heavy):
            pool.shutdown(cancel_futures=True)
        self.upkeep.close()

    def _keep_warm(self) -> None:
        served = self.state.served
        served.live.warm(self.now())
        self.metrics.note_live(served)
