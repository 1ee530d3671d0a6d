"""Reads osmnx's graphs: in memory, as GraphML, or as the `nodes` and `edges` layers of a GeoPackage."""

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pyarrow as pa

from roadeta.core.arrays import Array, pointers
from roadeta.core.errors import InputError
from roadeta.roads import rules
from roadeta.roads.links import read_links
from roadeta.roads.raw import RawMap, distinct_tags
from roadeta.roads.vehicles import ACCESS, RESERVED, Access
from roadeta.tables import shapes

EDGE_KEYS = rules.WAY_KEYS | {"osmid", "name", "length", "from", "to", "geometry"}
NODE_KEYS = rules.NODE_KEYS | {"x", "y"}
XML_ATTRIBUTES = {
    "node": {"id": "node"},
    "edge": {"source": "u", "target": "v"},
    "graph": {"edgedefault": "edgedefault"},
}
Attributes = Mapping[str, Any]


class GraphTables(NamedTuple):
    """Every column is text, as in GraphML: an edge that osmnx made of several ways has lists such as `['a', 'b']`."""

    nodes: pl.DataFrame  # node, x, y and tags
    edges: pl.DataFrame  # u, v, osmid, length, geometry and tags; from and to, if the graph is undirected
    facts: Attributes  # crs, simplified
    directed: bool


def graph_in_memory(graph: Any) -> GraphTables:
    """From a networkx graph."""
    return GraphTables(
        _text_table(({**data, "node": node} for node, data in graph.nodes(data=True)), ["node"], NODE_KEYS),
        _text_table(({**data, "u": u, "v": v} for u, v, data in graph.edges(data=True)), ["u", "v"], EDGE_KEYS),
        graph.graph,
        graph.is_directed(),
    )


def read_graphml(path: Path, file: IO[bytes]) -> GraphTables:
    names: dict[str | None, str | None] = {}
    found: dict[str, list[Any]] = {kind: [] for kind in XML_ATTRIBUTES}
    try:
        with file:
            for _, element in ElementTree.iterparse(file):
                kind = element.tag.rpartition("}")[2]
                if kind == "key":
                    names[element.get("id")] = element.get("attr.name")
                elif kind in found:
                    row = {names.get(data.get("key")): data.text for data in element}
                    row.update((name, element.get(xml_name)) for xml_name, name in XML_ATTRIBUTES[kind].items())
                    found[kind].append(row)
                    element.clear()
    except (ElementTree.ParseError, EOFError, OSError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Save it again with osmnx.save_graphml.") from error
    nodes, edges = _text_table(found["node"], ["node"], NODE_KEYS), _text_table(found["edge"], ["u", "v"], EDGE_KEYS)
    facts = found["graph"][-1] if found["graph"] else {}
    return GraphTables(nodes, edges, facts, directed=facts.get("edgedefault") != "undirected")


def graph_in_frames(nodes: Any, edges: Any) -> GraphTables:
    """From the two GeoDataFrames of `osmnx.graph_to_gdfs`, or of a GeoPackage."""
    nodes = nodes.assign(x=nodes.geometry.x, y=nodes.geometry.y).reset_index().rename(columns={"osmid": "node"})
    return GraphTables(
        _text_table(nodes.to_dict("records"), ["node"], NODE_KEYS),
        _text_table(edges.reset_index().to_dict("records"), ["u", "v"], EDGE_KEYS),
        {"crs": edges.crs},
        directed="from" not in edges.columns,
    )


def _text_table(rows: Iterable[Attributes], ids: list[str], keys: frozenset[str]) -> pl.DataFrame:
    rows = list(rows)
    present = sorted(keys.intersection(set().union(*rows)))
    columns = {key: [None if (cell := row.get(key)) is None else str(cell) for row in rows] for key in ids + present}
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return table.with_columns(pl.all().replace(["nan", ""], None))


def read_graph(graph: GraphTables) -> RawMap:
    """Each edge of a simplified graph is one segment. In any graph, every node keeps its id."""
    if not {"x", "y"} <= set(graph.nodes.columns):
        raise InputError("The graph's nodes have no x and y. Give a graph that osmnx made.")
    node, x, y = _ids(graph.nodes["node"]), *graph.nodes.select("x", "y").cast(pl.Float64, strict=False)
    lon, lat = _to_degrees(np.column_stack([x, y]), graph.facts).T
    positions = pl.DataFrame({"node": node, "lat": lat, "lon": lon}).unique("node")
    edges = _edges(graph)
    for end in ("from", "to"):
        named = positions.select(pl.all().name.prefix(f"{end}_"))
        edges = edges.join(named, f"{end}_node", "left", maintain_order="left")
    raw = read_links(edges)
    numbers, tags = distinct_tags(graph.nodes, rules.NODE_KEYS)
    is_simplified = str(graph.facts.get("simplified")) == "True" or raw.ways.points["node"].has_nulls()
    nodes = pl.DataFrame({"node": node, "tags": numbers}).unique("node", maintain_order=True)
    return replace(raw, merge=not is_simplified, nodes=nodes, node_tags=tags)


def _edges(graph: GraphTables) -> pl.DataFrame:
    """The columns that `read_links` takes, but for the ends' positions, with a row for each direction."""
    absent = {"osmid", "name", "length", "oneway", "reversed", "geometry"}.difference(graph.edges.columns)
    edges = graph.edges.with_columns(**dict.fromkeys(absent, pl.lit(None, pl.String)))
    # An undirected graph may swap u and v, so osmnx notes the direction in which each edge was drawn.
    start, end = ("from", "to") if not graph.directed and "from" in edges.columns else ("u", "v")
    ways = pl.col("osmid").str.strip_suffix(".0").str.extract_all(r"-?\d+")
    edges = edges.select(
        *(_single_value(edges[key]) for key in edges.columns if key in rules.WAY_KEYS),
        from_node=_ids(edges[start]),
        to_node=_ids(edges[end]),
        way_id=ways.cast(pl.List(pl.Int64), strict=False).list.min(),
        name=pl.coalesce(pl.col("name").str.extract(r"""^\[['"](.*?)['"][,\]]"""), "name"),
        length_m=pl.col("length").cast(pl.Float64, strict=False),
        geometry=_shapes(edges["geometry"], graph.facts),
    )
    if graph.directed:
        return edges
    back = edges.filter(~pl.col("oneway").str.to_lowercase().is_in(["true", "1", "yes"]).fill_null(False))
    back = back.with_columns(pl.col("geometry").list.reverse(), from_node="to_node", to_node="from_node")
    back = back.with_columns(reversed=pl.col("reversed").str.to_lowercase().ne_missing("true").cast(pl.String))
    return pl.concat([edges, back])


def _single_value(column: pl.Series) -> pl.Series:
    """Write osmnx's lists as OSM does. Access along a chain of ways is that of the strictest."""
    spelled = {}
    for text in column.filter(column.str.starts_with("[")).unique():
        values = sorted(value.strip("'\" ").replace("\\", "") for value in re.split(r", (?![^()]*\))", text[1:-1]))
        if column.name in rules.ACCESS_KEYS:
            values = [max(values, key=lambda value: (ACCESS.get(value, Access.OPEN), value not in RESERVED))]
        spelled[text] = ";".join(values)
    return column.replace(spelled)


def _ids(column: pl.Series) -> pl.Series:
    ids = column.str.strip_suffix(".0").cast(pl.Int64, strict=False)
    if ids.has_nulls():
        raise InputError(
            f"The graph has a node {column.filter(ids.is_null())[0]!r}, and node ids must be whole numbers. "
            "Renumber them with networkx.convert_node_labels_to_integers."
        )
    return ids


def _shapes(wkt: pl.Series, facts: Attributes) -> pl.Series:
    lines = shapes.line(wkt)
    coordinates = _to_degrees(lines.explode().drop_nulls().to_numpy().reshape(-1, 2), facts)
    pairs = pa.FixedSizeListArray.from_arrays(coordinates.ravel(), 2)
    return pl.Series(pa.LargeListArray.from_arrays(pointers(lines.list.len().fill_null(0).to_numpy()), pairs))


def _to_degrees(coordinates: Array, facts: Attributes) -> Array:
    crs = facts.get("crs") or "epsg:4326"
    if str(crs).lower().endswith("epsg:4326"):
        return coordinates
    import pyproj

    try:
        transformer = pyproj.Transformer.from_crs(crs, "epsg:4326", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"The map's coordinate system {crs!r} is not known. Save the map in WGS 84.") from error
    return np.column_stack(transformer.transform(*coordinates.T))
