import numpy as np
import polars as pl
import pytest

from roadeta.core.paths import Paths
from roadeta.core.settings import Settings
from roadeta.matching.derived import START_AND_FINISH_S, from_routes, from_traces
from roadeta.roads.routing.router import Router
from tests.matching.driving import drive, observe, town_network

NETWORK = town_network()
PLANNER = Router.build(NETWORK, Settings().routing).free_flow()


def traced(*routes, **options):
    fixes = (
        drive(route, every_s=5, vehicle=str(number), seed=number, **options) for number, route in enumerate(routes)
    )
    return observe(pl.concat(fixes), NETWORK).traced


def speeds_ms(trips):
    """Along the planned routes."""
    return Paths.from_frame(trips).total(NETWORK.length_m) / (trips["duration_s"].to_numpy() - START_AND_FINISH_S)


@pytest.mark.parametrize("route", ["aBCDEJONMLKFABCDINu", "jGHIJIHGFGHIJIHGFGk"], ids=["a round", "a shuttle"])
def test_wandering_teaches_only_the_pieces_that_were_heading_somewhere(route):
    trips = from_traces(traced(*[route] * 5, speed_ms=3), PLANNER).filter("planned", ~pl.col("under_way"))
    assert trips.height > 20 and trips["duration_s"].max() < 600
    assert np.median(speeds_ms(trips)) == pytest.approx(3, rel=0.05)


def test_a_purposeful_fleet_keeps_its_detours_and_needs_no_pieces():
    derived = from_traces(traced(*["jGHIm"] * 5, "jGBCDIm"), PLANNER).filter("planned")
    assert derived.filter(~pl.col("under_way"))["duration_s"].sort().to_list() == [60] * 5 + [100]
    assert derived["under_way"].sum() >= 6


def test_a_logged_loop_is_not_asked_about_by_its_ends():
    assert from_routes(traced("jGHIm", "jGHIJONMLGk").trips, PLANNER)["duration_s"].to_list() == [60]
