"""`arrive_by`: the latest whole second at which to leave."""

from collections.abc import Callable

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S

MAX_ROUNDS = 30
MAX_DROP = 0.25  # the share by which a travel time can plausibly fall from one slot to the next

# Called with row numbers and their departures. Returns seconds, or NaN for a row that cannot be answered.
TravelTime = Callable[[Array, Array], Array]


def latest_departures(arrive_by: Array, travel_s: TravelTime) -> Array:
    """Departures that arrive in time. A row that cannot be answered gets its deadline, where it fails again."""
    rows = np.arange(len(arrive_by))
    latest = _search(rows, np.floor(arrive_by), arrive_by, travel_s)
    # Travel times move in steps, so leaving as the next slot begins can be in time although a second earlier is not.
    next_slot = (latest // SLOT_S + 1) * SLOT_S
    rows = np.flatnonzero(np.isfinite(latest) & (next_slot - latest < MAX_DROP * (arrive_by - latest)))
    rows = rows[next_slot[rows] + travel_s(rows, next_slot[rows]) <= arrive_by[rows]]
    latest[rows] = _search(rows, next_slot[rows], arrive_by[rows], travel_s)
    return np.where(np.isnan(latest), arrive_by, latest)


def _search(rows: Array, guess: Array, arrive_by: Array, travel_s: TravelTime) -> Array:
    """Leave one travel time before the deadline and ask again; bisect where that leaves the bracket."""
    early, late = np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
    open_ = np.arange(len(rows))
    for _ in range(MAX_ROUNDS):
        if not len(open_):
            break
        slack_s = arrive_by[open_] - guess - travel_s(rows[open_], guess)
        early[open_[slack_s >= 0]], late[open_[slack_s < 0]] = guess[slack_s >= 0], guess[slack_s < 0]
        unsettled = ((slack_s < 0) | (slack_s >= 1)) & (late[open_] - early[open_] > 1)
        open_, guess = open_[unsettled], np.floor(guess + slack_s)[unsettled]
        outside = (guess <= early[open_]) | (guess >= late[open_])
        guess[outside] = (early[open_[outside]] + late[open_[outside]]) // 2
    return np.where(np.isfinite(early), early, np.nan)
