"""What `/metrics` says, for Prometheus. No label holds anything that a caller wrote."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from roadeta.core.calendar import SLOT_S
from roadeta.server.served import Served

if TYPE_CHECKING:
    from roadeta.server.service import Service

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
BUCKETS_S = (0.001, 0.002, 0.004, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30)

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, service: "Service") -> None:
        self._service, self._registry = service, CollectorRegistry()
        self._latest, self._matched_share, self._left_out = -np.inf, np.nan, set[str]()
        self._noted: object = None
        disable_created_metrics()
        about = "From the start of a request until its answer is ready"
        latency = Histogram(
            "roadeta_request_seconds", about, ["endpoint", "status"], buckets=BUCKETS_S, registry=self._registry
        )
        self.latency = cache(latency.labels)
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def note_live(self, served: Served) -> None:
        """This may wait for matching, which a scrape must not."""
        now = np.array([served.now()])
        store = served.live.store(now[:0], now[:0])  # as it was last warmed: this is no question
        if (noted := (store, now[0] // SLOT_S)) == self._noted:
            return
        self._noted = noted
        self._latest, self._matched_share = float(store.latest(now[0])), served.live.matched_share(now[0])
        left_out = set(store.left_out(now, now))
        for sentence in left_out - self._left_out:
            log.warning("%s", sentence)
        self._left_out = left_out

    def collect(self) -> Iterator[Metric]:
        service, state = self._service, self._service.state
        gauges = {
            "live_age_seconds": (service.now() - self._latest, "The age of the newest live data that ETAs use"),
            "live_matched_share": (self._matched_share, "Of the last hour's live rows, those that fit the map"),
            "live_sources_left_out": (len(self._left_out), "The live sources that cannot be right"),
            "closures": (state.closures.rows.height, "The closures that are held, in force or not"),
            "model_behind": (service.is_behind, "1 while the champion is a version that could not be loaded"),
        }
        for name, (value, about) in gauges.items():
            yield GaugeMetricFamily(f"roadeta_{name}", about, value)
        yield CounterMetricFamily("roadeta_live_rows", "The live rows that were taken", state.rows_taken)
        version = GaugeMetricFamily("roadeta_model_info", "The model that serves", labels=["name", "version"])
        version.add_metric([state.served.model.settings.name, state.served.version], 1)
        yield version
        failing = GaugeMetricFamily("roadeta_chore_failing", "1 if its last round failed", labels=["chore"])
        for chore, failure in service.upkeep.failures.items():
            failing.add_metric([chore], failure is not None)
        yield failing
