"""Which data is learned from, which validates, and which fold of the history each drive belongs to."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S
from roadeta.core.errors import InputError
from roadeta.core.observations import Day
from roadeta.history.features import FOLDS

FEWEST_DRIVES = 30
MOST_VALIDATION_DAYS = 14
NEVER = 1 << 40  # a slot


class Split(NamedTuple):
    """Time in blocks, the same for every source: whole days, or with under three of them, stretches of equal volume."""

    starts: Array  # the first slot of each block but the first
    validation_from: int  # a slot

    def folds(self, slots: Array) -> Array:
        return np.searchsorted(self.starts, slots, side="right") % FOLDS

    def validates(self, slots: Array) -> Array:
        return slots >= self.validation_from


def first_slot(day: Day, zone: str) -> int:
    return int(datetime.combine(day.date, time(), ZoneInfo(zone)).timestamp()) // SLOT_S


def split_time(days: Sequence[Day], zone: str, slots: Array, share: float) -> Split:
    """Keep the latest blocks for validation: as near to `share` of the drives, which start in `slots`, as can be."""
    slots = np.sort(slots)
    starts = np.array([first_slot(day, zone) for day in days[1:]], np.int64)
    later = 1 - np.searchsorted(slots, starts) / max(len(slots), 1)
    usable = (later > share / 4) & (later <= 0.55)
    if len(days) < 3 or not usable[-MOST_VALIDATION_DAYS:].any():
        starts = np.unique(slots[np.arange(1, 4 * FOLDS) * len(slots) // (4 * FOLDS)]) if len(slots) else slots
        later = 1 - np.searchsorted(slots, starts) / max(len(slots), 1)
        usable = later < 0.8
    else:
        usable[:-MOST_VALIDATION_DAYS] = False
    if len(slots) < FEWEST_DRIVES or not usable.any():
        raise InputError(
            f"Too little data to train on: {len(slots):,} usable trips or stretches of driving. "
            f"At least {FEWEST_DRIVES} are needed, spread over more than a few minutes."
        )
    return Split(starts, int(starts[usable][np.abs(np.log(later[usable] / share)).argmin()]))
