import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network
from tests.ascii_map import ascii_network, node_id, segment, segment_names, write_osm

SQUARE = "A-B\n\nD-C"


def names(drawing, ways):
    return sorted(segment_names(ascii_network(drawing, ways)))


def test_a_way_is_cut_where_another_meets_it():
    assert names("A-B-C\n\n  D", ["ABC", "BD"]) == ["AB", "BA", "BC", "BD", "CB", "DB"]


def test_ways_that_cross_without_a_shared_node_do_not_meet():
    assert names("  N\nW   E\n  S", ["WE", "NS"]) == ["EW", "NS", "SN", "WE"]


def test_ways_are_joined_where_nothing_else_meets_them_however_they_are_drawn():
    network = ascii_network("A-B-C-D", ["AB", "CB", "CD"])
    assert sorted(segment_names(network)) == ["ABCD", "DCBA"]
    assert len(set(network.shape_way)) == 3
    assert network.length_m == pytest.approx([600, 600], abs=0.1)


@pytest.mark.parametrize("tags", [{"maxspeed": "70"}, {"access": "private"}, {"oneway": "yes"}, {"highway": "primary"}])
def test_unlike_ways_are_not_joined(tags):
    assert {"AB", "BC"} <= set(names("A-B-C", {"AB": {}, "BC": tags}))


def test_a_footpath_makes_no_junction():
    assert names("A-B-C\n\n  D", {"ABC": {}, "BD": {"highway": "footway"}}) == ["ABC", "CBA"]


def test_no_road_is_invented_across_missing_nodes():
    network = ascii_network("A-B   C-D E", ["xAByCDzE"])
    assert sorted(segment_names(network)) == ["AB", "BA", "CD", "DC"]
    assert network.dropped == {"ways, in part: some of their nodes are missing": 1}


def test_a_one_way_road_that_leaves_the_extract_is_kept():
    assert "BC" in names("A-B-C", {"AB": {}, "BCx": {"oneway": "yes"}})


@pytest.mark.parametrize("ways", [["ABCDA"], ["CDA", "ABC"]])
def test_a_ring_that_meets_nothing_keeps_one_junction(ways):
    assert names(SQUARE, ways) == ["ABCDA", "ADCBA"]


def test_the_directions_of_a_loop_have_their_own_keys_and_are_each_other_s_reverse():
    network = ascii_network("X-A-B\n\n  D-C", ["XABCDA"])
    clockwise, anticlockwise = segment(network, "ABCDA"), segment(network, "ADCBA")
    assert network.reverse[clockwise] == anticlockwise
    assert len(set(network.key)) == network.segment_count


def test_parallel_roads_stay_apart():
    network = ascii_network("X-A-B-Y\n\n   C", ["XABY", "ACB"])
    assert (network.from_node == node_id("A"))[network.to_node == node_id("B")].sum() == 2
    assert network.reverse[segment(network, "ACB")] == segment(network, "BCA")


def test_repeated_nodes_and_ways_of_one_node_do_no_harm():
    assert names("A-B C", ["AABB", "C", "CC", ""]) == ["AB", "BA"]


@pytest.mark.parametrize("seed", range(25))
def test_every_step_of_every_way_is_in_exactly_one_segment(seed):
    random = np.random.default_rng(seed)
    ways = {
        "".join(random.choice(list("ABCDEFGHIJKLMNOPx"), random.integers(2, 6))): {
            "oneway": random.choice(["yes", "no", "-1"])
        }
        for _ in range(random.integers(2, 9))
    }
    expected = Counter()
    for name, tags in ways.items():
        steps = [a + b for a, b in pairwise(name) if a != b and "x" not in a + b]
        expected.update(steps if tags["oneway"] != "-1" else [])
        expected.update([step[::-1] for step in steps] if tags["oneway"] != "yes" else [])
    network = ascii_network("ABCD\nEFGH\nIJKL\nMNOP", ways)
    assert Counter(a + b for name in segment_names(network) for a, b in pairwise(name)) == expected
    assert len(set(network.key)) == network.segment_count
    paired = np.flatnonzero(network.reverse >= 0)
    assert (network.reverse[network.reverse[paired]] == paired).all()


@pytest.mark.parametrize("ways", [["AB", "CD"], ["BA", "DC"]])
def test_a_road_that_is_cut_at_the_antimeridian_is_joined(tmp_path, ways):
    path = write_osm(tmp_path / "map.osm", "ABCD", ways, origin=(0, 0))
    text = path.read_text()
    for mark, lon in zip("ABCD", (179.999, 180, -180, -179.999), strict=True):
        text = re.sub(f'(id="{node_id(mark)}" lat="[^"]*") lon="[^"]*"', rf'\1 lon="{lon}"', text)
    path.write_text(text)
    network = load_network(Settings(map=path))
    assert sorted(segment_names(network)) == ["ABCD", "DCBA"]
    assert network.length_m == pytest.approx([222.4] * 2, abs=0.1)
    assert network.curvature == pytest.approx([0, 0], abs=0.1)
    assert not network.oneway.any()
