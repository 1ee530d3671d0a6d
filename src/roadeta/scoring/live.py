"""Live data for one model: matched once, and only as far as the questions need it."""

from collections import Counter
from contextlib import nullcontext
from threading import Lock

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S
from roadeta.core.settings import Settings
from roadeta.inference.trained import TrainedModel
from roadeta.live.series import REACH_SLOTS
from roadeta.live.store import LiveStore
from roadeta.tables.read import detect_kind, list_parts

STALE_S = 1800.0
REACH_S = (REACH_SLOTS + 1) * SLOT_S  # no live data has a say in a departure this long after `as_of`


class LiveSources:
    """The sources in `settings.live`, which may be none. They must not change while this is in use."""

    def __init__(self, model: TrainedModel, settings: Settings) -> None:
        self.given = bool(settings.live)
        self.dropped: Counter[str] = Counter()
        self.model = model
        self._settings = settings.model_copy(update={"matching": model.settings.matching})
        self._store = model.live_store(None)
        self._covered: tuple[float, float] | None = None  # what became known in this time is in the evidence
        self._lock = Lock()
        for part in list_parts(settings.live) if self.given else []:
            detect_kind(part, settings)  # refuses a wrong file, even if no question turns out to need it

    def __getstate__(self) -> dict[str, object]:
        """A copy for another process cannot read the sources, so it answers from what has been matched."""
        return vars(self) | {"_settings": None, "_covered": (-np.inf, np.inf), "_lock": nullcontext()}

    def store(self, as_of: Array, depart_at: Array) -> LiveStore:
        """A store that holds all that these questions may use. Rows with a NaN need none."""
        if not self.given or not len(as_of := as_of[depart_at - as_of < REACH_S]):
            return self._store
        with self._lock:
            self._cover(float(as_of.min()) - self.model.live_window_s - SLOT_S, float(as_of.max()))
            return self._store

    def _cover(self, since: float, until: float) -> None:
        """Each extension at least doubles the time covered, so the sources are read only a few times."""
        if self._covered is None:
            self._add(since, until)
            self._covered = since, until
            return
        first, last = self._covered
        if since < first:
            since = min(since, 2 * first - last)
            self._add(since, np.nextafter(first, -np.inf))
        if until > last:
            until = max(until, 2 * last - first)
            self._add(np.nextafter(last, np.inf), until)
        self._covered = min(since, first), max(until, last)

    def _add(self, since: float, until: float) -> None:
        from roadeta.matching.observe import observe_live  # loads the map matcher

        model, zone = self.model, self._settings.timezone or self.model.zone
        observations, dropped = observe_live(
            self._settings.live, model.network, model.router, self._settings, zone, list(model.attributes), since, until
        )
        new = model.live_store(observations.filter(pl.col("known_at").is_between(since, until)))
        self._store = LiveStore.joined([self._store, new])
        self.dropped |= dropped  # unreadable rows are counted again at every reading

    def notes(self) -> list[str]:
        """What was left out of the part that has been read."""
        return [f"Left out of the live data: {count:,} {reason}." for reason, count in self.dropped.most_common()]
