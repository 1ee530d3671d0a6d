"""Adds up what the model says about each step of many routes that share their legs, while the clock advances.

A step's vector depends on the slot in which it is reached, and so on when its leg was started. For each slot, one
running sum along the leg serves all the routes that use it: each takes the stretch that it drives in that slot.

Vectors are looked up by **move**: a turn with the whole segment after it, or (after the turns) a segment alone.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array, ranges
from roadeta.core.paths import Paths
from roadeta.traffic.clock import SLOT_S
from roadeta.traffic.drives import Timetable

SLOT_MS = 1000 * SLOT_S


class Steps(NamedTuple):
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


def steps_of(paths: Paths, timetable: Timetable) -> Steps:
    network, count = timetable.network, len(paths.segment)
    move, short, elapsed_ms = np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.int32)
    alone = paths.segment + np.int32(network.turn_count)
    duration_ms, longest = np.empty(len(paths.start), np.int64), int(np.diff(paths.ptr).max(initial=0))
    steps = Steps(paths.ptr, move, alone, short, elapsed_ms, duration_ms, longest)
    _lay_out(paths, network.turn_ptr, network.turn_to, timetable.typical_s, steps)
    return steps


class Wanted:
    """The slots in which each move can be made."""

    def __init__(self, moves: int) -> None:
        self._first, self._last = np.full(moves, np.iinfo(np.int32).max), np.full(moves, -1)

    def add(self, steps: Steps, leg: Array, start_ms: Array) -> None:
        """Take in these uses of legs."""
        _widen(steps, leg, start_ms, self._first, self._last)

    def entries(self) -> tuple[Array, Array, Array]:
        """A `Book`'s `row`, and the move and the slot of each of its entries."""
        first = np.minimum(self._first, self._last + 1)
        ptr, slot = ranges(first, self._last + 1)
        return ptr[:-1] - first, np.repeat(np.arange(len(first)), np.diff(ptr)), slot


@njit(cache=True, nogil=True)
def _lay_out(paths: Paths, turn_ptr: Array, turn_to: Array, typical_s: Array, steps: Steps) -> None:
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
            elapsed_ms += np.int64(typical_s[segment] * share * np.float32(1000))
        steps.duration_ms[leg] = elapsed_ms


@njit(cache=True, nogil=True)
def _widen(steps: Steps, leg: Array, start_ms: Array, first: Array, last: Array) -> None:
    earliest, latest = np.full(len(steps.duration_ms), 2**62), np.full(len(steps.duration_ms), -1)
    for use in range(len(leg)):
        earliest[leg[use]] = min(earliest[leg[use]], start_ms[use])
        latest[leg[use]] = max(latest[leg[use]], start_ms[use])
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
def add_legs(steps: Steps, book: Book, leg: Array, start_ms: Array, sums: Array) -> None:
    """Add to each row of `sums` the vectors along its `leg`, started at `start_ms`. Rows are sorted by leg."""
    running = np.zeros((steps.longest + 1, sums.shape[1]), np.float32)
    reached = np.empty(len(leg), np.int64)  # the first step that each row has yet to add
    stop = 0
    while stop < len(leg):
        start, earliest = stop, start_ms[stop]
        low, end = steps.ptr[leg[start]], steps.ptr[leg[start] + 1]
        while stop < len(leg) and leg[stop] == leg[start]:
            earliest, reached[stop] = min(earliest, start_ms[stop]), low
            stop += 1

        slot = earliest // SLOT_MS
        while low < end:
            # The slowest row has come to `low`, and the quickest gets to `high` in this slot.
            over_ms = (slot + 1) * SLOT_MS
            slowest = high = _advance(steps.elapsed_ms, low, end, over_ms - earliest)
            _run_sums(steps, book, slot, low, high, running)
            for row in range(start, stop):
                since = reached[row]
                reached[row] = until = _advance(steps.elapsed_ms, since, high, over_ms - start_ms[row])
                if until > since:
                    for column in range(sums.shape[1]):
                        sums[row, column] += running[until - low, column] - running[since - low, column]
                slowest = min(slowest, until)
            low, slot = slowest, slot + 1


@njit(cache=True, nogil=True)
def _run_sums(steps: Steps, book: Book, slot: int, low: int, high: int, running: Array) -> None:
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
def _advance(elapsed_ms: Array, step: int, end: int, limit_ms: int) -> int:
    """The first step from this one on that is not reached before the limit, or else `end`."""
    while step < end and elapsed_ms[step] < limit_ms:
        step += 1
    return step
