"""The report's map: each road's usual speed at every hour, packed small enough to live inside the page."""

import base64
import gzip
from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, ranges
from roadeta.core.calendar import HOLIDAY, slot_of
from roadeta.evaluation.slices import THIN_PASSES
from roadeta.inference.trained import TrainedModel
from roadeta.roads.network import ROAD_CLASSES
from roadeta.scoring.waits import waits_at_ends

MOST_SEGMENTS = 150_000
WELL_DRIVEN_PASSES = 100
WIDTH_CLASSES = ("primary", "tertiary", "unclassified")  # where each narrower line starts
WEDNESDAY, SUNDAY = 2, 6


def speed_map(model: TrainedModel) -> dict[str, Any]:
    """What `map.js` draws. It says whether a road was driven often, never how often, so no single drive shows."""
    network, days = model.network, _typical_days(model)
    driven = np.digitize(model.coverage, [THIN_PASSES, WELL_DRIVEN_PASSES])
    # Of a very large map, keep the roads with data and then the largest.
    segments = np.sort(np.lexsort((network.road_class, -driven))[:MOST_SEGMENTS])
    ptr, points = ranges(network.shape_ptr[segments], network.shape_ptr[segments + 1])
    names = network.name.fill_null(network.link_id).fill_null("").gather(segments)
    distinct = names.unique(maintain_order=True)
    hours = [datetime.combine(day, time(hour, 30), day.tzinfo).timestamp() for day in days for hour in range(24)]
    arrays = {
        "pointCounts": np.diff(ptr).astype("<i4"),
        "eastSteps": _decimetre_steps(network.shape_x[points]),
        "northSteps": _decimetre_steps(network.shape_y[points]),
        "name": names.cast(pl.Enum(distinct)).to_physical().to_numpy().astype("<i4"),
        "narrowness": np.digitize(network.road_class[segments], [ROAD_CLASSES.index(c) for c in WIDTH_CLASSES]),
        "twoWay": network.reverse[segments] >= 0,
        "driven": driven[segments],
        "kmh": np.concatenate([_speeds_kmh(model, at)[segments] for at in hours]),
    }
    return {
        "wide": {name: _pack(values) for name, values in arrays.items() if values.dtype == "<i4"},
        "bytes": {name: _pack(values.astype(np.uint8)) for name, values in arrays.items() if values.dtype != "<i4"},
        "names": distinct.to_list(),
        "days": [f"{day:%A}" for day in days],
        "passes": [THIN_PASSES, WELL_DRIVEN_PASSES],
        "shown": len(segments),
        "segments": network.segment_count,
    }


def _typical_days(model: TrainedModel) -> list[datetime]:
    """The noons of a Wednesday and a Sunday after the training period, neither a public holiday."""
    zone, calendar = ZoneInfo(model.zone), model.planning.calendar
    first = datetime.combine(datetime.fromtimestamp(model.seen_until, zone), time(12), zone)
    noons = [first + timedelta(days=ahead) for ahead in range(1, 29)]
    kinds = calendar.kinds(slot_of(np.array([noon.timestamp() for noon in noons])))
    ordinary = [noon for noon, kind in zip(noons, kinds, strict=True) if kind != HOLIDAY]
    return [next(noon for noon in ordinary if noon.weekday() == weekday) for weekday in (WEDNESDAY, SUNDAY)]


def _speeds_kmh(model: TrainedModel, at: float) -> Array:
    """As `forecast` gives them without live data."""
    segment_s, turn_s = model.estimator.road_times(at, at, model.codes.default_codes, model.live_store(None))
    kmh = 3.6 * model.network.length_m / (segment_s + waits_at_ends(model, turn_s))
    return kmh.round().clip(1, 255).astype(np.uint8)


def _decimetre_steps(metres: Array) -> Array:
    """Steps between points compress far better than positions do."""
    return np.diff(np.round(10 * metres), prepend=0).astype("<i4")


def _pack(values: Array) -> str:
    return base64.b64encode(gzip.compress(values.tobytes(), 6, mtime=0)).decode()
