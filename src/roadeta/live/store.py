"""Live data as one model sees it, and a cache of the forecasts made from it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, slot_of
from roadeta.live.screening import CAUSES, SOUND
from roadeta.live.series import REACH_SLOTS, LiveSeries, join_series
from roadeta.live.vehicles import Paces, VehicleSeries, join_vehicles

KEPT_BYTES = 200_000_000
UNSETTLED_SLOTS = 24  # late rows are expected for so long
LEFT_OUT = "Left out the live"  # how each sentence about a faulty source begins


class Verdicts(NamedTuple):
    """For each slot in which a source sent anything, what was wrong with it."""

    slot: Array  # ascending
    fault: Array  # into `CAUSES`

    def at(self, snapshot: Array, until: Array) -> Array:
        """The newest fault that each snapshot knows, or -1 if it is too old to have a say in the slot `until`."""
        count = np.searchsorted(self.slot, snapshot, side="right")
        is_recent = until - np.append(-REACH_SLOTS, self.slot)[count] < REACH_SLOTS
        return np.where(is_recent, np.append(-1, self.fault)[count], -1)


BySlot = TypeVar("BySlot", LiveSeries, VehicleSeries, Verdicts)


@dataclass(eq=False)
class _Settled:
    """The vehicles' slots before some slot. Successive stores share them, so that their paces are summed only once."""

    until: int
    vehicles: VehicleSeries

    @cached_property
    def paces(self) -> Paces:
        return Paces.of(_rows(self.vehicles, self.vehicles.slot < self.until))


@dataclass(eq=False)
class LiveStore:
    """Its data never changes, so threads can share it. New data makes a new store."""

    series: LiveSeries = field(default_factory=lambda: join_series([]))
    vehicles: VehicleSeries = field(default_factory=lambda: join_vehicles([]))
    verdicts: dict[str, Verdicts] = field(default_factory=dict)  # by the source's kind and name
    _forecasts: dict[int, Array] = field(default_factory=dict)
    _settled: "_Settled | None" = None

    @classmethod
    def joined(cls, parts: Sequence["LiveStore"]) -> "LiveStore":
        return cls(join_series([part.series for part in parts]), join_vehicles([part.vehicles for part in parts]))

    def spliced(self, first: int, cut: int, later: "LiveStore") -> "LiveStore":
        """This one's slots from `first` until `cut`, with their forecasts, and then a store that begins there.

        This one must be empty, or itself spliced: its vehicles are then in order of slot.
        """

        def splice(own: BySlot, theirs: BySlot) -> BySlot:
            kept = slice(*np.searchsorted(own.slot, [first, cut]))
            return type(own)(*(np.concatenate([old[kept], new]) for old, new in zip(own, theirs, strict=True)))

        none, names = Verdicts(*np.zeros((2, 0), np.int64)), self.verdicts | later.verdicts
        verdicts = {name: splice(self.verdicts.get(name, none), later.verdicts.get(name, none)) for name in names}
        forecasts = {snapshot: made for snapshot, made in self._forecasts.items() if first <= snapshot < cut}
        vehicles = splice(self.vehicles, _rows(later.vehicles, np.argsort(later.vehicles.slot, kind="stable")))
        settled, until = self._settled, int(vehicles.slot[-1:].sum()) - UNSETTLED_SLOTS
        if not settled or not until - UNSETTLED_SLOTS < settled.until <= cut:
            settled = _Settled(until, vehicles)
        return LiveStore(splice(self.series, later.series), vehicles, verdicts, forecasts, settled)

    def only(self, slots: Array) -> "LiveStore":
        """The data of these slots."""
        series, vehicles = self.series, self.vehicles
        return LiveStore(_rows(series, np.isin(series.slot, slots)), _rows(vehicles, np.isin(vehicles.slot, slots)))

    @cached_property
    def factors(self) -> dict[bytes, Array]:
        """Where steering keeps what it has read from the forecasts of some snapshots."""
        return {}

    @cached_property
    def paces(self) -> Paces:
        if not self._settled:
            return Paces.of(self.vehicles)
        return Paces.of(_rows(self.vehicles, self.vehicles.slot >= self._settled.until), self._settled.paces)

    def snapshots(self, as_of: Array) -> Array:
        """The snapshot for each time. Stale data is an older snapshot with a longer horizon, so it fades as usual.

        Where every source is now faulty there is none, since what they sent before they were caught is no better.
        """
        slot = slot_of(as_of)
        if self._has_faults:
            faults = np.array([verdicts.at(slot, slot) for verdicts in self.verdicts.values()])
            slot = np.where((faults == SOUND).any(0), slot, -1)
        return self.series.newest(slot)

    @cached_property
    def _has_faults(self) -> bool:
        return any(verdicts.fault.any() for verdicts in self.verdicts.values())

    def latest(self, as_of: Array | float) -> Array:
        """The time by which the newest data that each `as_of` may use was known; minus infinity if there is none."""
        slot = self.snapshots(np.asarray(as_of))
        return np.where(slot < 0, -np.inf, slot * float(SLOT_S))

    def left_out(self, as_of: Array, depart_at: Array) -> Counter[str]:
        """A sentence for each source whose newest rows would have had a say, but were faulty; and for how many."""
        counts = Counter[str]()
        for name, verdicts in self.verdicts.items() if self._has_faults else []:
            found = verdicts.at(slot_of(as_of), slot_of(depart_at))
            counts.update(f"{LEFT_OUT} {name}: {CAUSES[fault]}" for fault in found[found > SOUND].tolist())
        return counts

    def forecasts(self, snapshots: Array, forecast: Callable[[LiveSeries, Array], Array]) -> Array:
        """[snapshots, ...]: what `forecast` gives for these distinct snapshots. It is asked about the new ones only."""
        kept = self._forecasts  # replaced and never changed, so that no thread loses what it is about to read
        if missing := [snapshot for snapshot in snapshots.tolist() if snapshot not in kept]:
            made = forecast(self.series, np.array(missing))
            fresh = dict(zip(missing, made, strict=True))
            kept, every = kept | fresh, self._forecasts | fresh
            self._forecasts = dict(list(every.items())[-max(KEPT_BYTES // made[0].nbytes, len(fresh)) :])
            if len(missing) == len(snapshots):
                return made
        found = [kept[snapshot] for snapshot in snapshots.tolist()]
        return found[0][None] if len(found) == 1 else np.stack(found)


def _rows(table: BySlot, rows: Array) -> BySlot:
    return type(table)(*(column[rows] for column in table))
