"""Fixes of a vehicle that drives over an ASCII map, and a way to read what was matched."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from roadeta.core.settings.matching import MatchSettings
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.observe import observe_points
from roadeta.matching.passages import PassageFinder
from roadeta.roads.earth import distance_m
from tests.ascii_map import ascii_network, positions, spell

START = 1_717_400_000.0  # 09:33 on 3 June 2024, in Berlin
GRID_M = 50

# Blocks are 200 m each way. Lower-case letters are places along the roads, or off them.
TOWN = """
    A-a-B-b-C-c-D-d-E
    |   |   |   |   |
    e   f   g x h   i
    |   |   |   |   |
    F-j-G-k-H-l-I-m-J
    |   |   |   |   |
    n   o   p   q   r
    |   |   |   |   |
    K-s-L-t-M-u-N-v-O
"""
STREETS = ["ABCDE", "FGHIJ", "KLMNO", "AFK", "BGL", "CHM", "DIN", "EJO"]


def town_network(**options):
    return ascii_network(TOWN, STREETS, grid_m=GRID_M, **options)


def drive(route, *, drawing=TOWN, every_s=1, speed_ms=10, waits=None, noise_m=3, start=START, seed=0, vehicle="van"):
    """Straight from letter to letter, standing for `waits[letter]` seconds at each visit."""
    spots = positions(drawing, GRID_M)
    lat, lon = np.array([spots[letter] for letter in route]).T
    legs_s = np.append(0, distance_m(lat[:-1], lon[:-1], lat[1:], lon[1:]) / speed_ms)
    clock = np.cumsum(np.column_stack([legs_s, [(waits or {}).get(letter, 0) for letter in route]]))
    at = np.append(np.arange(0, clock[-1] - 0.5, every_s), clock[-1].round())
    north, east = np.random.default_rng(seed).normal(0, noise_m / 111_195, (2, len(at)))
    return pl.DataFrame(
        {
            "vehicle_id": vehicle,
            "timestamp": start + at,
            "lat": np.interp(at, clock, lat.repeat(2)) + north,
            "lon": np.interp(at, clock, lon.repeat(2)) + east / np.cos(np.radians(lat[0])),
        }
    )


def passages(points, network, stops=None, **settings):
    return pl.DataFrame(PassageFinder(network, MatchSettings(**settings))((points, stops)).passages._asdict())


def routes(points, network, **settings):
    """Each matched trip, spelled by the nodes of the segments that it touched."""
    trips = passages(points, network, **settings).partition_by("trip")
    return [spell(network, trip["segment"].to_numpy()) for trip in trips]


def observe(points, network, stops=None, **settings):
    traced, live = observe_points(points, network, MatchSettings(**settings), drops := DropCounts(), stops)
    return SimpleNamespace(**traced._asdict(), traced=traced, live=live, dropped=drops.counts)
