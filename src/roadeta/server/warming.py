"""Does what is slow the first time, so that no caller waits for it."""

from concurrent.futures import ThreadPoolExecutor
from weakref import WeakSet

import numpy as np
import polars as pl

from roadeta.core.calendar import SLOT_S
from roadeta.core.observations import ENDS
from roadeta.scoring import typed
from roadeta.scoring.geometry import path_points
from roadeta.scoring.live import LiveSources
from roadeta.server import osrm
from roadeta.server.endpoints.eta import Ask
from roadeta.server.flags import Flags
from roadeta.server.served import Served

REHEARSED_FIXES, FIX_EVERY_S = 12, 20

_rehearsed = WeakSet[LiveSources]()


def warm(served: Served) -> None:
    """Match the live data, make the planners, and ask each kind of question once."""
    roads = np.argsort(served.model.coverage)[[-1, len(served.model.coverage) * 3 // 4]]
    ends = np.column_stack(served.model.network.locate(roads, np.full(2, 0.5))).ravel().tolist()
    with ThreadPoolExecutor(1) as pool:  # matching lets go of the GIL, and imports need it
        matched = pool.submit(served.live.warm, served.now())
        typed.warm(served.model)
        if served.live not in _rehearsed:
            _rehearse(served, ends)
            _rehearsed.add(served.live)
        matched.result()
    osrm.warm(served)
    query = dict(zip(ENDS, ends, strict=True)) | served.attributes
    Ask(Flags(geometry=True, explain=True), tuple(query), None)(served, [[query]])


def _rehearse(served: Served, ends: list[float]) -> None:
    """Follow a made-up drive, apart from the real rows: the first of those would otherwise load the forecaster."""
    model, now = served.live.model, served.now()
    apart = Served(model, LiveSources(model, served.settings), served.settings, served.now)
    paths = typed.journeys(apart.scorer(), np.array([ends]), np.array([now])).trips.paths
    lon, lat = path_points(paths, model.network)[1][:REHEARSED_FIXES].T
    at = now - 2 * SLOT_S + FIX_EVERY_S * np.arange(len(lat), dtype=float)
    apart.live.take(
        "points", pl.DataFrame({"vehicle_id": ["1"] * len(at), "timestamp": at, "lat": lat, "lon": lon}), ""
    )
    apart.live.warm(now)
    typed.journeys(apart.scorer(), np.array([ends]), np.array([now]))
