"""Finds the paths that traces of positions drove, on every core. It knows nothing of vehicles, stops or trips."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, find_sorted, pointers
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.core.threads import map_blocks
from roadeta.matching.merge import merge_paths
from roadeta.matching.path_cache import TICKS_PER_S, Cache, CacheFullError, build_graph, empty_cache, empty_scratch
from roadeta.matching.viterbi import Candidates, Recalled, Rules, States, Stays, backtrack, forward, spell_out
from roadeta.roads.hashing import mix
from roadeta.roads.index import nearby
from roadeta.roads.network import Network

BLOCK_STAYS = 8192
CANDIDATES = 16
# `Rules` says what these four mean.
DETOUR_S_PER_NAT = 6.0
OUTLIER = 10.0
SLACK_S = 20.0
BEAM_S = 180.0
HUBER = 2.0  # in GPS errors: farther out, the score grows in a straight line
REACH_ERRORS = 3.0  # a fix with a stated error is looked for this many errors away, if that is beyond `radius_m`
WRONG_HEADING = 3.0  # the score of driving against a reported heading; bounded, since headings can be stale


class Moves(NamedTuple):
    """A row for each matched stay, with the move that reached it. The first stay of a chain has an empty path."""

    stay: Array  # int64
    origin: Array  # int64: the stay that it was reached from, or -1
    follows: Array  # bool: the move starts where the row before ended
    paths: Paths


def _empty_states(stays: int) -> States:
    columns = (np.empty(stays * CANDIDATES, kind) for kind in ("i4", "i4", "f4", "f8", "i4"))
    return States(np.zeros(stays + 1, np.int64), *columns)


@dataclass
class Trellis:
    """The states of the last causal match. The next one goes on from them, wherever a trace begins as one did then."""

    key: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # ascending, from `_trace_keys`
    stay: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # that has each key
    states: States = field(default_factory=lambda: _empty_states(0))
    paths: Paths = field(default_factory=lambda: merge_paths([], 0))  # of each stay's move


class Matcher:
    """A hidden Markov model on one network. It remembers shortest paths, so it speeds up as it is used."""

    def __init__(self, network: Network, settings: MatchSettings) -> None:
        self.network, self.settings = network, settings
        self._graph, self._index = build_graph(network), network.index
        self._cache = empty_cache(self._graph, settings.cache_mb << 20)

    def match(self, stays: Stays, *, causal: bool = False, error_m: Array | None = None) -> Moves:
        """The best path through each trace or, if `causal`, each stay's best move given only the stays up to it.

        `error_m` is each stay's own GPS error, in place of that of the settings.
        """
        bounds = np.append(np.flatnonzero(stays.first), len(stays.x))

        def match_block(low: int, high: int) -> Moves:
            start, stop = bounds[np.searchsorted(bounds, [low, high])]
            own_m = None if error_m is None else error_m[start:stop]
            moves = self._match_block(Stays(*(column[start:stop] for column in stays)), causal, own_m)
            return moves._replace(stay=moves.stay + start, origin=np.where(moves.origin < 0, -1, moves.origin + start))

        stay, origin, follows, paths = zip(*map_blocks(match_block, len(stays.x), BLOCK_STAYS), strict=True)
        ptrs, *columns = zip(*paths, strict=True)
        ptr = pointers(np.concatenate([np.diff(block) for block in ptrs]))
        joined = Paths(ptr, *(np.concatenate(blocks) for blocks in columns))
        return Moves(np.concatenate(stay), np.concatenate(origin), np.concatenate(follows), joined)

    def resume(self, stays: Stays, trellis: Trellis) -> Moves:
        """A causal `match` that searches only for the stays that are new to the trellis, which it then replaces."""
        key, known = _trace_keys(stays), np.empty(len(stays.x), np.int64)
        order = np.argsort(key)
        known[order] = np.append(trellis.stay, -1)[find_sorted(trellis.key, key[order])]
        states, cache = self._forward(stays, True, Recalled(known, trellis.states))
        chosen = _best_states(states)
        stay = states.stay[chosen]
        old, new = np.flatnonzero(known >= 0), chosen[known[stay] < 0]
        parts = [(old, trellis.paths.take(known[old])), (states.stay[new], self._paths(states, cache, new))]
        trellis.key, trellis.stay, trellis.paths = key[order], order, merge_paths(parts, len(key))
        trellis.states = States(states.ptr, *(column[: states.ptr[-1]].copy() for column in states[1:]))
        ptr, segment, start, end = trellis.paths
        return _moves(states, chosen, Paths(np.append(ptr[stay], ptr[-1]), segment, start[stay], end[stay]))

    def _match_block(self, stays: Stays, causal: bool, error_m: Array | None) -> Moves:
        states, cache = self._forward(stays, causal, Recalled(np.full(len(stays.x), -1), _empty_states(0)), error_m)
        if causal:
            chosen = _best_states(states)
        else:
            chosen = np.full(len(stays.x), -1)
            backtrack(states, chosen)
            chosen = chosen[chosen >= 0]
        return _moves(states, chosen, self._paths(states, cache, chosen))

    def _paths(self, states: States, cache: Cache, chosen: Array) -> Paths:
        ptr, steps = np.empty(len(chosen) + 1, np.int64), np.empty(16 * len(chosen), np.int32)
        while not spell_out(self._graph, cache, states, chosen, ptr, steps):
            steps = np.empty(4 * len(steps), np.int32)
        source = np.where(states.back[chosen] < 0, chosen, states.back[chosen])
        return Paths(ptr, steps[: ptr[-1]].copy(), states.fraction[source], states.fraction[chosen])

    def _forward(
        self, stays: Stays, causal: bool, recalled: Recalled, error_m: Array | None = None
    ) -> tuple[States, Cache]:
        """The states, and a cache that holds the rows of all their moves but the recalled ones."""
        rules = Rules(
            max_gap_s=float(self.settings.max_gap_s),
            max_speed_ms=self.settings.max_speed_kmh / 3.6,
            ticks_per_nat=DETOUR_S_PER_NAT * TICKS_PER_S,
            backward_m_per_nat=float(self.settings.gps_error_m),
            outlier=OUTLIER,
            slack_s=SLACK_S,
            beam_s=BEAM_S,
            rewind=not causal,
        )
        states, cache, size_bytes = _empty_states(len(stays.x)), self._cache, self.settings.cache_mb << 20
        candidates = self._candidates(stays, recalled.stay < 0, error_m)
        while True:
            try:
                forward(self._graph, cache, empty_scratch(self._graph), rules, stays, candidates, recalled, states)
                return states, cache
            except CacheFullError:
                # Start afresh, unless another thread just has. A block that overflows again gets more room.
                if self._cache is cache:
                    self._cache = empty_cache(self._graph, size_bytes)
                    size_bytes *= 2
                cache = self._cache

    def _candidates(self, stays: Stays, wanted: Array, error_m: Array | None) -> Candidates:
        """The nearest segments, scored by a bell curve with heavy tails, and by heading where there is one."""
        heading = stays.heading[wanted]
        own_m = np.float32(self.settings.gps_error_m) if error_m is None else error_m[wanted, None].astype(np.float32)
        radius_m = np.maximum(self.settings.radius_m, 0 if error_m is None else REACH_ERRORS * own_m)
        found = nearby(self._index, stays.x[wanted], stays.y[wanted], radius_m.max(initial=0), CANDIDATES)
        if error_m is not None:
            found.segment[found.distance_m > radius_m] = -1
        errors = found.distance_m / own_m
        capped = np.minimum(errors, np.float32(HUBER))
        score = capped * (errors - capped / 2)
        rows = np.flatnonzero(~np.isnan(heading))
        if len(rows):
            bearing = self.network.bearings(found.segment[rows].clip(0), found.fraction[rows])
            score[rows] += WRONG_HEADING * np.minimum(1, 1 - np.cos(bearing - np.radians(heading[rows, None])))
        return Candidates(np.cumsum(wanted) - 1, found.segment, found.fraction, score)


def _best_states(states: States) -> Array:
    return states.ptr[:-1][np.diff(states.ptr) > 0]


def _moves(states: States, chosen: Array, paths: Paths) -> Moves:
    back = states.back[chosen]
    origin = np.where(back < 0, -1, states.stay[back.clip(0)]).astype(np.int64)
    return Moves(states.stay[chosen].astype(np.int64), origin, back == np.roll(chosen, 1), paths)


def _trace_keys(stays: Stays) -> Array:
    """For each stay, a hash of all that its states depend on: its trace, up to its own arrival."""
    left_at = np.where(stays.first, 0, np.roll(stays.leave_at, 1))
    own = mix(stays.x, stays.y, stays.arrive_at, left_at, np.nan_to_num(stays.heading, nan=-1).astype(np.float64))
    total = np.cumsum(own)
    return total - (total - own)[stays.first][np.cumsum(stays.first) - 1]


@lru_cache(maxsize=1)
def matcher_for(network: Network, settings: MatchSettings) -> Matcher:
    """The same matcher as last time, if it will do, so that its cache stays warm."""
    return Matcher(network, settings)


def join(paths: Paths, first: Array) -> Paths:
    """Join runs of non-empty paths, each of which starts where the last ended. `first` marks where a run begins."""
    starts = np.flatnonzero(first)
    stops = np.append(starts, len(first))[1:]
    keep = np.ones(len(paths.segment), bool)
    keep[paths.ptr[:-1][~first]] = False
    ptr = pointers(np.diff(paths.ptr) - ~first)[np.append(starts, len(first))]
    return Paths(ptr, paths.segment[keep], paths.start[starts], paths.end[stops - 1])
