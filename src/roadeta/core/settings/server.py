"""Settings for `roadeta serve`."""

from typing import Annotated

from pydantic import Field

from roadeta.core.settings.section import OneOrMany, Section


class ServerSettings(Section):
    """Under `server`."""

    trusted_network: bool = False
    """Listen beyond loopback without `ROADETA_TOKEN`. Whoever can reach the port may then ask, post and close roads."""
    hosts: Annotated[list[str], OneOrMany] = []
    """Further names under which a server without a token may be called, such as that of a proxy in front of it."""
    origins: Annotated[list[str], OneOrMany] = []
    """The web pages that may call the server from a browser, such as `https://dispatch.example.com`."""
    max_body_mb: float = Field(16, gt=0)
    """A larger request gets 413."""
    max_rows: int = Field(10_000, ge=1)
    """The most queries or stops in one request."""
    max_live_rows: int = Field(200_000, ge=1)
    """The most rows in one request to `/live`."""
    max_pairs: int = Field(1_000_000, ge=1)
    """The most rows in an answer of `/matrix`."""
    max_coordinates: int = Field(2_000, ge=2)
    """The most coordinates in one request of OSRM's, and the most places on either side of a matrix."""
    max_queue: int = Field(1_024, ge=1)
    """While so many requests are being answered, any further one gets 503."""
    poll_s: float = Field(2, gt=0)
    """How often to look for new files in `live` and for a changed `closures` file."""
    champion_poll_s: float = Field(10, gt=0)
    """How often to ask the registry for the champion."""
    drain_s: int = Field(25, ge=0)
    """After SIGTERM, how long the requests that have begun may take."""
