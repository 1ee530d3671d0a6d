"""Speed limits, heights, weights and durations, as mappers write them. What cannot be read is None."""

import re
from statistics import fmean

NUMBER = r"(\d{1,6}(?:[.,]\d+)?)"
KMH_PER_UNIT = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "mph": 1.609344, "knots": 1.852, "kn": 1.852}
METRES_PER_UNIT = {"": 1.0, "m": 1.0, "cm": 0.01, "ft": 0.3048}
TONNES_PER_UNIT = {"": 1.0, "t": 1.0, "kg": 0.001, "st": 0.907185, "lt": 1.016047, "lbs": 0.000453592}
PLAUSIBLE_KMH = (2.0, 200.0)

# "none" is a German motorway, where the advisory speed is 130.
NAMED_KMH = {"walk": 7.0, "none": 130.0}
# A zone code such as DE:rural names the law's default. These are the commonest values, and then who differs.
ZONE_KMH = {
    "urban": 50.0,
    "rural": 90.0,
    "trunk": 110.0,
    "expressway": 110.0,
    "motorroad": 100.0,
    "motorway": 130.0,
    "living_street": 20.0,
    "bicycle_road": 30.0,
    "cyclestreet": 30.0,
    "nsl_restricted": 48.3,
    "nsl_single": 96.6,
    "nsl_dual": 112.7,
}
NATIONAL_KMH = {
    "urban": {"by": 60.0, "ru": 60.0, "za": 60.0, "gb": 48.3, "be-bru": 30.0},
    "rural": {"at": 100.0, "de": 100.0, "za": 100.0, "be-vlg": 70.0, "se": 70.0}
    | dict.fromkeys(("ch", "dk", "fi", "fr", "nl", "no"), 80.0),
    "trunk": dict.fromkeys(("at", "ch", "nl", "ro"), 100.0),
    "motorway": {"gb": 112.7, "uk": 112.7, "pl": 140.0, "by": 110.0, "no": 110.0, "ru": 110.0, "se": 110.0}
    | dict.fromkeys(("be", "ch", "es", "fi", "pt", "za"), 120.0),
    "living_street": {"at": 7.0, "de": 7.0, "nl": 15.0},
}


def speed_limit_kmh(text: str) -> float | None:
    """A list gives the limits of different lanes, hours or parts of the road, so we take its mean."""
    limits = [_one_limit(part) for part in _parts(text)]
    plausible = [limit for limit in limits if limit and PLAUSIBLE_KMH[0] <= limit <= PLAUSIBLE_KMH[1]]
    return fmean(plausible) if plausible else None


def _one_limit(text: str) -> float | None:
    if ":" not in text:
        return NAMED_KMH.get(text) or _measure(text, KMH_PER_UNIT)
    country, zone = text.split(":", 1)
    if signed := re.fullmatch(r"(?:zone:?)?(\d{1,3})", zone):
        return int(signed[1]) * KMH_PER_UNIT["mph" if country in ("gb", "uk", "us") else ""]
    return NATIONAL_KMH.get(zone, {}).get(country) or ZONE_KMH.get(zone) or NAMED_KMH.get(zone)


def height_m(text: str) -> float | None:
    """The lowest of a list, in metres or in feet and inches."""
    return min(filter(None, map(_one_height, _parts(text))), default=None)


def _one_height(text: str) -> float | None:
    if imperial := re.fullmatch(r"""(\d{1,3})\s*(?:'|′|ft)\s*(?:(\d{1,2})\s*(?:"|″|''|in)?)?""", text):
        return (int(imperial[1]) + int(imperial[2] or 0) / 12) * METRES_PER_UNIT["ft"]
    return _measure(text, METRES_PER_UNIT)


def weight_t(text: str) -> float | None:
    """The lowest of a list."""
    return min(filter(None, (_measure(part, TONNES_PER_UNIT) for part in _parts(text))), default=None)


def lane_count(text: str) -> float | None:
    """The mean of a list."""
    counts = [count for part in _parts(text) if (count := _measure(part, {"": 1.0})) and count <= 30]
    return fmean(counts) if counts else None


def duration_s(text: str) -> float | None:
    """Minutes, `hh:mm`, `hh:mm:ss`, or ISO 8601 such as `PT1H30M`."""
    if text.isdecimal():
        return 60.0 * int(text)
    clock = re.fullmatch(r"(\d+):(\d+)(?::(\d+))?", text) or re.fullmatch(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?", text)
    if not clock:
        return None
    hours, minutes, seconds = map(int, clock.groups("0"))
    return 3600.0 * hours + 60 * minutes + seconds


def _parts(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"[;|]", text.lower())]


def _measure(text: str, units: dict[str, float]) -> float | None:
    found = re.fullmatch(NUMBER + r"\s*(\D*)", text.replace(",000", "000"))
    return float(found[1].replace(",", ".")) * units[found[2]] if found and found[2] in units else None
