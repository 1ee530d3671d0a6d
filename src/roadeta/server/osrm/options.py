"""Reads the query string of a request. What cannot be honoured is refused."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.inference.observations import Attributes
from roadeta.server.osrm.url import NUMBER, refusal
from roadeta.tables.cells import attribute_value
from roadeta.tables.times import parse_time

ANNOTATIONS = ("duration", "distance", "nodes", "speed", "weight", "datasources")
ANY_BEARING = (0, 180)
PER_COORDINATE = ("bearings", "radiuses", "hints", "approaches", "timestamps")


@dataclass(eq=False)
class Options:
    """With OSRM's defaults. Requests with the same query string share one, so it is never changed once read."""

    bearings: Array | None = None  # [coordinates, 2]
    radiuses: Array | None = None  # NaN where none is given
    hints: list[str] | None = None
    approaches: list[str] | None = None
    generate_hints: bool = True
    skip_waypoints: bool = False
    steps: bool = False
    annotations: tuple[str, ...] = ()
    geometries: str = "polyline"
    overview: str = "simplified"
    continue_straight: str = "default"
    waypoints: Array | None = None
    sources: Array | None = None
    destinations: Array | None = None
    fallback_speed: float | None = None
    fallback_coordinate: str = "input"
    scale_factor: float = 1.0
    number: int = 1
    timestamps: Array | None = None
    tidy: bool = False
    # These three have nothing to change: every value that is read is met.
    alternatives: str = "false"
    snapping: str = "default"
    gaps: str = "split"
    # Ours.
    depart_at: float | None = None
    en_route: bool = False
    attributes: dict[int, int] = field(default_factory=dict)  # codes, by the attribute's place in the model

    @cached_property
    def lengths(self) -> dict[str, int]:
        """Of the given options that have an element for each coordinate."""
        return {name: len(value) for name in PER_COORDINATE if (value := getattr(self, name)) is not None}

    @cached_property
    def needs_lines(self) -> bool:
        return self.overview != "false" or self.steps or bool(self.annotations)

    def codes(self, defaults: Array) -> Array:
        codes = defaults.copy()
        codes[list(self.attributes)] = list(self.attributes.values())
        return codes


class Option(NamedTuple):
    services: tuple[str, ...]
    pattern: str  # of the values that are read
    read: Callable[[str], Any]
    help: str

    @property
    def choices(self) -> list[str]:
        """Its values, if it has only a few."""
        values = self.pattern.split("|")
        return values if all(map(str.isidentifier, values)) else []


def _each(element: str, separator: str = ";") -> str:
    return f"(?:{element})(?:{separator}(?:{element}))*"


def _flag(services: tuple[str, ...], text: str) -> Option:
    return Option(services, "true|false", "true".__eq__, text)


def _split(text: str) -> list[str]:
    return text.split(";")


def _integers(text: str) -> Array | None:
    return None if text == "all" else np.array(list(map(int, _split(text))))


def _bearings(text: str) -> Array:
    bearings = np.array([list(map(int, each.split(","))) if each else ANY_BEARING for each in _split(text)])
    if (bearings > (360, 180)).any():
        raise refusal("InvalidOptions", "A bearing is 0 to 360 degrees, and its range 0 to 180.")
    return bearings


def _radiuses(text: str) -> Array:
    radiuses = np.array([float(each.replace("unlimited", "inf") or "nan") for each in _split(text)])
    if (radiuses < 0).any():
        raise refusal("InvalidOptions", "A radius cannot be negative.")
    return radiuses


def _factor(text: str) -> float:
    if not 1e-6 <= (value := float(text)) <= 1e6:
        raise refusal("InvalidOptions", "fallback_speed and scale_factor must be above 0, from 0.000001 to 1000000.")
    return value


def _annotations(text: str) -> tuple[str, ...]:
    return {"true": ANNOTATIONS, "false": ()}.get(text, tuple(text.split(",")))


ALL = "route", "table", "nearest", "match"
_TIMED, _DRAWN, _TABLE, _MATCH = ("route", "table", "match"), ("route", "match"), ("table",), ("match",)
_WHOLE = "[0-9]{1,10}"
OPTIONS = [
    ("bearings", Option(ALL[:3], _each("[0-9]{1,3},[0-9]{1,3}|"), _bearings, "For each coordinate: degrees,range.")),
    ("radiuses", Option(ALL, _each(f"{NUMBER}|unlimited|"), _radiuses, "For each coordinate: metres, or unlimited.")),
    ("hints", Option(ALL, ";*", _split, "Empty for each coordinate, as this server's own hints are.")),
    ("approaches", Option(ALL, _each("unrestricted|"), _split, "For each coordinate: unrestricted.")),
    ("snapping", Option(ALL, "default", str, "Only default.")),
    ("generate_hints", _flag(ALL, "Whether waypoints have a hint, which is always empty.")),
    ("skip_waypoints", _flag(ALL, "Leave out the waypoints.")),
    ("alternatives", Option(ALL[:1], f"true|false|{_WHOLE}", str, "true, false or a number. None is ever found.")),
    ("continue_straight", Option(ALL[:1], "default|true|false", str, "With via points, only default or false.")),
    ("en_route", _flag(ALL[:2], "The vehicle is under way at the first coordinate, or at each of the sources.")),
    ("steps", _flag(_DRAWN, "Add the manoeuvres of each leg.")),
    ("geometries", Option(_DRAWN, "polyline|polyline6|geojson", str, "The form of each line.")),
    ("overview", Option(_DRAWN, "simplified|full|false|by_legs", str, "The line of the whole route.")),
    (
        "annotations",
        Option(
            _DRAWN,
            f"true|false|{_each('|'.join(ANNOTATIONS), ',')}",
            _annotations,
            f"true, false, or any of {','.join(ANNOTATIONS)}.",
        ),
    ),
    ("waypoints", Option(_DRAWN, _each(_WHOLE), _integers, "The numbers of the coordinates that bound legs.")),
    ("annotations", Option(_TABLE, _each("duration|distance", ","), _annotations, "duration, distance or both.")),
    ("sources", Option(_TABLE, f"all|{_each(_WHOLE)}", _integers, "The numbers of the rows' coordinates, or all.")),
    (
        "destinations",
        Option(_TABLE, f"all|{_each(_WHOLE)}", _integers, "The numbers of the columns' coordinates, or all."),
    ),
    ("fallback_speed", Option(_TABLE, NUMBER, _factor, "Metres a second, in a straight line, where no route is.")),
    ("fallback_coordinate", Option(_TABLE, "input|snapped", str, "The ends of that straight line.")),
    ("scale_factor", Option(_TABLE, NUMBER, _factor, "A number that multiplies the durations.")),
    ("number", Option(("nearest",), _WHOLE, int, "How many roads to give.")),
    ("timestamps", Option(_MATCH, _each(_WHOLE), _integers, "For each coordinate: Unix seconds.")),
    ("gaps", Option(_MATCH, "split", str, "Only split.")),
    ("tidy", _flag(_MATCH, "Leave out the fixes that lie close by the one before.")),
    ("depart_at", Option(_TIMED, ".+", str, "A time or Unix seconds. By default now, or the first of timestamps.")),
]
BY_SERVICE = {service: {name: own for name, own in OPTIONS if service in own.services} for service in ALL}

# OSRM would take these, so a value that is not read is not called malformed.
UNSUPPORTED = {
    "exclude": "exclude is not supported. Train with the vehicle's own roads, or close them with PUT /closures.",
    "hints": "Hints from another server are not supported. Leave them out.",
    "approaches": "The only approach that is supported is unrestricted.",
    "snapping": "Only snapping=default is supported.",
    "gaps": "Only gaps=split is supported. Leave out timestamps to match across a gap.",
}
NO_BEARINGS = "bearings are not supported in a match, which finds directions from the trace. Leave them out."


@lru_cache(maxsize=256)
def read_options(service: str, query: bytes, zone: str, attributes: Attributes) -> Options:
    options, known = Options(), BY_SERVICE[service]
    for name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if (option := known.get(name)) and re.fullmatch(option.pattern, text):
            setattr(options, name, _time(text, zone) if name == "depart_at" else option.read(text))
        elif name in UNSUPPORTED:
            raise refusal("InvalidValue", UNSUPPORTED[name])
        elif option:
            wanted = f"It is one of {', '.join(option.choices)}." if option.choices else option.help
            raise refusal("InvalidQuery", f"{name}={text[:40]} is malformed. {wanted}")
        elif name == "bearings":
            raise refusal("InvalidValue", NO_BEARINGS)
        elif name in attributes.values and service in _TIMED:
            options.attributes[list(attributes.values).index(name)] = _code(attributes, name, text)
        else:
            names = ", ".join([*known, *(attributes.values if service in _TIMED else ())])
            raise refusal("InvalidQuery", f"{service} has no option {name[:40]!r}. It has: {names}.")
    return options


def _time(text: str, zone: str) -> float | None:
    """None is now, which only the server's clock knows. The plus of an offset that was not escaped comes as a space."""
    if text.strip().lower() == "now":
        return None
    try:
        return parse_time(re.sub(r"(:[0-9.]+) ([0-9]{2}:?[0-9]{2})$", r"\1+\2", text[:200]), zone)
    except InputError as error:
        raise refusal("InvalidValue", f"depart_at: {error}") from None


def _code(attributes: Attributes, name: str, text: str) -> int:
    """The protocol has no place for a note that the pooled estimate was given instead."""
    if not (code := attributes.code(name, attribute_value(text))):
        seen = ", ".join(attributes.values[name][:20])
        raise refusal("InvalidValue", f"{name}={text[:40]} was not seen in training, which saw: {seen}.")
    return code
