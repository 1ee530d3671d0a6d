"""Small road maps drawn in ASCII, and run through the real builder.

    network = ascii_network(
        '''
        A---B---C
            |
            D
        ''',
        {"ABC": {"highway": "primary"}, "BD": {"oneway": "yes"}},
        restrictions=[("no_right_turn", "ABC", "B", "BD")],
    )

Letters and digits are nodes, and all else is decoration. Columns and rows are `grid_m` apart, and north is up. A way is
named by its nodes, and is residential unless its tags say otherwise. A node that a way names and the drawing lacks is
missing from the file, as at the edge of an extract. Nodes on no way are handy as positions.
"""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from roadeta.core.settings import Settings
from roadeta.roads.earth import EARTH_RADIUS_M
from roadeta.roads.sources import load_network

ORIGIN = (52.5, 13.4)  # of the top left corner, in Berlin
FIRST_ID = 2**33


def node_id(letter):
    return FIRST_ID + ord(letter)


def letter(node):
    return chr(node - FIRST_ID)


def positions(drawing, grid_m=100, origin=ORIGIN):
    """The latitude and longitude of each node."""
    degrees = math.degrees(grid_m / EARTH_RADIUS_M)
    east = degrees / math.cos(math.radians(origin[0]))
    return {
        mark: (origin[0] - row * degrees, (origin[1] + column * east + 180) % 360 - 180)
        for row, line in enumerate(dedent(drawing).strip("\n").splitlines())
        for column, mark in enumerate(line)
        if mark.isalnum()
    }


def write_osm(path, drawing, ways, *, nodes=None, restrictions=(), grid_m=100, origin=ORIGIN):
    """Write an .osm file. `ways` maps names to tags, or lists names; `nodes` maps letters to tags.

    A restriction is `(rule or tags, from, via, to)`, where `via` is a node, a way or a list of ways.
    """
    ways = ways if isinstance(ways, dict) else {name: {} for name in ways}
    way_ids = {name: FIRST_ID + number for number, name in enumerate(ways)}
    osm = Element("osm", version="0.6")
    for mark, (lat, lon) in sorted(positions(drawing, grid_m, origin).items()):
        _add(osm, "node", node_id(mark), (nodes or {}).get(mark, {}), lat=f"{lat:.7f}", lon=f"{lon:.7f}")
    for name, tags in ways.items():
        way = _add(osm, "way", way_ids[name], tags if "route" in tags else {"highway": "residential", **tags})
        way.extend(Element("nd", ref=str(node_id(mark))) for mark in name)
    for number, (rule, start, via, end) in enumerate(restrictions, 1):
        tags = {"restriction": rule} if isinstance(rule, str) else rule
        relation = _add(osm, "relation", number, {"type": "restriction", **tags})
        vias = [("via", name) for name in ([via] if isinstance(via, str) else via)]
        for role, name in [("from", start), *vias, ("to", end)]:
            kind, ref = ("node", node_id(name)) if len(name) == 1 else ("way", way_ids.get(name, 1))
            SubElement(relation, "member", type=kind, ref=str(ref), role=role)
    ElementTree(osm).write(path, encoding="utf-8", xml_declaration=True)
    return path


def _add(osm, kind, number, tags, **attributes):
    element = SubElement(osm, kind, id=str(number), **attributes)
    element.extend(Element("tag", k=key, v=str(value)) for key, value in tags.items())
    return element


def ascii_network(drawing, ways, *, roads=None, **options):
    """The network of a drawing. `roads` holds settings such as `height_m`; the other options are `write_osm`'s."""
    with TemporaryDirectory() as folder:
        path = write_osm(Path(folder) / "map.osm", drawing, ways, **options)
        return load_network(Settings(map=path, roads=roads or {}))


def spell(network, segments):
    """The nodes along a segment, or along consecutive ones, such as "ABC"."""
    shapes = [network.shape_node[network.shape_ptr[s] : network.shape_ptr[s + 1]] for s in np.atleast_1d(segments)]
    return "".join(letter(node) for number, shape in enumerate(shapes) for node in shape[1 if number else 0 :])


def segment_names(network):
    """Each segment, spelled."""
    return [spell(network, number) for number in range(network.segment_count)]


def segment(network, name):
    """The one segment that runs through these consecutive nodes."""
    (found,) = [number for number, spelled in enumerate(segment_names(network)) if name in spelled]
    return found


def banned(network):
    """The illegal turns and banned sequences, spelled."""
    turns = np.column_stack([network.turn_from, network.turn_to])[~network.turn_legal]
    sequences = np.split(network.ban_segment, network.ban_ptr[1:])[:-1]
    return {spell(network, segments) for segments in (*turns, *sequences)}
