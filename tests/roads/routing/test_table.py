import numpy as np
import pytest

from roadeta.core.settings.routing import RoutingSettings
from roadeta.core.status import Status
from roadeta.roads.routing.router import Router
from roadeta.roads.routing.table import plan_table
from tests.roads.routing.random_town import random_costs, random_network


def steps_of(paths, row):
    return paths.segment[paths.ptr[row] : paths.ptr[row + 1]].tolist()


def test_a_table_of_some_pairs_has_their_routes_and_fewer_legs():
    rng = np.random.default_rng(0)
    network = random_network(rng)
    planner = Router.build(network, RoutingSettings()).planner(*random_costs(network, rng))
    places = network.locate(rng.integers(network.segment_count, size=30), rng.random(30)) * 2
    whole, wanted = plan_table(planner, *places), rng.random((30, 30)) < 0.05

    def routes(table):
        legs = zip(table.first_leg[wanted], table.second_leg[wanted], strict=True)
        return [steps_of(table.first.paths, up) + steps_of(table.second.paths, down) for up, down in legs if up >= 0]

    for part in whole.only(wanted), plan_table(planner, *places, wanted=wanted):
        assert routes(part) == routes(whole) != [] and np.array_equal(part.status[wanted], whole.status[wanted])
        assert len(part.first.place) < len(whole.first.place) / 2


@pytest.mark.parametrize("seed", range(4))
def test_legs_join_up_to_the_routes_that_plan_gives(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng)
    planner = Router.build(network, RoutingSettings(max_snap_m=60)).planner(*random_costs(network, rng))
    lat, lon = network.locate(rng.integers(network.segment_count, size=70), rng.random(70)) + rng.normal(
        0, 1e-4, (2, 70)
    )
    lat[[0, -1]] = np.nan, 0
    first, second, first_leg, second_leg, status = plan_table(planner, lat[:40], lon[:40], lat[35:], lon[35:])

    destination, origin = np.indices(status.shape).reshape(2, -1)
    routes = planner.plan(lat[origin], lon[origin], lat[35 + destination], lon[35 + destination])
    assert np.array_equal(status.ravel(), routes.status)
    assert 0.5 < (routes.status == Status.OK).mean() < 1
    for row in np.flatnonzero(routes.status == Status.OK):
        up, down = first_leg.flat[row], second_leg.flat[row]
        assert steps_of(first.paths, up)[:-1] + steps_of(second.paths, down) == steps_of(routes.paths, row)
        assert (first.paths.start[up], second.paths.end[down]) == (routes.paths.start[row], routes.paths.end[row])
        assert (first.place[up], second.place[down]) == (origin[row], destination[row])
        assert max(first.snap_m[up], second.snap_m[down]) == routes.snap_m[row]
