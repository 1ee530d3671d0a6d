"""Finds the paths that traces of positions drove, on every core. It knows nothing of vehicles, stops or trips."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array, pointers
from roadeta.core.paths import Paths
from roadeta.core.settings.matching import MatchSettings
from roadeta.core.threads import map_blocks
from roadeta.matching.path_cache import TICKS_PER_S, Cache, CacheFullError, build_graph, empty_cache, empty_scratch
from roadeta.matching.viterbi import Candidates, Rules, States, Stays, backtrack, forward, spell_out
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
WRONG_HEADING = 3.0  # the score of driving against a reported heading; bounded, since headings can be stale


class Moves(NamedTuple):
    """A row for each matched stay, with the move that reached it. The first stay of a chain has an empty path."""

    stay: Array  # int64
    origin: Array  # int64: the stay that it was reached from, or -1
    follows: Array  # bool: the move starts where the row before ended
    paths: Paths


class Matcher:
    """A hidden Markov model on one network. It remembers shortest paths, so it speeds up as it is used."""

    def __init__(self, network: Network, settings: MatchSettings) -> None:
        self.network, self.settings = network, settings
        self._graph, self._index = build_graph(network), network.index
        self._cache = empty_cache(self._graph, settings.cache_mb << 20)

    def match(self, stays: Stays, *, causal: bool = False) -> Moves:
        """The best path through each trace or, if `causal`, each stay's best move given only the stays up to it."""
        bounds = np.append(np.flatnonzero(stays.first), len(stays.x))

        def match_block(low: int, high: int) -> Moves:
            start, stop = bounds[np.searchsorted(bounds, [low, high])]
            moves = self._match_block(Stays(*(column[start:stop] for column in stays)), causal)
            return moves._replace(stay=moves.stay + start, origin=np.where(moves.origin < 0, -1, moves.origin + start))

        stay, origin, follows, paths = zip(*map_blocks(match_block, len(stays.x), BLOCK_STAYS), strict=True)
        ptrs, *columns = zip(*paths, strict=True)
        ptr = pointers(np.concatenate([np.diff(block) for block in ptrs]))
        joined = Paths(ptr, *(np.concatenate(blocks) for blocks in columns))
        return Moves(np.concatenate(stay), np.concatenate(origin), np.concatenate(follows), joined)

    def _match_block(self, stays: Stays, causal: bool) -> Moves:
        states, cache = self._forward(stays, causal)
        if causal:
            chosen = states.ptr[:-1][np.diff(states.ptr) > 0]
        else:
            chosen = np.full(len(stays.x), -1)
            backtrack(states, chosen)
            chosen = chosen[chosen >= 0]
        ptr, steps = np.empty(len(chosen) + 1, np.int64), np.empty(16 * len(chosen), np.int32)
        while not spell_out(self._graph, cache, states, chosen, ptr, steps):
            steps = np.empty(4 * len(steps), np.int32)
        back = states.back[chosen]
        source = np.where(back < 0, chosen, back)
        return Moves(
            states.stay[chosen].astype(np.int64),
            np.where(back < 0, -1, states.stay[source]).astype(np.int64),
            back == np.roll(chosen, 1),
            Paths(ptr, steps[: ptr[-1]].copy(), states.fraction[source], states.fraction[chosen]),
        )

    def _forward(self, stays: Stays, causal: bool) -> tuple[States, Cache]:
        """The states, and a cache that holds the rows of all their moves."""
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
        candidates = self._candidates(stays)
        columns = (np.empty(candidates.score.size, kind) for kind in ("i4", "i4", "f4", "f8", "i4"))
        states = States(np.empty(len(stays.x) + 1, np.int64), *columns)
        cache, size_bytes = self._cache, self.settings.cache_mb << 20
        while True:
            try:
                forward(self._graph, cache, empty_scratch(self._graph), rules, stays, candidates, states)
                return states, cache
            except CacheFullError:
                # Start afresh, unless another thread just has. A block that overflows again gets more room.
                if self._cache is cache:
                    self._cache = empty_cache(self._graph, size_bytes)
                    size_bytes *= 2
                cache = self._cache

    def _candidates(self, stays: Stays) -> Candidates:
        """The nearest segments, scored by a bell curve with heavy tails, and by heading where there is one."""
        found = nearby(self._index, stays.x, stays.y, self.settings.radius_m, CANDIDATES)
        errors = found.distance_m / np.float32(self.settings.gps_error_m)
        capped = np.minimum(errors, np.float32(HUBER))
        score = capped * (errors - capped / 2)
        rows = np.flatnonzero(~np.isnan(stays.heading))
        if len(rows):
            bearing = self.network.bearings(found.segment[rows].clip(0), found.fraction[rows])
            score[rows] += WRONG_HEADING * np.minimum(1, 1 - np.cos(bearing - np.radians(stays.heading[rows, None])))
        return Candidates(found.segment, found.fraction, score)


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
