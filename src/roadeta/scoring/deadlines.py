"""`arrive_by`: the latest whole second at which to leave."""

from collections.abc import Callable

import numpy as np

from roadeta.core.arrays import Array

MAX_ROUNDS = 30

# Called with row numbers and their departures. Returns seconds, or NaN for a row that cannot be answered.
TravelTime = Callable[[Array, Array], Array]


def latest_departures(arrive_by: Array, travel_s: TravelTime) -> Array:
    """Leave one travel time before the deadline and ask again; bisect where that leaves the bracket.

    A row that cannot be answered in time gets the departure that failed, where it fails again.
    """
    guess = np.floor(arrive_by)
    early, late = np.full(len(guess), -np.inf), np.full(len(guess), np.inf)
    open_, failed = np.arange(len(guess)), guess.copy()
    for _ in range(MAX_ROUNDS):
        if not len(open_):
            break
        slack_s = arrive_by[open_] - guess - travel_s(open_, guess)
        early[open_[slack_s >= 0]], late[open_[slack_s < 0]] = guess[slack_s >= 0], guess[slack_s < 0]
        failed[open_[np.isnan(slack_s)]] = guess[np.isnan(slack_s)]
        unsettled = ~np.isnan(slack_s) & (late[open_] - early[open_] > 1)
        open_, guess = open_[unsettled], (guess + np.floor(slack_s) + (np.floor(slack_s) == 0))[unsettled]
        outside = (guess <= early[open_]) | (guess >= late[open_])
        guess[outside] = (early[open_[outside]] + late[open_[outside]]) // 2
    return np.where(np.isfinite(early), early, failed)
