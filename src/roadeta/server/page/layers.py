"""What the page draws: the roads, which it asks for once, and their speeds, which it keeps current."""

from typing import Any
from zlib import crc32

import numpy as np

from roadeta.core.arrays import Array
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.report.packing import pack, pack_roads
from roadeta.report.speed_map import how_often_driven, road_seconds, shown_segments
from roadeta.scoring.live import REACH_S
from roadeta.server.served import Served


def roads(served: Served) -> dict[str, Any]:
    """The shapes and names of the roads, and what a question about them may choose."""
    model, segments = served.model, shown_segments(served.model)
    return {
        "key": _key(model, segments),
        "roads": pack_roads(model.network, segments),
        "centre": model.network.centre,
        "zone": served.zone,
        "is_osm": model.network.link_id.is_null().all(),
        "attributes": [
            {"name": name, "values": values, "usual": served.attributes[name]}
            for name, values in model.attributes.items()
        ],
    }


def speeds(served: Served) -> dict[str, Any]:
    """Tenths of km/h as `forecast` gives them for now, and as it would with no live data and no closures."""
    model, segments, now = served.model, shown_segments(served.model), served.conditions()
    seconds, usual_s = (road_seconds(model, now.at, now.attributes, store) for store in (now.store, LiveStore()))
    if closures := model.planning.closures:
        seconds = closures.during(now.at, now.at).slowed(seconds)
    latest = float(now.store.latest(now.as_of))

    def packed(seconds: Array) -> dict[str, str]:
        """Rounded up, so that only a shut road has none."""
        return pack(np.ceil(36 * model.network.length_m / seconds)[segments].astype("<i4"))

    return {
        "key": _key(model, segments),
        "now": now.at,
        "model": model.settings.name + (f", version {model.version}" if model.version else ""),
        "speeds": packed(seconds),
        "usual": packed(usual_s),
        "driven": pack(how_often_driven(model)[segments]),
        "live_until": latest if now.at - latest < REACH_S else None,
        "left_out": sorted(now.store.left_out(np.array([now.as_of]), np.array([now.at]))),
    }


def _key(model: TrainedModel, segments: Array) -> str:
    """Changes when a page's roads or choices no longer fit the model."""
    return f"{model.network.fingerprint}-{crc32(segments.tobytes() + repr(model.attributes).encode()):x}"
