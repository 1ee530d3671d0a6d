"""The jams that steer the planner. They depend on the snapshot alone, so a route does not flip with its departure."""

from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S
from roadeta.core.paths import Paths
from roadeta.inference.estimator import NODE_STATES_AT_ONCE, Estimator
from roadeta.inference.mode import inference
from roadeta.inference.route_clock import MOST_LOG_FACTOR
from roadeta.inference.traffic import ForecastTraffic
from roadeta.live.store import LiveStore
from roadeta.model.forecaster import FACTOR

# A road steers once it is forecast to take this many times its usual time, and then by this share of the excess.
# Both are from the `steering` benchmark.
MARKED, STRENGTH = 1.5, 1.0
LASTING_SLOTS = 3  # the forecast is averaged this far ahead
# A jam steers departures up to the first of these after the snapshot, and none from the second.
FADE_S = (1800.0, 3600.0)
KEPT_FACTORS = 32  # snapshots of one store


class Slowdowns(NamedTuple):
    row: Array  # [routes]: of `excess`, or -1
    excess: Array  # float32 [snapshots, nodes + 1]: what a node adds to a cost, as a share of it. The last is 0
    node: Array  # [segments]

    def take(self, rows: Array) -> "Slowdowns":
        return self._replace(row=self.row[rows])

    def met_by(self, paths: Paths) -> Array:
        """bool [paths]: those that drive a slow road. There is a `row` for each, or one for all."""
        (step,) = self.excess.any(0).take(self.node.take(paths.segment)).nonzero()
        path, met = paths.owner_of(step), np.zeros(len(paths.start), bool)
        row = self.row if len(self.row) == 1 else self.row[path]
        met[path[(self.excess[row, self.node[paths.segment[step]]] > 0) & (row >= 0)]] = True
        return met


def steered_share(snapshot: Array, depart_at: Array) -> Array:
    """Of each answer, that of the route which goes round the jams. The rest is that of the usual route."""
    return np.interp(depart_at - snapshot * SLOT_S, FADE_S, (1, 0))


def way_round_factor(usual_s: Array, round_s: Array) -> Array:
    """On the time of a way round a jam, given the times of both ways with no live data.

    If it were the quicker one, drivers would take it every day. So a jam never speeds a trip up.
    """
    return np.where(round_s > 0, np.fmax(usual_s / (round_s + 1e-9), 1), 1)


def find_slowdowns(estimator: Estimator, store: LiveStore, snapshot: Array, attributes: Array) -> Slowdowns | None:
    """For routes with these snapshots, where -1 is none. None if no road is markedly slow in any."""
    snapshots, traffic = np.unique(snapshot[snapshot >= 0]), estimator.traffic
    if not len(snapshots) or not isinstance(traffic, ForecastTraffic):  # format 1 never learned single roads' traffic
        return None
    if (factor := store.factors.get(key := snapshots.tobytes())) is None:
        factor = _factors(traffic, store, snapshots, attributes)
        if len(snapshots) == 1 and len(store.factors) < KEPT_FACTORS:
            store.factors[key] = factor
    if not (excess := STRENGTH * np.maximum(factor - MARKED, 0)).any():
        return None
    return Slowdowns(np.where(snapshot >= 0, snapshots.searchsorted(snapshot), -1), excess, estimator.tables.node)


@inference()
def _factors(traffic: ForecastTraffic, store: LiveStore, snapshots: Array, attributes: Array) -> Array:
    """As `Slowdowns.excess`: what each node is forecast to take soon, over its usual time."""
    soon = np.searchsorted(traffic.knots, LASTING_SLOTS, "right")
    factor = np.zeros((len(snapshots), len(traffic.graph.fed) + 1), np.float32)
    for first in range(0, len(snapshots), size := 1 + NODE_STATES_AT_ONCE // factor.shape[1]):
        some = snapshots[first : first + size]
        states, which = traffic.forecasts(store, some, np.tile(attributes, (len(some), 1)))
        log_factor = np.minimum(states[:, :, :soon, FACTOR].mean(-1), MOST_LOG_FACTOR)
        factor[first : first + size, :-1] = np.exp(log_factor)[which]
    return factor
