"""What the past says about each segment and turn, as features.

Every figure comes once for each fold, without that fold's days, and a last time with them all.
"""

from typing import NamedTuple

from roadeta.core.arrays import Array
from roadeta.core.calendar import BANDS

FOLDS = 5
# The first features of segments and turns alike. The log of usual over prior seconds is AREA + OWN + the time's band.
# All but AREA are zero for a road that was never driven and has no driven road near it.
AREA, OWN, IN_BAND = 0, 1, slice(2, 2 + len(BANDS))
TURN_FEATURES = IN_BAND.stop + 3
SEGMENT_FEATURES = IN_BAND.stop + 9 + len(BANDS)
# Of segments: the like log for starting a trip there, and for finishing one.
AT_ENDS = slice(IN_BAND.stop + 3, IN_BAND.stop + 5)


class History(NamedTuple):
    floor_s: Array  # [segments]: no estimate is below it
    segment_prior_s: Array  # [segments]: the usual seconds of a road of this kind and length
    turn_prior_s: Array  # [turns]
    ends_prior_s: Array  # [2]: of starting a trip and of finishing one; zero if no logged trip was counted
    segments: Array  # float16 [FOLDS + 1, segments, SEGMENT_FEATURES]
    turns: Array  # float16 [FOLDS + 1, turns, TURN_FEATURES]
