import numpy as np
import polars as pl
import pytest

from roadeta.core.settings import Settings
from roadeta.core.settings.matching import MatchSettings
from roadeta.matching import matcher
from roadeta.matching.cleaning import cut_traces, sort_fixes
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.matcher import Matcher
from roadeta.matching.path_cache import empty_cache
from roadeta.tables.read import read_table
from tests.ascii_map import ascii_network
from tests.matching.driving import GRID_M, START, drive, observe, routes, town_network


@pytest.fixture(scope="module")
def network():
    return town_network()


@pytest.mark.parametrize("every_s", [1, 5, 15])
@pytest.mark.parametrize("seed", range(3))
def test_a_winding_route_is_recovered(network, every_s, seed):
    points = drive("jGBCHMNIm", every_s=every_s, noise_m=6, seed=seed)
    assert routes(points, network) == ["FGBCHMNIJ"]


def test_fixes_two_minutes_apart_are_joined(network):
    assert routes(drive("jm", every_s=120, speed_ms=2.5), network) == ["FGHIJ"]


def test_laps_of_a_block_are_all_kept(network):
    assert routes(drive("jGHCBGHCBGHl", every_s=5), network) == ["FGHCBGHCBGHI"]


def test_a_u_turn_at_a_junction_stays_in_one_trip(network):
    assert routes(drive("jHj"), network) == ["FGHGF"]


def test_sparse_fixes_follow_the_faster_of_two_roads():
    drawing = """
            C-------D
        X-a-A       B-b-Y
            E-------F
    """
    for fast, slow in (("ACDB", "AEFB"), ("AEFB", "ACDB")):
        ways = {"XA": {}, "BY": {}, fast: {"maxspeed": "70"}, slow: {"maxspeed": "20"}}
        roads = ascii_network(drawing, ways, grid_m=GRID_M)
        assert routes(drive("ab", drawing=drawing, every_s=60), roads) == [f"X{fast}Y"]


def test_heading_picks_the_direction_when_positions_cannot():
    drawing = "A-a-b-B"
    roads = ascii_network(drawing, ["AB"], grid_m=GRID_M)
    points = drive("ab", drawing=drawing, speed_ms=50, noise_m=0).head(1)
    traces = [
        cut_traces(sort_fixes(points.with_columns(heading=h), DropCounts()), roads, MatchSettings(), DropCounts())
        for h in (90.0, 270.0)
    ]
    east, west = (Matcher(roads, MatchSettings()).match(trace.stays).paths.end[0] for trace in traces)
    assert (east, west) == pytest.approx((1 / 3, 2 / 3), abs=0.01)


@pytest.mark.parametrize("north_m", [200, 100, 5000])  # onto the next street, between streets, off the map
def test_a_spike_changes_nothing(network, north_m):
    spike = (pl.col("timestamp") == START + 24) * north_m / 111_195
    points = drive("jm", every_s=2).with_columns(pl.col("lat") + spike)
    assert routes(points, network) == ["FGHIJ"]


def test_jitter_while_standing_adds_no_road(network):
    assert routes(drive("jHm", waits={"H": 120}, noise_m=8), network) == ["FGHIJ"]


UNMAPPED = """
    A-a-----B     C-----b-D
            |     |
            |     |
            |     |
            E-----F
"""


def test_an_unmapped_stretch_is_not_replaced_by_a_detour():
    roads = ascii_network(UNMAPPED, ["ABEFCD"], grid_m=GRID_M)
    found = observe(drive("ab", drawing=UNMAPPED), roads)
    assert found.trips.height == 2
    assert found.dropped["points: off the map"] > 10


@pytest.mark.parametrize(("ways", "trips"), [(["ABEFCD"], 2), (["ABCD"], 1)])
def test_a_silence_is_crossed_only_by_a_direct_road(ways, trips):
    points = drive("ab", drawing=UNMAPPED, speed_ms=5).filter(~(pl.col("timestamp") - START).is_between(60, 120))
    assert observe(points, ascii_network(UNMAPPED, ways, grid_m=GRID_M)).trips.height == trips


@pytest.mark.parametrize("causal", [False, True])
def test_the_result_does_not_depend_on_the_cache_or_on_threads(town, observed, monkeypatch, causal):
    network, settings = observed[1], MatchSettings()
    points = read_table(town.live, "points", Settings()).frame.gather_every(3)
    stays = cut_traces(sort_fixes(points, DropCounts()), network, settings, DropCounts()).stays
    roomy, cramped = Matcher(network, settings), Matcher(network, MatchSettings(cache_mb=1))
    cramped._cache = empty_cache(cramped._graph, 4096)
    cold, warm = roomy.match(stays, causal=causal), roomy.match(stays, causal=causal)
    monkeypatch.setattr(matcher, "BLOCK_STAYS", 50)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    for moves in (warm, cramped.match(stays, causal=causal)):
        np.testing.assert_equal(moves, cold)
