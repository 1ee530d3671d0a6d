"""Live data for one model, from files and from `add`: matched once, and only as far as the questions need it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, first_slot_after, slot_of
from roadeta.core.settings import Settings, Source
from roadeta.inference.slowdowns import find_slowdowns
from roadeta.inference.trained import TrainedModel
from roadeta.live.series import REACH_SLOTS
from roadeta.live.store import LiveStore
from roadeta.tables.files import is_name
from roadeta.tables.read import Table, detect_kind, list_parts, read_chunks, vehicle_names

if TYPE_CHECKING:
    from roadeta.inference.live_state import LiveState, Rows

STALE_S = 1800.0
MOST_NOTES = 20  # of the reader, the latest
REACH_S = (REACH_SLOTS + 1) * SLOT_S  # no live data has a say in a departure this long after `as_of`
# A date is stray if it is so long before the model's data, as after a GPS week rollover, or so long after now.
LONG_AGO_S, FUTURE_S = 10 * 365 * 86_400, 86_400
QUIET_S = 10.0  # after so long without a question, rows are again left for the next one to match


class Added(NamedTuple):
    """What became of some rows on reading. Those that matching drops later are in `LiveSources.dropped`."""

    taken: int
    dropped: Counter[str]  # by reason


class LiveSources:
    """The sources in `settings.live`, which may be none, and the rows that are added. Threads can share it."""

    def __init__(self, model: TrainedModel, settings: Settings, *, keep_observations: bool = False) -> None:
        self.model, self.given = model, bool(settings.live)
        self._settings, self._keep_observations = settings, keep_observations
        self._lock = Lock()
        self._ready = range(0), LiveStore()  # as in `LiveState`. Questions about these snapshots take no lock
        self._asked_at = -np.inf  # by the monotonic clock
        self._state: LiveState | None = None
        self._covered = range(0)  # the snapshots whose rows have been read from the sources
        self._has_changed = self._is_copy = False
        self._unread, self._not_added = Counter[str](), Counter[str]()
        self._read_notes: dict[str, None] = {}  # in order, and each once
        for source in settings.live:
            detect_kind(source, settings)  # refuses a wrong source, even if no question turns out to need it

    def __getstate__(self) -> dict[str, object]:
        """A copy for another process cannot read the sources, so it answers from what has been matched."""
        return {"model": self.model, "given": self.given, "_ready": self._ready, "_is_copy": True}

    def add(self, rows: Source, source: str = "added rows") -> Added:
        """Append points, trips or feed rows, in any order. Each `source` is checked, and left out, by itself."""
        dropped = Counter[str]()
        return self._append(list(self._read(rows, source, dropped)), dropped)  # a table that is refused adds nothing

    def take(self, kind: str, frame: pl.DataFrame, source: str, now: float = np.inf) -> Added:
        """`add`, for a frame from the reader or from `held`. Rows known after `now` do not move the present forward.

        The rows count once this returns. While questions are coming, it first warms `now` again, and they do not wait.
        """
        dropped = Counter[str]()
        return self._append(list(self._slotted(kind, frame, source, dropped)), dropped, now)

    def held(self) -> list[tuple[str, str, pl.DataFrame]]:
        """Every row that is held, an hour at a time and oldest first, with its kind and source."""
        with self._lock:
            return list(self._state.rows()) if self._state else []

    def matched_share(self, now: float) -> float:
        """Of the last hour's rows that matching has seen, those that it kept. NaN if there are none."""
        with self._lock:
            return self._state.matched_share(int(now // SLOT_S)) if self._state else np.nan

    def refresh(self) -> None:
        """Read the sources again at the next question. If they have only grown, only the new rows are matched."""
        with self._lock:
            self._has_changed = True
            self._publish()

    def warm(self, now: float) -> None:
        """Match and forecast for questions as of this time, so that none has to. It is quick if nothing has changed."""
        if self.given:
            slot, model = int(now // SLOT_S), self.model
            with self._lock:
                try:
                    self._cover(slot, slot)
                    store = self._held().store(slot, slot)
                    if slot - (snapshot := store.snapshots(np.array([now])))[0] < REACH_SLOTS:
                        find_slowdowns(model.estimator, store, snapshot, model.codes.default_codes)
                finally:
                    self._publish()

    def store(self, as_of: Array, depart_at: Array) -> LiveStore:
        """A store that holds all that these questions may use. Rows with a NaN need none."""
        if self._is_copy or not self.given or not len(as_of := as_of[depart_at - as_of < REACH_S]):
            return self._ready[1]
        first, last = int(as_of.min() // SLOT_S), int(as_of.max() // SLOT_S)
        self._asked_at, (snapshots, store) = time.monotonic(), self._ready
        if first not in snapshots or last not in snapshots:
            with self._lock:
                self._cover(first, last)
                store = self._held().store(first, last)
                self._publish()
        return store

    def observations(self, since: float, until: float) -> tuple[pl.DataFrame, list[str]]:
        """With `keep_observations`: those that an `as_of` in this time may use, and which sources were left out."""
        from roadeta.matching.frames import schema_with, stack

        as_of = np.append(np.arange(since, until, SLOT_S), until)
        left_out = list(self.store(as_of, as_of).left_out(as_of, as_of))
        with self._lock:
            frames = self._held().observations(*slot_of(as_of[[0, -1]]).tolist())
        return stack(frames, schema_with(list(self.model.attributes))), left_out

    @property
    def dropped(self) -> Counter[str]:
        """Of the rows that have been read and matched so far, by reason."""
        with self._lock:
            return self._unread + self._not_added + (self._state.dropped() if self._state else Counter())

    def notes(self) -> list[str]:
        """What has been dropped, what the reader had to say, and whether any question came too late."""
        notes = [f"Dropped from the live data: {count:,} {reason}." for reason, count in self.dropped.most_common()]
        notes += list(self._read_notes)
        if self._state and self._state.was_asked_too_late:
            notes.append("Some questions were about a time whose live data had been forgotten. Give it as files.")
        return notes

    def _append(self, chunks: list["Rows"], dropped: Counter[str], now: float = np.inf) -> Added:
        is_awaited = now < np.inf and time.monotonic() - self._asked_at < QUIET_S
        with self._lock:
            self.given, taken = True, self._held().append(chunks, dropped, now / SLOT_S + 1)
            self._not_added += dropped
            if not is_awaited:
                self._publish()
        if is_awaited:
            self.warm(now)
        return Added(taken, +dropped)

    def _publish(self) -> None:
        snapshots, store = self._state.ready if self._state else self._ready
        self._ready = range(0) if self._has_changed else snapshots, store

    def _held(self) -> "LiveState":
        from roadeta.inference.live_state import LiveState  # loads the map matcher

        self._state = self._state or LiveState(self.model, keep_observations=self._keep_observations)
        return self._state

    def _cover(self, first: int, last: int) -> None:
        """Each extension at least doubles the time covered, so the sources are read only a few times."""
        held = self._covered
        if not self._settings.live or (first in held and last in held and not self._has_changed):
            return
        if held and self._has_changed:
            last = max(last, held[-1])
        elif held:
            span = len(held) + int(self.model.live_window_s) // SLOT_S
            first = held[0] if first >= held[0] else min(first, held[0] - span)
            last = held[-1] if last <= held[-1] else max(last, held[-1] + span)
        state, dropped, chunks = self._held(), Counter[str](), []
        every = list_parts(self._settings.live)
        for number, source in enumerate(self._settings.live, 1):
            read = self._read(source, str(source) if is_name(source) else f"frame {number}", dropped, every)
            chunks += [state.needed(rows, first, last) for rows in read]
        if self._has_changed and not state.keep_from(first, chunks):
            self._state = None
        self._held().load(chunks, first, dropped)
        self._unread, self._covered, self._has_changed = dropped, range(first, last + 1), False

    def _read(self, source: Source, name: str, dropped: Counter[str], among: Sequence[Source] = ()) -> Iterator["Rows"]:
        """The source's parts are `among` others, whose unnamed vehicles must stay apart from its own."""
        settings, model, parts = self._settings, self.model, dict[str, list[Source]]()
        first = detect_kind(source, settings)
        for part in list_parts(source):
            parts.setdefault(detect_kind(part, settings, default=first), []).append(part)
        reading = settings, settings.timezone or model.zone, list(model.attributes)
        for given, some in parts.items():
            renamed = _renamed_vehicles(some, among)
            for table in read_chunks(some, given, *reading, allow_empty=True, centre=model.network.centre):
                frame = self._noted(table, dropped)
                if renamed and given == "points":
                    frame = frame.with_columns(pl.col("vehicle_id").cast(pl.String).replace(renamed))
                yield from self._slotted(given, frame, name, dropped)

    def _slotted(self, given: str, chunk: pl.DataFrame, source: str, dropped: Counter[str]) -> Iterator["Rows"]:
        """The rows whose dates can be right, by kind."""
        from roadeta.inference.live_state import Rows
        from roadeta.matching.observe import kinds_in

        for kind, frame in kinds_in(chunk, given, self._settings):
            at = (frame["depart_at"] + frame["duration_s"] if kind == "trips" else frame["timestamp"]).to_numpy()
            known_at = np.fmax(at, frame["known_at"].to_numpy()) if "known_at" in frame else at
            is_stray = (at < self.model.seen_since - LONG_AGO_S) | (known_at > time.time() + FUTURE_S)
            dropped[f"{kind}: stray date"] += int(is_stray.sum())
            slotted = frame.hstack([pl.Series("slot", first_slot_after(known_at))])
            yield Rows(kind, source, slotted.filter(~is_stray) if is_stray.any() else slotted)

    def _noted(self, table: Table, dropped: Counter[str]) -> pl.DataFrame:
        dropped.update(table.dropped)
        self._read_notes = dict.fromkeys([*self._read_notes, *table.notes][-MOST_NOTES:])
        return table.frame


def _renamed_vehicles(parts: list[Source], among: Sequence[Source]) -> dict[str, str]:
    """From the name that the one vehicle of a part gets when these are read alone, to its name among all."""

    def identity(part: Source) -> object:
        return part if is_name(part) else id(part)

    names = dict(zip(map(identity, among), vehicle_names(list(among)), strict=True))
    pairs = ((alone, names.get(identity(part), alone)) for part, alone in zip(parts, vehicle_names(parts), strict=True))
    return {alone: name for alone, name in pairs if alone != name}
