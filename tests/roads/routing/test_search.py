from itertools import product

import numpy as np
import pytest

from roadeta.core.settings.routing import RoutingSettings
from roadeta.core.status import Status
from roadeta.roads.routing.detour import Surcharge
from roadeta.roads.routing.router import Router, milliseconds
from tests.roads.routing.dijkstra import bans_of, least_costs
from tests.roads.routing.random_town import random_costs, random_network

ROUTES = 150


class Case:
    """Routes between points that lie exactly on the roads of a random town."""

    def __init__(self, seed, surcharged):
        rng = np.random.default_rng(seed)
        self.network = network = random_network(rng)
        self.segment_s, self.turn_s, self.end_s = random_costs(network, rng)
        router = Router.build(network, RoutingSettings(snap_window_m=0, u_turn_s=0))
        self.planner = router.planner(self.segment_s, self.turn_s, self.end_s)
        self.segment = rng.integers(network.segment_count, size=(2, ROUTES))
        self.segment[1, :10] = self.segment[0, :10]
        self.fraction = rng.uniform(0.1, 0.9, (2, ROUTES))
        self.ends = np.vstack([network.locate(*end) for end in zip(self.segment, self.fraction, strict=True)])
        self.surcharge = None
        if surcharged:
            extra_s = [
                rng.integers(40, size=len(s)) * (rng.random(len(s)) < 0.2) for s in (self.segment_s, self.turn_s)
            ]
            self.segment_s, self.turn_s = self.segment_s + extra_s[0], self.turn_s + extra_s[1]
            self.surcharge = Surcharge(*map(milliseconds, extra_s))
        self.routes = self.planner.plan(*self.ends, surcharge=self.surcharge)

    def path(self, row):
        paths = self.routes.paths
        return paths.segment[paths.ptr[row] : paths.ptr[row + 1]]

    def planned_cost(self, row):
        one, path = self.routes.paths.take(np.array([row])), self.path(row)
        private = self.network.end_only[path]
        trespasses = (private[:-1] & ~private[1:] & (np.cumsum(~private)[:-1] > 0)).sum()
        turns_s = self.turn_s[self.network.turns_along(one)[1:]].sum()
        return trespasses, one.total(self.segment_s)[0] + turns_s + self.end_s[path[[0, -1]]].sum()

    def least_cost(self, row):
        options = [(np.inf, np.inf)]
        for first, start in self.directions(0, row):
            least = least_costs(self.network, self.segment_s, self.turn_s, first)
            for last, end in self.directions(1, row):
                ends_s = self.end_s[first] + self.end_s[last]
                if first == last and start <= end:
                    options.append((0, ends_s + (end - start) * self.segment_s[first]))
                trespasses, between_s = least.get(last, options[0])
                parts_s = (1 - start) * self.segment_s[first] + end * self.segment_s[last]
                options.append((trespasses, ends_s + parts_s + between_s))
        return min(options)

    def directions(self, end, row):
        segment, fraction = self.segment[end, row], self.fraction[end, row]
        return [(s, f) for s, f in [(segment, fraction), (self.network.reverse[segment], 1 - fraction)] if s >= 0]


@pytest.fixture(scope="module", params=product(range(4), ["hierarchy", "surcharged"]), ids=str)
def case(request):
    return Case(request.param[0], request.param[1] == "surcharged")


def test_routes_cost_what_dijkstras_do(case):
    compared = 0
    for row in range(ROUTES):
        least = case.least_cost(row)
        if least[0] == 0 or case.routes.snap_m[row] < 1:
            assert case.planned_cost(row) == pytest.approx(least, abs=0.02)
            compared += 1
    assert compared > ROUTES / 2


def test_every_query_in_a_town_is_answered(case):
    assert (case.routes.status == Status.OK).all()


def test_routes_make_only_legal_turns(case):
    turns = np.delete(case.network.turns_along(case.routes.paths), case.routes.paths.ptr[:-1])
    assert (turns >= 0).all()
    assert case.network.turn_legal[turns].all()


def test_routes_contain_no_banned_sequence(case):
    paths = [tuple(case.path(row)) for row in range(ROUTES)]
    driven = {path[i : i + length] for path in paths for i in range(len(path)) for length in (3, 4, 5)}
    assert driven.isdisjoint(bans_of(case.network))


def test_a_route_does_not_depend_on_its_batch(case):
    for row in range(0, ROUTES, 5):
        alone = case.planner.plan(*case.ends[:, [row]], surcharge=case.surcharge)
        assert alone.paths.to_frame().equals(case.routes.paths.take(np.array([row])).to_frame())
