import numpy as np
import polars as pl
import pytest

from roadeta.core.errors import InputError
from roadeta.roads.network import ROAD_CLASSES
from roadeta.roads.sources import network_from_links


def chain(count=2, **columns):
    """Links that run east along the equator, each 111 m long."""
    step = np.arange(count)
    ends = {"from_lat": 0.0, "to_lat": 0.0, "from_lon": step / 1000, "to_lon": (step + 1) / 1000}
    return pl.DataFrame({"link_id": step, "from_node": step, "to_node": step + 1, **ends, **columns})


def by_link(network, values):
    return values[network.link_id.arg_sort()].tolist()


def test_each_link_is_one_segment_whatever_its_tags():
    network = network_from_links(chain(4, highway=["primary", "primary", "footway", "Arterial"], oneway="no"))
    assert sorted(network.link_id) == ["0", "1", "2", "3"]
    assert [ROAD_CLASSES[n] for n in by_link(network, network.road_class)] == ["primary"] * 2 + ["unknown"] * 2
    assert by_link(network, network.closed) == [False, False, True, False]


def test_a_given_length_is_honoured_and_a_useless_one_is_measured():
    network = network_from_links(chain(4, length_m=[500, None, 0, -1]))
    assert by_link(network, network.length_m) == pytest.approx([500, 111.2, 111.2, 111.2], abs=0.1)


def test_a_link_whose_ends_coincide_still_takes_time():
    network = network_from_links(chain(1, to_lon=0.0))
    assert network.free_flow_s[0] > 0
    assert np.isfinite(network.index.fraction).all()


def test_the_limit_is_maxspeed_or_else_speed_kmh():
    network = network_from_links(chain(3, maxspeed=["20 mph", None, None], speed_kmh=[70, 80, 0]))
    assert by_link(network, network.speed_kmh)[:2] == pytest.approx([32.19, 80], abs=0.01)
    assert by_link(network, network.has_limit) == [True, True, False]


def test_tunnels_and_ferries_are_read():
    ferry = {"route": [None, None, "ferry"], "duration": [None, None, "00:10"]}
    network = network_from_links(chain(3, tunnel=["F", "T", None], **ferry))
    assert by_link(network, network.no_stopping) == [False, True, True]
    assert by_link(network, network.free_flow_s)[2] == pytest.approx(600)


def test_a_duration_is_ignored_on_a_road():
    assert network_from_links(chain(duration=[12.5, 3])).fingerprint == network_from_links(chain()).fingerprint


def test_a_geometry_drawn_against_the_link_is_turned_round():
    ends = {"from_node": [0, 1], "to_node": [1, 0], "from_lon": [0.0, 0.001], "to_lon": [0.001, 0.0]}
    network = network_from_links(chain(**ends, geometry="LINESTRING (0 0, 0.0005 0.001, 0.001 0)"))
    assert by_link(network, network.shape_lon[network.shape_ptr[:-1]]) == [0, 0.001]
    assert network.reverse.tolist() == [1, 0]


def test_a_key_depends_on_the_link_id_alone():
    first, moved = network_from_links(chain()), network_from_links(chain(from_node=[7, 8], to_lat=0.002))
    assert by_link(first, first.key) == by_link(moved, moved.key)


def test_unusable_rows_are_counted():
    assert network_from_links(chain(from_lat=[0, 95])).dropped == {"links: no valid coordinates": 1}


def test_rows_repeated_exactly_are_counted():
    assert network_from_links(pl.concat([chain(), chain(1)])).dropped == {"links: repeated rows": 1}


@pytest.mark.parametrize(
    ("links", "message"),
    [
        (chain(link_id=7), "link_id '7' more than once"),
        (chain(600, from_node=0), "600 roads leave node 0"),
        (chain(1000, to_lat=60.0), "km of road"),
        (chain(geometry="LINESTRING (500000 0, 500100 0)"), "WGS 84"),
    ],
)
def test_a_table_that_cannot_be_a_map_is_refused(links, message):
    with pytest.raises(InputError, match=message):
        network_from_links(links)


def test_links_without_node_ids_join_where_their_ends_meet():
    links = chain(3, to_lat=[0.00001, 0.001, 0.0]).drop("from_node", "to_node").rename({"link_id": "tmc"})
    network = network_from_links(links.with_columns(miles=0.5))
    starts, ends = by_link(network, network.from_node), by_link(network, network.to_node)
    assert (ends[0] == starts[1], ends[1] == starts[2]) == (True, False)
    assert by_link(network, network.length_m) == pytest.approx([804.672] * 3)


def test_a_length_is_read_with_its_unit_or_quoted_but_never_replaced():
    network = network_from_links(chain(length_m=["2013 m", "500m"]))
    assert by_link(network, network.length_m) == [2013, 500]
    with pytest.raises(InputError, match="'2 km' in data row 2"):
        network_from_links(chain(length_m=["2013 m", "2 km"]))
