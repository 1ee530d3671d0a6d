"""The counts of dropped rows, grouped by their source and put in words that need no manual."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

SOURCES = {
    "points": "GPS positions",
    "trips": "Logged trips",
    "feed": "Speed feed readings",
    "stops": "Listed stops",
    "left out": "Usable, but not judged",
    "left out of every method": "Usable, but not judged",
    "": "Other rows",
}
# A reason takes the first of these that it contains. One that has none speaks for itself.
MEANINGS = {
    ("no ETA in",): "Only trips that have your ETA too are judged, so that the comparison is fair.",
    ("parked", "ignition off", "listed stop"): "The vehicle was not driving. Every log has these.",
    ("duplicate",): "Sent more than once. One copy was used.",
    ("off the map", "off map"): "Away from every road, as in a yard. If there are many, the map is too small.",
    ("spike",): "A GPS error: the position jumped further than the vehicle could have driven.",
    ("no neighbour",): "A lone position, which says nothing about speed.",
    ("impossibly fast",): "Faster than a vehicle can go, so a time or a place is wrong.",
    ("too slow", "implausible"): "The time does not fit the route, as when a trip was ended late.",
    ("no valid", "no duration", "no travel time", "no link"): "That value is missing from the row, or cannot be read.",
    ("no route", "broken route"): "No legal way along the map's roads joins its places.",
    ("unknown node", "unknown link"): "It names a road that the map does not have.",
    ("known over", "known after", "too old"): "It arrived too late to say anything about traffic at the time.",
    ("stray",): "Dated far from the rest of the log, as by a device whose clock is wrong.",
    ("outside the period", "before the window"): "Not on the days that were asked for.",
    ("set aside",): "That day looks unlike the others, as when a clock or a unit is wrong.",
    ("trained on",): "Testing a model on what it learned from would flatter it.",
}


class Dropped(NamedTuple):
    reason: str
    rows: int
    out_of: int | None
    meaning: str


def by_source(counts: Mapping[str, int], read: Mapping[str, int]) -> dict[str, list[Dropped]]:
    """Under a heading for each source, its reasons, the commonest first. Keys are like `live points: parked`."""
    groups = defaultdict(list)
    for key, rows in sorted(counts.items(), key=lambda item: -item[1]):
        source, reason = key.split(": ", 1) if ": " in key else ("", key)
        kind = source.removeprefix("live ")
        heading = SOURCES.get(kind, kind) + (", live" if kind != source else "")
        meaning = next((text for words, text in MEANINGS.items() if any(word in reason for word in words)), "")
        groups[heading].append(Dropped(reason, rows, read.get(source), meaning))
    return groups
