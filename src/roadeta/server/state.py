"""All that changes while a server runs: the model, its live data and the closures. Each change makes a new `Served`."""

from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from threading import Lock

import numpy as np
import polars as pl

from roadeta.core.calendar import SLOT_S
from roadeta.core.errors import InputError
from roadeta.core.settings import INPUTS, Settings
from roadeta.inference.pieces import FIX_SLOTS
from roadeta.inference.trained import TrainedModel
from roadeta.live.screening import LOOK_BACK_SLOTS
from roadeta.matching.closures import match_closures
from roadeta.matching.observe import TIME_COLUMN
from roadeta.scoring.attributes import given_values
from roadeta.scoring.live import Added, LiveSources
from roadeta.server.closure_book import ClosureBook
from roadeta.server.record import Record
from roadeta.server.repeats import Repeats, row_keys
from roadeta.server.served import Served
from roadeta.tables.read import LIVE_KINDS, read_chunks

MOST_SOURCES = 20  # of posted rows
# Rows that are less far ahead of the clock are only early, and those that are further have a wrong date.
REPLAY_SLACK_S, LONGEST_REPLAY_S = 3600, 31 * 86_400

Warm = Callable[[Served], None]
Taken = tuple[str, pl.DataFrame, str]  # the kind, the rows and their source


class State:
    """Threads can share it, and `served` never makes one wait."""

    def __init__(
        self, settings: Settings, model: TrainedModel, now: Callable[[], float], record: Record | None, warm: Warm
    ) -> None:
        self._warm = warm
        self._settings = settings.model_copy(update=dict.fromkeys(INPUTS) | {"live": []})
        self._now, self._record, self._repeats, self._sources = now, record, Repeats(), set[str]()
        self._taking, self._changing = Lock(), Lock()  # the first is held for live rows, the second for a new `served`
        self._backlog: list[Taken] | None = None  # the rows that have come while a new model warms up
        self.rows_taken = 0
        self.closures = record.closures() if record else ClosureBook()
        self.served = self._under(self._fresh(model), self.closures)
        if record:
            self._reload(record)

    def reach_s(self, kind: str) -> float:
        """How long a row can matter."""
        return self.served.model.live_window_s + SLOT_S * (LOOK_BACK_SLOTS[kind] + FIX_SLOTS)

    def post(self, kind: str, frame: pl.DataFrame, source: str, arrived_at: float) -> Added:
        """Record and take a caller's rows, as they were read. For one thread."""
        if not frame.height:
            return Added(0, Counter())
        if len(self._sources | {source}) > max(MOST_SOURCES, len(self._sources)):
            raise InputError(f"There are {MOST_SOURCES} sources already, the limit. Use one of their names.")
        self._sources.add(source)
        keys = row_keys(frame)
        is_new = self._repeats.are_new(keys)
        frame = frame if is_new.all() else frame.filter(is_new)
        known_at = pl.Series("known_at", np.fmin(frame["known_at"].to_numpy(), arrived_at))
        frame = frame.clone().replace_column(frame.get_column_index("known_at"), known_at)
        added = Added(0, Counter())
        if frame.height:
            if self._record:
                self._record.keep_rows(kind, frame, source, self.served.zone)
            added = self.take(kind, frame, source, self._present(kind, frame))
            self._repeats.remember(keys)
        return Added(added.taken, added.dropped + Counter({f"{kind}: duplicate": len(keys) - frame.height}))

    def are_all_new(self, frame: pl.DataFrame) -> bool:
        keys = row_keys(frame)
        return bool(self._repeats.are_new(keys).all()) and len(np.unique(keys)) == len(keys)

    def take(self, kind: str, frame: pl.DataFrame, source: str, now: float | None = None) -> Added:
        with self._taking:
            added = self.served.live.take(kind, frame, source, now or self._now())
            self.rows_taken += added.taken
            if self._backlog is not None:
                self._backlog.append((kind, frame, source))
        return added

    def change_closures(self, change: Callable[[ClosureBook], ClosureBook]) -> ClosureBook:
        """Nothing changes if a closure matches no road, or if it cannot be recorded."""
        with self._changing:
            served = self._under(self.served, book := change(self.closures))
            self._warm(served)
            if self._record:
                self._record.keep_closures(book)
            self.served, self.closures = served, book
        return book

    def swap(self, model: TrainedModel) -> None:
        """Warm a model beside the one that serves, and put it in its place. If that fails, nothing has changed."""
        new = self._under(self._fresh(model), book := self.closures)
        try:
            with self._taking:
                self._backlog = [(kind, frame, source) for kind, source, frame in self.served.live.held()]
            for _ in range(2):  # the first round is long, and the second catches up with it
                self._hand_on(new)
                self._warm(new)
            with self._changing, self._taking:
                new = new if book is self.closures else self._under(new, self.closures)
                self._hand_on(new)
                self.served, self._backlog = new, None
        finally:
            with self._taking:
                self._backlog = None

    def _hand_on(self, new: Served) -> None:
        assert self._backlog is not None
        for _ in range(len(self._backlog)):
            new.live.take(*self._backlog.pop(0), self._now())

    def _present(self, kind: str, frame: pl.DataFrame) -> float:
        """A replay may run ahead of its clock. Then its rows say what time it is, and so what can be forgotten."""
        now = self._now()
        ahead_s = float(np.median(frame[TIME_COLUMN[kind]].to_numpy())) - now if self._settings.clock else 0.0
        return now + ahead_s - REPLAY_SLACK_S if REPLAY_SLACK_S < ahead_s < LONGEST_REPLAY_S else now

    def _fresh(self, model: TrainedModel) -> Served:
        given_values(model, self._settings)  # refuses an attribute that the model lacks
        return Served(model, LiveSources(model, self._settings), self._settings, self._now)

    def _under(self, served: Served, book: ClosureBook) -> Served:
        model = served.live.model
        if (rows := book.rows).height:
            model = copy(model)
            model.planning = model.planning.under(match_closures(rows, model.network))
        return replace(served, model=model)

    def _reload(self, record: Record) -> None:
        attributes = list(self.served.model.attributes)
        for kind in LIVE_KINDS:
            for source, file in record.recent_rows(kind, self._now(), self.reach_s(kind)):
                self._sources.add(source)
                for table in read_chunks(file, kind, Settings(), "UTC", attributes, allow_empty=True):
                    self.take(kind, table.frame, source)
                    self._repeats.remember(row_keys(table.frame))
