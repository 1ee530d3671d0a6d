"""Drives paths on the predicted clock, at the speeds of each slot in turn, as in Ichoua, Gendreau and Potvin (2003).

A step that outlasts a slot is finished at the next one's speed, so leaving later never arrives earlier. A feed's times
are for the whole road from when it is entered, so there the first slot stands, unless entering later would be quicker.
A turn is timed with the segment before it, and meets the traffic of the one after.

Many routes may share a path, as those of a matrix share their legs. In each slot one running sum along the path serves
them all, and each takes the stretch that it drives then.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S
from roadeta.history.floor import above_floor
from roadeta.model.decoder import MOST_LOG_S
from roadeta.model.forecaster import FACTOR

SLOT_MS = 1000 * SLOT_S
MOST_LOG_FACTOR = 4.0  # a motorway at walking pace
# The first columns of a sum. The road's facts, its state and the live state follow, in that order.
USUAL_S, TURN_S, DRIVING_S = range(3)
SECONDS = 3

_above_floor = njit(above_floor, inline="always")
# The inner loop allocates nothing, so it counts no references; and an unsigned index is not checked for its sign.
_FAST_MATH = {"reassoc", "contract", "afn", "nsz", "ninf"}
_tight = njit(cache=True, nogil=True, _nrt=False, fastmath=_FAST_MATH, error_model="numpy")  # type: ignore[call-overload]
_index = np.uint64


class RoadTables(NamedTuple):
    """`EncodedRoads` as arrays. Tables that are not wanted in the sums may have no columns."""

    segment: Array
    turn: Array
    floor_s: Array
    facts: Array
    state: Array
    node: Array  # [segments]: in the live graph, or -1 for one that traffic cannot slow
    fed: Array  # bool [segments]


class Steps(NamedTuple):
    """As in `TimedPaths`."""

    ptr: Array
    segment: Array
    turn: Array
    fraction: Array


class Slots(NamedTuple):
    """The clock and the traffic that each path meets, slot by slot from its first."""

    # [paths]
    first: Array  # its first entry
    entries: Array  # how many it has. Past them, the last one stands
    forecast: Array  # which it uses
    ahead: Array  # of its first slot, after that forecast's snapshot
    # [entries]
    clock: Array  # a row of `mix`
    season: Array  # a factor
    mix: Array
    forecasts: Array  # [forecasts, nodes, knots, width]; no width without live data
    # [horizons]: where each lies among the knots
    knot: Array
    share: Array


@njit(cache=True, nogil=True)
def sum_width(roads: RoadTables, slots: Slots) -> int:
    return SECONDS + roads.facts.shape[1] + roads.state.shape[1] + slots.forecasts.shape[3]


@njit(cache=True, nogil=True)
def drive(
    roads: RoadTables, steps: Steps, slots: Slots, path: Array, now_ms: Array, sums: Array, step_s: Array
) -> None:
    """Each route drives its `path`, if it has one, which advances its `now_ms` and adds to its `sums`.

    Time is counted from the start of the path's first slot. `step_s` [steps], unless empty, gets the seconds of each.
    """
    longest, step_s[:] = 0, 0
    for each in path:
        longest = max(longest, steps.ptr[each + 1] - steps.ptr[each] if each >= 0 else 0)
    running, elapsed_ms = np.zeros((longest + 1, sums.shape[1]), np.float32), np.zeros(longest + 1, np.int64)
    # The unfinished routes of a path: the step that each has reached, and the share of it that is done.
    routes, reached, done = (
        np.empty(len(path), np.int64),
        np.empty(len(path), np.int64),
        np.empty(len(path), np.float32),
    )
    first_routes, next_route = _chain(path, len(steps.ptr) - 1)
    for route in first_routes:
        own, count = path[route], 0
        end = steps.ptr[own + 1]
        while route >= 0:
            routes[count], reached[count], done[count] = route, steps.ptr[own], 0
            route, count = next_route[route], count + 1
        while count:
            earliest = now_ms[routes[0]]
            for i in range(1, count):
                earliest = min(earliest, now_ms[routes[i]])
            slot, low, lead = earliest // SLOT_MS, end, 0
            over_ms = (slot + 1) * SLOT_MS
            for i in range(count):
                if now_ms[routes[i]] < over_ms:
                    low, lead = min(low, reached[i]), max(lead, reached[i])
            size = _run(roads, steps, slots, own, slot, low, lead + 1, over_ms - earliest, running, elapsed_ms) - low

            unfinished = 0
            for i in range(count):
                route, until, share = routes[i], reached[i], done[i]
                if now_ms[route] < over_ms:
                    first, behind = until - low, share
                    start_ms = elapsed_ms[first] + int(behind * (elapsed_ms[first + 1] - elapsed_ms[first]))
                    limit_ms = start_ms + over_ms - now_ms[route]
                    if low + size == end and elapsed_ms[size] <= limit_ms:
                        last, share, until, limit_ms = size - 1, np.float32(1), end, elapsed_ms[size]
                    else:
                        last = first + _count_below(elapsed_ms, first, size, limit_ms) - 1
                        share = np.float32((limit_ms - elapsed_ms[last]) / (elapsed_ms[last + 1] - elapsed_ms[last]))
                        until = low + last
                        if roads.fed[steps.segment[until]]:
                            left_ms = elapsed_ms[last + 1] - limit_ms
                            saved_ms = left_ms - _soonest_ms(roads, steps, slots, own, slot + 1, until, left_ms)
                            saved = saved_ms / (elapsed_ms[last + 1] - elapsed_ms[last])
                            _take_off(running[last + 1] - running[last], saved, slots, sums[route])
                            share, until, limit_ms = np.float32(1), until + 1, limit_ms + left_ms - saved_ms
                    _add_between(running, first, behind, last, share, sums[route])
                    if len(step_s):
                        _share_out(running, first, behind, last, share, step_s[low:end])
                    now_ms[route] += limit_ms - start_ms
                    share = share if until == low + last else np.float32(0)
                routes[unfinished], reached[unfinished], done[unfinished] = route, until, share
                unfinished += until < end
            count = unfinished


@njit(cache=True, nogil=True)
def _soonest_ms(roads: RoadTables, steps: Steps, slots: Slots, path: int, slot: int, step: int, most_ms: int) -> int:
    """From the start of `slot` to the end of a step that is begun with it or a later one, up to `most_ms`."""
    running, elapsed_ms, waited_ms = np.zeros((2, sum_width(roads, slots)), np.float32), np.zeros(2, np.int64), 0
    while waited_ms < most_ms:
        _run(roads, steps, slots, path, slot + waited_ms // SLOT_MS, step, step, 0, running, elapsed_ms)
        most_ms, waited_ms = min(most_ms, waited_ms + elapsed_ms[1]), waited_ms + SLOT_MS
    return most_ms


@njit(cache=True, nogil=True)
def _take_off(step: Array, share: float, slots: Slots, sums: Array) -> None:
    """Shorten a step's seconds of driving, and what is weighted by them."""
    sums[DRIVING_S] -= share * step[DRIVING_S]
    for i in range(len(sums) - slots.forecasts.shape[3], len(sums)):
        sums[i] -= share * step[i]


@njit(cache=True, nogil=True, inline="always")
def _add_between(running: Array, first: int, behind: np.float32, last: int, share: np.float32, sums: Array) -> None:
    """Add what lies between `behind` of the way through the step `first`, and `share` of the way through `last`."""
    for i in range(len(sums)):
        start = running[first, i] + behind * (running[first + 1, i] - running[first, i])
        sums[i] += running[last, i] + share * (running[last + 1, i] - running[last, i]) - start


@njit(cache=True, nogil=True)
def _share_out(running: Array, first: int, behind: np.float32, last: int, share: np.float32, step_s: Array) -> None:
    """Likewise add the seconds to each step's own. Those of a turn go to the step after it."""
    for n in range(first, last + 1):
        part = (share if n == last else 1) - (behind if n == first else 0)
        seconds = part * (running[n + 1, DRIVING_S] - running[n, DRIVING_S])
        turning = (running[n + 1, TURN_S] - running[n, TURN_S]) / (running[n + 1, USUAL_S] - running[n, USUAL_S] + 1e-6)
        step_s[n] += seconds * (1 - min(turning, 1))
        step_s[min(n + 1, len(step_s) - 1)] += seconds * min(turning, 1)


@_tight
def _run(
    roads: RoadTables,
    steps: Steps,
    slots: Slots,
    path: int,
    slot: int,
    low: int,
    lead: int,
    left_ms: int,
    running: Array,
    elapsed_ms: Array,
) -> int:
    """Set row `n` to the sum of the `n` steps from `low` on, until `left_ms` after the step `lead` began."""
    entry = slots.first[path] + min(slot, slots.entries[path] - 1)
    clock, season, end = slots.clock[entry], slots.season[entry], steps.ptr[path + 1]
    ahead, forecast = min(slots.ahead[path] + slot, len(slots.knot) - 1), slots.forecast[path]
    knot, share, forecasts = slots.knot[ahead], slots.share[ahead], slots.forecasts
    state_at = _index(SECONDS + roads.facts.shape[1])
    live_at = state_at + _index(roads.state.shape[1])
    factor = season * _factor(forecasts, forecast, roads.node[steps.segment[low]], knot, share)
    for step in range(low, end):
        last, fraction = _index(step - low), steps.fraction[_index(step)]
        new = last + _index(1)
        if step > lead and elapsed_ms[last] - elapsed_ms[lead - low] >= left_ms:
            return step
        segment, onto = _index(steps.segment[_index(step)]), _index(steps.segment[_index(min(step + 1, end - 1))])
        floor_s, turn_s = roads.floor_s[segment], np.float32(0)
        segment_s = np.float32(_above_floor(_seconds(roads.segment, segment, slots.mix, clock), floor_s)) * fraction
        if step + 1 < end and steps.turn[step + 1] >= 0:
            turn_s = _seconds(roads.turn, _index(steps.turn[step + 1]), slots.mix, clock)
        node, next_node = roads.node[segment], roads.node[onto]
        on_segment_s = max(segment_s * factor, floor_s * fraction)
        if next_node != node:
            factor = season * _factor(forecasts, forecast, next_node, knot, share)
        driving_s = on_segment_s + turn_s * factor

        elapsed_ms[new] = elapsed_ms[last] + int(driving_s * np.float32(1000))
        running[new, USUAL_S] = running[last, USUAL_S] + (segment_s + turn_s)
        running[new, TURN_S] = running[last, TURN_S] + turn_s
        running[new, DRIVING_S] = running[last, DRIVING_S] + driving_s
        for i in range(roads.facts.shape[1]):
            running[new, SECONDS + i] = running[last, SECONDS + i] + fraction * roads.facts[segment, i]
        for j in range(_index(roads.state.shape[1])):
            at = state_at + j
            running[new, at] = running[last, at] + segment_s * roads.state[segment, j] + turn_s * roads.state[onto, j]
        for j in range(_index(forecasts.shape[3])):
            before, after = forecasts[forecast, node, knot, j], forecasts[forecast, node, knot + 1, j]
            running[new, live_at + j] = running[last, live_at + j] + driving_s * (before + share * (after - before))
    return end


@njit(cache=True, nogil=True, inline="always")
def _factor(forecasts: Array, forecast: int, node: int, knot: int, share: np.float32) -> np.float32:
    if not forecasts.shape[3] or node < 0:
        return np.float32(1)
    before, after = forecasts[forecast, node, knot, FACTOR], forecasts[forecast, node, knot + 1, FACTOR]
    return np.float32(math.exp(min(before + share * (after - before), np.float32(MOST_LOG_FACTOR))))


@njit(cache=True, nogil=True, inline="always")
def _seconds(patterns: Array, row: np.uint64, mix: Array, clock: int) -> np.float32:
    """`model.decoder.seconds`, for one row."""
    log_s = np.float32(0)
    for i in range(patterns.shape[1]):
        log_s += patterns[row, i] * mix[clock, i]
    return np.float32(math.exp(min(max(log_s, np.float32(-MOST_LOG_S)), np.float32(MOST_LOG_S))))


@njit(cache=True, nogil=True)
def _chain(path: Array, paths: int) -> tuple[Array, Array]:
    """The routes of each path in use as a linked list: the first routes, and for each route the next one or -1."""
    last_route, next_route = np.empty(paths, np.int64), np.empty(len(path), np.int64)
    first_routes, count = np.empty(len(path), np.int64), 0
    for each in path:
        last_route[each] = -1
    for route, each in enumerate(path):
        if each < 0:
            continue
        if last_route[each] < 0:
            first_routes[count] = route
            count += 1
        else:
            next_route[last_route[each]] = route
        last_route[each], next_route[route] = route, -1
    return first_routes[:count], next_route


@njit(cache=True, nogil=True, inline="always")
def _count_below(elapsed_ms: Array, start: int, stop: int, limit_ms: int) -> int:
    """How many of these steps are reached before the limit. Bisects without a branch to mispredict."""
    if elapsed_ms[stop - 1] < limit_ms:
        return stop - start
    low, size = start, stop - start
    while size > 1:
        half = size // 2
        low, size = low + half * (elapsed_ms[low + half - 1] < limit_ms), size - half
    return low - start
