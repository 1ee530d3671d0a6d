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
# A fault must show in so many slots in a row. A logger's clock can scramble one slot's fixes, as some do at midnight.
FEWEST_SLOTS = {"points": 3, "trips": 1, "feed": 1}
SHIFTS_H = np.array([0, *range(-12, 0), *range(1, 13)])  # by how much a clock may be behind

ENOUGH_ROWS, FEWEST_ROWS = 100, 10  # a level is taken over as few slots as hold the first, and needs the second
SCATTER = 0.4  # of one observation's surprise
IMPOSSIBLE_SHARE = 0.25
# A few roads can be as slow as they like. To tell how widely a source reports, nodes are dealt into so many groups.
GROUPS = 64
WIDE_GROUPS = {"points": 32, "trips": 32, "feed": 16}  # vehicles can all be in one jam, but a feed's roads are fixed
NORMAL = np.log(1.25)
SLOWER_THAN_MOST = np.log(1.4)  # a factor of two, on a road that is a quartile quicker than the others
TWOFOLD = np.log(1.75)  # a factor of two, on a day that is otherwise a little to the other side
MILE = np.log(1.54)  # 1.609, likewise, in hours when traffic hardly varies
FASTER_THAN_EMPTY = np.log(1.3)
QUIET = 0.08  # the usual times are this close to those of empty roads
MOST_SURPRISE = 1.5  # so that no one jam sways the regression
# A clock is judged on a day's worth of slots. Another hour's congestion must explain so much of the variance, with so
# large a chi-squared, and lead the right hour's by so much. Sound training days reached a lead of 0.35, or 60 alone.
CLOCK_SLOTS, CLOCK_SHARE, CLOCK_EVIDENCE, CLOCK_LEAD = SLOTS_PER_DAY, 0.015, 100.0, 0.5
SLOWER = 0.03  # the mean surprise of a wrong clock's whole day is about 0
RIDGE = 0.01**2  # draws the regression towards a right clock where congestion hardly varies

CAUSES = (
    "",
    "its positions jump about. Are several vehicles under one id, or is their column not named vehicle_id?",
    "many of its rows have speeds that no vehicle has. Are the units right?",
    "it is faster than on empty roads. Are the units right?",
    "it is about twice as slow as usual or more, all over the map and all at once. Are the units right?",
    "it is 1.6 times as slow as usual even in quiet hours. Are miles an hour given as km/h?",
    "its rush hours come too early. Is its clock behind, or its time zone wrong?",
    "its rush hours come too late. Is its clock ahead, or its time zone wrong?",
)
SOUND, MIXED_UP, IMPOSSIBLE, FAST, SLOW, SLOW_WHEN_QUIET, BEHIND, AHEAD = range(len(CAUSES))
LEAPS = {SLOW: np.log(1.65), SLOW_WHEN_QUIET: MILE}  # from normal to this at once is no weather


class Evidence(NamedTuple):
    """What one source sent, in each slot in which it sent anything."""

    slot: Array  # ascending
    counts: Array  # [slots, 3]: observations; rows, or steps from fix to fix; and those of them that are impossible
    levels: Array  # [slots, 3]: the median and lower quartile of the nodes' surprises; their mean usual congestion
    groups: Array  # bool [slots, GROUPS]
    products: Array  # [slots, 4, 2 + SHIFTS_H]: see `_products`

    @classmethod
    def of(
        cls, series: LiveSeries, congestion: Array, erratic: Array, observed: Array, checked: Array, impossible: Array
    ) -> "Evidence":
        """`congestion` is [entries, SHIFTS_H]: the log of the node's usual time, so much later, over its quickest.

        `erratic` [nodes] are those that say nothing about a unit or a clock.
        The last three are the slot of each thing that `counts` counts.
        """
        slots = np.unique(np.r_[observed, checked])
        counts = [
            np.bincount(np.searchsorted(slots, each), minlength=len(slots)) for each in (observed, checked, impossible)
        ]
        weight, surprise = (series.sums[:, channel] + series.sums[:, CHANNELS + channel] for channel in (0, 1))
        seen = np.flatnonzero((weight > 0) & ~erratic[series.node])
        row, surprise, congestion = (
            np.searchsorted(slots, series.slot[seen]),
            surprise[seen] / weight[seen],
            congestion[seen],
        )
        ptr = np.searchsorted(row, np.arange(len(slots) + 1))
        levels, groups = np.zeros((len(slots), 3)), np.zeros((len(slots), GROUPS), bool)
        groups[row, series.node[seen] % GROUPS] = True
        some = np.flatnonzero(np.diff(ptr))
        ordered, size = surprise[np.lexsort((surprise, row))], np.diff(ptr)[some]
        levels[some, :2] = ordered[ptr[some, None] + size[:, None] // [2, 4]]
        levels[some, 2] = np.bincount(row, congestion[:, 0])[some] / size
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
    """The index into `CAUSES` for each of its slots from `since` on. The live graph has so many `nodes`."""
    slot, look_back = evidence.slot, LOOK_BACK_SLOTS[kind]
    rows = np.arange(np.searchsorted(slot, since), len(slot))
    earliest = np.searchsorted(slot, slot - look_back // 4)
    _, checked, impossible = _sums(evidence.counts, _enough(evidence.counts[:, 1], earliest)).T
    broken = (checked >= FEWEST_ROWS) & (impossible > IMPOSSIBLE_SHARE * checked)
    is_wide = (_sums(evidence.groups, earliest) > 0).sum(1) >= min(WIDE_GROUPS[kind], nodes / 2)
    lasting, remembered = FEWEST_SLOTS[kind], np.searchsorted(slot, slot - look_back * 3 // 4)
    faults = _unit_faults(evidence, is_wide, lasting, earliest, remembered)[rows]
    clock_from = np.maximum(np.searchsorted(slot, slot[rows] - look_back), rows + 1 - CLOCK_SLOTS)
    clock = _clock_faults(evidence.products, clock_from, kind)
    impossibility = _lasts(broken, lasting)[rows] * (MIXED_UP if kind == "points" else IMPOSSIBLE)
    return np.select([impossibility > 0, faults > 0], [impossibility, faults], clock)


def _unit_faults(evidence: Evidence, is_wide: Array, lasting: int, earliest: Array, remembered: Array) -> Array:
    """A fault, once exposed, lasts until the source's level is normal again."""
    count = evidence.counts[:, :1]
    first = _enough(count[:, 0], earliest)
    rows, *totals = _sums(np.hstack([count, count * evidence.levels]), first).T
    level, lower, congestion = totals / np.maximum(rows, 1)
    doubt = SCATTER / np.sqrt(np.maximum(rows, 1))
    judged = is_wide & (rows >= FEWEST_ROWS)
    exposed = {
        FAST: level + congestion + doubt < -np.where(level + doubt < -TWOFOLD, QUIET, FASTER_THAN_EMPTY),
        SLOW: (level - doubt > TWOFOLD) & (lower > SLOWER_THAN_MOST),  # a unit spares no road, and a jam spares some
        SLOW_WHEN_QUIET: (level > MILE) & (level < TWOFOLD) & (congestion < QUIET) & (rows >= ENOUGH_ROWS),
    }
    normal = _last(judged & (np.abs(level) < NORMAL))
    # Weather takes its time. A level is sudden if its slots are the first, or the second, since the normal ones.
    just_left, unproved = normal >= np.append(0, first)[first] - 1, normal < remembered
    sudden = {fault: unproved | (_last(just_left & (level > at)) > normal) for fault, at in LEAPS.items()}
    since = np.maximum(normal + 1, remembered)
    found = [
        (_last(_lasts(judged & slots, lasting)) >= since) & sudden.get(fault, True) for fault, slots in exposed.items()
    ]
    return np.select(found, list(exposed), SOUND)


def _clock_faults(products: Array, first: Array, kind: str) -> Array:
    """Regress the observed congestion on the usual one, and on that of each other hour in turn.

    Under a wrong clock, one other hour takes the place of the right one. A holiday only lacks the usual congestion,
    and snow adds to it at all hours, so neither gives the other hour any weight.
    """
    if not len(first):
        return first
    products, first = products[first[0] :], first - first[0]
    sums = _sums(products, first)
    weight = sums[:, 0, :1] + 1e-3
    with_observed, with_usual, variance = _centred(sums) / weight
    usual, other = variance[:, 2:3] + RIDGE, variance[:, 3:] + RIDGE
    shared, by_usual, by_other = with_usual[:, 3:], with_observed[:, 2:3] + RIDGE, with_observed[:, 3:]
    determinant = usual * other - shared**2
    own, shifted = (
        (by_usual * other - by_other * shared) / determinant,
        (by_other * usual - by_usual * shared) / determinant,
    )
    gain = shifted**2 * determinant / usual  # the variance that the other hour explains besides
    best = np.arange(len(first)), gain.argmax(1)
    share = gain[best] / (variance[:, 1] + RIDGE)
    is_clear = (share > CLOCK_SHARE) & (share * weight[:, 0] > CLOCK_EVIDENCE)
    # Snow that sets in at dawn looks like an early rush hour, but not from road to road within a slot. Only a feed
    # shows each road by itself, so other sources are held to that only if they are slow on the whole.
    within = _centred(products)
    misfit = _sums(within[2, :, 2:] - 2 * within[0, :, 2:], first)
    is_no_snow = (misfit[:, 1:][best] < misfit[:, 0]) | (
        (kind != "feed") & (sums[:, 0, 1] - sums[:, 0, 2] < SLOWER * weight[:, 0])
    )
    is_wrong = is_clear & is_no_snow & (shifted[best] > CLOCK_LEAD + own[best].clip(0))
    return is_wrong * np.where(SHIFTS_H[1:][best[1]] > 0, BEHIND, AHEAD)


def _centred(products: Array) -> Array:
    """[3, rows, columns]: the products with the observed, with the usual and with themselves, about the means."""
    totals, means = products[:, 0], products[:, 0] / (products[:, 0, :1] + 1e-3)
    return products[:, 1:].swapaxes(0, 1) - means * np.broadcast_arrays(totals[:, 1:2], totals[:, 2:3], totals)


def _enough(counts: Array, earliest: Array) -> Array:
    """For each slot, the latest from which there are `ENOUGH_ROWS` up to it, but none before the earliest."""
    total = pointers(counts)
    return np.maximum(np.searchsorted(total, total[1:] - ENOUGH_ROWS, side="right") - 1, earliest)


def _sums(values: Array, first: Array) -> Array:
    """For each of the last rows, the sum of the rows from its `first` up to it."""
    total = np.cumsum(values, axis=0)
    return total[len(total) - len(first) :] - total[first] + values[first]


def _lasts(holds: Array, slots: int) -> Array:
    """Where this has held for so many slots in a row."""
    return np.arange(len(holds)) - _last(~holds) >= slots


def _last(holds: Array) -> Array:
    """For each slot, the last one up to it for which this holds, or -1."""
    return np.maximum.accumulate(np.where(holds, np.arange(len(holds)), -1))
