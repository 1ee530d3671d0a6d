"""Requests, responses and refusals, as little above ASGI as will do: a framework costs more than scoring a route."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pydantic_core import from_json, to_json

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
Headers = tuple[tuple[bytes, bytes], ...]

JSON = b"application/json"
UPLOAD_S = 60
FULL_BODIES = 16  # so many of the largest size may be in memory at once
_TERMS = {"The frame": "The request", "--attribute ": "?attribute=", "--as-of": "?as_of", "--lead": "?lead"}


class Response(NamedTuple):
    body: bytes
    status: int = 200
    content_type: bytes = JSON
    headers: Headers = ()


class HttpError(Exception):
    """A refusal. The message names the cause and the fix, and `code` is for programs."""

    def __init__(self, status: int, code: str, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers

    def response(self) -> Response:
        """In the shape of OSRM's errors, so that one client reads both protocols."""
        return json_response({"code": self.code, "message": str(self)}, self.status)._replace(headers=self.headers)


@dataclass
class Allowance:
    """The bytes that one body may have, and that those of all the requests being answered have together."""

    each: int
    held: int = 0


class Request:
    __slots__ = ("_allowance", "_receive", "method", "path", "query", "scope", "size")

    def __init__(self, scope: Scope, receive: Receive, allowance: Allowance) -> None:
        self.scope, self._receive, self._allowance = scope, receive, allowance
        self.size = 0  # of the body so far, which the allowance holds until the request has been answered
        self.method: str = scope["method"]
        self.path: str = scope["path"]  # with its escapes undone
        self.query: bytes = scope["query_string"]  # as it was sent, but for any token

    def header(self, name: bytes) -> bytes | None:
        """`name` is in lower case."""
        return next((value for key, value in self.scope["headers"] if key == name), None)

    def parameters(self) -> list[tuple[str, str]]:
        return parse_qsl(self.query.decode(errors="replace"), keep_blank_values=True) if self.query else []

    async def body(self) -> bytes:
        """Refused as soon as it is known to be too large."""
        allowance, chunks, more = self._allowance, [], True
        declared = int(self.header(b"content-length") or 0)
        try:
            async with asyncio.timeout(UPLOAD_S):
                while more and max(self.size, declared) <= allowance.each:
                    if (message := await self._receive())["type"] == "http.disconnect":
                        raise HttpError(400, "Incomplete", "The connection closed before the body had come.")
                    chunks.append(chunk := message["body"])
                    self.size, more = self.size + len(chunk), message["more_body"]
                    allowance.held += len(chunk)
                    if more and allowance.held > FULL_BODIES * allowance.each:
                        raise busy("Too many large requests are being answered.")
        except TimeoutError:
            raise HttpError(408, "Timeout", f"The body took over {UPLOAD_S} s to come.") from None
        if max(self.size, declared) > allowance.each:
            raise too_big(f"The body is over {allowance.each:,} bytes", "max_body_mb")
        return b"".join(chunks)


def json_response(value: Any, status: int = 200) -> Response:
    """NaN becomes null."""
    return Response(to_json(value, inf_nan_mode="null"), status)


def parse_json(body: bytes) -> Any:
    try:
        return from_json(body)
    except ValueError as error:
        raise invalid(f"The body is not JSON: {error}.") from None


def plainly(message: object) -> str:
    """One that was written for frames and flags, in the terms of a request."""
    text = str(message).partition(" Name yours with --set")[0]
    for theirs, ours in _TERMS.items():
        text = text.replace(theirs, ours)
    return text


def invalid(message: str) -> HttpError:
    return HttpError(400, "InvalidInput", message)


def too_big(what: str, setting: str) -> HttpError:
    return HttpError(413, "TooBig", f"{what}, the limit. Send less at a time, or raise server.{setting}.")


def busy(message: str) -> HttpError:
    return HttpError(503, "Busy", f"{message} Try again shortly.", ((b"retry-after", b"1"),))
