"""How OpenStreetMap addresses a vehicle: by its kind, its errand and its size."""

from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from functools import cache
from typing import Literal

from roadeta.core.settings.roads import RoadSettings
from roadeta.roads import quantities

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
ALL_MODES = tuple(sorted(set().union(*MODES.values())))
FLEET_MODES = tuple(mode for mode in ALL_MODES if mode not in MODES["car"])
LIGHTEST_TRUCK_T = 3.501  # in most countries, an `hgv` is a goods vehicle that may weigh more than 3.5 t

# What a sign can limit, and how its number is read.
MEASURES: dict[str, Callable[[str], float | None]] = {
    **dict.fromkeys(("height", "width", "length"), quantities.height_m),
    **dict.fromkeys(("weight", "weightrating"), quantities.weight_t),
}


class Access(IntEnum):
    """From the freest to the strictest."""

    OPEN = 0
    END_ONLY = 1
    BANNED = 2


# Values that keep a road for some vehicles, and what they allow those.
RESERVED = {mode: {kind: Access.OPEN for kind in MODES if mode in MODES[kind]} for mode in FLEET_MODES} | {
    "delivery": {"van": Access.END_ONLY, "truck": Access.END_ONLY}
}
ACCESS = (
    dict.fromkeys(("yes", "permissive", "designated", "public", "official"), Access.OPEN)
    | dict.fromkeys(("private", "destination", "customers", "permit", "residents", "hov"), Access.END_ONLY)
    | dict.fromkeys(("no", "agricultural", "forestry", "emergency", "military", "foot", *RESERVED), Access.BANNED)
)


def access_of(value: str, vehicle: str) -> Access | None:
    """What an access value allows the vehicle. In a list such as `forestry;delivery`, any one suffices."""
    known = (word for word in words(value) if word in ACCESS)
    return min((RESERVED.get(word, {}).get(vehicle, ACCESS[word]) for word in known), default=None)


def words(value: str) -> list[str]:
    return value.replace(" ", "").split(";")


def stated_access(tags: Tags, keys: Iterable[str], vehicle: str) -> Access | None:
    """By the first of these keys that says something we know."""
    stated = (access_of(tags[key], vehicle) for key in keys if key in tags)
    return next((access for access in stated if access is not None), None)


@cache
def facing(keys: tuple[str, ...], *directions: Direction) -> tuple[str, ...]:
    """Each key, after its forms for these directions."""
    return tuple(form for key in keys for form in (*(f"{key}:{side}" for side in directions), key))


@cache
def forms(key: str, modes: tuple[str, ...], *directions: Direction) -> tuple[str, ...]:
    """From the most specific, such as `maxweight:hgv:forward`, to the key itself."""
    return facing((*(f"{key}:{mode}" for mode in modes), key), *directions)


def size(measure: str, settings: RoadSettings) -> float:
    """One of the `MEASURES`, in metres or tonnes; 0 if it is not known."""
    least_t = LIGHTEST_TRUCK_T if settings.vehicle == "truck" else 0.0
    if measure == "weight":
        return settings.weight_t or least_t
    if measure == "weightrating":
        return max(settings.weight_t or 0.0, least_t)
    return getattr(settings, f"{measure}_m") or 0.0
