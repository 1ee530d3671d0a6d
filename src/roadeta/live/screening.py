"""Finds the slots in which a source of live data cannot be right, each from what that source had sent by then.

Traffic can be much slower than usual, but it gets there gradually, it is never much faster than on empty roads, and
its rush hours come at their usual times. A wrong unit, a wrong clock and mixed-up vehicles each break one of these.
"""

from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, pointers
from roadeta.core.calendar import SLOTS_PER_DAY
from roadeta.live.series import CHANNELS, LiveSeries

# How far back a verdict looks. Points have no unit that only a night would expose, and are dear to match. Other rows
# look back past a long weekend.
LOOK_BACK_SLOTS = {"points": SLOTS_PER_DAY // 2, "trips": 4 * SLOTS_PER_DAY, "feed": 4 * SLOTS_PER_DAY}
SHIFTS_H = np.array([0, *range(-12, 0), *range(1, 13)])  # by how much a clock may be behind

ENOUGH_ROWS, FEWEST_ROWS = 100, 10  # a level is taken over as few slots as hold the first, and needs the second
SCATTER = 0.4  # of one observation's surprise
IMPOSSIBLE_SHARE = 0.25
# A few roads can be as slow as they like. To tell how widely a source reports, nodes are dealt into so many groups.
GROUPS = 64
NORMAL = np.log(1.25)
TWOFOLD = np.log(1.75)  # a factor of two, on a day that is otherwise a little to the other side
MILE = np.log(1.54)  # 1.609, likewise, in hours when traffic hardly varies
SUDDEN = np.log(1.5)
FASTER_THAN_EMPTY = np.log(1.3)
QUIET = 0.08  # the usual times are this close to those of empty roads
MOST_SURPRISE = 1.5
CLOCK_SLOTS = SLOTS_PER_DAY

CAUSES = (
    "",
    "its positions jump about. Are several vehicles under one id, or is their column not named vehicle_id?",
    "many of its rows have speeds that no vehicle has. Are the units right?",
    "it is about twice as fast as usual, or faster than on empty roads. Are the units right?",
    "it is about twice as slow as usual or more, all over the map and all at once. Are the units right?",
    "it is 1.6 times as slow as usual even in quiet hours. Are miles an hour given as km/h?",
    "its rush hours come too early. Is its clock behind, or its time zone wrong?",
    "its rush hours come too late. Is its clock ahead, or its time zone wrong?",
)
SOUND, MIXED_UP, IMPOSSIBLE, FAST, SLOW, SLOW_WHEN_QUIET, BEHIND, AHEAD = range(len(CAUSES))


class Evidence(NamedTuple):
    """What one source sent, in each slot in which it sent anything."""

    slot: Array  # ascending
    counts: Array  # [slots, 3]: observations; rows, or steps from fix to fix; and those of them that are impossible
    levels: Array  # [slots, 2]: the median surprise over the nodes, and their mean usual congestion
    groups: Array  # bool [slots, GROUPS]
    products: Array  # [slots, 4, 2 + SHIFTS_H]: see `_products`

    @classmethod
    def of(
        cls, series: LiveSeries, congestion: Array, observed: Array, checked: Array, impossible: Array
    ) -> "Evidence":
        """`congestion` is [entries, SHIFTS_H]: the log of the node's usual time, so much later, over its quickest.

        The last three are the slot of each thing that `counts` counts.
        """
        slots = np.unique(np.r_[observed, checked])
        counts = [
            np.bincount(np.searchsorted(slots, each), minlength=len(slots)) for each in (observed, checked, impossible)
        ]
        weight, surprise = (series.sums[:, channel] + series.sums[:, CHANNELS + channel] for channel in (0, 1))
        seen = np.flatnonzero(weight > 0)
        row, surprise, congestion = (
            np.searchsorted(slots, series.slot[seen]),
            surprise[seen] / weight[seen],
            congestion[seen],
        )
        ptr = np.searchsorted(row, np.arange(len(slots) + 1))
        levels, groups = np.zeros((len(slots), 2)), np.zeros((len(slots), GROUPS), bool)
        groups[row, series.node[seen] % GROUPS] = True
        some = np.flatnonzero(np.diff(ptr))
        levels[some, 0] = surprise[np.lexsort((surprise, row))[(ptr[some] + ptr[some + 1]) // 2]]
        levels[some, 1] = np.bincount(row, congestion[:, 0])[some] / np.diff(ptr)[some]
        return cls(slots, np.column_stack(counts), levels, groups, _products(ptr, weight[seen], surprise, congestion))


def _products(ptr: Array, weight: Array, surprise: Array, congestion: Array) -> Array:
    """What a regression of the observed congestion on the usual needs, for each slot.

    The columns are 1, the observed, and the usual at each shift. The rows are their weighted products with the first
    three of them, and with themselves.
    """
    observed = surprise.clip(-MOST_SURPRISE, MOST_SURPRISE) + congestion[:, 0]
    columns = np.column_stack([np.ones_like(observed), observed, congestion])
    weighted, products = np.minimum(weight, 1)[:, None] * columns, np.empty((len(ptr) - 1, 4, columns.shape[1]))
    for slot, some in enumerate(map(slice, ptr[:-1], ptr[1:])):
        products[slot, :3] = weighted[some, :3].T @ columns[some]
        products[slot, 3] = np.einsum("ij,ij->j", weighted[some], columns[some])
    return products


def find_faults(evidence: Evidence, kind: str, nodes: int, since: int) -> Array:
    """The index into `CAUSES` for each of its slots from `since` on. Such a source usually covers so many `nodes`."""
    slot, look_back = evidence.slot, LOOK_BACK_SLOTS[kind]
    rows = np.arange(np.searchsorted(slot, since), len(slot))
    earliest = np.searchsorted(slot, slot - look_back // 4)
    _, checked, impossible = _sums(evidence.counts, _enough(evidence.counts[:, 1], earliest)).T
    broken = (checked >= FEWEST_ROWS) & (impossible > IMPOSSIBLE_SHARE * checked)
    faults = _unit_faults(evidence, nodes, earliest, np.searchsorted(slot, slot - look_back * 3 // 4))[rows]
    clock_from = np.maximum(np.searchsorted(slot, slot[rows] - look_back), rows + 1 - CLOCK_SLOTS)
    clock = _clock_faults(evidence, rows, clock_from)
    return np.where(broken[rows], MIXED_UP if kind == "points" else IMPOSSIBLE, np.where(clock, clock, faults))


def _unit_faults(evidence: Evidence, nodes: int, earliest: Array, remembered: Array) -> Array:
    """A fault, once exposed, lasts until the source's level is normal again."""
    count = evidence.counts[:, :1]
    first = _enough(count[:, 0], earliest)
    rows, *totals = _sums(np.hstack([count, count * evidence.levels]), first).T
    level, congestion = totals / np.maximum(rows, 1)
    doubt = SCATTER / np.sqrt(np.maximum(rows, 1))
    is_wide = (_sums(evidence.groups, earliest) > 0).sum(1) >= min(GROUPS, nodes) / 2
    judged = is_wide & (rows >= FEWEST_ROWS)
    exposed = {
        FAST: (level + doubt < -TWOFOLD) | (level + congestion + doubt < -FASTER_THAN_EMPTY),
        SLOW: level - doubt > TWOFOLD,
        SLOW_WHEN_QUIET: (level > MILE) & (level < TWOFOLD) & (congestion < QUIET) & (rows >= ENOUGH_ROWS),
    }
    normal = _last(judged & (np.abs(level) < NORMAL))
    # Weather takes its time. A level is sudden if its slots are the first, or the second, since the normal ones.
    leapt = _last((level > SUDDEN) & (normal >= np.append(0, first)[first] - 1))
    since = np.maximum(normal + 1, remembered)
    is_sudden = (normal < remembered) | (leapt > normal)
    found = [(_last(judged & slots) >= since) & (is_sudden | (fault == FAST)) for fault, slots in exposed.items()]
    return np.select(found, list(exposed), SOUND)


def _clock_faults(evidence: Evidence, rows: Array, first: Array) -> Array:
    return np.zeros(len(rows), int)


def _enough(counts: Array, earliest: Array) -> Array:
    """For each slot, the latest from which there are `ENOUGH_ROWS` up to it, but none before the earliest."""
    total = pointers(counts)
    return np.maximum(np.searchsorted(total, total[1:] - ENOUGH_ROWS, side="right") - 1, earliest)


def _sums(values: Array, first: Array) -> Array:
    """For each of the last rows, the sum of the rows from its `first` up to it."""
    total = np.cumsum(values, axis=0)
    return total[len(total) - len(first) :] - total[first] + values[first]


def _last(holds: Array) -> Array:
    """For each slot, the last one up to it for which this holds, or -1."""
    return np.maximum.accumulate(np.where(holds, np.arange(len(holds)), -1))
