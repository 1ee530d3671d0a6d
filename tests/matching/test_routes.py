import numpy as np
import polars as pl
import pytest

from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from roadeta.core.settings import Settings
from roadeta.core.status import Status
from roadeta.matching.routes import resolve_routes
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.tables.read import read_table
from tests.polylines import encode, shape_points


@pytest.fixture(scope="module")
def network(town):
    return load_network(Settings(map=town.map))


@pytest.fixture(scope="module")
def walks(network):
    """Random drives with U-turns, without the loops and parallel roads that a list of junctions cannot name."""
    rng, found = np.random.default_rng(0), []
    ends = pl.DataFrame({"tail": network.tail, "head": network.head})
    plain = np.flatnonzero(ends.is_unique().to_numpy() & (network.tail != network.head))
    while len(found) < 60:
        walk = [rng.choice(plain)]
        for _ in range(rng.integers(12)):
            exits = network.turn_to[network.turn_ptr[walk[-1]] : network.turn_ptr[walk[-1] + 1]]
            if exits := [segment for segment in exits if segment in plain and segment not in walk[-2:]]:
                walk.append(rng.choice(exits))
        found.append(np.array(walk))
    return found


def resolve(network, rows):
    def plan(_, ends):
        return Router.build(network, Settings().routing).free_flow().plan(*ends.T)

    frame = pl.DataFrame(rows, infer_schema_length=None).with_row_index("id").with_columns(depart_at=1_700_000_000)
    return resolve_routes(read_table(frame, "queries", Settings()).frame, network, plan)


def in_form(network, segments, form):
    points = shape_points(network, segments)
    lat, lon = network.shape_lat[points], network.shape_lon[points]
    return {
        "all nodes": {"nodes": network.shape_node[points].tolist()},
        "float ids": {"nodes": network.shape_node[points].astype(float).tolist()},
        "junctions": {"nodes": [network.from_node[segments[0]], *network.to_node[segments]]},
        "polyline 5": {"polyline": encode(lat, lon, 5)},
        "polyline 6": {"polyline": encode(lat, lon, 6)},
        "geometry": {"geometry": np.column_stack([lon, lat]).tolist()},
    }[form]


def segments_of(paths):
    return [part.tolist() for part in np.split(paths.segment, paths.ptr[1:-1])]


@pytest.mark.parametrize("form", ["all nodes", "float ids", "junctions", "polyline 5", "polyline 6", "geometry"])
def test_every_form_of_a_path_gives_that_path(network, walks, form):
    resolved = resolve(network, [in_form(network, walk, form) for walk in walks])
    assert segments_of(resolved.paths) == [walk.tolist() for walk in walks]
    assert (resolved.paths.start == 0).all() and (resolved.paths.end == 1).all()
    assert not resolved.planned.any()


def test_a_line_may_start_and_end_between_points_and_still_be_followed_exactly(network, walks):
    lines, lengths_m = [], []
    for walk in walks:
        points = shape_points(network, walk)
        line = np.column_stack([network.shape_lon[points], network.shape_lat[points]])
        line[[0, -1]] += (line[[1, -2]] - line[[0, -1]]) / 4
        lines.append(line.tolist())
        lengths_m.append(np.hypot(*np.diff(network.project(line[:, 1], line[:, 0]))).sum())
    paths = resolve(network, {"geometry": lines}).paths
    assert segments_of(paths) == [walk.tolist() for walk in walks]
    np.testing.assert_allclose(paths.total(network.length_m), lengths_m, atol=1)


def test_forms_may_be_mixed_and_a_given_route_goes_before_its_ends(network, walks, town):
    ends = town.truth.select(ENDS).row(0, named=True)
    given = [in_form(network, walk, form) for walk, form in zip(walks, ["polyline 6", "junctions"], strict=False)]
    resolved = resolve(network, [given[0], ends, given[1] | ends, {"nodes": []}])
    assert resolved.status.tolist() == [Status.OK] * 3 + [Status.BAD_COORDINATES]
    assert resolved.planned[:3].tolist() == [False, True, False]
    assert segments_of(resolved.paths)[0:3:2] == [walk.tolist() for walk in walks[:2]]
    assert resolved.ends[1].tolist() == list(ends.values())


def test_a_line_from_another_map_is_matched_to_the_roads_beside_it(network, town):
    planned = resolve(network, town.truth.select(ENDS).head(40)).paths
    rng, lines = np.random.default_rng(1), []
    for segments in segments_of(planned):
        along = np.linspace(0.3, len(segments) - 0.3, 5 * len(segments))
        lat, lon = network.locate(np.array(segments)[along.astype(int)], along % 1)
        lines.append({"polyline": encode(lat + rng.normal(0, 2e-5, len(lat)), lon + 3e-5, 5)})
    matched = resolve(network, lines)
    assert segments_of(matched.paths) == segments_of(planned)
    assert 0 < matched.snap_m.min() < matched.snap_m.max() < 15


def test_a_bad_line_gets_its_status(network, walks):
    points = shape_points(network, max(walks, key=len))
    lat, lon = network.shape_lat[points], network.shape_lon[points]
    lines = [encode(lat, lon, 5), "not a polyline", encode(lat, lon, 5)[:-1] + "_", encode(lat + 1, lon, 5)]
    lines.append(encode(np.append(lat, lat[-1] + 0.2), np.append(lon, lon[-1]), 5))
    status = resolve(network, {"polyline": lines}).status
    assert status.tolist() == [Status.OK, *[Status.BAD_COORDINATES] * 2, *[Status.OFF_MAP] * 2]


def test_links_must_be_known_and_connected():
    links = pl.DataFrame({"link_id": ["007", "7", "x"], "from_node": [1, 2, 3], "to_node": [2, 3, 4]}).with_columns(
        from_lat=56.0, to_lat=56.0, from_lon=10 + pl.col("from_node") / 100, to_lon=10 + pl.col("to_node") / 100
    )
    network = load_network(Settings(map=links))
    resolved = resolve(network, {"links": [["007", "x"], ["007", "7"], ["7", "y"], None]})
    assert resolved.status.tolist() == [Status.BROKEN_ROUTE, Status.OK, Status.UNKNOWN_LINK, Status.BROKEN_ROUTE]
    assert network.link_id.gather(resolved.paths.segment).to_list() == ["007", "7"]


def test_a_table_without_a_route_is_refused(network):
    with pytest.raises(InputError, match="origin_lat"):
        resolve_routes(pl.DataFrame({"id": [1]}), network, plan=None)
