"""What OpenStreetMap's tags mean for a vehicle: who may drive where, which way, and how fast."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Literal, NamedTuple

from roadeta.core.settings.roads import RoadSettings
from roadeta.roads import quantities
from roadeta.roads.network import NO_STOPPING_CLASSES, ROAD_CLASSES

Tags = Mapping[str, str]
Direction = Literal["forward", "backward"]
DIRECTIONS: tuple[Direction, ...] = ("forward", "backward")

# The names under which OSM addresses each vehicle, the most specific first.
MODES = {
    "car": ("motorcar", "motor_vehicle", "vehicle"),
    "taxi": ("taxi", "psv", "motorcar", "motor_vehicle", "vehicle"),
    "van": ("goods", "motorcar", "motor_vehicle", "vehicle"),
    "truck": ("hgv", "motorcar", "motor_vehicle", "vehicle"),
    "bus": ("bus", "psv", "motor_vehicle", "vehicle"),
}
ACCESS_KEYS = frozenset({"access"}.union(*MODES.values()))
LANE_KEYS = ("lanes", "lanes:forward", "lanes:backward")
ZONE_KEYS = ("maxspeed:type", "source:maxspeed", "zone:maxspeed", "zone:traffic")
WAY_KEYS = frozenset(
    {"highway", "route", "area", "junction", "service", "impassable", "foot", "bicycle", "duration", "reversed"}
    | {"tunnel", "motorroad", "oneway", "maxheight", "maxheight:physical", "maxweight", *ZONE_KEYS, *LANE_KEYS}
    | {f"{key}:{mode}" for key in ("oneway", "maxspeed") for mode in ACCESS_KEYS}
    | {key + side for key in ("maxspeed", *ACCESS_KEYS) for side in ("", ":forward", ":backward")}
)
NODE_KEYS = frozenset(
    {"highway", "direction", "traffic_signals:direction", "barrier", "bollard", "locked", *ACCESS_KEYS}
    | {"maxheight", "maxheight:physical", "maxweight"}
)

USUAL_KMH = dict(zip(ROAD_CLASSES, (100, 55, 80, 45, 55, 40, 50, 35, 40, 30, 35, 30, 12, 15, 20, 50), strict=True))
# Driven only where a tag lets motor vehicles in.
PATHS = {"track", "pedestrian", "footway", "path", "cycleway", "bridleway"}
NEVER_DRIVEN = {
    *("steps", "corridor", "elevator", "escalator", "platform", "bus_stop", "bus_guideway", "via_ferrata", "raceway"),
    *("construction", "proposed", "planned", "abandoned", "razed", "no"),
}
ROADS = {*ROAD_CLASSES, "road", "busway"} - {"ferry", "unknown"}
YES = {"yes", "true", "t", "1"}  # OSM's own word, and those of tables made from it
PASSABLE_BARRIERS = {
    *("gate", "lift_gate", "swing_gate", "sliding_gate", "bump_gate", "sally_port", "entrance", "arch", "no"),
    *("toll_booth", "border_control", "checkpoint", "cattle_grid", "height_restrictor", "kerb", "spikes"),
}


class Access(IntEnum):
    """From the freest to the strictest."""

    OPEN = 0
    END_ONLY = 1
    BANNED = 2


ACCESS = (
    dict.fromkeys(("yes", "permissive", "designated", "public", "official"), Access.OPEN)
    | dict.fromkeys(("private", "destination", "delivery", "customers", "permit", "residents"), Access.END_ONLY)
    | dict.fromkeys(("no", "agricultural", "forestry", "emergency", "military", "psv", "bus"), Access.BANNED)
)


class Travel(NamedTuple):
    """What one direction of a way is like. The fields are those of `Network`."""

    road_class: int
    speed_kmh: float
    has_limit: bool
    lanes: float
    roundabout: bool
    end_only: bool
    closed: bool
    no_stopping: bool


def travel(tags: Tags, direction: Direction, settings: RoadSettings) -> Travel:
    """Describe one direction of a way, whether or not we may drive it."""
    kind = road_class(tags) or "unknown"
    limit = speed_limit(tags, direction, settings.vehicle)
    closed = bool(why_not_driven(tags, direction, settings)) or is_reversible(tags)
    return Travel(
        road_class=ROAD_CLASSES.index(kind),
        speed_kmh=limit or float(USUAL_KMH[kind]),
        has_limit=limit is not None,
        lanes=lanes(tags, direction, settings.vehicle),
        roundabout=is_roundabout(tags),
        end_only=closed or way_access(tags, direction, settings.vehicle) == Access.END_ONLY,
        closed=closed,
        no_stopping=kind in NO_STOPPING_CLASSES or says_yes(tags, "motorroad") or is_tunnel(tags),
    )


def why_not_driven(tags: Tags, direction: Direction, settings: RoadSettings) -> str | None:
    """Why our vehicle may never use this direction of a way, one-way rules apart."""
    kind = road_class(tags)
    if kind is None:
        return "not for motor vehicles"
    if kind == "ferry" and not settings.ferries:
        return "ferries are turned off"
    if is_too_small(tags, settings):
        return "height or weight limit"
    if way_access(tags, direction, settings.vehicle) == Access.BANNED:
        return "no access"
    return None


def road_class(tags: Tags) -> str | None:
    """None if this is no road. An edge that osmnx made of several ways is a road only if all are."""
    if tags.get("route") == "ferry":
        return "ferry" if carries_vehicles(tags) else None
    kinds = set(tags.get("highway", "road").split(";"))
    if tags.get("area") == "yes" or tags.get("impassable") == "yes" or not kinds <= ROADS | PATHS:
        return None
    if kinds & PATHS:
        return "service" if stated_access(tags, MODES["car"]) in (Access.OPEN, Access.END_ONLY) else None
    if "busway" in kinds:
        return "unclassified"
    return next((kind for kind in ROAD_CLASSES if kind in kinds), "unknown")


def carries_vehicles(tags: Tags) -> bool:
    """A ferry that names walkers or cyclists, and is silent on vehicles, is a passenger boat."""
    return stated_access(tags, MODES["car"]) is not None or not ("foot" in tags or "bicycle" in tags)


def stated_access(tags: Tags, keys: tuple[str, ...]) -> Access | None:
    """The first of these keys that says something we know. In a list such as `forestry;delivery`, any one suffices."""
    for key in filter(tags.__contains__, keys):
        if known := [ACCESS[value] for value in tags[key].replace(" ", "").split(";") if value in ACCESS]:
            return min(known)
    return None


def way_access(tags: Tags, direction: Direction, vehicle: str) -> Access:
    """Busways and fire lanes are shut unless they say otherwise."""
    keys = tuple(key + side for key in (*MODES[vehicle], "access") for side in (f":{direction}", ""))
    stated = stated_access(tags, keys)
    if stated is not None:
        return stated
    shut = (tags.get("highway") == "busway" and vehicle != "bus") or tags.get("service") == "emergency_access"
    return Access.BANNED if shut else Access.OPEN


def is_for_public_transport(tags: Tags) -> bool:
    """Fleets are seen on bus and taxi lanes, so these stay in the network for matching."""
    return tags.get("highway") == "busway" or any(
        stated_access(tags, (mode,)) == Access.OPEN for mode in ("taxi", "psv", "bus")
    )


def is_too_small(tags: Tags, settings: RoadSettings) -> bool:
    """A signed or physical limit is below the vehicle's height or weight."""
    limits = (
        ("maxheight", quantities.height_m, settings.height_m),
        ("maxheight:physical", quantities.height_m, settings.height_m),
        ("maxweight", quantities.weight_t, settings.weight_t),
    )
    return any((read(tags[key]) or size) < size for key, read, size in limits if size and key in tags)


def says_yes(tags: Tags, key: str) -> bool:
    return not YES.isdisjoint(tags.get(key, "").lower().split(";"))


def is_tunnel(tags: Tags) -> bool:
    """A passage through a building is at street level, and has doors on it."""
    return says_yes(tags, "tunnel") or tags.get("tunnel") == "avalanche_protector"


def is_roundabout(tags: Tags) -> bool:
    return tags.get("junction") in ("roundabout", "circular")


def is_reversible(tags: Tags) -> bool:
    """The direction changes with the hour, and the map does not say how, so we cannot plan on it."""
    return tags.get("oneway") == "reversible"


def directions(tags: Tags, vehicle: str) -> tuple[Direction, ...]:
    """Motorways and roundabouts are one-way unless tagged otherwise; `-1` is one-way against the order of the nodes."""
    keys = (*(f"oneway:{mode}" for mode in MODES[vehicle]), "oneway")
    stated = next((tags[key].lower() for key in keys if key in tags), None)
    if stated in ("-1", "reverse"):
        return ("backward",)
    if stated in ("no", "false", "0", "alternating", "reversible"):
        return DIRECTIONS
    implied = is_roundabout(tags) or tags.get("highway") == "motorway"
    return ("forward",) if implied or stated in ("yes", "true", "1") else DIRECTIONS


def speed_limit(tags: Tags, direction: Direction, vehicle: str) -> float | None:
    """The most specific limit that can be read."""
    keys = (*(f"maxspeed:{mode}" for mode in MODES[vehicle]), f"maxspeed:{direction}", "maxspeed", *ZONE_KEYS)
    return next(filter(None, (quantities.speed_limit_kmh(tags[key]) for key in keys if key in tags)), None)


def lanes(tags: Tags, direction: Direction, vehicle: str) -> float:
    """`lanes` counts both directions."""
    total, forward, backward = (quantities.lane_count(tags.get(key, "")) or 0.0 for key in LANE_KEYS)
    own, other = (forward, backward) if direction == "forward" else (backward, forward)
    return own or (max(total - other, 0.0) if other else total / len(directions(tags, vehicle)))


def node_access(tags: Tags, settings: RoadSettings) -> Access:
    """Gates are taken to be open and bollards to be fixed, unless their tags say otherwise."""
    if is_too_small(tags, settings):
        return Access.BANNED
    if "barrier" not in tags:
        return Access.OPEN
    stated = stated_access(tags, (*MODES[settings.vehicle], "access"))
    if stated is not None:
        return stated
    if tags.get("locked") == "yes" or tags.get("bollard") == "rising":
        return Access.END_ONLY
    return Access.OPEN if tags["barrier"] in PASSABLE_BARRIERS else Access.BANNED


def control(tags: Tags, direction: Direction) -> str | None:
    """The signal, stop sign or crossing at a node, if it faces traffic in this direction."""
    faces = tags.get("traffic_signals:direction") or tags.get("direction")
    return None if faces in DIRECTIONS and faces != direction else tags.get("highway")
