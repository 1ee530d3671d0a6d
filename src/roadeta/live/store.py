"""Live data as one model sees it, and a cache of the forecasts made from it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, slot_of
from roadeta.live.screening import CAUSES
from roadeta.live.series import REACH_SLOTS, LiveSeries, join_series
from roadeta.live.vehicles import Paces, VehicleSeries, join_vehicles

KEPT_BYTES = 200_000_000
LEFT_OUT = "Left out the live"  # how each sentence about a faulty source begins


class Verdicts(NamedTuple):
    """For each slot in which a source sent anything, what was wrong with it."""

    slot: Array  # ascending
    fault: Array  # into `CAUSES`


BySlot = TypeVar("BySlot", LiveSeries, VehicleSeries, Verdicts)


@dataclass(eq=False)
class LiveStore:
    """Its data never changes, so threads can share it. New data makes a new store."""

    series: LiveSeries = field(default_factory=lambda: join_series([]))
    vehicles: VehicleSeries = field(default_factory=lambda: join_vehicles([]))
    verdicts: dict[str, Verdicts] = field(default_factory=dict)  # by the source's kind and name
    _forecasts: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence["LiveStore"]) -> "LiveStore":
        return cls(join_series([part.series for part in parts]), join_vehicles([part.vehicles for part in parts]))

    def spliced(self, first: int, cut: int, later: "LiveStore") -> "LiveStore":
        """This one's slots from `first` until `cut`, with their forecasts, and then all of a store that begins there."""

        def splice(own: BySlot, theirs: BySlot) -> BySlot:
            kept = (own.slot >= first) & (own.slot < cut)
            if len(rows := np.flatnonzero(kept)) and rows[-1] - rows[0] == len(rows) - 1:
                kept = slice(rows[0], rows[-1] + 1)  # type: ignore[assignment]
            return own._make(np.concatenate([old[kept], new]) for old, new in zip(own, theirs, strict=True))

        none = Verdicts(*np.zeros((2, 0), np.int64))
        return LiveStore(
            splice(self.series, later.series),
            splice(self.vehicles, later.vehicles),
            {
                name: splice(self.verdicts.get(name, none), later.verdicts.get(name, none))
                for name in self.verdicts | later.verdicts
            },
            {snapshot: made for snapshot, made in self._forecasts.items() if first <= snapshot < cut},
        )

    def only(self, slots: Array) -> "LiveStore":
        """The data of these slots."""
        series, vehicles = (np.isin(each.slot, slots) for each in (self.series, self.vehicles))
        return LiveStore(
            LiveSeries(*(column[series] for column in self.series)),
            VehicleSeries(*(column[vehicles] for column in self.vehicles)),
        )

    @cached_property
    def paces(self) -> Paces:
        return Paces.of(self.vehicles)

    def snapshots(self, as_of: Array) -> Array:
        """The snapshot for each time. Stale data is an older snapshot with a longer horizon, so it fades as usual."""
        return self.series.newest(slot_of(as_of))

    def latest(self, as_of: Array | float) -> Array:
        """The time by which the newest data that each `as_of` may use was known; minus infinity if there is none."""
        slot = self.snapshots(np.asarray(as_of))
        return np.where(slot < 0, -np.inf, slot * float(SLOT_S))

    def left_out(self, as_of: Array, depart_at: Array) -> Counter[str]:
        """A sentence for each source whose newest rows would have had a say, but were faulty; and for how many."""
        counts = Counter[str]()
        for name, (slot, fault) in self.verdicts.items():
            if fault.any():
                newest = np.searchsorted(slot, slot_of(as_of), side="right") - 1
                found = fault[newest[(newest >= 0) & (slot_of(depart_at) - slot[newest] < REACH_SLOTS)]]
                causes = zip(CAUSES[1:], np.bincount(found)[1:].tolist(), strict=False)
                counts.update({f"{LEFT_OUT} {name}: {cause}": count for cause, count in causes if count})
        return counts

    def forecasts(self, snapshots: Array, forecast: Callable[[LiveSeries, Array], Array]) -> Array:
        """[snapshots, ...]: what `forecast` gives for these distinct snapshots. It is asked about the new ones only."""
        kept = self._forecasts  # replaced and never changed, so that no thread loses what it is about to read
        if missing := [snapshot for snapshot in snapshots.tolist() if snapshot not in kept]:
            made = forecast(self.series, np.array(missing))
            fresh = dict(zip(missing, made, strict=True))
            kept, every = kept | fresh, self._forecasts | fresh
            self._forecasts = every if len(every) * made[0].nbytes <= KEPT_BYTES else fresh
            if len(missing) == len(snapshots):
                return made
        found = [kept[snapshot] for snapshot in snapshots.tolist()]
        return found[0][None] if len(found) == 1 else np.stack(found)
