"""The page's own files, and those that it shares with the report."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from roadeta.server.http import Headers, Response

SHARED = ("road_map.js", "road_map.css", "map_controls.js")
TYPES = {".html": b"text/html", ".css": b"text/css", ".js": b"text/javascript"}
HEADERS: Headers = (
    # The page loads nothing from elsewhere, and no other may frame it and steer a click onto its buttons.
    (b"content-security-policy", b"default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
)


def static_file(name: str) -> Response | None:
    """The name is looked up in a list, and never becomes a path."""
    return _static_files().get(name)


@cache
def _static_files() -> dict[str, Response]:
    own, shared = files(__package__) / "static", files("roadeta.report") / "page"
    return {
        file.name: Response(file.read_bytes(), content_type=kind + b"; charset=utf-8", headers=HEADERS)
        for file in (*own.iterdir(), *(shared / name for name in SHARED))
        if (kind := TYPES.get(PurePath(file.name).suffix))
    }
