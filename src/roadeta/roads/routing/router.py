"""A network made ready for planning: the slow work is done once, and any set of costs then gives a `Planner`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from roadeta.core.arrays import Array, pointers
from roadeta.core.errors import InputError
from roadeta.core.settings.routing import RoutingSettings
from roadeta.roads.network import Network
from roadeta.roads.routing.customise import DOWN, UP, customise
from roadeta.roads.routing.detour import Moves, Surcharge
from roadeta.roads.routing.hierarchy import Hierarchy, contract
from roadeta.roads.routing.planner import Planner, Tolls
from roadeta.roads.routing.search import Gates, SearchGraph
from roadeta.roads.routing.snap import Snapper, find_mainland
from roadeta.roads.routing.states import States, legal_states

FORMAT = 1
TRESPASS_MS = 20 * 3_600_000  # more than any way round would cost
LONGEST_STEP_S = 86_400

RIGHT_ANGLE_TURN_S = 8.0
SIGNAL_S = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Router:
    """Honours illegal turns, banned sequences and private roads, whatever the costs."""

    network: Network
    settings: RoutingSettings
    states: States
    rank: Array  # int32 [states]: each one's node in the hierarchy
    hierarchy: Hierarchy
    mainland: Array  # bool [segments]

    @classmethod
    def build(cls, network: Network, settings: RoutingSettings) -> "Router":
        states = legal_states(network)
        rank, hierarchy = contract(len(states.segment), states.tail, states.head)
        return cls(network, settings, states, rank, hierarchy, find_mainland(network, states))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {"rank": self.rank, "mainland": self.mainland, **self.states._asdict(), **self.hierarchy._asdict()}
        arrays |= {"format": FORMAT, "network": self.network.fingerprint, "settings": self.settings.model_dump_json()}
        np.savez(folder / "router.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path, network: Network) -> "Router":
        with np.load(folder / "router.npz", allow_pickle=False) as saved:
            if (found := saved["format"]) != FORMAT:
                raise InputError(
                    f"The router in {folder} has format {found}; this roadeta reads {FORMAT}. Train again."
                )
            if saved["network"] != network.fingerprint:
                raise InputError(f"The router in {folder} was built for another network. Train again.")
            return cls(
                network,
                RoutingSettings.model_validate_json(saved["settings"].item()),
                States(*(saved[name] for name in States._fields)),
                saved["rank"],
                Hierarchy(*(saved[name] for name in Hierarchy._fields)),
                saved["mainland"],
            )

    @cached_property
    def default_turn_cost(self) -> Array:
        """float32 [turns]: rough seconds lost to turning and to signals, for use before any have been learned."""
        network = self.network
        sharpness = np.minimum(np.abs(network.turn_angle) / 90, 1) ** 2
        return (RIGHT_ANGLE_TURN_S * sharpness + SIGNAL_S * network.signals[network.turn_from]).astype(np.float32)

    def free_flow(self) -> Planner:
        """The planner for speed limits and `default_turn_cost`."""
        return self._free_flow

    def planner(
        self,
        segment_cost: Array,
        turn_cost: Array,
        end_cost: Array | None = None,
        tolls: Tolls | None = None,
        surcharge: Surcharge | None = None,
    ) -> Planner:
        """A planner for these seconds per segment and per turn, and for starting or ending on each segment."""
        states, network, settings = self.states, self.network, self.settings
        segment_ms = np.maximum(milliseconds(segment_cost), 1)
        turn_cost = turn_cost + tolls.seconds[network.turn_to] if tolls else turn_cost
        # Every turn costs something, so that a route has no step of zero length at either end.
        turn_ms = np.maximum(milliseconds(turn_cost + settings.u_turn_s * network.turn_is_u), 1)
        if surcharge:
            segment_ms, turn_ms = segment_ms + surcharge.segment_ms, turn_ms + surcharge.turn_ms
        move_ms = turn_ms[states.turn] + np.int32(TRESPASS_MS) * states.trespass

        moves, arcs = self._arcs
        arc_ms = (segment_ms[states.segment[states.tail]] + move_ms)[moves]
        node_segment = np.empty_like(states.segment)
        node_segment[self.rank] = states.segment
        graph = SearchGraph(
            self.hierarchy.parent,
            node_segment,
            customise(self.hierarchy, node_segment, arcs, arc_ms),
            self._gates(move_ms),
            segment_ms,
            network.length_m,
            settings.snap_window_m,
            1000 * settings.snap_s_per_m,
        )
        end_ms = np.zeros_like(segment_ms) if end_cost is None else milliseconds(end_cost - end_cost.min())
        order, plain = self._moves
        return Planner(graph, self.snapper, end_ms, Moves(*plain, move_ms[order]), tolls)

    @cached_property
    def _free_flow(self) -> Planner:
        return self.planner(self.network.free_flow_s, self.default_turn_cost)

    @cached_property
    def snapper(self) -> Snapper:
        return Snapper(self.network, self.mainland, self.settings)

    @cached_property
    def _arcs(self) -> tuple[Array, Array]:
        """The moves that lead to another state, and their arcs."""
        moves = np.flatnonzero(self.states.tail != self.states.head)
        return moves, self.hierarchy.arcs(self.rank[self.states.tail[moves]], self.rank[self.states.head[moves]])

    @cached_property
    def _moves(self) -> tuple[Array, tuple[Array, Array, Array, Array]]:
        """The moves in order of their first node, and all of `Moves` but the costs."""
        states, rank = self.states, self.rank
        order, ptr = (
            np.argsort(rank[states.tail], kind="stable"),
            pointers(np.bincount(rank[states.tail], minlength=len(rank))),
        )
        return order, (ptr, rank[states.head[order]], states.turn[order], rank[: self.network.segment_count])

    def _gates(self, move_ms: Array) -> Gates:
        states, segments = self.states, self.network.segment_count
        first = states.tail < segments
        row = np.append(2 * states.tail[first] + UP, 2 * states.segment + DOWN)
        order = np.argsort(row, kind="stable")
        node = np.append(self.rank[states.head[first]], self.rank)
        cost_ms = np.append(move_ms[first], np.zeros_like(self.rank))
        return Gates(pointers(np.bincount(row, minlength=2 * segments)), node[order], cost_ms[order])


def milliseconds(seconds: Array) -> Array:
    if np.isnan(seconds).any():
        raise ValueError("A routing cost is NaN.")
    return np.rint(np.clip(seconds, 0, LONGEST_STEP_S) * 1000.0).astype(np.int32)
