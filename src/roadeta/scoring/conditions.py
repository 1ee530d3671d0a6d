"""What a matrix and a forecast share: one time, one set of attribute values, and the live data known by then."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.scoring.attributes import common_attributes
from roadeta.scoring.live import REACH_S, STALE_S, LiveSources
from roadeta.tables.times import parse_time


class Conditions(NamedTuple):
    at: float
    as_of: float  # never after `at`
    attributes: Array  # int32 [attributes]
    store: LiveStore
    zone: str  # for times that are read and written
    notes: list[str]


def checked(outcome: Outcome, times: Sequence[Conditions]) -> Outcome:
    """The outcome, which needs attention if a live source was left out at any of these times."""
    left_out = {note for each in times for note in each.store.left_out(np.array([each.as_of]), np.array([each.at]))}
    return replace(outcome, notes=[*outcome.notes, *sorted(left_out)], needs_attention=True) if left_out else outcome


def conditions_of(model: TrainedModel, settings: Settings, live: LiveSources) -> Conditions:
    """`as_of` follows the rule for a query that departs at `settings.at`."""
    if settings.at is None or isinstance(settings.at, list):
        raise InputError("Say when: give --at, such as --at '2024-05-31 08:00' or --at now.")
    zone = settings.timezone or model.zone
    at = parse_time(settings.at, zone)
    stated = stated_as_of(settings, zone)
    as_of = min(at, stated) if stated is not None else min(at - 60 * (settings.lead or 0), time.time())
    attributes, notes = common_attributes(model, settings)
    store = live.store(np.array([as_of]), np.array([at]))
    latest = float(store.latest(as_of))
    if not live.given:
        notes.append("No live data was given, so the times come from history.")
    elif at - latest >= REACH_S:
        notes.append("No live data is recent enough for that time, so the times come from history.")
    else:
        known = f"{datetime.fromtimestamp(latest, ZoneInfo(zone)):%Y-%m-%d %H:%M}"
        stale = " That is stale, so the times lean on history." if as_of - latest > STALE_S else ""
        notes.append(f"With live data up to {known}.{stale}")
    return Conditions(at, as_of, attributes, store, zone, notes + live.notes())


def stated_as_of(settings: Settings, zone: str) -> float | None:
    """The time that `--as-of` gives, if it is given."""
    if settings.as_of is not None and settings.lead is not None:
        raise InputError("Give --as-of or --lead, not both.")
    return None if settings.as_of is None else parse_time(settings.as_of, zone)
