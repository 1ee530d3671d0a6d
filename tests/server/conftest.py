"""The town's model, served on loopback by a thread of the test's own process."""

import time
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread

import polars as pl
import pytest
import requests

from roadeta.server.running import Server
from roadeta.tables.guard import guarded_settings

CLOCK = "2024-06-11 08:00"  # on the town's test day


class Client(requests.Session):
    """Takes paths in place of URLs."""

    def __init__(self, url, server=None):
        super().__init__()
        self.url, self.server, self.trust_env = url, server, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": 600} | options)

    def wait_until_ready(self, is_alive):
        while is_alive():
            with suppress(requests.ConnectionError):
                if self.get("/ready").ok:
                    return self
            time.sleep(0.02)
        raise AssertionError("The server stopped before it was ready.")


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
