import numpy as np
import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings.routing import RoutingSettings
from roadeta.roads.routing import router as router_module
from roadeta.roads.routing.router import Router
from tests.roads.routing.drawn_town import ONE_WAY, Town
from tests.roads.routing.random_town import random_network


@pytest.fixture
def router():
    return Router.build(random_network(np.random.default_rng(0)), RoutingSettings(u_turn_s=5))


def routes_of(router):
    lat, lon = router.network.locate(np.arange(router.network.segment_count), 0.3)
    return router.free_flow().plan(lat, lon, lat[::-1], lon[::-1]).paths.to_frame()


def test_a_loaded_router_plans_the_same_routes(router, tmp_path):
    router.save(tmp_path)
    loaded = Router.load(tmp_path, router.network)
    assert loaded.settings == router.settings
    assert routes_of(loaded).equals(routes_of(router))


def test_building_again_gives_the_same_routes(router):
    assert routes_of(Router.build(router.network, router.settings)).equals(routes_of(router))


def test_a_router_for_another_network_is_refused(router, tmp_path):
    router.save(tmp_path)
    with pytest.raises(InputError, match="another network"):
        Router.load(tmp_path, random_network(np.random.default_rng(1)))


def test_a_router_in_another_format_is_refused(router, tmp_path, monkeypatch):
    router.save(tmp_path)
    monkeypatch.setattr(router_module, "FORMAT", router_module.FORMAT + 1)
    with pytest.raises(InputError, match="format"):
        Router.load(tmp_path, router.network)


def test_a_cost_that_is_not_a_number_is_refused(router):
    with pytest.raises(ValueError, match="NaN"):
        router.planner(np.full(router.network.segment_count, np.nan), router.default_turn_cost)


def test_a_map_with_no_turn_is_routable():
    assert Town("A-1-2-B", {"AB": ONE_WAY}).distance_m("1", "2") == pytest.approx(100, abs=1)
