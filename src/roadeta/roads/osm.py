"""Reads OSM files. libosmium rewrites the roads as OPL text and Polars parses that, so no Python runs per node."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import osmium
import polars as pl
from osmium.osm import NODE, RELATION, WAY

from roadeta.core.arrays import Array, pointers
from roadeta.core.errors import InputError
from roadeta.core.scratch import scratch_folder
from roadeta.roads.raw import Lines, RawMap, Restriction
from roadeta.roads.rules import ACCESS_KEYS, FERRIES, NODE_KEYS, NODE_MARKS, WAY_KEYS
from roadeta.roads.vehicles import Tags

# An OPL line is `n12 Tkey=value,... x1.5 y2.5`, `w12 T... Nn12x1.5y2.5,...` or `r12 T... Mw12@from,...`.
OPL = "opl,add_metadata=false,locations_on_ways=true"
OPL_FIELDS = ["id", "tags", "first", "second"]
ID = pl.col("id").str.slice(1).cast(pl.Int64)
RESTRICTION_TYPES = ("restriction", *(f"restriction:{mode}" for mode in ACCESS_KEYS))


def read_osm(path: Path, file_format: str) -> RawMap:
    """`file_format` is libosmium's name for it, such as `pbf` or `osm.gz`."""
    source = osmium.io.File(str(path.absolute()), file_format)
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    roads = osmium.filter.KeyFilter("highway", "route")
    roads.enable_for(WAY)
    restrictions = osmium.filter.TagFilter(*(("type", kind) for kind in RESTRICTION_TYPES))
    restrictions.enable_for(RELATION)
    try:
        # Nodes get a pass of their own, because Overpass may write them after the ways.
        nodes = _read(source, NODE, locations, osmium.filter.EmptyTagFilter(), osmium.filter.KeyFilter(*NODE_MARKS))
        others = _read(source, WAY | RELATION, roads, restrictions, locations)
        ways = _roads(others)
        ptr, points = _points(ways)
        if (points["node"] < 0).any():
            # Nodes drawn in an editor have negative ids, which libosmium's location index does not hold.
            points = points.update(_positions(_read(source, NODE)), on="node")
        if points["lat"].null_count() > len(points) / 2:
            # Overpass's `out geom` leaves the nodes out, and writes their positions in the ways.
            points = points.update(_points(_roads(_read(source, WAY, roads)))[1])
    except (RuntimeError, ValueError, IndexError, osmium.InvalidLocationError) as error:
        raise InputError(f"{path} is damaged, or is not an OSM file ({error}). Download it again.") from error

    way_numbers, way_tags = _distinct_tags(ways["tags"], WAY_KEYS)
    node_numbers, node_tags = _distinct_tags(nodes["tags"], NODE_KEYS)
    names = ways["tags"].str.extract("(?:^T|,)name=([^,]*)")
    spelled = names.drop_nulls().unique()
    names = names.replace(spelled, pl.Series(map(_unescape, spelled), dtype=pl.String))
    table = ways.select(way_id=ID, name=names, link_id=pl.lit(None, pl.String), tags=way_numbers)
    return RawMap(
        Lines(table, ptr, points),
        way_tags,
        directed=False,
        merge=True,
        nodes=nodes.select(node=ID, tags=node_numbers),
        node_tags=node_tags,
        restrictions=_restrictions(others.filter(pl.col("id").str.starts_with("r"))),
    )


def _read(source: osmium.io.File, kinds: osmium.osm.osm_entity_bits, *handlers: Any) -> pl.DataFrame:
    """The `OPL_FIELDS` of the objects that pass the handlers."""
    with scratch_folder() as folder:
        text = Path(folder) / "objects.opl"
        with osmium.SimpleWriter(osmium.io.File(str(text), OPL)) as writer, osmium.io.Reader(source, kinds) as reader:
            osmium.apply(reader, *handlers, writer)
        fields = pl.scan_lines(text).select(pl.col("line").str.splitn(" ", 4).struct.rename_fields(OPL_FIELDS))
        # Extracts that were joined repeat the objects that they share.
        return fields.unnest("line").unique("id", keep="last", maintain_order=True).collect()


def _roads(objects: pl.DataFrame) -> pl.DataFrame:
    return objects.filter(
        pl.col("id").str.starts_with("w"), pl.col("tags").str.contains(f"(^T|,)(highway=|route=({'|'.join(FERRIES)}))")
    )


def _positions(nodes: pl.DataFrame) -> pl.DataFrame:
    degrees = pl.col("first", "second").str.slice(1).cast(pl.Float64, strict=False)
    return nodes.with_columns(degrees).select(node=ID, lon="first", lat="second")


def _points(ways: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
    """The `ptr` and `points` of ways. A node that the extract lacks has a null position."""
    members = ways["first"].str.slice(1).str.split(",")
    node, position = members.explode().str.slice(1).str.split_exact("x", 1).struct.unnest()
    lon, lat = position.str.split_exact("y", 1).struct.unnest().cast(pl.Float64, strict=False)
    points = pl.DataFrame({"node": node.cast(pl.Int64, strict=False), "lat": lat, "lon": lon})
    return pointers(members.list.len().to_numpy()), points


def _distinct_tags(tags: pl.Series, keys: Iterable[str]) -> tuple[pl.Series, list[Tags]]:
    """Number each object by its tags with these keys, and give the tags that each number stands for."""
    wanted = tags.str.extract_all(f"(?:^T|,)(?:{'|'.join(sorted(keys))})=[^,]*").list.join("").str.slice(1)
    return wanted.rank("dense") - 1, [_parse_tags(text) for text in wanted.unique().sort()]


def _parse_tags(text: str) -> Tags:
    pairs = (pair.split("=") for pair in text.split(",") if pair)
    return {key: _unescape(value) for key, value in pairs}


def _unescape(text: str) -> str:
    return re.sub("%([0-9a-f]+)%", lambda code: chr(int(code[1], 16)), text)


def _restrictions(relations: pl.DataFrame) -> list[Restriction]:
    roles = (("w", "from"), ("n", "via"), ("w", "via"), ("w", "to"))
    return [
        Restriction(
            _parse_tags(tags[1:]),
            *([int(ref) for ref in re.findall(rf"[M,]{kind}(-?\d+)@{role}(?=,|$)", members)] for kind, role in roles),
        )
        for tags, members in relations.select("tags", "first").iter_rows()
    ]
