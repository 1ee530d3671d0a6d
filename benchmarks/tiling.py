"""Makes a large connected map from copies of a small one, for runs at scale.

python -m benchmarks.tiling map.osm.pbf big.osm.pbf --columns 6 --rows 6
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import osmium
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network

GAP = 1.01  # a tile's pitch, as a share of the map's extent
OPL = "opl,add_metadata=false"


def tile(map_file: Path, out: Path, columns: int, rows: int, bridges: int = 8) -> np.ndarray:
    """Write `columns` by `rows` copies as an .osm.pbf, with up to `bridges` primary roads between neighbours.

    Returns each copy's shift in latitude and longitude; the first copy lies where the map does. Nodes and ways are
    renumbered, and relations are left out.
    """
    with TemporaryDirectory() as folder:
        text = Path(folder, "map.opl")
        with osmium.SimpleWriter(osmium.io.File(str(text), OPL)) as writer:
            osmium.apply(map_file, writer)
        nodes, ways = _parse(text)
        pitch = [GAP * (nodes[axis].max() - nodes[axis].min()) for axis in ("lat", "lon")]
        shifts = np.array([(row, column) for row in range(rows) for column in range(columns)]) * pitch
        links = _bridges(_portals(map_file, nodes), len(nodes), columns, rows, bridges)

        with text.open("wb") as file:
            for lines in _lines(nodes, ways, shifts):
                lines.write_csv(file, include_header=False, quote_style="never")
            for number, (start, end) in enumerate(links, len(shifts) * len(ways) + 1):
                file.write(f"w{number} Thighway=primary Nn{start},n{end}\n".encode())
        with osmium.SimpleWriter(out, overwrite=True) as writer:
            osmium.apply(text, writer)
    return shifts


def _parse(text):
    """Nodes and ways, each numbered from 1. A way's `refs` are the new numbers."""
    fields = pl.col("line").str.splitn(" ", 4).struct.rename_fields(["id", "tags", "first", "second"])
    objects = pl.read_lines(text).select(fields).unnest("line")
    nodes, ways = (objects.filter(pl.col("id").str.starts_with(kind)).with_row_index("number", 1) for kind in "nw")
    lon, lat = (pl.col(name).str.slice(1).cast(pl.Float64) for name in ("first", "second"))
    refs = pl.element().replace_strict(nodes["id"], nodes["number"], default=None, return_dtype=pl.Int64)
    ways = ways.with_columns(refs=pl.col("first").str.slice(1).str.split(",").list.eval(refs).list.drop_nulls())
    return nodes.with_columns(lat=lat, lon=lon), ways.filter(pl.col("refs").list.len() > 1).with_row_index("way", 1)


def _lines(nodes, ways, shifts):
    for copy, (north, east) in enumerate(shifts):
        lat, lon = (pl.col("lat") + north).round(7), (pl.col("lon") + east).round(7)
        yield nodes.select(pl.format("n{} {} x{} y{}", pl.col("number") + copy * len(nodes), "tags", lon, lat))
    for copy in range(len(shifts)):
        refs = (pl.col("refs") + copy * len(nodes)).cast(pl.List(pl.String)).list.join(",n")
        yield ways.select(pl.format("w{} {} Nn{}", pl.col("way") + copy * len(ways), "tags", refs))


def _portals(map_file, nodes):
    """The junctions that a bridge may join: those that all reach each other over public roads."""
    network = load_network(Settings(map=map_file))
    public = ~network.end_only
    ends = network.tail[public], network.head[public]
    _, part = connected_components(
        coo_array((np.ones(public.sum()), ends), (network.junction_count,) * 2), True, "strong"
    )
    central = network.from_node[part[network.tail] == np.bincount(part).argmax()]
    return nodes.filter(pl.col("id").str.slice(1).cast(pl.Int64).is_in(central.tolist()))


def _bridges(portals, node_count, columns, rows, bridges):
    """Pairs of nodes. In each band across the map, the outermost junctions of neighbouring copies are joined."""
    for along, across, step in (("lon", "lat", 1), ("lat", "lon", columns)):
        band = (pl.col(across).rank("ordinal") - 1) * bridges // len(portals)
        outermost = pl.col("number").sort_by(along)
        pairs = portals.group_by(band).agg(start=outermost.last(), end=outermost.first()).sort(across)
        for copy in range(columns * rows - step):
            if along == "lat" or (copy + 1) % columns:
                for start, end in pairs.select("start", "end").iter_rows():
                    yield start + copy * node_count, end + (copy + step) * node_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=tile.__doc__)
    parser.add_argument("map_file", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--columns", type=int, default=6)
    parser.add_argument("--rows", type=int, default=6)
    tile(**vars(parser.parse_args()))
