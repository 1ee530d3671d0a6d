"""The ASGI application: from a request to its endpoint, and from what goes wrong to a status."""

import asyncio
import logging
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import lru_cache
from urllib.parse import quote

from roadeta.core.errors import InputError, explain
from roadeta.core.settings import Settings
from roadeta.server import osrm, page
from roadeta.server.endpoints import closures, eta, live, matrix, status
from roadeta.server.guard import PREFLIGHT, Guard
from roadeta.server.http import (
    Allowance,
    Headers,
    HttpError,
    Receive,
    Request,
    Response,
    Scope,
    Send,
    busy,
    invalid,
    plainly,
)
from roadeta.server.service import Service

Endpoint = Callable[[Service, Request], Awaitable[Response]]

OWN: dict[str, dict[str, Endpoint]] = {  # by the first word of the path, and the method
    "eta": {"POST": eta.eta},
    "matrix": {"POST": matrix.matrix},
    "live": {"POST": live.live},
    "closures": {"GET": closures.get, "PUT": closures.put, "DELETE": closures.delete},
    "ready": {"GET": status.ready, "HEAD": status.ready},
    "metrics": {"GET": status.metrics},
    "openapi.json": {"GET": status.openapi},
}
# These see to the rest of the path, and to the method.
MOUNTED: dict[str, Endpoint] = {"": page.handle, "map": page.handle}
MOUNTED |= dict.fromkeys(("route", "table", "nearest", "match"), osrm.handle)
NEVER_BUSY = ("ready", "metrics")  # or a load balancer would take a busy server for a dead one

log = logging.getLogger(__name__)


class App:
    """Until it is given a `service`, it answers 503."""

    def __init__(self, settings: Settings, guard: Guard) -> None:
        self.service: Service | None = None
        self._guard, self._max_queue, self._queue = guard, settings.server.max_queue, 0
        self._allowance = Allowance(int(1e6 * settings.server.max_body_mb))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, request, service = time.perf_counter(), Request(scope, receive, self._allowance), self.service
        word = request.path[1:].partition("/")[0]
        shared: Headers = ()
        self._queue += 1
        try:
            shared = self._guard.admit(request)
            if service is None:
                raise HttpError(503, "Starting", "The model is being loaded.", ((b"retry-after", b"1"),))
            shared += _version_header(service.pin().version)
            response = await self._endpoint(word, request)(service, request)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Polars' panics are no `Exception`
            response = _refusal(error).response()
        finally:
            self._queue -= 1
            self._allowance.held -= request.size
        body, code, content_type, headers = response
        if service:
            endpoint = f"/{word}" if word in OWN or word in MOUNTED else "other"
            service.metrics.latency(endpoint, code).observe(time.perf_counter() - began)
        fields = [(b"content-type", content_type), (b"content-length", b"%d" % len(body)), *headers, *shared]
        await send({"type": "http.response.start", "status": code, "headers": fields})
        await send({"type": "http.response.body", "body": body})

    def _endpoint(self, word: str, request: Request) -> Endpoint:
        if request.method == "OPTIONS":
            return _preflight
        if request.path not in ("/", "/ready") and not request.path.startswith(page.STATIC):
            self._guard.authorise(request)
        if self._queue > self._max_queue and word not in NEVER_BUSY:
            raise busy(f"{self._max_queue:,} requests are being answered already.")
        if word in MOUNTED:
            return MOUNTED[word]
        if word not in OWN and "/v" in request.path:
            return osrm.handle  # which names the services that there are
        if word not in OWN or (word != "closures" and request.path != f"/{word}"):
            raise HttpError(404, "NotFound", "There is no such endpoint. /openapi.json lists them.")
        if request.method not in OWN[word]:
            allowed = ", ".join(OWN[word])
            raise HttpError(405, "MethodNotAllowed", f"/{word} takes {allowed}.", ((b"allow", allowed.encode()),))
        return OWN[word][request.method]


async def _preflight(service: Service, request: Request) -> Response:
    return Response(b"", headers=PREFLIGHT)


@lru_cache(4)
def _version_header(version: str) -> Headers:
    return ((b"x-roadeta-version", quote(version).encode()),)


def _refusal(error: BaseException) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, InputError):
        return invalid(plainly(error))
    if cause := explain(error):
        log.error("A request failed. %s", cause)
        return HttpError(503, "Unavailable", "The server cannot write to its disk, or read it. Its log says more.")
    # The error's own text may quote the request.
    log.error("A request failed with %s:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return HttpError(500, "InternalError", "The server failed. Its log says where.")
