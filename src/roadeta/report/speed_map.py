"""The report's map: each road's usual speed at every hour."""

from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import HOLIDAY, slot_of
from roadeta.evaluation.slices import THIN_PASSES
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.report.packing import pack, pack_roads
from roadeta.scoring.waits import waits_at_ends

MOST_SEGMENTS = 150_000
MANY_PASSES = 100
WEDNESDAY, SUNDAY = 2, 6


def speed_map(model: TrainedModel) -> dict[str, Any]:
    """What `speed_map.js` draws. It says whether a road was driven often, never how often, so no single drive shows."""
    network, days = model.network, _typical_days(model)
    segments = shown_segments(model)
    hours = [datetime.combine(day, time(hour, 30), day.tzinfo).timestamp() for day in days for hour in range(24)]
    return {
        "roads": pack_roads(network, segments),
        "kmh": pack(np.concatenate([_speeds_kmh(model, at)[segments] for at in hours])),
        "driven": pack(how_often_driven(model)[segments]),
        "days": [f"{day:%A}" for day in days],
        "passes": [THIN_PASSES, MANY_PASSES],
        "shown": len(segments),
        "segments": network.segment_count,
    }


def how_often_driven(model: TrainedModel) -> Array:
    """uint8 [segments]: 0 for seldom or never, 1 for some times and 2 for many."""
    return np.digitize(model.coverage, [THIN_PASSES, MANY_PASSES]).astype(np.uint8)


def shown_segments(model: TrainedModel) -> Array:
    """All, or of a very large map the roads with data and then the largest."""
    return np.sort(np.lexsort((model.network.road_class, 2 - how_often_driven(model)))[:MOST_SEGMENTS])


def road_seconds(model: TrainedModel, at: float, attributes: Array, store: LiveStore) -> Array:
    """[segments]: as `forecast` gives them, with the waits at their ends."""
    segment_s, turn_s = model.estimator.road_times(at, at, attributes, store)
    return segment_s + waits_at_ends(model, turn_s)


def _typical_days(model: TrainedModel) -> list[datetime]:
    """The noons of a Wednesday and a Sunday after the training period, neither a public holiday."""
    zone, calendar = ZoneInfo(model.zone), model.planning.calendar
    first = datetime.combine(datetime.fromtimestamp(model.seen_until, zone), time(12), zone)
    noons = [first + timedelta(days=ahead) for ahead in range(1, 29)]
    kinds = calendar.kinds(slot_of(np.array([noon.timestamp() for noon in noons])))
    ordinary = [noon for noon, kind in zip(noons, kinds, strict=True) if kind != HOLIDAY]
    return [next(noon for noon in ordinary if noon.weekday() == weekday) for weekday in (WEDNESDAY, SUNDAY)]


def _speeds_kmh(model: TrainedModel, at: float) -> Array:
    kmh = 3.6 * model.network.length_m / road_seconds(model, at, model.codes.default_codes, LiveStore())
    return kmh.round().clip(1, 255).astype(np.uint8)
