"""Distances and flat coordinates that hold at any latitude, and across the antimeridian."""

import numpy as np

from roadeta.core.arrays import Array

EARTH_RADIUS_M = 6_371_009.0


def distance_m(lat: Array, lon: Array, to_lat: Array, to_lon: Array) -> Array:
    """The great-circle distance."""
    lat, to_lat, east = np.radians(lat), np.radians(to_lat), np.radians(to_lon - lon)
    haversine = np.sin((to_lat - lat) / 2) ** 2 + np.cos(lat) * np.cos(to_lat) * np.sin(east / 2) ** 2
    return 2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


def wrap_degrees(angle: Array) -> Array:
    """The same angle, from -180 to 180."""
    return angle - 360 * np.round(angle / 360)


def middle(lat: Array, lon: Array) -> tuple[float, float]:
    """The median position. Longitudes are taken around their circular mean, so that 179 and -179 are neighbours."""
    mean_lon = np.degrees(np.angle(np.exp(1j * np.radians(lon)).sum()))
    return float(np.median(lat)), float(wrap_degrees(mean_lon + np.median(wrap_degrees(lon - mean_lon))))


def project(lat: Array, lon: Array, centre: tuple[float, float]) -> tuple[Array, Array]:
    """Metres east and north of `centre`. Stereographic: angles are true, and lengths 0.15% too long 500 km out."""
    lat = np.radians(np.asarray(lat, np.float64))
    east = np.radians(np.asarray(lon, np.float64) - centre[1])
    sin_centre, cos_centre = np.sin(np.radians(centre[0])), np.cos(np.radians(centre[0]))
    sin_lat, cos_lat = np.sin(lat), np.cos(lat)
    towards = cos_lat * np.cos(east)
    scale = 2 * EARTH_RADIUS_M / np.maximum(1 + sin_centre * sin_lat + cos_centre * towards, 1e-12)
    return scale * cos_lat * np.sin(east), scale * (cos_centre * sin_lat - sin_centre * towards)
