"""Turn restrictions and barriers, as sequences of segments that a planned route may not contain."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from roadeta.core.arrays import Array, pointers
from roadeta.core.settings.roads import RoadSettings
from roadeta.roads.conditions import week_of
from roadeta.roads.hours import ALWAYS, Hours
from roadeta.roads.network import Network
from roadeta.roads.raw import Lines, Restriction
from roadeta.roads.vehicles import ALL_MODES, MODES, Tags, forms, words

Route = tuple[int, ...]
TURN_DEGREES = {"straight_on": 0, "right_turn": 90, "left_turn": -90, "u_turn": 180}


def rule_for(tags: Tags, vehicle: str) -> str | None:
    """Such as `no_left_turn`; None if the restriction does not bind this vehicle."""
    modes = MODES[vehicle]
    if set(words(tags.get("except", ""))) & set(modes):
        return None
    if tags["type"] != "restriction" and tags["type"].removeprefix("restriction:") not in modes:
        return None
    rule = next((tags[key] for key in forms("restriction", modes) if key in tags), "")
    # "No turn on red" bans no turn.
    return rule if rule.startswith(("no_", "only_")) and not rule.endswith("_on_red") else None


def _as_conditional(tags: Tags) -> Tags:
    """Respell the older `day_on`, `day_off`, `hour_on` and `hour_off`. The hours may be lists."""
    if "day_on" not in tags and "hour_on" not in tags:
        return tags
    days = f"{tags['day_on'][:2]}-{tags.get('day_off', tags['day_on'])[:2]}" if "day_on" in tags else ""
    spans = zip_longest(words(tags.get("hour_on", "")), words(tags.get("hour_off", "")), fillvalue="")
    when = f"{days} {','.join(f'{on}-{off}' for on, off in spans if on or off)}"
    keys = forms("restriction", ALL_MODES)
    timed = {f"{key}:conditional": f"{tags[key]} @ ({when})" for key in keys if key in tags}
    return timed | {key: value for key, value in tags.items() if key not in keys}


def junctions_needed(restrictions: list[Restriction], ways: Lines) -> Array:
    """The nodes where segments must end, so that restrictions can name them."""
    via_ways = [way for restriction in restrictions for way in restriction.via_ways]
    ends = ways.take(np.flatnonzero(np.isin(ways.table["way_id"].to_numpy(), via_ways))).ends("node")
    via_nodes = [node for restriction in restrictions for node in restriction.via_nodes]
    return np.concatenate([np.array(via_nodes, np.int64), *ends])


def banned_routes(
    network: Network, restrictions: list[Restriction], settings: RoadSettings, dropped: Counter[str]
) -> dict[Route, Hours]:
    """What the restrictions forbid, and when. Those that cannot be applied are counted in `dropped`."""
    first_way, last_way = network.shape_way[network.shape_ptr[:-1]], network.shape_way[network.shape_ptr[1:] - 1]
    ending_on = defaultdict(list)
    named = [way for restriction in restrictions for way in restriction.from_ways]
    for segment in np.flatnonzero(np.isin(last_way, named)).tolist():
        ending_on[last_way[segment]].append(segment)

    banned: dict[Route, Hours] = defaultdict(int)
    for restriction in restrictions:
        week = week_of(_as_conditional(restriction.tags), settings)
        rules = [(rule, hours) for hours, tags, _ in week.periods if (rule := rule_for(tags, settings.vehicle))]
        if week.has_unread:
            dropped["conditions of restrictions: they cannot be read"] += 1
        elif not rules:
            dropped["restrictions: for other vehicles"] += 1
        if not rules:
            continue
        starts = [segment for way in restriction.from_ways for segment in ending_on[way]]
        possible = list(_routes(network, first_way, restriction, starts))
        meant = [_meant(network, rule, restriction, possible) for rule, _ in rules]
        if not any(meant):
            dropped["restrictions: their ways are missing or allow no such turn"] += 1
        for (rule, hours), routes in zip(rules, meant, strict=True):
            for route in routes if rule.startswith("no_") else _departures(network, routes):
                # Only single turns can be timed, and a detour is better than an illegal route.
                banned[route] |= ALWAYS if restriction.via_ways else hours
    return banned


def _routes(network: Network, first_way: Array, restriction: Restriction, starts: list[int]) -> Iterator[Route]:
    """The routes from the `from` way, over the `via` node or every `via` way, to the `to` way."""
    via_ways = set(restriction.via_ways)
    growing: list[Route] = [(start,) for start in starts if via_ways or network.to_node[start] in restriction.via_nodes]
    seen = set(starts)
    while growing:
        route = growing.pop()
        is_through = {first_way[segment] for segment in route[1:]} == via_ways
        for turn in range(network.turn_ptr[route[-1]], network.turn_ptr[route[-1] + 1]):
            onto = int(network.turn_to[turn])
            if is_through and first_way[onto] in restriction.to_ways:
                yield (*route, onto)
            elif first_way[onto] in via_ways and not network.turn_is_u[turn] and onto not in seen:
                seen.add(onto)
                growing.append((*route, onto))


def _meant(network: Network, rule: str, restriction: Restriction, routes: list[Route]) -> list[Route]:
    """Ways ought to end at the via node. Where one runs through it, the rule's name tells which turn is meant."""
    degrees = TURN_DEGREES.get(rule.partition("_")[2])
    if len(routes) < 2 or restriction.via_ways or degrees is None:
        return routes
    angles = network.turn_angle[turns_of(network, routes)]
    return [route for route, angle in zip(routes, angles, strict=True) if np.cos(np.radians(angle - degrees)) > 0.5]


def _departures(network: Network, routes: list[Route]) -> Iterator[Route]:
    """Every way of leaving the only routes allowed."""
    allowed = {route[:length] for route in routes for length in range(1, len(route) + 1)}
    for start in allowed.difference(routes):
        for onto in network.turn_to[network.turn_ptr[start[-1]] : network.turn_ptr[start[-1] + 1]].tolist():
            if (*start, onto) not in allowed:
                yield (*start, onto)


def turns_of(network: Network, pairs: Sequence[Route]) -> Array:
    """The turn between each pair of segments, or -1."""
    before, after = np.array(pairs, np.int64).reshape(-1, 2).T
    return network.turn_between(before, after)


def restrict(network: Network, routes: Sequence[Route], barriers: Sequence[int] | Array = ()) -> Network:
    """Forbid these routes, and passing the `barriers` nodes, where a vehicle can only turn back."""
    legal = network.turn_legal & (network.turn_is_u | ~np.isin(network.to_node, barriers)[network.turn_from])
    turns = turns_of(network, [route for route in routes if len(route) == 2])
    legal[turns[turns >= 0]] = False
    bans = sorted({route for route in routes if len(route) > 2})
    return replace(
        network,
        turn_legal=legal,
        ban_ptr=pointers(np.array([len(ban) for ban in bans], np.int64)),
        ban_segment=np.fromiter(chain.from_iterable(bans), np.int32),
    )
