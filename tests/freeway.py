"""A made-up freeway with a speed feed, on which jams start at random and travel upstream, one link in five minutes."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY
from roadeta.core.settings import Settings
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.training.stages import fit_model
from roadeta.workflows.observe import observe_days

LINKS, LENGTH_M, DAYS, FREE_KMH, JAMMED_KMH = 12, 1500.0, 28, 105.0, 35.0
START = datetime(2024, 6, 3, tzinfo=UTC)
TEST_START = START + timedelta(days=DAYS - 1)


def links():
    link = np.arange(LINKS)
    ends = {"from_lon": -7 + link * 0.02, "to_lon": -7 + (link + 1) * 0.02, "from_lat": 53.3, "to_lat": 53.3}
    nodes = {"link_id": link, "from_node": link, "to_node": link + 1}
    return pl.DataFrame(nodes | ends).with_columns(length_m=LENGTH_M, highway=pl.lit("motorway"))


def speeds_kmh():
    """[slots, links]"""
    rng = np.random.default_rng(0)
    speeds = np.full((DAYS * SLOTS_PER_DAY, LINKS), FREE_KMH)
    for start in rng.integers(len(speeds), size=DAYS * 10):
        for upstream in range(LINKS):
            speeds[start + upstream : start + upstream + 8, -1 - upstream] = JAMMED_KMH
    return speeds * rng.lognormal(0, 0.02, speeds.shape)


def feed(speeds, start=START):
    slot, link = np.indices(speeds.shape).reshape(2, -1)
    at = start + pl.Series(slot) * timedelta(seconds=SLOT_S)
    return pl.DataFrame({"link_id": link, "timestamp": at, "speed_kmh": speeds.ravel()})


def train(**gnn):
    """On all but the last day."""
    rows = feed(speeds_kmh()).filter(pl.col("timestamp") < TEST_START)
    settings = Settings(map=links(), feed=rows, gnn={"hidden": 16} | gnn, training={"refit": False})
    network = load_network(settings)
    router = Router.build(network, settings.routing)
    return fit_model(observe_days(settings, network, router)[0], network, router, settings).model
