"""Every kind of map in, one Network out. Networks built from files are cached by content."""

import bz2
import gzip
import hashlib
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from roadeta.core.checksums import is_intact, seal
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings, home
from roadeta.core.settings.roads import RoadSettings
from roadeta.roads.build import build_network
from roadeta.roads.export import FORMAT_COLUMN, read_segments
from roadeta.roads.graphs import graph_in_frames, graph_in_memory, read_graph, read_graphml
from roadeta.roads.links import read_links
from roadeta.roads.network import Network
from roadeta.roads.osm import read_osm
from roadeta.tables import files
from roadeta.tables.read import read_table
from roadeta.tables.write import atomic_path

LARGEST_FILE_BYTES = 8 * 10**9
# A file is known by how it begins, because downloads are often called `map` or `export.xml`.
COMPRESSIONS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (b"BZh", bz2.open),
}
SIGNATURES = {
    "pbf": rb"^.{6}OSMHeader",
    "gpkg": rb"^SQLite format 3",
    "parquet": rb"^PAR1",
    "osm": rb"<osm[\s>]",
    "graphml": rb"<graphml[\s>]",
}


def load_network(settings: Settings) -> Network:
    """The network of `settings.map`, `place` or `bbox`."""
    source, area = settings.map, settings.place or settings.bbox
    if sum(given is not None for given in (source, settings.place, settings.bbox)) != 1:
        raise InputError("Give exactly one of a map (--map), a place (--place) and a bounding box (--bbox W,S,E,N).")
    if area:
        return _download(area, settings.roads)
    if not files.is_name(source):
        return _from_memory(source, settings)
    names = files.list_files(source)
    if len(names) == 1:
        return _from_file(files.fetch(names[0]), settings)
    if any(files.ending(name) in (".pbf", ".osm", ".graphml") for name in names):
        raise InputError(f"{source} stands for {len(names)} maps. Give one; `osmium merge` joins OSM extracts.")
    return network_from_links(source, settings)


def network_from_links(links: Any, settings: Settings | None = None) -> Network:
    """The network of a links table, given as a frame or as files."""
    settings = settings or Settings.model_validate({})
    table = read_table(links, "links", settings)
    raw = read_links(table.frame)
    raw.dropped.update(table.dropped)
    return build_network(raw, settings.roads)


def _from_memory(source: Any, settings: Settings) -> Network:
    if isinstance(source, Network):
        return source
    if hasattr(source, "is_multigraph"):
        return build_network(read_graph(graph_in_memory(source)), settings.roads)
    if isinstance(source, tuple) and [_is_layer(part) for part in source] == [True, True]:
        return build_network(read_graph(graph_in_frames(*source)), settings.roads)
    if _is_layer(source) and FORMAT_COLUMN in source.columns:
        return read_segments(source)
    return network_from_links(source, settings)


def _is_layer(source: Any) -> bool:
    """Whether it is a GeoDataFrame, without importing GeoPandas."""
    return hasattr(source, "active_geometry_name")


def _download(area: str | tuple[float, float, float, float], roads: RoadSettings) -> Network:
    from roadeta.roads.download import download

    return _cached(repr(area), roads, lambda: build_network(download(area, roads, home() / "cache" / "osmnx"), roads))


def _from_file(path: Path, settings: Settings) -> Network:
    kind, compression = _recognise(path)
    if (size := path.stat().st_size) > LARGEST_FILE_BYTES:
        raise InputError(
            f"{path} is {size / 1e9:.0f} GB, and the limit for a map is {LARGEST_FILE_BYTES / 1e9:.0f}. "
            "Cut out the fleet's area with `osmium extract`."
        )
    roads = settings.roads
    if kind in ("pbf", "osm"):
        return _cached(path, roads, lambda: build_network(read_osm(path, kind + compression), roads))
    if kind == "graphml":
        return _cached(
            path, roads, lambda: build_network(read_graph(read_graphml(path, _open(path, compression))), roads)
        )
    if kind in ("gpkg", "parquet") and not compression and (read := _saved_network(path, kind, roads)):
        return _cached(path, roads, read)
    return network_from_links(path, settings)


def _open(path: Path, compression: str) -> Any:
    return COMPRESSIONS[compression][1](path) if compression else path.open("rb")


def _recognise(path: Path) -> tuple[str | None, str]:
    """The file's kind, or None for a table that has no signature; and its compression, or ""."""
    try:
        with path.open("rb") as file:
            magic = file.read(3)
        compression = next((ending for ending, (mark, _) in COMPRESSIONS.items() if magic.startswith(mark)), "")
        with _open(path, compression) as file:
            start = file.read(4096)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read the map {path}: {error}.") from error
    kind = next((kind for kind, signature in SIGNATURES.items() if re.search(signature, start, re.DOTALL)), None)
    if kind is None and files.ending(path) in (".pbf", ".osm", ".graphml", ".xml"):
        found = f"it begins with {start[:40]!r}" if start else "it is empty"
        raise InputError(f"{path} is not an OSM or GraphML file: {found}. Download it again, or unpack it.")
    return kind, compression


def _saved_network(path: Path, kind: str, roads: RoadSettings) -> Callable[[], Network] | None:
    """How to read a file that we or osmnx wrote; None for a links table, whose reader also explains a damaged file."""
    if kind == "parquet":
        with suppress(pl.exceptions.PolarsError):
            if FORMAT_COLUMN in pl.scan_parquet(path, glob=False).collect_schema():
                import geopandas

                return lambda: read_segments(geopandas.read_parquet(path))
        return None

    import pyogrio

    with suppress(pyogrio.errors.DataSourceError):
        fields = {layer: pyogrio.read_info(path, layer)["fields"] for layer, _ in pyogrio.list_layers(path)}
        if ours := [layer for layer in fields if FORMAT_COLUMN in fields[layer]]:
            return lambda: read_segments(pyogrio.read_dataframe(path, ours[0]))
        if "nodes" in fields and "u" in fields.get("edges", ()):
            frames = (pyogrio.read_dataframe(path, layer) for layer in ("nodes", "edges"))
            return lambda: build_network(read_graph(graph_in_frames(*frames)), roads)
    return None


def _cached(source: Path | str, roads: RoadSettings, build: Callable[[], Network]) -> Network:
    """The key takes in this package's own code, so that an upgrade never serves a network built by older rules."""
    digest = hashlib.sha256(roads.model_dump_json().encode())
    for part in (source, *sorted(Path(__file__).parent.glob("*.py"))):
        if isinstance(part, Path):
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        else:
            digest.update(part.encode())
    folder = home() / "cache" / "networks" / digest.hexdigest()[:32]
    if is_intact(folder):
        with suppress(InputError):  # another process is replacing it
            return Network.load(folder)
    network = build()
    # Another process may be saving the same network, and a cache that cannot be written costs only time.
    with suppress(OSError, pl.exceptions.PolarsError), atomic_path(folder, replace_folder=True) as draft:
        network.save(draft)
        seal(draft)
    return network
