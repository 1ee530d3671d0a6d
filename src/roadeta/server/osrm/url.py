"""Reads the path of a request: `/SERVICE/v1/PROFILE/COORDINATES`."""

import re

import numpy as np

from roadeta.matching.lines import decode_polylines
from roadeta.server.http import HttpError

NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++)?+"
_PAIRS = re.compile(rf"{NUMBER},{NUMBER}(?:;{NUMBER},{NUMBER})*+").fullmatch
_POLYLINE = re.compile(r"polyline(6?)\(([?-~]*)\)").fullmatch


def refusal(code: str, message: str) -> HttpError:
    """OSRM has one status for all its codes."""
    return HttpError(400, code, message)


def split_path(path: str) -> tuple[str, str]:
    """The service, and the coordinates as text. As in OSRM, the profile is any word: a server has one model."""
    parts = path.split("/")
    if len(parts) != 5 or not parts[3] or not parts[4]:
        raise refusal("InvalidUrl", "The path must be /SERVICE/v1/PROFILE/COORDINATES.")
    if parts[2] != "v1":
        raise refusal("InvalidVersion", "The only version is v1.")
    return parts[1], parts[4]


def read_coordinates(text: str) -> list[float]:
    """Longitudes and latitudes, by turns."""
    text = text.removesuffix(".json")
    if _PAIRS(text):
        numbers = list(map(float, text.replace(";", ",").split(",")))
    elif found := _POLYLINE(text):
        encoded = np.frombuffer(found[2].encode(), np.uint8)
        _, whole = decode_polylines(np.array([0, len(encoded)]), encoded)
        numbers = (whole[:, ::-1] / (1e6 if found[1] else 1e5)).ravel().tolist()
        if not numbers:
            raise refusal("InvalidOptions", "The polyline holds no coordinates, or is cut short.")
    elif text.endswith(".flatbuffers"):
        raise refusal("InvalidValue", "The format flatbuffers is not supported. Ask for .json.")
    else:
        raise refusal("InvalidQuery", "Write the coordinates as lon,lat;lon,lat or as polyline(...).")
    if max(map(abs, numbers)) > 180 or max(map(abs, numbers[1::2])) > 90:
        raise refusal("InvalidValue", "Invalid coordinate value. Each is a longitude and then a latitude, in degrees.")
    return numbers
