"""Who may call the server: the token, the `Host` that it is called by, and the pages that may use it."""

import hmac
import ipaddress
import os
import re
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.server.http import Headers, HttpError, Request

TOKEN_VARIABLE = "ROADETA_TOKEN"  # not a setting, since settings end up in configs, logs and lists of processes
SHORTEST_TOKEN = 16
PREFLIGHT: Headers = (
    (b"access-control-allow-methods", b"GET, POST, PUT, DELETE"),
    (b"access-control-allow-headers", b"authorization, content-type"),
    (b"access-control-max-age", b"600"),
)
_SHARED = (b"vary", b"origin"), (b"access-control-expose-headers", b"x-roadeta-version")
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+?)\.?)(?::\d*)?")
_TOKEN_IN_QUERY = re.compile(rb"(?:^|&)token=([^&]*)")


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip().encode()
        self._is_local = _is_loopback(settings.host)
        self._hosts = {name.lower() for name in (settings.host, *settings.server.hosts)}
        self._origins = {origin.lower().rstrip("/").encode() for origin in settings.server.origins}
        self._knows_host = lru_cache(64)(self._is_own_host)
        if 0 < len(self._token) < SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} is too easy to guess. Give it at least {SHORTEST_TOKEN} characters.")
        if not (self._is_local or self._token or settings.server.trusted_network):
            raise InputError(
                f"On {settings.host}, anyone who can reach this machine could ask, post live data and close roads. "
                f"Set {TOKEN_VARIABLE}, or say that the network is trusted with --set server.trusted_network=true."
            )

    def admit(self, request: Request) -> Headers:
        """Refuse a foreign `Host` or page. Returns the headers with which a listed page may read the response."""
        host, origin = b"localhost", None
        for name, value in request.scope["headers"]:
            if name == b"host":
                host = value.lower()
            elif name == b"origin":
                origin = value.lower()
        if not self._token and not self._knows_host(host):
            raise HttpError(403, "Forbidden", "The server is not known by that Host. List it in server.hosts.")
        if origin is None or origin.partition(b"://")[2] == host:
            return ()
        if origin not in self._origins and b"*" not in self._origins:
            raise HttpError(403, "Forbidden", "Pages of that origin may not call. List it in server.origins.")
        return (b"access-control-allow-origin", origin), *_SHARED

    def authorise(self, request: Request) -> None:
        """OSRM's clients can seldom add a header, so the token may also be a parameter, which is then taken out."""
        if not self._token:
            return
        scheme, _, given = (request.header(b"authorization") or b"").partition(b" ")
        given = given.strip() if scheme.lower() == b"bearer" else b""
        if found := _TOKEN_IN_QUERY.search(request.query):
            given = given or unquote_to_bytes(found[1])
            request.query = _TOKEN_IN_QUERY.sub(b"", request.query).lstrip(b"&")
        if not hmac.compare_digest(given, self._token):
            message = "Send the server's token, as `Authorization: Bearer TOKEN` or as the parameter `token`."
            raise HttpError(401, "Unauthorized", message, ((b"www-authenticate", b"Bearer"),))

    def _is_own_host(self, header: bytes) -> bool:
        """A stranger can point a public name at this machine, and so make their page same-origin with the server.

        They cannot do that with an address, or with a name that has no dot, such as a container's.
        """
        if not (found := _HOST.fullmatch(header.decode("latin-1"))):
            return False
        name = found["v6"] or found["name"]
        is_private = "." not in name or _address(name) is not None
        return name in self._hosts or _is_loopback(name) or (is_private and not self._is_local)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return host == "localhost" or ((address := _address(host)) is not None and address.is_loopback)
