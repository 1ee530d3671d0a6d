"""Downloads the roads of a place or a box through osmnx."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import osmnx
import polars as pl
import requests
import shapely
from osmnx._errors import InsufficientResponseError, ResponseStatusCodeError

from roadeta.core.errors import InputError, RoadetaError
from roadeta.core.settings.roads import RoadSettings
from roadeta.roads import earth, rules
from roadeta.roads.graphs import GraphTables, graph_in_memory, read_graph
from roadeta.roads.raw import RawMap
from roadeta.roads.vehicles import ACCESS, ALL_MODES, RESERVED, Access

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


def download(area: str | Box, settings: RoadSettings, cache: Path) -> RawMap:
    """`area` is a place's name, or west, south, east and north. The servers' answers are kept in `cache`."""
    try:
        with _osmnx_settings(settings, cache):
            polygon = _boundary(area) if isinstance(area, str) else _box(area)
            _check_size(polygon)
            graph = osmnx.graph_from_polygon(
                polygon, simplify=False, retain_all=True, truncate_by_edge=True, custom_filter=WAY_FILTERS
            )
    except (requests.RequestException, ResponseStatusCodeError) as error:
        raise RoadetaError(f"The download failed ({error}). Try again, or give a map file.") from error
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
    except (InsufficientResponseError, TypeError) as error:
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


def _refuse_partial_answer(response: requests.Response, **_: Any) -> None:
    """Overpass reports that it gave up half-way in a remark at the end, which osmnx only logs."""
    if b'"remark"' in response.content[-1000:] and "remark" in (answer := response.json()):
        raise RoadetaError(
            f"The download failed ({answer['remark']}). Try again, or give a smaller area or a map file."
        )


@contextmanager
def _osmnx_settings(settings: RoadSettings, cache: Path) -> Iterator[None]:
    """osmnx's settings are global, so the caller's own are put back afterwards."""
    ours = {
        "all_oneway": True,  # keep each way's own direction and `oneway` tag, for our rules to read
        "useful_tags_way": sorted(rules.WAY_KEYS | {"name"}),
        "useful_tags_node": sorted(rules.NODE_KEYS),
        "cache_folder": cache,
        "requests_kwargs": {**osmnx.settings.requests_kwargs, "hooks": {"response": _refuse_partial_answer}},
        "overpass_url": settings.overpass_url or osmnx.settings.overpass_url,
        "nominatim_url": settings.nominatim_url or osmnx.settings.nominatim_url,
    }
    theirs = {name: getattr(osmnx.settings, name) for name in ours}
    vars(osmnx.settings).update(ours)
    try:
        yield
    finally:
        vars(osmnx.settings).update(theirs)
