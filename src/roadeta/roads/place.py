"""Where a map is, and so which calendar it keeps."""

from functools import cache

import numpy as np

from roadeta.core.calendar import Calendar
from roadeta.core.days_off import regions
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.core.settings.calendar import NONE
from roadeta.roads.earth import distance_m
from roadeta.roads.network import Network
from roadeta.roads.regions import iso_region

NEAREST_TOWNS = 200  # enough to reach past a city that lies just over the border


def calendar_of(network: Network, settings: Settings) -> Calendar:
    """The calendar at the road nearest the map's middle, less what `settings.calendar` overrides."""
    given = settings.calendar
    middle = np.argmin(np.hypot(network.shape_x, network.shape_y))
    country, region = place_at(float(network.shape_lat[middle]), float(network.shape_lon[middle]))
    if given.country not in (None, country):
        country, region = "" if given.country == NONE else str(given.country), ""
    if given.region is not None:
        region = _known_region(country, given.region)
    return Calendar(
        zone_of(network, settings), country, region, frozenset(given.days_off), frozenset(given.working_days)
    )


def zone_of(network: Network, settings: Settings) -> str:
    """The zone of local time and local days, whatever zone the inputs are written in."""
    return settings.calendar.zone or network.timezone


@cache
def place_at(lat: float, lon: float) -> tuple[str, str]:
    """The country and region of the nearest of GeoNames' towns in the same time zone. At sea, both are "".

    Zones have outlines, and nearly all end at their country's border, where the nearest town may be on the other side.
    """
    import citiespy
    import tzfpy

    zone = tzfpy.get_tz(lon, lat)
    if not zone or zone.startswith("Etc/"):
        return "", ""
    towns = citiespy.all_cities()
    town_lat, town_lon = (np.fromiter((getattr(town, name) for town in towns), float) for name in ("lat", "lng"))
    for index in np.argsort(distance_m(town_lat, town_lon, np.array(lat), np.array(lon)))[:NEAREST_TOWNS]:
        town = towns[index]
        if zone in tzfpy.get_tzs(town.lng, town.lat):
            region = iso_region(town.country, town.admin1, town.admin2)
            return town.country, region if region in regions().get(town.country, ()) else ""
    return "", ""


def _known_region(country: str, name: str) -> str:
    known = regions().get(country, [])
    by_name = {region.upper(): region for region in known} | {NONE.upper(): ""}
    if (region := by_name.get(name.upper().removeprefix(f"{country}-"))) is not None:
        return region
    if known:
        allowed = f"{country} has {', '.join(known)}. For its national holidays alone, give {NONE}"
    else:
        allowed = f"{country} has no regions with holidays" if country else "there is no country. Set calendar.country"
    raise InputError(f"The setting calendar.region cannot be {name!r}: {allowed}.")
