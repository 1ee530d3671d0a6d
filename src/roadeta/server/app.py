"""The ASGI application: from a request to its endpoint, and from what goes wrong to a status."""

import logging
from collections.abc import Awaitable, Callable
from importlib import import_module

from roadeta.core.errors import InputError
from roadeta.server.guard import PREFLIGHT, Guard
from roadeta.server.http import Headers, HttpError, Receive, Request, Response, Scope, Send, invalid, json_response
from roadeta.server.service import Service

Endpoint = Callable[[Service, Request], Awaitable[Response]]

log = logging.getLogger(__name__)


class App:
    def __init__(self, service: Service, guard: Guard) -> None:
        self._service, self._guard = service, guard
        self._max_bytes = int(1e6 * service.settings.server.max_body_mb)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, shared = Request(scope, receive, self._max_bytes), Headers(())
        try:
            shared = self._guard.admit(request)
            first = request.path.split("/")[1]
            if request.method == "OPTIONS":
                response = Response(b"", headers=PREFLIGHT)
            elif first == "ready":
                response = json_response({"ready": True})
            else:
                if request.path != "/" and not request.path.startswith("/map/static/"):
                    self._guard.authorise(request)
                module = import_module("roadeta.server.page" if first in ("", "map") else "roadeta.server.osrm")
                response = await module.handle(self._service, request)
        except HttpError as error:
            response = error.response()
        except InputError as error:
            response = invalid(str(error)).response()
        body, status, content_type, headers = response
        fields = [(b"content-type", content_type), (b"content-length", b"%d" % len(body)), *headers, *shared]
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})
