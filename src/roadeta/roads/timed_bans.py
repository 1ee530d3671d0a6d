"""Turns that are banned at some hours of the week."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from roadeta.core.arrays import Array
from roadeta.roads.hours import NEVER, Hours, to_rows
from roadeta.roads.network import Network

Ban = tuple[int, Hours]  # a turn, and when


class TimedBans(NamedTuple):
    """Only turns that are otherwise legal, each once, in ascending order."""

    turn: Array  # int32 [bans]
    schedule: Array  # int32 [bans]: a row of `hours`
    hours: Array  # bool [schedules, 2016]: in force in each five minutes of the local week, from Monday 00:00

    @classmethod
    def of(cls, network: Network) -> "TimedBans":
        return cls(network.timed_turn, network.timed_schedule, network.timed_hours)


def ban_at_hours(network: Network, bans: Iterable[Ban]) -> Network:
    """The network with these timed bans. A turn of -1 is none."""
    by_turn: dict[int, Hours] = defaultdict(int)
    for turn, hours in bans:
        if hours and turn >= 0 and network.turn_legal[turn]:
            by_turn[turn] |= hours
    turns = sorted(by_turn)
    row = {hours: number for number, hours in enumerate(sorted(set(by_turn.values())))}
    return replace(
        network,
        timed_turn=np.array(turns, np.int32),
        timed_schedule=np.array([row[by_turn[turn]] for turn in turns], np.int32),
        timed_hours=to_rows(list(row)),
    )


def shut_roads(network: Network, shut: Mapping[int, Hours]) -> Iterator[Ban]:
    """Ban entering these segments, but for going on from one that is shut at the same hours.

    While only one direction of a road is shut, leaving by it is banned too, so that a route sets out the other way.
    """
    segments = list(shut)
    for turn, before, after in _turns(network, np.isin(network.turn_to, segments)):
        if shut.get(before) != shut[after]:
            yield turn, shut[after]
    for turn, before, _ in _turns(network, np.isin(network.turn_from, segments)):
        if (reverse := int(network.reverse[before])) >= 0 and not network.closed[reverse]:
            yield turn, shut[before] & ~shut.get(reverse, NEVER)


def shut_barriers(network: Network, shut: Mapping[int, Hours]) -> Iterator[Ban]:
    """Ban passing these nodes."""
    passes = np.isin(network.to_node, list(shut))[network.turn_from] & ~network.turn_is_u
    return ((turn, shut[int(network.to_node[before])]) for turn, before, _ in _turns(network, passes))


def _turns(network: Network, chosen: Array) -> Iterator[tuple[int, int, int]]:
    turns = np.flatnonzero(chosen)
    return zip(turns.tolist(), network.turn_from[turns].tolist(), network.turn_to[turns].tolist(), strict=True)
