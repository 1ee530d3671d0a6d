"""Reads OSM files. libosmium rewrites the roads as OPL text and Polars parses that, so no Python runs per node."""

import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import osmium
import polars as pl

from roadeta.core.arrays import pointers
from roadeta.core.errors import InputError
from roadeta.roads.raw import Lines, RawMap, Restriction
from roadeta.roads.rules import NODE_KEYS, WAY_KEYS, Tags

# An OPL line is `n12 Tkey=value,... x1.5 y2.5`, `w12 T... Nn12x1.5y2.5,...` or `r12 T... Mw12@from,...`.
OPL = "opl,add_metadata=false,locations_on_ways=true"
OPL_FIELDS = ["id", "tags", "first", "second"]
ID = pl.col("id").str.slice(1).cast(pl.Int64)


def read_osm(path: Path, file_format: str) -> RawMap:
    """`file_format` is libosmium's name for it, such as `pbf` or `osm.gz`."""
    source = osmium.io.File(str(path.absolute()), file_format)
    with TemporaryDirectory() as folder:
        try:
            objects = _road_objects(source, Path(folder) / "roads.opl")
        except (RuntimeError, ValueError, IndexError, osmium.InvalidLocationError) as error:
            raise InputError(f"{path} is damaged, or is not an OSM file ({error}). Download it again.") from error
        nodes, ways, relations = (objects.filter(pl.col("id").str.starts_with(kind)) for kind in "nwr")
        ways = ways.filter(pl.col("tags").str.contains("[T,](highway=|route=ferry)"))
        members = ways["first"].str.slice(1).str.split(",")
        points = _points(members)
        if (points["node"] < 0).any():
            points = points.update(_new_nodes(source, Path(folder) / "nodes.opl"), on="node")

    way_numbers, way_tags = _distinct_tags(ways["tags"], WAY_KEYS)
    node_numbers, node_tags = _distinct_tags(nodes["tags"], NODE_KEYS)
    names = ways["tags"].str.extract("(?:^T|,)name=([^,]*)")
    spelled = names.drop_nulls().unique()
    names = names.replace(spelled, pl.Series(map(_unescape, spelled), dtype=pl.String))
    table = ways.select(way_id=ID, name=names, link_id=pl.lit(None, pl.String), tags=way_numbers)
    return RawMap(
        Lines(table, pointers(members.list.len().to_numpy()), points),
        way_tags,
        directed=False,
        merge=True,
        nodes=nodes.select(node=ID, tags=node_numbers),
        node_tags=node_tags,
        restrictions=_restrictions(relations),
    )


def _road_objects(source: osmium.io.File, text: Path) -> pl.DataFrame:
    """Nodes are read in a pass of their own, because Overpass may write them after the ways."""
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    roads = osmium.filter.KeyFilter("highway", "route").enable_for(osmium.osm.WAY)
    restrictions = osmium.filter.TagFilter(
        *(("type", "restriction" + mode) for mode in ("", ":motorcar", ":motor_vehicle", ":hgv", ":bus"))
    ).enable_for(osmium.osm.RELATION)
    with osmium.SimpleWriter(osmium.io.File(str(text), OPL)) as writer:
        with osmium.io.Reader(source, osmium.osm.NODE) as reader:
            osmium.apply(reader, locations, osmium.filter.KeyFilter("highway", "barrier"), writer)
        with osmium.io.Reader(source, osmium.osm.WAY | osmium.osm.RELATION) as reader:
            osmium.apply(reader, roads, restrictions, locations, writer)
    # Extracts that were joined repeat the objects that they share.
    return _read_opl(text).unique("id", keep="last", maintain_order=True)


def _new_nodes(source: osmium.io.File, text: Path) -> pl.DataFrame:
    """Nodes drawn in an editor have negative ids, which libosmium's location index does not hold."""
    with (
        osmium.SimpleWriter(osmium.io.File(str(text), OPL)) as writer,
        osmium.io.Reader(source, osmium.osm.NODE) as nodes,
    ):
        osmium.apply(nodes, writer)
    degrees = pl.col("first", "second").str.slice(1).cast(pl.Float64, strict=False)
    new = _read_opl(text).filter(ID < 0).unique("id").with_columns(degrees)
    return new.select(node=ID, lon="first", lat="second")


def _read_opl(text: Path) -> pl.DataFrame:
    fields = pl.scan_lines(text).select(pl.col("line").str.splitn(" ", 4).struct.rename_fields(OPL_FIELDS))
    return fields.unnest("line").collect()


def _points(members: pl.Series) -> pl.DataFrame:
    """A node that the extract lacks has a null position."""
    node, position = members.explode().str.slice(1).str.split_exact("x", 1).struct.unnest()
    lon, lat = position.str.split_exact("y", 1).struct.unnest().cast(pl.Float64, strict=False)
    return pl.DataFrame({"node": node.cast(pl.Int64, strict=False), "lat": lat, "lon": lon})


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
