"""Adds up what the model says about each step of many routes that share their legs, while the clock advances.

A step's vector depends on the slot in which it is reached, and so on when its leg was started. For each slot, one
running sum along the leg serves all the routes that use it: each takes the stretch that it drives in that slot.

Vectors are looked up by **move**: a turn with the whole segment after it, or (after the turns) a segment alone.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array, ranges
from roadeta.core.calendar import SLOT_S
from roadeta.core.paths import Paths
from roadeta.roads.timed_paths import Timetable

SLOT_MS = 1000 * SLOT_S


class LegSteps(NamedTuple):
    """Legs, with the clock that `Timetable.drives` would give them."""

    ptr: Array
    # [steps]: a step's vector is its move's, less `short` times its segment's
    move: Array  # int32
    alone: Array  # int32: the move of the segment alone
    short: Array  # float32: the share of the segment that is not driven
    elapsed_ms: Array  # int32: since the leg's start
    duration_ms: Array  # int64 [legs]
    longest: int  # the most steps in a leg


class Book(NamedTuple):
    """`vectors[row[move] + slot]` is a move's vector. Slots are counted from the departure's."""

    row: Array
    vectors: Array  # float32 [entries, width]


def steps_of(paths: Paths, timetable: Timetable) -> LegSteps:
    network, count = timetable.network, len(paths.segment)
    move, short, elapsed_ms = np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.int32)
    alone = paths.segment + np.int32(network.turn_count)
    duration_ms, longest = np.empty(len(paths.start), np.int64), int(np.diff(paths.ptr).max(initial=0))
    steps = LegSteps(paths.ptr, move, alone, short, elapsed_ms, duration_ms, longest)
    _lay_out(paths, network.turn_ptr, network.turn_to, timetable.typical_s, steps)
    return steps


class Wanted:
    """The slots in which each move can be made."""

    def __init__(self, moves: int) -> None:
        self._first, self._last = np.full(moves, np.iinfo(np.int32).max), np.full(moves, -1)

    def add(self, steps: LegSteps, leg: Array, start_ms: Array) -> None:
        """Take in these uses of legs."""
        _widen(steps, leg, start_ms, self._first, self._last)

    def entries(self) -> tuple[Array, Array, Array]:
        """A `Book`'s `row`, and the move and the slot of each of its entries."""
        first = np.minimum(self._first, self._last + 1)
        ptr, slot = ranges(first, self._last + 1)
        return ptr[:-1] - first, np.repeat(np.arange(len(first)), np.diff(ptr)), slot


@njit(cache=True, nogil=True)
def _lay_out(paths: Paths, turn_ptr: Array, turn_to: Array, typical_s: Array, steps: LegSteps) -> None:
    for leg in range(len(paths.start)):
        first, last, elapsed_ms = paths.ptr[leg], paths.ptr[leg + 1] - 1, 0
        for step in range(first, last + 1):
            segment = paths.segment[step]
            share = paths.end[leg] if step == last else np.float32(1)
            if step == first:
                share, steps.move[step] = share - paths.start[leg], steps.alone[step]
            else:
                turn = turn_ptr[paths.segment[step - 1]]
                steps.move[step] = turn + segment - turn_to[turn]
            steps.short[step], steps.elapsed_ms[step] = 1 - share, elapsed_ms
            elapsed_ms += int(typical_s[segment] * share * np.float32(1000))
        steps.duration_ms[leg] = elapsed_ms


@njit(cache=True, nogil=True)
def _widen(steps: LegSteps, leg: Array, start_ms: Array, first: Array, last: Array) -> None:
    earliest, latest = np.full(len(steps.duration_ms), 2**62), np.full(len(steps.duration_ms), -1)
    for use, each in enumerate(leg):
        if each >= 0:
            earliest[each], latest[each] = min(earliest[each], start_ms[use]), max(latest[each], start_ms[use])
    for each in range(len(latest)):
        for step in range(steps.ptr[each], steps.ptr[each + 1] if latest[each] >= 0 else 0):
            low = (earliest[each] + steps.elapsed_ms[step]) // SLOT_MS
            high = (latest[each] + steps.elapsed_ms[step]) // SLOT_MS
            move = steps.move[step]
            first[move], last[move] = min(first[move], low), max(last[move], high)
            if steps.short[step]:
                move = steps.alone[step]
                first[move], last[move] = min(first[move], low), max(last[move], high)


@njit(cache=True, nogil=True)
def add_legs(steps: LegSteps, book: Book, leg: Array, start_ms: Array, sums: Array) -> None:
    """Add to each row of `sums` the vectors along its `leg`, if it has one, started at `start_ms`."""
    running = np.zeros((steps.longest + 1, sums.shape[1]), np.float32)
    rows, reached = np.empty(len(leg), np.int64), np.empty(len(leg), np.int64)
    first_rows, next_row = _chain(leg, len(steps.duration_ms))
    for row in first_rows:
        low, end, earliest, count = steps.ptr[leg[row]], steps.ptr[leg[row] + 1], start_ms[row], 0
        while row >= 0:
            rows[count], reached[count], earliest = row, low, min(earliest, start_ms[row])
            row, count = next_row[row], count + 1

        slot = earliest // SLOT_MS
        while low < end:
            # The slowest row has come to `low`, and the quickest gets to `high` in this slot.
            over_ms = (slot + 1) * SLOT_MS
            slowest = high = low + _count_below(steps.elapsed_ms, low, end, over_ms - earliest)
            _run_sums(steps, book, slot, low, high, running)
            for i in range(count):
                user, since = rows[i], reached[i]
                reached[i] = until = since + _count_below(steps.elapsed_ms, since, high, over_ms - start_ms[user])
                if until > since:
                    for column in range(sums.shape[1]):
                        sums[user, column] += running[until - low, column] - running[since - low, column]
                slowest = min(slowest, until)
            low, slot = slowest, slot + 1


@njit(cache=True, nogil=True)
def _chain(leg: Array, legs: int) -> tuple[Array, Array]:
    """The rows of each leg in use as a linked list: the first rows, and for each row the next one or -1."""
    last_row, next_row = np.empty(legs, np.int64), np.empty(len(leg), np.int64)
    first_rows, count = np.empty(len(leg), np.int64), 0
    for each in leg:
        last_row[each] = -1
    for row, each in enumerate(leg):
        if each < 0:
            continue
        if last_row[each] < 0:
            first_rows[count] = row
            count += 1
        else:
            next_row[last_row[each]] = row
        last_row[each], next_row[row] = row, -1
    return first_rows[:count], next_row


@njit(cache=True, nogil=True)
def _run_sums(steps: LegSteps, book: Book, slot: int, low: int, high: int, running: Array) -> None:
    """Set `running[n]` to the sum of the `n` steps from `low` on, all driven in this slot."""
    for step in range(low, high):
        n, entry = step - low + 1, book.row[steps.move[step]] + slot
        for column in range(running.shape[1]):
            running[n, column] = running[n - 1, column] + book.vectors[entry, column]
        if steps.short[step]:
            entry = book.row[steps.alone[step]] + slot
            for column in range(running.shape[1]):
                running[n, column] -= steps.short[step] * book.vectors[entry, column]


@njit(cache=True, nogil=True, inline="always")
def _count_below(elapsed_ms: Array, start: int, stop: int, limit_ms: int) -> int:
    """How many of these steps are reached before the limit. Bisects without a branch to mispredict."""
    if start == stop or elapsed_ms[stop - 1] < limit_ms:
        return stop - start
    low, size = start, stop - start
    while size > 1:
        half = size // 2
        low, size = low + half * (elapsed_ms[low + half - 1] < limit_ms), size - half
    return low - start
