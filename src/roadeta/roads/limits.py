"""Limits on a vehicle's height, width, length and weight."""

from roadeta.core.settings.roads import RoadSettings
from roadeta.roads.vehicles import ALL_MODES, DIRECTIONS, MEASURES, MODES, Direction, Tags, forms, size

# Each limit's measure. All of them bind at once.
LIMITS = {f"max{measure}": measure for measure in MEASURES} | {
    "maxheight:physical": "height",
    "maxwidth:physical": "width",
}
LIMIT_KEYS = frozenset(form for key in LIMITS for form in forms(key, ALL_MODES, *DIRECTIONS))
# A limit for light goods vehicles binds heavy ones too.
LIMIT_MODES = MODES | {"truck": ("hgv", *MODES["van"])}


def is_too_small(tags: Tags, direction: Direction, settings: RoadSettings) -> bool:
    """A signed or physical limit is below the vehicle's size."""
    if LIMIT_KEYS.isdisjoint(tags):
        return False
    return any(_limit(tags, key, direction, settings.vehicle) < size(LIMITS[key], settings) for key in LIMITS)


def _limit(tags: Tags, key: str, direction: Direction, vehicle: str) -> float:
    """The most specific form that has a number or says `none`."""
    for form in filter(tags.__contains__, forms(key, LIMIT_MODES[vehicle], direction)):
        if tags[form] == "none":
            break
        if limit := MEASURES[LIMITS[key]](tags[form]):
            return limit
    return float("inf")
