"""Why a row was or was not answered. Kernels pass uint8 codes, and users see the names."""

from enum import IntEnum

import polars as pl

from roadeta.core.arrays import Array


class Status(IntEnum):
    """A row's code. Its name in lower case is what the `status` column holds."""

    OK = 0
    BAD_TIME = 1  # no time, or one that cannot be read
    BAD_COORDINATES = 2  # missing, or not a latitude and longitude
    OFF_MAP = 3  # too far from every road
    NO_ROUTE = 4  # on the map, but no legal route joins the ends
    UNKNOWN_NODE = 5
    UNKNOWN_LINK = 6
    BROKEN_ROUTE = 7  # a given route that is not connected
    CLOSED = 8  # a given route runs through a closure, or closures leave no way


STATUS = pl.Enum([status.name.lower() for status in Status])


def status_names(codes: Array) -> pl.Series:
    """The `status` column for these codes."""
    return _NAMES[codes]


_NAMES = pl.Series("status", STATUS.categories, STATUS)
