"""Live data as one model sees it, and a cache of the forecasts made from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, slot_of
from roadeta.live.series import LiveSeries, join_series
from roadeta.live.vehicles import Paces, VehicleSeries, join_vehicles

KEPT_BYTES = 200_000_000


@dataclass(eq=False)
class LiveStore:
    series: LiveSeries = field(default_factory=lambda: join_series([]))
    vehicles: VehicleSeries = field(default_factory=lambda: join_vehicles([]))
    _forecasts: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence["LiveStore"]) -> "LiveStore":
        return cls(join_series([part.series for part in parts]), join_vehicles([part.vehicles for part in parts]))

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

    def forecasts(self, snapshots: Array, forecast: Callable[[LiveSeries, Array], Array]) -> Array:
        """[snapshots, ...]: what `forecast` gives for these distinct snapshots. It is asked about the new ones only."""
        kept = self._forecasts  # replaced and never changed, so that threads can share it
        if missing := [snapshot for snapshot in snapshots.tolist() if snapshot not in kept]:
            made = forecast(self.series, np.array(missing))
            fresh = dict(zip(missing, made, strict=True))
            kept = kept | fresh
            self._forecasts = kept if len(kept) * made[0].nbytes <= KEPT_BYTES else fresh
            if len(missing) == len(snapshots):
                return made
        found = [kept[snapshot] for snapshot in snapshots.tolist()]
        return found[0][None] if len(found) == 1 else np.stack(found)
