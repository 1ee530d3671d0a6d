"""The graph that routes are searched on. The rules of the road are its shape, so that a search needs to know none.

A state is a segment plus what a driver has to remember there. Most segments have one state, whose number is the
segment's own. Further ones remember how much of a banned sequence has just been driven, or that a private road was
entered from a public one.
"""

from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.roads.network import Network


class States(NamedTuple):
    """States, and the moves between them. A route that starts on a segment starts in the state with its number."""

    segment: Array  # int32 [states]
    tail: Array  # int32 [moves]
    head: Array  # int32 [moves]
    turn: Array  # int32 [moves]: the network's turn
    trespass: Array  # bool [moves]: back onto a public road, after entering a private one from a public one


def legal_states(network: Network) -> States:
    """The graph whose paths are the network's legal routes, and those that would be but for a `trespass`."""
    return _split_end_only(_unroll_bans(network), network.end_only)


def _unroll_bans(network: Network) -> States:
    """The legal turns, with a state for each beginning of a banned sequence, as in Aho-Corasick string matching."""
    ends = zip(network.ban_ptr[:-1], network.ban_ptr[1:], strict=True)
    bans = {tuple(network.ban_segment[start:stop].tolist()) for start, stop in ends}
    beginnings = sorted({ban[:length] for ban in bans for length in range(2, len(ban))})
    state_of = {beginning: network.segment_count + i for i, beginning in enumerate(beginnings)}
    firsts = sorted({ban[0] for ban in bans})

    moves = []
    for driven, state in ({(first,): first for first in firsts} | state_of).items():
        for turn in range(network.turn_ptr[driven[-1]], network.turn_ptr[driven[-1] + 1]):
            onward = (*driven, int(network.turn_to[turn]))
            endings = [onward[start:] for start in range(len(driven))]
            if network.turn_legal[turn] and bans.isdisjoint(endings):
                moves.append((state, next((state_of[end] for end in endings if end in state_of), onward[-1]), turn))

    plain = np.flatnonzero(network.turn_legal & ~np.isin(network.turn_from, firsts))
    plain_moves = np.stack([network.turn_from[plain], network.turn_to[plain], plain])
    tail, head, turn = np.hstack([plain_moves, np.reshape(moves, (-1, 3)).T]).astype(np.int32)
    segment = np.append(np.arange(network.segment_count), [beginning[-1] for beginning in beginnings])
    return States(segment.astype(np.int32), tail, head, turn, np.zeros(len(turn), np.bool_))


def _split_end_only(states: States, end_only: Array) -> States:
    """Give each private state a twin for arriving. Public roads lead only to twins, so the original is for leaving."""
    private = end_only[states.segment]
    twin = np.arange(len(private), dtype=np.int32)
    twin[private] = len(private) + np.arange(private.sum())
    from_private = private[states.tail]
    return States(
        segment=np.append(states.segment, states.segment[private]),
        tail=np.append(states.tail, twin[states.tail[from_private]]),
        head=np.append(np.where(from_private, states.head, twin[states.head]), twin[states.head[from_private]]),
        turn=np.append(states.turn, states.turn[from_private]),
        trespass=np.append(states.trespass, ~private[states.head[from_private]]),
    )
