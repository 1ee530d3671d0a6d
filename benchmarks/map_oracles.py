"""Our network against two independent readings of the same OSM files. A step is one direction between adjacent nodes.

osmnx reads the ways of the road classes, unfiltered and unsimplified. OSRM (car profile) is asked to drive each step
that we drop, and each of our turns but U-turns, from the middle of the step before to the middle of the step after.
[Maps](maps.md#against-osmnx-and-osrm) explains each kind of disagreement.
"""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import osmium
import osmnx

from benchmarks.harness import Row
from benchmarks.osrm_peer import Osrm
from roadeta.core.arrays import ranges
from roadeta.core.settings import Settings
from roadeta.roads import rules
from roadeta.roads.network import ROAD_CLASSES
from roadeta.roads.sources import load_network

MAPS = ("liechtenstein.osm.pbf", "monaco.osm.gz", "north-bayreuth.osm.gz")


def run(data: Path) -> list[Row]:
    rows = []
    for name in MAPS:
        with TemporaryDirectory() as folder:
            rows += compare(data / "maps" / name, Path(folder))
    return rows


def compare(map_file, folder):
    network = load_network(Settings(map=map_file))
    with osmium.SimpleWriter(folder / "all.osm.pbf") as writer:
        osmium.apply(map_file, writer)
    graph = _osmnx_graph(map_file, folder / "roads.osm")
    osrm = Osrm.partitioned(folder / "all.osm.pbf", folder / "osrm")

    ours = _steps(network)
    theirs = {(start, end): tags for start, end, tags in graph.edges(data=True)}
    shared, dropped = ours.keys() & theirs.keys(), sorted(theirs.keys() - ours.keys())
    error_m = max(abs(ours[step] - theirs[step]["length"]) for step in shared)
    steps = Counter(f"osmnx only, {_why_dropped(theirs[step])}" for step in dropped)
    steps.update(
        "ours only, against a one-way" if (end, start) in theirs else "ours only, ferry or path open to vehicles"
        for start, end in ours.keys() - shared
    )

    ends = np.array([[(graph.nodes[node]["y"], graph.nodes[node]["x"]) for node in step] for step in dropped]).reshape(
        -1, 2, 2
    )
    routes = _routes(osrm, np.average(ends, 1, [2, 1]), np.average(ends, 1, [1, 2]))
    driven = Counter(_why_dropped(theirs[step]) for step, route in zip(dropped, routes, strict=True) if step == route)
    turn_count, turns = _turn_disagreements(network, osrm)
    place = map_file.name.partition(".")[0]
    return [
        Row(
            f"{place}: steps shared with osmnx",
            f"{len(shared):,}, lengths within {1000 * error_m:.1f} mm",
            note=_list(steps),
        ),
        Row(f"{place}: dropped steps that OSRM drives", f"{driven.total():,} of {len(dropped):,}", note=_list(driven)),
        Row(f"{place}: turns as OSRM", f"{turn_count - turns.total():,} of {turn_count:,}", note=_list(turns)),
    ]


def _list(counts):
    return "; ".join(f"{count:,} {kind}" for kind, count in (+counts).most_common())


def _osmnx_graph(map_file, xml):
    classes = osmium.filter.TagFilter(*(("highway", kind) for kind in rules.ROADS))
    with osmium.BackReferenceWriter(xml, map_file, remove_tags=False) as writer:
        for way in osmium.FileProcessor(map_file, osmium.osm.WAY).with_filter(classes):
            writer.add(way)
    osmnx.settings.useful_tags_way = list(rules.WAY_KEYS)
    return osmnx.graph_from_xml(xml, simplify=False, retain_all=True)


def _steps(network):
    """The length of each step."""
    _, point = ranges(network.shape_ptr[:-1], network.shape_ptr[1:] - 1)
    pairs = zip(network.shape_node[point].tolist(), network.shape_node[point + 1].tolist(), strict=True)
    return dict(zip(pairs, np.diff(network.shape_m)[point], strict=True))


def _why_dropped(tags):
    if tags.get("area") == "yes":
        return "area"
    if (tags["highway"] == "motorway" and tags["reversed"]) or tags.get("junction") == "circular":
        return "implied one-way"
    return "access" if tags.keys() & rules.ACCESS_KEYS or tags.get("service") == "emergency_access" else "other"


def _routes(osrm, origins, destinations):
    """The nodes of OSRM's route between each two positions."""
    routes = osrm.route(*origins.T, *destinations.T, nodes=True)
    return [tuple(nodes.tolist()) for nodes in np.split(routes["node"], routes["node_ptr"][1:])[:-1]]


def _turn_disagreements(network, osrm):
    turns = np.flatnonzero(~network.turn_is_u)
    last, first = network.shape_ptr[network.turn_from[turns] + 1] - 1, network.shape_ptr[network.turn_to[turns]]
    points = np.column_stack([last - 1, first, first + 1])
    position = np.column_stack([network.shape_lat, network.shape_lon])[points]
    routes = _routes(osrm, position[:, :2].mean(1), position[:, 1:].mean(1))
    asked = zip(turns, map(tuple, network.shape_node[points].tolist()), routes, strict=True)
    differing = [(turn, nodes, route) for turn, nodes, route in asked if (nodes == route) != network.turn_legal[turn]]
    return len(turns), Counter(_why_differs(network, *difference) for difference in differing)


def _why_differs(network, turn, nodes, route):
    both = [network.turn_from[turn], network.turn_to[turn]]
    if not network.turn_legal[turn]:
        return "banned only here"
    if network.end_only[both].any():
        return "private road"
    if ROAD_CLASSES.index("unknown") in network.road_class[both]:
        return "`highway=road`"
    if set(route[:2]) != set(nodes[:2]) or set(route[-2:]) != set(nodes[1:]):
        return "OSRM snaps elsewhere"
    if route[:2] != nodes[:2] or route[-2:] != nodes[1:]:
        return "OSRM goes the other way round"
    return "OSRM detours"
