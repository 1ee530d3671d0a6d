"""The town's model, served on loopback by a thread of the test's own process."""

import json
import time
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread

import polars as pl
import pytest
import requests
import shapely
from prometheus_client.parser import text_string_to_metric_families

from roadeta.scoring.predictor import Predictor
from roadeta.server.running import Server
from roadeta.tables.guard import guarded_settings

CLOCK = "2024-06-07 08:00"  # on the town's test day


class Client(requests.Session):
    """Takes paths in place of URLs."""

    def __init__(self, url, server=None):
        super().__init__()
        self.url, self.server, self.trust_env = url, server, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": 600} | options)

    def sent(self, method, path, body=None, **parameters):
        """The answer to a request that must succeed."""
        response = self.request(method, path, json=body, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def etas(self, rows, column="eta_s", **flags):
        return [eta[column] for eta in self.sent("POST", "/eta", rows, **flags)]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_until_ready(self, is_alive):
        while is_alive():
            with suppress(requests.ConnectionError):
                if self.get("/ready").ok:
                    return self
            time.sleep(0.02)
        raise AssertionError("The server stopped before it was ready.")


def as_json(frame):
    return json.loads(frame.write_json())


def eventually(holds):
    """Wait for what a server does between requests."""
    until = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < until, "It never happened."
        time.sleep(0.02)


@contextmanager
def serving(trained=None, /, **flags):
    """`flags` are those of `roadeta.serve`."""
    server = Server(guarded_settings("serve", **{"port": 0, "clock": CLOCK} | flags), trained)
    (thread := Thread(target=server.run, daemon=True)).start()
    try:
        with Client(server.url, server) as client:
            yield client.wait_until_ready(thread.is_alive)
    finally:
        server.stop()
        thread.join()


@pytest.fixture(scope="session")
def client(trained, town):
    """Of a server that tests share, with the town's live day. They must leave its data and closures as they are."""
    with serving(trained, live=town.live) as client:
        yield client


@pytest.fixture
def serve(trained):
    """`serve(**flags)` starts a server for this test alone, and returns its client."""
    with ExitStack() as stack:
        yield lambda **flags: stack.enter_context(serving(None if "model" in flags else trained, **flags))


@pytest.fixture(scope="session")
def queries(town):
    return pl.read_parquet(town.queries)


@pytest.fixture(scope="session")
def predictor(trained):
    return Predictor(trained)


@pytest.fixture(scope="session")
def morning(queries):
    """Some queries of the hour before the clock."""
    return queries.filter(pl.col("depart_at").dt.hour() == 7).head(20)


@pytest.fixture(scope="session")
def fixes(town):
    """Those of the test day until the clock, in order, each known when it was taken."""
    rows = pl.read_parquet(town.live).filter(pl.col("timestamp").dt.hour() < 8).sort("timestamp")
    return rows.with_columns(known_at="timestamp")


@pytest.fixture(scope="session")
def roadblock(predictor, morning):
    """A query, and a closure of the middle of its route."""
    longest = morning[predictor.score(morning)["distance_m"].arg_max()]
    line = shapely.from_wkb(predictor.score(longest, geometry=True)["geometry"][0])
    return as_json(longest), {"geometry": line.interpolate(0.5, normalized=True).buffer(0.0002, 1).wkt}
