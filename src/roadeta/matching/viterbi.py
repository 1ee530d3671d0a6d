"""The hidden Markov model's kernels. A state is a place on a segment, and a score is a negative log likelihood.

A move costs what its cheapest path costs, so the best sequence of states is the cheapest drive that passes near the
fixes. The beam is exact: every state within it of the best is found, whatever the cache of paths happens to hold.
"""

from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.matching.path_cache import (
    MAX_TICKS,
    TICKS_PER_S,
    Cache,
    Scratch,
    TurnGraph,
    entry_of,
    kernel,
    radius_of,
    segment_before,
    ticks_of,
    widen,
)

MAX_SKIPPED = 3  # a path may pass over this many outliers in a row,
MAX_SKIPPED_S = 10.0  # if they last no longer than this. More is an unmapped stretch
MAX_BACKWARD_M = 60.0  # a fix this far behind the last can still be noise
SPARSE_S = 35.0  # between fixes farther apart a spike looks like a drive, so only an unreachable one is doubted
SPEEDING = 1.4  # a path may cost this many times the time that it took
SLOWEST_DIRECT_MS = 7.0  # a path is direct if it costs no more than the straight line at this speed
MAX_DETOUR_S = 60.0  # a path that costs this much more than a direct one is a guess
LEAST_BEAM, WIDEST_BEAM = 2.0, 20.0
SILENT_INTERVALS = 4  # a gap this many times the usual interval is a silence
ROLLING_S = 5.0  # a moving vehicle may spend this long within a stay; any more is a wait


class Rules(NamedTuple):
    """What the model believes."""

    max_gap_s: float
    max_speed_ms: float
    slack_s: float  # a move may cost this much more than its time or distance explains
    ticks_per_nat: float  # a detour of this cost is e times less likely
    backward_m_per_nat: float
    outlier: float  # the score of ignoring a fix
    beam_s: float  # the beam is this over the time between stays: close fixes repeat an error, and say less each
    rewind: bool  # after a break, go back and start from the first fix that failed. This is not causal


class Stays(NamedTuple):
    """Traces of positions. A stay is a fix, together with those after it that lie close by."""

    first: Array  # bool: it starts a trace
    x: Array  # float64 metres
    y: Array
    arrive_at: Array  # float64: the time of its first fix
    leave_at: Array  # and of its last
    heading: Array  # float32 degrees from north, or NaN


class Candidates(NamedTuple):
    """[rows, count] arrays, padded with segment -1."""

    row: Array  # int64 [stays]: each stay's row, unless it is recalled
    segment: Array
    fraction: Array
    score: Array


class States(NamedTuple):
    """The states that survived, in the order of their stays, with each stay's best one first."""

    ptr: Array  # int64 [stays + 1]
    stay: Array  # int32
    segment: Array  # int32
    fraction: Array  # float32
    score: Array  # float64
    back: Array  # int32: the state before, or -1 where a chain starts


class Recalled(NamedTuple):
    """The stays that an earlier forward pass has been through. They are the first of their traces."""

    stay: Array  # int64 [stays]: which of that pass's stays each is, or -1
    states: States


class Step(NamedTuple):
    """The stay that the forward pass has come to."""

    stay: int
    oldest: int  # the first stay that a move may come from
    open: int  # how many candidates it has
    beam: float


@kernel
def forward(
    graph: TurnGraph,
    cache: Cache,
    scratch: Scratch,
    rules: Rules,
    stays: Stays,
    candidates: Candidates,
    recalled: Recalled,
    states: States,
) -> None:
    """Fill `states`. A stay is reached from the stay before, or from earlier ones if those since look like outliers."""
    stay = oldest = unmatched = 0  # `unmatched` follows the last stay that has states
    states.ptr[0] = 0
    while stay < len(stays.x):
        if stays.first[stay]:
            oldest = unmatched = stay
        while oldest < stay - 1 and not _can_skip(rules, stays, oldest, stay):
            oldest += 1
        starts_chain = states.ptr[oldest] == states.ptr[stay]
        if starts_chain and rules.rewind:
            stay = unmatched
        start, elapsed_s = states.ptr[stay], 0.0 if starts_chain else _moving_s(stays, stay - 1, stay)
        if recalled.stay[stay] >= 0:
            count = _recall(recalled, stay, states)
        else:
            beam = WIDEST_BEAM if starts_chain else min(max(rules.beam_s / elapsed_s, LEAST_BEAM), WIDEST_BEAM)
            step = Step(stay, oldest, _open(candidates, stay, states, starts_chain), beam)
            while not starts_chain:
                best, hope, segment = _offer_moves(graph, cache, rules, stays, candidates, states, step)
                if hope >= best + beam:
                    break
                widen(graph, cache, scratch, segment, (best + beam - hope) * rules.ticks_per_nat)
            count = _prune(states, start, step.open, beam)
        states.ptr[stay + 1], doubtful = start + count, False
        if not starts_chain:
            best = states.score[start] if count else np.inf
            plausible = (1.2 * elapsed_s + 15) * TICKS_PER_S / rules.ticks_per_nat if elapsed_s <= SPARSE_S else np.inf
            doubtful = best >= states.score[states.ptr[unmatched - 1]] + plausible
        if starts_chain or count:
            unmatched = stay + 1
        if not doubtful:
            oldest = stay
        stay += 1


@kernel
def _can_skip(rules: Rules, stays: Stays, origin: int, stay: int) -> bool:
    return (
        stay - origin - 1 <= MAX_SKIPPED
        and stays.leave_at[stay - 1] - stays.arrive_at[origin + 1] <= MAX_SKIPPED_S
        and stays.arrive_at[stay] - stays.leave_at[origin] <= rules.max_gap_s
    )


@kernel
def _open(candidates: Candidates, stay: int, states: States, starts_chain: bool) -> int:
    """Append a state for each of a stay's candidates, and count them."""
    count, row = 0, candidates.row[stay]
    while count < candidates.segment.shape[1] and candidates.segment[row, count] >= 0:
        state = states.ptr[stay] + count
        states.stay[state], states.back[state] = stay, -1
        states.segment[state] = candidates.segment[row, count]
        states.fraction[state] = candidates.fraction[row, count]
        states.score[state] = candidates.score[row, count] if starts_chain else np.inf
        count += 1
    return count


@kernel
def _recall(recalled: Recalled, stay: int, states: States) -> int:
    """Append the states that a stay had, and count them. Its whole trace so far has moved by the same offset."""
    earlier = recalled.states
    first, stop = earlier.ptr[recalled.stay[stay]], earlier.ptr[recalled.stay[stay] + 1]
    offset = states.ptr[stay] - first
    for old in range(first, stop):
        new = old + offset
        states.stay[new], states.segment[new], states.fraction[new] = stay, earlier.segment[old], earlier.fraction[old]
        states.score[new] = earlier.score[old]
        states.back[new] = earlier.back[old] + offset if earlier.back[old] >= 0 else -1
    return stop - first


@kernel
def _offer_moves(
    graph: TurnGraph, cache: Cache, rules: Rules, stays: Stays, candidates: Candidates, states: States, step: Step
) -> tuple[float, float, int]:
    """Give each open state its best move among those that the cached rows hold.

    Returns the best score, then the best that a move beyond some row's radius could have, and that row's segment.
    """
    stay, start, nats_per_tick = step.stay, states.ptr[step.stay], 1 / rules.ticks_per_nat
    best, hope, hopeful, row = np.inf, np.inf, -1, candidates.row[stay]
    for origin in range(stay - 1, step.oldest - 1, -1):
        limit = _limit(rules, stays, origin, stay)
        for source in range(states.ptr[origin], states.ptr[origin + 1]):
            segment, fraction = states.segment[source], states.fraction[source]
            score = states.score[source] + rules.outlier * (stay - origin - 1)
            to_end, handle = (1.0 - fraction) * graph.ticks[segment], cache.handle[segment]
            for target in range(step.open):
                onto, along = candidates.segment[row, target], candidates.fraction[row, target]
                offer, state = score + candidates.score[row, target], start + target
                if offer > best + step.beam:
                    continue
                entry = -1
                if onto == segment and (fraction - along) * graph.length_m[segment] <= MAX_BACKWARD_M:
                    offer += max(fraction - along, 0.0) * graph.length_m[segment] / rules.backward_m_per_nat
                    along = max(along, fraction)
                    ticks = (along - fraction) * graph.ticks[segment]
                else:
                    entry = entry_of(cache.words, handle, onto) if handle else 0
                    between = ticks_of(entry) if entry else radius_of(handle) + 1
                    ticks = to_end + along * graph.ticks[onto] + between
                offer += ticks * nats_per_tick
                if ticks > limit or offer > states.score[state]:
                    continue
                if entry == 0:
                    if offer < hope:
                        hope, hopeful = offer, segment
                elif offer < states.score[state] or source <= states.back[state]:
                    states.score[state], states.back[state], states.fraction[state] = offer, source, along
                    best = min(best, offer)
    return best, hope, hopeful


@kernel
def _limit(rules: Rules, stays: Stays, origin: int, stay: int) -> float:
    """The most that a move may cost. The map's speeds may be far too low, so a fairly direct path is always allowed.

    Only such a path may cross a sudden silence, as in a tunnel: any other would be a guess.
    """
    straight_m = np.sqrt((stays.x[stay] - stays.x[origin]) ** 2 + (stays.y[stay] - stays.y[origin]) ** 2)
    moving_s = _moving_s(stays, origin, stay)
    if straight_m > rules.max_speed_ms * moving_s + MAX_BACKWARD_M:
        return -1.0
    explained_s = straight_m / SLOWEST_DIRECT_MS
    if not _is_silence(stays, origin, stay):
        explained_s = min(max(explained_s, SPEEDING * moving_s), explained_s + MAX_DETOUR_S)
    return min((explained_s + rules.slack_s) * TICKS_PER_S, MAX_TICKS)


@kernel
def _moving_s(stays: Stays, origin: int, stay: int) -> float:
    return stays.arrive_at[stay] - max(stays.arrive_at[origin], stays.leave_at[origin] - ROLLING_S)


@kernel
def _is_silence(stays: Stays, origin: int, stay: int) -> bool:
    """Whether the time between two stays is many times each of the two intervals before."""
    if stays.first[origin] or stays.first[origin - 1]:
        return False
    arrive_at, leave_at = stays.arrive_at, stays.leave_at
    usual_s = max(arrive_at[origin] - leave_at[origin - 1], arrive_at[origin - 1] - leave_at[origin - 2])
    return arrive_at[stay] - leave_at[origin] > max(SILENT_INTERVALS * usual_s, MAX_SKIPPED_S)


@kernel
def _prune(states: States, start: int, count: int, beam: float) -> int:
    """Keep the open states within the beam, sorted by score, and count them."""
    score, ceiling, kept = states.score, np.inf, 0
    for state in range(start, start + count):
        ceiling = min(ceiling, score[state] + beam)
    for state in range(start, start + count):
        if score[state] < ceiling:
            moved = score[state], states.segment[state], states.fraction[state], states.back[state]
            slot = start + kept
            while slot > start and score[slot - 1] > moved[0]:
                score[slot], states.segment[slot] = score[slot - 1], states.segment[slot - 1]
                states.fraction[slot], states.back[slot] = states.fraction[slot - 1], states.back[slot - 1]
                slot -= 1
            score[slot], states.segment[slot], states.fraction[slot], states.back[slot] = moved
            kept += 1
    return kept


@kernel
def backtrack(states: States, chosen: Array) -> None:
    """Set each stay's state on the best path through its whole chain. Stays that it skips are left alone."""
    stay = len(chosen) - 1
    while stay >= 0:
        state = states.ptr[stay] if states.ptr[stay + 1] > states.ptr[stay] else -1
        while state >= 0:
            stay = states.stay[state]
            chosen[stay], state = state, states.back[state]
        stay -= 1


@kernel
def spell_out(graph: TurnGraph, cache: Cache, states: States, chosen: Array, ptr: Array, steps: Array) -> bool:
    """Write the segments of the move into each chosen state. False if `steps` is too short."""
    end = ptr[0] = 0
    for row, state in enumerate(chosen):
        source = states.back[state]
        if source >= 0:
            first, segment, start = states.segment[source], states.segment[state], end
            arrived = segment == first and states.fraction[state] >= states.fraction[source]
            while True:
                if end == len(steps):
                    return False
                steps[end] = segment
                end += 1
                if arrived:
                    break
                segment = segment_before(graph, cache.words, cache.handle[first], segment)
                arrived = segment == first
            for step in range((end - start) // 2):
                steps[start + step], steps[end - 1 - step] = steps[end - 1 - step], steps[start + step]
        ptr[row + 1] = end
    return True
