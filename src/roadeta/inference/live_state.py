"""All the live rows that one model holds, and the store that is made of those that pass the checks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.calendar import SLOT_S, first_slot_after
from roadeta.inference.pieces import BOOKKEEPING, FIX_SLOTS, Pieces
from roadeta.inference.trained import TrainedModel
from roadeta.live.log import HOUR_SLOTS, Present
from roadeta.live.screening import LOOK_BACK_SLOTS, SOUND, Evidence, find_faults
from roadeta.live.series import REACH_SLOTS
from roadeta.live.store import LiveStore, Verdicts

NEVER = 1 << 40  # a slot


class Rows(NamedTuple):
    kind: str
    source: str
    frame: pl.DataFrame  # as read, with the `slot` of the first snapshot that may know each row

    @property
    def hashes(self) -> pl.Series:
        return self.frame[sorted(self.frame.columns)].hash_rows().alias("hash")


class LiveState:
    """Rows are matched when a snapshot needs them, whether they came from files or were added. For one thread."""

    def __init__(self, model: TrainedModel, *, keep_observations: bool = False) -> None:
        self.was_asked_too_late = self._has_forgotten = False
        self._model, self._keep_observations = model, keep_observations
        self._window = int(model.live_window_s) // SLOT_S
        self._kinds: dict[str, Pieces] = {}
        self._sources: dict[str, int] = {}
        self._store, self._present = LiveStore(), Present()
        self._from = -NEVER  # what only earlier snapshots need has been forgotten
        self._ready = range(0)  # the snapshots that the store is known to be right for
        self._dropped = Counter[str]()  # among the rows that have been forgotten

    @property
    def ready(self) -> tuple[range, LiveStore]:
        """The snapshots that need no more work, and their store."""
        return self._ready, self._store

    def needed(self, rows: Rows, first: int, last: int = NEVER) -> Rows:
        """Those that can matter to the snapshots from `first` to `last`."""
        slot = rows.frame["slot"].to_numpy()
        matters = (slot >= first - self._reach(rows.kind)) & (slot <= last)
        return rows if matters.all() else rows._replace(frame=rows.frame.filter(matters))

    def load(self, chunks: Sequence[Rows], first: int, dropped: Counter[str]) -> None:
        """Hold all that some files have for the snapshots from `first` on. Part of it may be held already."""
        self._from = min(self._from, first)
        for kind in {rows.kind for rows in chunks}:
            hashes = pl.concat(self._hold(rows)[0] for rows in chunks if rows.kind == kind)
            dropped[f"{kind}: duplicate"] += len(hashes) - hashes.n_unique()

    def keep_from(self, first: int, chunks: Sequence[Rows]) -> bool:
        """Forget what earlier snapshots alone need. Returns whether all the rest is still among these rows."""
        self._forget(first)
        self._dropped.clear()
        hashes = pl.concat([pl.Series("hash", [], pl.UInt64), *(rows.hashes for rows in chunks)]).implode()
        held = (pieces.log.between(first - self._reach(kind), NEVER) for kind, pieces in self._kinds.items())
        return all(rows["hash"].is_in(hashes).all() for rows in held if rows.height)

    def append(self, chunks: Sequence[Rows], dropped: Counter[str], latest: float = np.inf) -> int:
        """Hold rows that have just come, count the new ones, and forget what was too old before they came.

        Rows after the `latest` slot do not say what time it is.
        """
        if (hour := self._present.slot() // HOUR_SLOTS * HOUR_SLOTS) != self._from and hour:
            self._forget(hour)
            self._drop_strays()
        taken = 0
        for rows in chunks:
            slot = rows.frame["slot"].to_numpy()
            self._present.note(slot[slot <= latest])
            timely = self.needed(rows, self._from)
            taken += (new := self._hold(timely)[1])
            dropped[f"{rows.kind}: too old to matter"] += rows.frame.height - timely.frame.height
            dropped[f"{rows.kind}: duplicate"] += timely.frame.height - new
        return taken

    def store(self, first: int, last: int) -> LiveStore:
        """A store that is right for the snapshots from `first` to `last`."""
        self.was_asked_too_late |= bool(first < self._from - REACH_SLOTS and self._has_forgotten)
        if first not in self._ready or last not in self._ready:
            made = [
                pieces.make(max(first - self._window - LOOK_BACK_SLOTS[kind], self._from - self._reach(kind)), last)
                for kind, pieces in self._kinds.items()
            ]
            if (cut := min((slot for slot in made if slot is not None), default=None)) is not None:
                oldest = self._from - max(map(self._reach, self._kinds))
                self._store = self._store.spliced(oldest, cut, self._screened(cut))
            elif self._ready and first <= self._ready.stop and last + 1 >= self._ready.start:
                first, last = min(first, self._ready[0]), max(last, self._ready[-1])
            self._ready = range(first, last + 1)
        return self._store

    def observations(self, first: int, last: int) -> list[pl.DataFrame]:
        """Those that passed the checks, if they are kept, for the snapshots from `first` to `last`."""
        verdicts, found = self.store(first, last).verdicts, []
        for kind, pieces in self._kinds.items():
            for piece in pieces.between(first - self._window, last):
                for source, share in piece.shares.items():
                    assert share.observations is not None
                    slot, fault = verdicts[self._name(kind, source)]
                    known = first_slot_after(share.observations["known_at"].to_numpy())
                    found.append(share.observations.filter(np.isin(known, slot[fault == SOUND])))
        return found

    def rows(self) -> Iterator[tuple[str, str, pl.DataFrame]]:
        """The kind, the source and the rows of each hour, in order, with the columns that they came with."""
        for hour, kind in sorted((hour, kind) for kind, pieces in self._kinds.items() for hour in pieces.log.counts()):
            rows = self._kinds[kind].log.between(hour * HOUR_SLOTS, (hour + 1) * HOUR_SLOTS - 1)
            for own in rows.partition_by("source"):
                names = [cells.name for cells in own.drop(BOOKKEEPING) if cells.null_count() < own.height]
                yield kind, list(self._sources)[own["source"][0]], own[names]

    def matched_share(self, slot: int) -> float:
        """Of the rows in the pieces that meet the hour up to this slot, those that matching did not drop."""
        found = [piece for pieces in self._kinds.values() for piece in pieces.between(slot - HOUR_SLOTS + 1, slot)]
        rows = sum(piece.rows for piece in found)
        return max(1 - sum(piece.dropped.total() for piece in found) / rows, 0) if rows else np.nan

    def dropped(self) -> Counter[str]:
        """By reason: in matching, and for a date far from the rest at which nothing has been asked."""
        counts = self._dropped.copy()
        for kind, pieces in self._kinds.items():
            counts[f"{kind}: stray date"] += sum(pieces.strays().values())
            for piece in pieces.made:
                counts.update(piece.dropped)
        return counts

    def _reach(self, kind: str) -> int:
        """A row can change the snapshots of so many slots after its own."""
        return self._window + LOOK_BACK_SLOTS[kind] + FIX_SLOTS * (kind == "points")

    def _hold(self, rows: Rows) -> tuple[pl.Series, int]:
        """Returns the rows' hashes, and how many were new."""
        if rows.kind not in self._kinds:
            self._kinds[rows.kind] = Pieces(rows.kind, self._model, self._keep_observations)
        code, hashes = self._sources.setdefault(rows.source, len(self._sources)), rows.hashes
        source = pl.Series("source", np.full(len(hashes), code, np.int32))
        if len(slots := self._kinds[rows.kind].add(rows.frame.hstack([hashes, source]))):
            self._ready = range(self._ready.start, min(self._ready.stop, slots.min()))
        return hashes, len(slots)

    def _forget(self, first: int) -> None:
        self._from, self._ready = first, range(0)
        for kind, pieces in self._kinds.items():
            self._has_forgotten |= bool(pieces.log.counts(last=first - self._reach(kind) - HOUR_SLOTS))
            self._dropped += pieces.forget(-NEVER, first - self._reach(kind) - 1)

    def _drop_strays(self) -> None:
        """Rows from the future would never grow old. Those that have only just come may be the end of a long pause."""
        for kind, pieces in self._kinds.items():
            for hour, count in pieces.strays().items():
                if not self._present.has_seen(hour):
                    pieces.log.forget(hour * HOUR_SLOTS, (hour + 1) * HOUR_SLOTS - 1)
                    self._dropped[f"{kind}: stray date"] += count

    def _screened(self, since: int) -> LiveStore:
        """The slots from this one on, each without the sources that were faulty in it."""
        parts, verdicts, nodes = [], {}, len(self._model.estimator.traffic.graph.fed)
        for kind, pieces in self._kinds.items():
            earlier, later = (pieces.between(since - back, NEVER) for back in (LOOK_BACK_SLOTS[kind], 0))
            for source in sorted({source for piece in later for source in piece.shares}):
                columns = zip(
                    *(piece.shares[source].evidence for piece in earlier if source in piece.shares), strict=True
                )
                evidence = Evidence(*map(np.concatenate, columns))
                slot, fault = evidence.slot[evidence.slot >= since], find_faults(evidence, kind, nodes, since)
                verdicts[self._name(kind, source)] = Verdicts(slot, fault)
                sound = slot[fault == SOUND]
                parts += [piece.shares[source].store.only(sound) for piece in later if source in piece.shares]
        store = LiveStore.joined(parts)
        return LiveStore(store.series, store.vehicles, verdicts)

    def _name(self, kind: str, source: int) -> str:
        return f"{kind} of {list(self._sources)[source]}"
