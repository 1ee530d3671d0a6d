"""The one builder: lines with tags in, a Network out."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners
from roadeta.core.errors import InputError
from roadeta.core.settings.roads import RoadSettings
from roadeta.roads import junctions, quantities, restrictions, rules, timed_bans
from roadeta.roads.assemble import assemble
from roadeta.roads.conditions import Freest, Week, freest, week_of
from roadeta.roads.hashing import hash_text, mix, occurrence
from roadeta.roads.hours import ALWAYS, NEVER, Hours
from roadeta.roads.network import ROAD_CLASSES, Network
from roadeta.roads.raw import Lines, RawMap
from roadeta.roads.restrictions import Route
from roadeta.roads.vehicles import DIRECTIONS, Access, Direction, Tags

CONTROLS = {"signals": "traffic_signals", "stop_signs": "stop", "crossings": "crossing"}


class Barriers(NamedTuple):
    """The nodes that not every route may pass."""

    fixed: Array
    private: Array
    timed: dict[int, Hours]  # when each is shut


def build_network(raw: RawMap, settings: RoadSettings) -> Network:
    """Run the stages in order. What they leave out is counted in the network's `dropped`."""
    dropped = raw.dropped.copy()
    ways, travel, schedules = _usable_ways(raw, settings, dropped)
    if ways.table["link_id"].is_null().all():
        ways = junctions.cross_antimeridian(ways)
    barriers = _barriers(raw, ways, settings, dropped)
    timed = np.fromiter(barriers.timed, np.int64)
    pinned = np.concatenate([barriers.fixed, timed, restrictions.junctions_needed(raw.restrictions, ways)])

    if not raw.directed:
        ways = junctions.split(ways, np.concatenate([pinned, barriers.private]))
    if ways.table.is_empty():
        raise InputError(_why_empty(dropped))
    lines = _time_ferries(_direct(ways, travel, flip=not raw.directed).measure())
    lines = _mark_controls(_close_gates(lines, barriers.private), raw)
    if raw.merge:
        lines = junctions.merge(lines, pinned)
    lines = _add_keys(_count_controls(lines))
    network = assemble(lines)
    banned = restrictions.banned_routes(network, raw.restrictions, settings, dropped)
    network = _ban(network, banned, barriers, _shut_segments(network, lines, schedules))
    return replace(network, dropped=dict(+dropped))


def _why_empty(dropped: Counter[str]) -> str:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in (+dropped).items())
    return f"The map has no road to drive on{f' (left out: {reasons})' if reasons else ''}. Give a map with roads."


def _usable_ways(raw: RawMap, settings: RoadSettings, dropped: Counter[str]) -> tuple[Lines, pl.DataFrame, list[Hours]]:
    """The ways that stay; a row of `Travel` for each direction of each set of tags that does; what `shut` numbers."""
    is_links = raw.ways.table["link_id"].is_not_null().any()
    uses = np.bincount(raw.ways.table["tags"].to_numpy(), minlength=len(raw.way_tags))
    rows, schedules = [], {NEVER: 0}
    for number, tags in enumerate(raw.way_tags):
        week = week_of(tags, settings)
        sides = _sides(tags, week, raw.directed, settings)
        kept = {side: best for side, best in sides.items() if is_links or _stays(best, raw.directed)}
        if not kept:
            side, best = next(iter(sides.items()))
            dropped[f"ways: {rules.why_unfit(best.tags, side, settings) or 'no access'}"] += int(uses[number])
        if week.has_unread and rules.road_class(tags):
            dropped["conditions of ways: they cannot be read"] += int(uses[number])
        duration_s = quantities.duration_s(tags.get("duration", "")) or np.nan
        for side, best in kept.items():
            shut = schedules.setdefault(best.stricter, len(schedules))
            described = rules.travel(best.tags, side, settings.vehicle, best.access)
            rows.append((number, side == "backward", duration_s, shut, *described))
    travel = pl.DataFrame(rows, ["tags", "backward", "duration_s", "shut", *rules.Travel._fields], orient="row")
    ways = raw.ways.take(np.flatnonzero(np.isin(raw.ways.table["tags"].to_numpy(), [row[0] for row in rows])))
    is_cut_short = ways.total(ways.points["lat"].is_null().to_numpy()) > 0
    dropped["ways, in part: some of their nodes are missing"] += int(is_cut_short.sum())
    return ways, travel, list(schedules)


def _sides(tags: Tags, week: Week, directed: bool, settings: RoadSettings) -> dict[Direction, Freest]:
    """Each direction that the one-way rules allow at some hour. A directed line's own is allowed by its plain tags."""

    def judge(now: Tags, side: Direction) -> Access:
        is_wrong_way = side not in rules.directions(now, settings.vehicle)
        if is_wrong_way and (not directed or side in rules.directions(tags, settings.vehicle)):
            return Access.BANNED
        return rules.way_access(now, side, settings)

    if directed:
        sides: set[Direction] = {"backward" if tags.get("reversed", "").lower() == "true" else "forward"}
    else:
        sides = {side for _, *both in week.periods for now in both for side in rules.directions(now, settings.vehicle)}
    return {side: freest(week, partial(judge, side=side)) for side in DIRECTIONS if side in sides}


def _stays(best: Freest, directed: bool) -> bool:
    """A road that we may not drive stays, as `closed`, if given routes can be expected to name it."""
    tags = best.tags
    if best.access != Access.BANNED:
        return True
    return rules.road_class(tags) is not None and (directed or rules.is_reserved(tags) or rules.is_reversible(tags))


def _barriers(raw: RawMap, ways: Lines, settings: RoadSettings, dropped: Counter[str]) -> Barriers:
    weeks = [week_of(tags, settings) for tags in raw.node_tags]
    best = [freest(week, partial(rules.node_access, settings=settings)) for week in weeks]
    node, tags = raw.nodes["node"].to_numpy(), raw.nodes["tags"].to_numpy()
    if len(unread := node[np.array([week.has_unread for week in weeks], bool)[tags]]):
        dropped["conditions of nodes: they cannot be read"] += int(np.isin(unread, ways.points["node"]).sum())
    access = np.array([each.access for each in best])[tags]
    is_timed = np.array([each.stricter != NEVER for each in best], bool)[tags]
    timed = {int(node[row]): best[tags[row]].stricter for row in np.flatnonzero(is_timed)}
    return Barriers(node[access == Access.BANNED], node[access == Access.END_ONLY], timed)


def _direct(ways: Lines, travel: pl.DataFrame, *, flip: bool) -> Lines:
    """One line for each direction that can be driven."""
    table = ways.table.with_row_index().join(travel.cast({"tags": pl.UInt32}), "tags", maintain_order="left_right")
    lines = ways.take(table["index"].to_numpy())._replace(table=table.drop("index"))
    return lines.flip(table["backward"].to_numpy()) if flip else lines


def _time_ferries(lines: Lines) -> Lines:
    """A ferry's `duration` covers its whole way, and gives its speed, unless that is too fast to be true."""
    is_ferry = pl.col("road_class") == ROAD_CLASSES.index("ferry")
    ferries = lines.table.with_columns(metres=lines.total(lines.points["step_m"].to_numpy())).with_row_index()
    crossing_m = pl.col("metres").sum().over("way_id", "link_id", "backward")
    timed = ferries.filter(is_ferry).select("index", speed_kmh=3.6 * crossing_m / pl.col("duration_s"))
    timed = timed.filter(pl.col("speed_kmh") <= quantities.PLAUSIBLE_KMH[1])
    speed_kmh = lines.table["speed_kmh"].clone().scatter(timed["index"], timed["speed_kmh"])
    has_limit = lines.table.select(pl.col("has_limit") & ~is_ferry).to_series().scatter(timed["index"], True)
    return lines._replace(table=lines.table.with_columns(speed_kmh, has_limit))


def _close_gates(lines: Lines, gates: Array) -> Lines:
    """A private gate makes the road on both its sides private. One drawn on a junction shuts only the least road."""
    tail, head = lines.ends("node")
    sides = pl.concat(lines.table.select("road_class", gate=end).with_row_index() for end in (tail, head))
    sides = sides.filter(pl.col("gate").is_in(pl.Series(gates).implode()))
    shut = sides.filter(pl.col("road_class") == pl.col("road_class").max().over("gate"))["index"]
    return lines._replace(table=lines.table.with_columns(lines.table["end_only"].clone().scatter(shut, True)))


def _mark_controls(lines: Lines, raw: RawMap) -> Lines:
    """Give each point its `way`, and the `control` that faces the line's traffic there."""
    kinds = {kind: number for number, kind in enumerate(CONTROLS.values())}
    facing = [[kinds.get(rules.control(tags, side) or "", -1) for side in DIRECTIONS] for tags in raw.node_tags]
    control = np.array([*facing, [-1, -1]], np.int8)
    tags = lines.points.select("node").join(raw.nodes, "node", "left", maintain_order="left")["tags"]
    line = owners(lines.ptr)
    backward = lines.table["backward"].cast(pl.Int8).to_numpy()[line]
    points = lines.points.with_columns(
        control=control[tags.fill_null(len(facing)).to_numpy(), backward], way=lines.table["way_id"].gather(line)
    )
    return lines._replace(points=points)


def _count_controls(lines: Lines) -> Lines:
    """A control at a segment's first point belongs to the segment before."""
    control = lines.points["control"].to_numpy(writable=True)
    control[lines.ptr[:-1]] = -1
    counts = {name: lines.total(control == number) for number, name in enumerate(CONTROLS)}
    return lines._replace(table=lines.table.with_columns(**counts))


def _add_keys(lines: Lines) -> Lines:
    """The two directions of a loop share a way and both ends, so their shapes tell them apart."""
    if lines.table["link_id"].is_not_null().any():
        key = hash_text(lines.table["link_id"])
    else:
        way = np.minimum.reduceat(lines.points["way"].fill_null(-1).to_numpy(), lines.ptr[:-1])
        key = mix(way, *lines.ends("node"))
        second = lines.points[lines.ptr[:-1] + 1]
        key = mix(key, occurrence(key, second["lat"].to_numpy(), second["lon"].to_numpy()))
    return lines._replace(table=lines.table.with_columns(key=key))


def _shut_segments(network: Network, lines: Lines, schedules: list[Hours]) -> dict[int, Hours]:
    """When each segment is shut, if ever."""
    shut = lines.table.filter(pl.col("shut") > 0).select("key", "shut")
    numbered = pl.DataFrame({"key": network.key}).with_row_index().join(shut, "key")
    return {segment: schedules[number] for segment, _, number in numbered.iter_rows()}


def _ban(network: Network, banned: dict[Route, Hours], barriers: Barriers, shut: dict[int, Hours]) -> Network:
    network = restrictions.restrict(network, [route for route in banned if banned[route] == ALWAYS], barriers.fixed)
    timed = {route: hours for route, hours in banned.items() if hours != ALWAYS}
    bans = [
        *zip(restrictions.turns_of(network, list(timed)).tolist(), timed.values(), strict=True),
        *timed_bans.shut_roads(network, shut),
        *timed_bans.shut_barriers(network, barriers.timed),
    ]
    return timed_bans.ban_at_hours(network, bans)
