"""Listens on a port, and runs the application until it is told to stop."""

import asyncio
import socket

import uvicorn
import uvloop

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.registry.models import load_model
from roadeta.server.app import App
from roadeta.server.guard import Guard
from roadeta.server.service import Service


class Server:
    """Takes its port at once. `model` stands in for `settings.model`."""

    def __init__(self, settings: Settings, model: TrainedModel | None = None) -> None:
        self._settings, self._guard, self._model = settings, Guard(settings), model
        try:
            self._socket = socket.create_server((settings.host, settings.port))
        except OSError as error:
            raise InputError(f"Cannot listen: {error}. Choose another --port.") from None
        self.url = f"http://{settings.host}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        uvloop.run(self._serve())

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    async def _serve(self) -> None:
        self.service = Service(self._settings, self._model or load_model(self._settings.model))
        app = App(self.service, self._guard)
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            access_log=False,
            log_config=None,
            proxy_headers=False,
            server_header=False,
            date_header=False,
        )
        self._uvicorn = uvicorn.Server(config)
        print("Ready:", self.url, flush=True)
        await self._uvicorn.serve([self._socket])
        self.service.close()
