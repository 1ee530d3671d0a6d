"""An invented street plan: a grid downtown, a ring road, a river with few bridges, and ragged suburbs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import osmium
import polars as pl
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from roadeta.core.arrays import Array

CENTRE_LAT, CENTRE_LON = 52.6, 10.1
TIMEZONE = "Europe/Berlin"
BLOCK_M = 190.0
SHAPE_POINTS = 4  # of a block: two junctions and two bends
METRES_PER_DEGREE = 111_195.0

HIGHWAYS = pl.DataFrame(
    [
        ("trunk", 70, 4, "Ring"),
        ("primary", 50, 4, "Avenue"),
        ("secondary", 50, 2, "Road"),
        ("residential", 30, 2, "Street"),
    ],
    schema=["highway", "limit_kmh", "lanes", "suffix"],
    orient="row",
)
TRUNK, PRIMARY, SECONDARY, RESIDENTIAL = range(4)
TREES = ("Alder", "Ash", "Beech", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Linden", "Maple", "Oak", "Rowan", "Yew")
LANDMARKS = ("Abbey", "Bridge", "Castle", "Church", "Garden", "Market", "Mill", "Park", "School", "Station", "Tower")


@dataclass(frozen=True)
class Streets:
    """Blocks: one direction of a street between two neighbouring junctions. Junction `j` is OSM node `j + 1`."""

    tail: Array
    head: Array
    reverse: Array  # the opposite block, or -1 on a one-way street
    rank: Array  # a row of `HIGHWAYS`
    name: Array
    shape: Array  # [blocks, SHAPE_POINTS, 2]: metres east and north of the centre
    has_signal: Array  # [junctions]

    @property
    def length_m(self) -> Array:
        return np.linalg.norm(np.diff(self.shape, axis=1), axis=2).sum(axis=1)

    @property
    def middle(self) -> Array:
        return self.shape.mean(axis=1)

    def graph(self, cost: Array) -> csr_array:
        """The junctions, joined by blocks that cost this much."""
        return csr_array((cost, (self.tail, self.head)), shape=(len(self.has_signal),) * 2)

    def position(self, block: Array, fraction: Array) -> Array:
        """Metres east and north, this far along these blocks."""
        along = fraction * (SHAPE_POINTS - 1)
        piece = np.minimum(along.astype(int), SHAPE_POINTS - 2)
        start, end = self.shape[block, piece], self.shape[block, piece + 1]
        return start + (end - start) * (along - piece)[:, None]


def lat_lon(east_m: Array | float, north_m: Array | float) -> tuple[Array, Array]:
    """The coordinates of a place this far from the town's centre."""
    lat = CENTRE_LAT + np.asarray(north_m) / METRES_PER_DEGREE
    lon = CENTRE_LON + np.asarray(east_m) / (METRES_PER_DEGREE * np.cos(np.radians(CENTRE_LAT)))
    return lat, lon


def plan_streets(size: int, rng: np.random.Generator) -> Streets:
    """A town about `size` junctions across, in which every block can be reached from every other."""
    half = size // 2
    grid = _thin_out(_grid(half), half, rng)
    start = grid.select("column", "row").to_numpy()
    end = start + np.where(grid["north_south"].to_numpy()[:, None], [0, 1], [1, 0])
    steps = np.linspace(0, 1, SHAPE_POINTS)[None, :, None]
    shape = _bend(start[:, None] + (end - start)[:, None] * steps, half, rng)
    first, last = ((corner + half) @ [1, 2 * half + 1] for corner in (start, end))

    # Each street gives a block in each direction that it allows.
    flow = grid["flow"].to_numpy()
    forward, backward = np.flatnonzero(flow >= 0), np.flatnonzero(flow <= 0)
    street = np.concatenate([forward, backward])
    tail, head = np.concatenate([first[forward], last[backward]]), np.concatenate([last[forward], first[backward]])
    shape = np.concatenate([shape[forward], shape[backward, ::-1]])

    junctions = (2 * half + 1) ** 2
    kept = _strongly_connected(tail, head, junctions)
    street, tail, head, shape = street[kept], tail[kept], head[kept], shape[kept]
    rank, north_south = grid["rank"].to_numpy()[street], grid["north_south"].to_numpy()[street]
    numbered = csr_array((np.arange(1, len(tail) + 1), (tail, head)), shape=(junctions, junctions))
    main_axes = np.zeros((junctions, 2), bool)
    main_axes[head[rank < RESIDENTIAL], north_south[rank < RESIDENTIAL].astype(int)] = True
    return Streets(
        tail, head, numbered[head, tail] - 1, rank, _names(grid)[street], shape, main_axes[:, 0] & main_axes[:, 1]
    )


def _grid(half: int) -> pl.DataFrame:
    """Every street of a square grid, running north or east from its `column` and `row`."""
    lines = pl.DataFrame({"line": range(-half, half + 1)})
    streets = lines.join(pl.DataFrame({"along": range(-half, half)}), how="cross").join(
        pl.DataFrame({"north_south": [False, True]}), how="cross"
    )
    line, along, ring = pl.col("line"), pl.col("along"), round(0.7 * half)
    inside_ring = (along + 0.5).abs() < ring
    rank = (
        pl.when((line.abs() == ring) & inside_ring)
        .then(TRUNK)
        .when(line == 0)
        .then(PRIMARY)
        .when((line.abs() % 3 == 0) & (line.abs() < ring - 1))
        .then(SECONDARY)
        .otherwise(RESIDENTIAL)
    )
    outwardness = pl.max_horizontal(line.abs(), (along + 0.5).abs()) / half
    return streets.sort("north_south", "line", "along").with_columns(
        column=pl.when("north_south").then(line).otherwise(along),
        row=pl.when("north_south").then(along).otherwise(line),
        rank=rank,
        outwardness=outwardness,
        # Downtown's side streets are one-way, in alternating directions.
        flow=pl.when((rank == RESIDENTIAL) & (outwardness < 0.45)).then(line % 2 * 2 - 1).otherwise(0),
    )


def _thin_out(grid: pl.DataFrame, half: int, rng: np.random.Generator) -> pl.DataFrame:
    """Remove the side streets that would cross the river, and more of the others towards the edge of town."""
    in_river = pl.col("north_south") & (pl.col("row") == _river_row(half))
    unbuilt = pl.lit(rng.random(len(grid))) < 0.04 + 0.45 * pl.col("outwardness") ** 3
    return grid.filter((pl.col("rank") < RESIDENTIAL) | ~(in_river | unbuilt))


def _river_row(half: int) -> int:
    return -round(0.3 * half) - 1


def _bend(grid_points: Array, half: int, rng: np.random.Generator) -> Array:
    """Grid coordinates to metres: square in the middle, round at the edge, and gently warped throughout."""
    u, v = np.moveaxis(grid_points / half, -1, 0)
    square_radius = np.maximum(np.abs(u), np.abs(v))
    roundness = 0.8 * np.minimum(square_radius / 0.7, 1) ** 2
    scale = 1 + roundness * (square_radius / np.maximum(np.hypot(u, v), 1e-9) - 1)
    river_width = 0.5 * np.clip(_river_row(half) + 1 - grid_points[..., 1], 0, 1)
    place = (u * scale * half + 1j * (v * scale * half - river_width)) * BLOCK_M
    for wavelength, amplitude_m in ((1.6 * half, 7.0 * half), (0.9 * half, 2.5 * half), (3.3, 14.0)):
        east, north = np.moveaxis(np.sin(2 * np.pi * (grid_points[..., ::-1] / wavelength + rng.random(2))), -1, 0)
        place += amplitude_m * square_radius * (1.3 * east + 1.3j * north)
    place *= np.exp(0.25j)
    return np.stack([place.real, place.imag], axis=-1)


def _strongly_connected(tail: Array, head: Array, junctions: int) -> Array:
    graph = csr_array((np.ones(len(tail)), (tail, head)), shape=(junctions, junctions))
    _, component = connected_components(graph, connection="strong")
    in_largest = component == np.bincount(component).argmax()
    return in_largest[tail] & in_largest[head]


def _names(grid: pl.DataFrame) -> Array:
    names = []
    for north_south, line, rank in grid.select("north_south", "line", "rank").iter_rows():
        words = TREES if north_south else LANDMARKS
        word = "Town" if rank == TRUNK else words[line % len(words)]
        names.append(f"{word} {HIGHWAYS['suffix'][rank]}")
    return np.array(names)


def write_osm(streets: Streets, path: Path) -> None:
    """Write the town as an OpenStreetMap extract, with a way for each street between two junctions."""
    lat, lon = lat_lon(streets.shape[..., 0], streets.shape[..., 1])
    drawn = np.flatnonzero((streets.reverse < 0) | (streets.tail < streets.head))
    bends = len(streets.has_signal) + 1 + np.arange(len(drawn) * (SHAPE_POINTS - 2)).reshape(len(drawn), -1)
    way_nodes = np.column_stack([streets.tail[drawn] + 1, bends, streets.head[drawn] + 1])
    signals = set(np.flatnonzero(streets.has_signal) + 1)
    nodes, first = np.unique(way_nodes, return_index=True)

    with osmium.SimpleWriter(path, overwrite=True) as writer:
        for node, node_lat, node_lon in zip(nodes, lat[drawn].flat[first], lon[drawn].flat[first], strict=True):
            tags = {"highway": "traffic_signals"} if node in signals else {}
            writer.add_node(osmium.osm.mutable.Node(id=int(node), location=(node_lon, node_lat), tags=tags))
        for way, (block, refs) in enumerate(zip(drawn.tolist(), way_nodes.tolist(), strict=True), start=1):
            writer.add_way(osmium.osm.mutable.Way(id=way, nodes=refs, tags=_way_tags(streets, block)))


def _way_tags(streets: Streets, block: int) -> dict[str, str]:
    highway, limit_kmh, lanes, _ = HIGHWAYS.row(int(streets.rank[block]))
    tags = {"highway": highway, "name": str(streets.name[block]), "maxspeed": str(limit_kmh), "lanes": str(lanes)}
    return tags | {"oneway": "yes", "lanes": "1"} if streets.reverse[block] < 0 else tags
