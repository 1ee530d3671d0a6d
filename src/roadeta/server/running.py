"""Listens on a port, and runs the application until it is told to stop."""

import asyncio
import logging
import signal
import socket
from contextlib import ExitStack, closing
from threading import Thread
from types import FrameType

import uvicorn
import uvloop

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.server.app import App
from roadeta.server.guard import Guard
from roadeta.server.record import Record
from roadeta.server.service import Service
from roadeta.server.warming import warm

KEEP_ALIVE_S = 75  # longer than the 60 s of most proxies, which must be the first to close an idle connection

log = logging.getLogger(__name__)


class Server:
    """Takes its port at once. `model` stands in for `settings.model`."""

    def __init__(self, settings: Settings, model: TrainedModel | None = None) -> None:
        self._settings, self._model, self._app = settings, model, App(settings, Guard(settings))
        self._failure: BaseException | None = None
        is_v6 = ":" in settings.host
        try:
            family = socket.AF_INET6 if is_v6 else socket.AF_INET
            self._socket = socket.create_server((settings.host, settings.port), family=family)
        except OSError as error:
            raise InputError(f"Cannot listen: {error}. Choose another --host or --port.") from None
        self.url = f"http://{f'[{settings.host}]' if is_v6 else settings.host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            self._app,
            http="httptools",
            ws="none",
            lifespan="off",
            access_log=False,
            log_config=None,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=settings.server.drain_s,
        )
        self._uvicorn = _Uvicorn(config)

    @property
    def service(self) -> Service | None:
        """None until it is ready."""
        return self._app.service

    def run(self) -> None:
        """Returns once it was told to stop, and has answered the requests that had begun."""
        with self._socket, ExitStack() as stack:
            record = stack.enter_context(closing(Record(self._settings.record))) if self._settings.record else None
            uvloop.run(self._serve(record))
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    async def _serve(self, record: Record | None) -> None:
        (loading := Thread(target=self._load, args=(asyncio.get_running_loop(), record), daemon=True)).start()
        try:
            await self._uvicorn.serve([self._socket])
        finally:
            loading.join()  # native code cannot be left to run while Python ends
            if self.service:
                self.service.close()

    def _load(self, loop: asyncio.AbstractEventLoop, record: Record | None) -> None:
        try:
            self._app.service = service = Service(self._settings, loop, record, self._model, warm)
        except BaseException as error:
            self._failure = error
            self.stop()
        else:
            model = service.current.model
            log.info("Serving %s at %s", f"{model.settings.name} {model.version}".strip(), self.url)


class _Uvicorn(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Being told to stop is how a server ends well, so the signal is not raised again. A second Ctrl-C hurries."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True
