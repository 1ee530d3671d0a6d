"""Downloads the roads of a place or a box through osmnx."""

import hashlib
import html
import logging
import re
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import osmnx
import polars as pl
import requests
import shapely

from roadeta.core.checksums import is_intact, seal
from roadeta.core.errors import InputError, RoadetaError
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings.roads import RoadSettings
from roadeta.roads import earth, rules
from roadeta.roads.graphs import GraphTables, graph_in_memory, read_graph
from roadeta.roads.raw import RawMap
from roadeta.roads.vehicles import ACCESS, ALL_MODES, RESERVED, Access
from roadeta.tables.write import atomic_path

Box = tuple[float, float, float, float]
LARGEST_KM2 = 25_000  # the public servers are shared; more than this is a job for an extract
LETS_IN = [value for value, access in ACCESS.items() if access != Access.BANNED or value in RESERVED]
# Wider than osmnx's own "drive", which leaves out private and service roads: our rules choose among these.
WAY_FILTERS = [
    f'["highway"~"^({"|".join(sorted(rules.ROADS))})$"]',
    f'["highway"][~"^({"|".join(ALL_MODES)})(:forward|:backward)?(:conditional)?$"~"{"|".join(LETS_IN)}"]',
    f'["highway"]["access"~"{"|".join(RESERVED)}"]',
    f'["route"~"^({"|".join(rules.FERRIES)})$"]',
]
USER_AGENT = "roadeta (travel times for fleets; through OSMnx)"  # both services ask each application to name itself
WAITS_S = (15, 30, 60)  # before each new try at a busy server

log = logging.getLogger(__name__)


class DownloadError(RoadetaError):
    """A server failed, through no fault of the input."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The download failed ({cause}). Try again later, name another server in roads.overpass_url or "
            "roads.nominatim_url, or give a smaller area or a map file."
        )


def download(area: str | Box, settings: RoadSettings, cache: Path) -> RawMap:
    """`area` is a place's name, or west, south, east and north. The servers' answers are kept in `cache`."""
    try:
        with _kept_answers(cache, area) as answers, _osmnx_settings(settings, answers):
            polygon = _boundary(area) if isinstance(area, str) else _box(area)
            _check_size(polygon)
            graph = osmnx.graph_from_polygon(
                polygon, simplify=False, retain_all=True, truncate_by_edge=True, custom_filter=WAY_FILTERS
            )
    except requests.RequestException as error:
        raise DownloadError(error) from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"OpenStreetMap gave no roads in {area!r} ({error}). A bbox is W,S,E,N.") from error
    return replace(read_graph(_as_drawn(graph_in_memory(graph))), directed=False)


def _as_drawn(graph: GraphTables) -> GraphTables:
    """osmnx turns a way tagged `oneway=-1` round, but keeps the tag. Turn it back."""
    if "oneway" not in graph.edges.columns:
        return graph
    turned = pl.when(pl.col("oneway").is_in(["-1", "reverse"]))
    return graph._replace(
        edges=graph.edges.with_columns(u=turned.then("v").otherwise("u"), v=turned.then("u").otherwise("v"))
    )


def _boundary(place: str) -> Any:
    try:
        return osmnx.geocode_to_gdf(place).union_all()
    except (ValueError, TypeError) as error:
        raise InputError(f"No place {place!r} with a boundary was found. Add its country, or give a bbox.") from error


def _box(box: Box) -> Any:
    west, south, east, north = box
    if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise InputError(f"bbox {box} is not W,S,E,N in degrees, with west < east and south < north.")
    return shapely.box(*box)


def _check_size(polygon: Any) -> None:
    km2 = polygon.area * np.radians(earth.EARTH_RADIUS_M / 1000) ** 2 * np.cos(np.radians(polygon.centroid.y))
    if km2 > LARGEST_KM2:
        raise InputError(
            f"That area is {km2:,.0f} km², and the limit for a download is {LARGEST_KM2:,}. Give an .osm.pbf extract."
        )


def _whole_answer(response: requests.Response, **sending: Any) -> requests.Response:
    """A hook on every request. osmnx would ask a busy server for ever, and take a page of errors for an empty area."""
    for wait_s in WAITS_S:
        if not _is_busy(response):
            break
        log.warning("The map server is busy. Trying again in %g seconds.", wait_s)
        time.sleep(wait_s)
        response = response.connection.send(response.request, **sending)
    if response.is_redirect:
        return response
    if _is_busy(response):
        raise DownloadError(f"the server was too busy, {len(WAITS_S) + 1} times")
    try:
        answer = response.json() if response.ok else None
    except requests.JSONDecodeError:
        answer = None
    if not isinstance(answer, dict | list):
        words = html.unescape(re.sub(r"<[^<>]*>", " ", response.text[:5000])).split()
        raise DownloadError(f"HTTP {response.status_code}: {' '.join(words)[-300:]}")
    if isinstance(answer, dict) and "remark" in answer:  # how Overpass says that it gave up half-way
        raise DownloadError(answer["remark"])
    return response


def _is_busy(response: requests.Response) -> bool:
    """Overpass may say so in a page of HTML, under status 200."""
    start = response.content[:5000].lstrip()
    says_so = start.startswith(b"<") and re.search(rb"too busy|rate_limited", start)
    return response.status_code in (429, 503, 504) or bool(says_so)


@contextmanager
def _kept_answers(cache: Path, area: str | Box) -> Iterator[Path]:
    """A working copy of an area's answers, for osmnx, which neither checks its cache nor can do without writing it."""
    kept = cache / hashlib.sha256(repr(area).encode()).hexdigest()[:32]
    with scratch_folder() as answers:
        if is_intact(kept):
            shutil.copytree(kept, answers, copy_function=shutil.copyfile, dirs_exist_ok=True)
            answers.chmod(0o700)
        try:
            yield answers
        except (DownloadError, requests.RequestException):
            _keep(answers, kept)  # a large area takes many requests, and the next try goes on from here
            raise
        _keep(answers, kept)


def _keep(answers: Path, kept: Path) -> None:
    with suppress(OSError), atomic_path(kept, replace_folder=True) as draft:
        seal(shutil.copytree(answers, draft))


@contextmanager
def _osmnx_settings(settings: RoadSettings, cache: Path) -> Iterator[None]:
    """osmnx's settings are global, so the caller's own are put back afterwards."""
    ours = {
        "all_oneway": True,  # keep each way's own direction and `oneway` tag, for our rules to read
        "useful_tags_way": sorted(rules.WAY_KEYS | {"name"}),
        "useful_tags_node": sorted(rules.NODE_KEYS),
        "cache_folder": cache,
        "requests_kwargs": {**osmnx.settings.requests_kwargs, "hooks": {"response": _whole_answer}},
        "overpass_rate_limit": False,  # osmnx cannot read the status page of a server that has no limit
        "doh_url_template": None,  # or it asks Google for a name that the machine cannot resolve
        "http_user_agent": USER_AGENT,
        "http_referer": USER_AGENT,
        "overpass_url": settings.overpass_url or osmnx.settings.overpass_url,
        "nominatim_url": settings.nominatim_url or osmnx.settings.nominatim_url,
    }
    theirs = {name: getattr(osmnx.settings, name) for name in ours}
    look_up = socket.getaddrinfo  # osmnx replaces it for the whole process
    vars(osmnx.settings).update(ours)
    try:
        yield
    finally:
        vars(osmnx.settings).update(theirs)
        socket.getaddrinfo = look_up
