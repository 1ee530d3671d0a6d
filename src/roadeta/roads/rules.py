"""What OpenStreetMap's tags mean for a vehicle: who may drive where, which way, and how fast."""

from typing import NamedTuple

from roadeta.core.settings.roads import RoadSettings
from roadeta.roads import quantities
from roadeta.roads.conditions import ERRANDS
from roadeta.roads.limits import LIMIT_KEYS, LIMITS, is_too_small
from roadeta.roads.network import NO_STOPPING_CLASSES, ROAD_CLASSES
from roadeta.roads.vehicles import (
    ALL_MODES,
    DIRECTIONS,
    FLEET_MODES,
    MODES,
    RESERVED,
    Access,
    Direction,
    Tags,
    facing,
    forms,
    stated_access,
    words,
)

ACCESS_KEYS = frozenset({"access", *ALL_MODES})
LANE_KEYS = ("lanes", "lanes:forward", "lanes:backward")
ZONE_KEYS = ("maxspeed:type", "source:maxspeed", "zone:maxspeed", "zone:traffic")
_SIDED_ACCESS_KEYS = frozenset(facing(tuple(ACCESS_KEYS), *DIRECTIONS))
_BARRING_KEYS = frozenset(
    {key + suffix for key in _SIDED_ACCESS_KEYS | LIMIT_KEYS for suffix in ("", ":conditional")}
    | {f"{form}:{errand}" for key in LIMITS for form in forms(key, ("hgv",)) for errand in ERRANDS}
)
WAY_KEYS = _BARRING_KEYS.union(
    ("highway", "route", "area", "junction", "service", "foot", "bicycle", "duration", "reversed", "public_transport"),
    ("tunnel", "motorroad", "impassable", "smoothness", "status", "hov", *ZONE_KEYS, *LANE_KEYS),
    facing(("hov:lanes",), *DIRECTIONS),
    forms("maxspeed", ALL_MODES, *DIRECTIONS),
    (key + suffix for key in forms("oneway", ALL_MODES) for suffix in ("", ":conditional")),
)
NODE_KEYS = _BARRING_KEYS | {
    "highway",
    "direction",
    "traffic_signals:direction",
    "barrier",
    "bollard",
    "kerb",
    "locked",
}
# A node is read if it has one of these. Each costs a look at every tagged node, so the rarest forms are left out.
NODE_MARKS = (
    *("highway", "barrier", "maxweight:conditional", "maxweight:hgv:conditional", "maxweightrating:goods"),
    *(form for key in LIMITS for form in forms(key, ("hgv",))),
    *(f"{key}:{side}" for key in ("maxheight", "maxweight") for side in DIRECTIONS),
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
BUS_TRAPS = {"bus_trap", "sump_buster"}
FERRIES = ("ferry", "shuttle_train")  # values of `route` that carry a vehicle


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


def travel(tags: Tags, direction: Direction, vehicle: str, access: Access) -> Travel:
    """Describe one direction of a way, whether or not we may drive it."""
    kind = road_class(tags) or "unknown"
    limit = speed_limit(tags, direction, vehicle)
    return Travel(
        road_class=ROAD_CLASSES.index(kind),
        speed_kmh=limit or float(USUAL_KMH[kind]),
        has_limit=limit is not None,
        lanes=lanes(tags, direction, vehicle),
        roundabout=is_roundabout(tags),
        end_only=access != Access.OPEN,
        closed=access == Access.BANNED,
        no_stopping=kind in NO_STOPPING_CLASSES or says_yes(tags, "motorroad") or is_tunnel(tags),
    )


def way_access(tags: Tags, direction: Direction, settings: RoadSettings) -> Access:
    """What a planned route may do on this direction of a way, one-way rules apart."""
    if why_unfit(tags, direction, settings) or is_reversible(tags):
        return Access.BANNED
    return permission(tags, direction, settings.vehicle)


def why_unfit(tags: Tags, direction: Direction, settings: RoadSettings) -> str | None:
    """Why our vehicle cannot use this direction of a way, whatever its access tags allow."""
    kind = road_class(tags)
    if kind is None:
        return "not for motor vehicles"
    if kind == "ferry" and not settings.ferries:
        return "ferries are turned off"
    return "size or weight limit" if is_too_small(tags, direction, settings) else None


def road_class(tags: Tags) -> str | None:
    """None if this is no road. An edge that osmnx made of several ways is a road only if all are."""
    if tags.get("route") in FERRIES:
        return "ferry" if not is_for_walkers(tags) or any(mode in tags for mode in ALL_MODES) else None
    kinds = set(tags.get("highway", "road").split(";"))
    if tags.get("area") == "yes" or is_impassable(tags) or not kinds <= ROADS | PATHS:
        return None
    if kinds & PATHS:
        return "service" if is_driven_path(tags) else None
    if "busway" in kinds:
        return "unclassified"
    return next((kind for kind in ROAD_CLASSES if kind in kinds), "unknown")


def is_impassable(tags: Tags) -> bool:
    return tags.get("impassable") == "yes" or "impassable" in (tags.get("smoothness"), tags.get("status"))


def is_for_walkers(tags: Tags) -> bool:
    """A path, or a ferry that names walkers or cyclists. It takes only the vehicles that its tags let in."""
    if tags.get("route") in FERRIES:
        return "foot" in tags or "bicycle" in tags
    return not PATHS.isdisjoint(tags.get("highway", "").split(";"))


def is_driven_path(tags: Tags) -> bool:
    """On a platform, `bus=yes` says what stops beside it."""
    if _SIDED_ACCESS_KEYS.isdisjoint(tags) or tags.get("public_transport") == "platform":
        return False
    return any(permission(tags, side, vehicle) != Access.BANNED for vehicle in MODES for side in DIRECTIONS)


def permission(tags: Tags, direction: Direction, vehicle: str) -> Access:
    """What the access tags allow. Paths, busways and fire lanes are shut unless they say otherwise."""
    modes, for_walkers = MODES[vehicle], is_for_walkers(tags)
    if for_walkers:
        # `access=yes` speaks to the walkers there, but `access=psv` cannot. A bus may go where a car may.
        names_vehicles = not RESERVED.keys().isdisjoint(words(tags.get("access", "")))
        keys = (*modes, "motorcar", "access") if names_vehicles else (*modes, "motorcar")
    else:
        keys = (*modes, "access")
    stated = stated_access(tags, facing(keys, direction), vehicle)
    if stated is None:
        is_busway = tags.get("highway") == "busway" and vehicle != "bus"
        if for_walkers or is_busway or tags.get("service") == "emergency_access":
            return Access.BANNED
        stated = Access.OPEN
    if is_for_carpools(tags, direction) and vehicle != "bus" and not any(m in tags for m in modes if m in FLEET_MODES):
        return max(stated, Access.END_ONLY)
    return stated


def is_for_carpools(tags: Tags, direction: Direction) -> bool:
    """Every lane needs a number of people aboard, which we do not know."""
    by_lane = tags.get(f"hov:lanes:{direction}") or tags.get("hov:lanes") or tags.get("hov", "")
    return set(by_lane.split("|")) == {"designated"}


def is_reserved(tags: Tags) -> bool:
    """For buses, taxis, deliveries or carpools. Fleets are seen on these, so they stay in the network for matching."""
    values = (word for key in _SIDED_ACCESS_KEYS.intersection(tags) for word in words(tags[key]))
    if tags.get("highway") == "busway" or not RESERVED.keys().isdisjoint(values):
        return True
    keys = facing((*FLEET_MODES, "hov"), *DIRECTIONS)
    return any(stated_access(tags, (key,), "car") in (Access.OPEN, Access.END_ONLY) for key in keys if key in tags)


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
    stated = next((tags[key].lower() for key in forms("oneway", MODES[vehicle]) if key in tags), None)
    if stated in ("-1", "reverse"):
        return ("backward",)
    if stated in ("no", "false", "0", "alternating", "reversible"):
        return DIRECTIONS
    implied = is_roundabout(tags) or tags.get("highway") == "motorway"
    return ("forward",) if implied or stated in ("yes", "true", "1") else DIRECTIONS


def speed_limit(tags: Tags, direction: Direction, vehicle: str) -> float | None:
    """The most specific limit that can be read."""
    keys = forms("maxspeed", MODES[vehicle], direction) + ZONE_KEYS
    return next(filter(None, (quantities.speed_limit_kmh(tags[key]) for key in keys if key in tags)), None)


def lanes(tags: Tags, direction: Direction, vehicle: str) -> float:
    """`lanes` counts both directions."""
    total, forward, backward = (quantities.lane_count(tags.get(key, "")) or 0.0 for key in LANE_KEYS)
    own, other = (forward, backward) if direction == "forward" else (backward, forward)
    return own or (max(total - other, 0.0) if other else total / len(directions(tags, vehicle)))


def node_access(tags: Tags, settings: RoadSettings) -> Access:
    """Gates are taken to be open and bollards to be fixed, unless their tags say otherwise."""
    if any(is_too_small(tags, side, settings) for side in DIRECTIONS):
        return Access.BANNED
    if "barrier" not in tags:
        return Access.OPEN
    barrier, vehicle = tags["barrier"], settings.vehicle
    # A bus trap stops a taxi too, whatever `psv` says.
    is_trapped = barrier in BUS_TRAPS and vehicle != "bus"
    stated = stated_access(tags, MODES[vehicle][:1] if is_trapped else (*MODES[vehicle], "access"), vehicle)
    if stated is not None:
        return stated
    # A kerb drawn on a crossing is the pavement's.
    if is_trapped or (barrier == "kerb" and tags.get("kerb") == "raised" and tags.get("highway") != "crossing"):
        return Access.BANNED
    if tags.get("locked") == "yes" or tags.get("bollard") == "rising":
        return Access.END_ONLY
    return Access.OPEN if barrier in PASSABLE_BARRIERS | BUS_TRAPS else Access.BANNED


def control(tags: Tags, direction: Direction) -> str | None:
    """The signal, stop sign or crossing at a node, if it faces traffic in this direction."""
    faces = tags.get("traffic_signals:direction") or tags.get("direction")
    return None if faces in DIRECTIONS and faces != direction else tags.get("highway")
