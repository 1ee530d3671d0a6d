"""The one builder: lines with tags in, a Network out."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from roadeta.core.arrays import Array, owners
from roadeta.core.errors import InputError
from roadeta.core.settings.roads import RoadSettings
from roadeta.roads import junctions, quantities, restrictions, rules
from roadeta.roads.assemble import assemble
from roadeta.roads.hashing import hash_text, mix, occurrence
from roadeta.roads.network import ROAD_CLASSES, Network
from roadeta.roads.raw import Lines, RawMap
from roadeta.roads.rules import Access, Direction, Tags

CONTROLS = {"signals": "traffic_signals", "stop_signs": "stop", "crossings": "crossing"}
PLAUSIBLE_FERRY_KMH = (1.0, 80.0)


def build_network(raw: RawMap, settings: RoadSettings) -> Network:
    """Run the stages in order. What they leave out is counted in the network's `dropped`."""
    dropped = raw.dropped.copy()
    ways, travel = _usable_ways(raw, settings, dropped)
    access = np.array([rules.node_access(tags, settings) for tags in raw.node_tags])[raw.nodes["tags"].to_numpy()]
    gates, barriers = (raw.nodes["node"].to_numpy()[access == kind] for kind in (Access.END_ONLY, Access.BANNED))
    pinned = np.concatenate([barriers, restrictions.junctions_needed(raw.restrictions, ways)])

    if not raw.directed:
        ways = junctions.split(ways, np.concatenate([pinned, gates]))
    if ways.table.is_empty():
        raise InputError(_why_empty(dropped))
    lines = _time_ferries(_direct(ways, travel, flip=not raw.directed).measure())
    lines = _mark_controls(_close_gates(lines, gates), raw)
    if raw.merge:
        lines = junctions.merge(lines, pinned)
    network = assemble(_add_keys(_count_controls(lines)))
    banned = list(restrictions.banned_routes(network, raw.restrictions, settings.vehicle, dropped))
    return replace(restrictions.restrict(network, banned, barriers), dropped=dict(+dropped))


def _why_empty(dropped: Counter[str]) -> str:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in (+dropped).items())
    return f"The map has no road to drive on{f' (left out: {reasons})' if reasons else ''}. Give a map with roads."


def _usable_ways(raw: RawMap, settings: RoadSettings, dropped: Counter[str]) -> tuple[Lines, pl.DataFrame]:
    """The ways that stay, and a row of `Travel` for each direction of each set of tags that does."""
    is_links = raw.ways.table["link_id"].is_not_null().any()
    uses = np.bincount(raw.ways.table["tags"].to_numpy(), minlength=len(raw.way_tags))
    rows = []
    for number, tags in enumerate(raw.way_tags):
        sides = _sides(tags, raw.directed, settings)
        kept = sides if is_links else [side for side in sides if _stays(tags, side, raw.directed, settings)]
        if not kept:
            dropped[f"ways: {rules.why_not_driven(tags, sides[0], settings)}"] += int(uses[number])
        duration_s = quantities.duration_s(tags.get("duration", "")) or np.nan
        rows += [(number, side == "backward", duration_s, *rules.travel(tags, side, settings)) for side in kept]
    travel = pl.DataFrame(rows, ["tags", "backward", "duration_s", *rules.Travel._fields], orient="row")
    ways = raw.ways.take(np.flatnonzero(np.isin(raw.ways.table["tags"].to_numpy(), [row[0] for row in rows])))
    is_cut_short = ways.total(ways.points["lat"].is_null().to_numpy()) > 0
    dropped["ways, in part: some of their nodes are missing"] += int(is_cut_short.sum())
    return ways, travel


def _sides(tags: Tags, directed: bool, settings: RoadSettings) -> list[Direction]:
    if directed:
        return ["backward" if tags.get("reversed", "").lower() == "true" else "forward"]
    return list(rules.directions(tags, settings.vehicle))


def _stays(tags: Tags, side: Direction, directed: bool, settings: RoadSettings) -> bool:
    """A road that we may not drive stays, as `closed`, if given routes can be expected to name it."""
    if rules.why_not_driven(tags, side, settings) is None:
        return True
    return rules.road_class(tags) is not None and (directed or rules.is_for_public_transport(tags))


def _direct(ways: Lines, travel: pl.DataFrame, *, flip: bool) -> Lines:
    """One line for each direction that can be driven."""
    table = ways.table.with_row_index().join(travel.cast({"tags": pl.UInt32}), "tags", maintain_order="left_right")
    lines = ways.take(table["index"].to_numpy())._replace(table=table.drop("index"))
    return lines.flip(table["backward"].to_numpy()) if flip else lines


def _time_ferries(lines: Lines) -> Lines:
    """A ferry's `duration` covers its whole way, and gives its speed."""
    is_ferry = pl.col("road_class") == ROAD_CLASSES.index("ferry")
    ferries = lines.table.with_columns(metres=lines.total(lines.points["step_m"].to_numpy())).with_row_index()
    crossing_m = pl.col("metres").sum().over("way_id", "link_id", "backward")
    timed = ferries.filter(is_ferry).select("index", speed_kmh=3.6 * crossing_m / pl.col("duration_s"))
    timed = timed.filter(pl.col("speed_kmh").is_between(*PLAUSIBLE_FERRY_KMH))
    speed_kmh = lines.table["speed_kmh"].clone().scatter(timed["index"], timed["speed_kmh"])
    return lines._replace(table=lines.table.with_columns(speed_kmh))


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
    facing = [[kinds.get(rules.control(tags, side) or "", -1) for side in rules.DIRECTIONS] for tags in raw.node_tags]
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
