"""An oracle that shares nothing with the router: plain Dijkstra, with the rules checked as it goes."""

import heapq

import numpy as np


def bans_of(network):
    return [tuple(ban) for ban in np.split(network.ban_segment, network.ban_ptr[1:])[:-1]]


def least_costs(network, segment_s, turn_s, origin):
    """For each segment: (trespasses, seconds) from the end of `origin` to its start, by one turn or more."""
    bans = bans_of(network)
    beginnings = {ban[:length] for ban in bans for length in range(1, len(ban))}
    # An entry ends with the segments that a ban could be starting with, and whether a public road has been driven.
    queue = [(0, -float(segment_s[origin]), (origin,), not network.end_only[origin])]
    settled, least = set(), {}
    while queue:
        trespasses, seconds, recent, was_public = heapq.heappop(queue)
        if (recent, was_public) in settled:
            continue
        settled.add((recent, was_public))
        here = recent[-1]
        for turn in range(network.turn_ptr[here], network.turn_ptr[here + 1]):
            driven = (*recent, network.turn_to[turn])
            if not network.turn_legal[turn] or any(driven[-len(ban) :] == ban for ban in bans):
                continue
            public = not network.end_only[driven[-1]]
            trespass = bool(was_public and network.end_only[here] and public)
            cost = (trespasses + trespass, seconds + float(segment_s[here]) + float(turn_s[turn]))
            least[driven[-1]] = min(least.get(driven[-1], cost), cost)
            while len(driven) > 1 and driven not in beginnings:
                driven = driven[1:]
            heapq.heappush(queue, (*cost, driven, was_public or public))
    return least
