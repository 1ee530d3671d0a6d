"""Live rows become a store a piece at a time, so that new rows cost only the slots that they can change."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from roadeta.core.arrays import Array
from roadeta.core.calendar import SLOT_S, first_slot_after
from roadeta.core.settings.matching import MatchSettings
from roadeta.inference.mode import inference
from roadeta.inference.traffic import ForecastTraffic
from roadeta.inference.trained import TrainedModel
from roadeta.live.log import HOUR_SLOTS, RowLog, stray_hours
from roadeta.live.screening import SHIFTS_H, TWOFOLD, Evidence
from roadeta.live.series import LiveSeries
from roadeta.live.store import LiveStore
from roadeta.matching.cleaning import sort_fixes
from roadeta.matching.drop_counts import DropCounts
from roadeta.matching.holdups import MEMORY_S, Street
from roadeta.matching.live_points import MAX_DELAY_S, PERIOD_S, follow_fixes, warm_up_s
from roadeta.matching.logs import TOO_SLOW, observe_feed, observe_trips
from roadeta.matching.matcher import Trellis
from roadeta.matching.observe import on_free_flow

PIECE_ROWS = 150_000
STREET_SLOTS = int(MEMORY_S + MAX_DELAY_S) // SLOT_S + 1  # how long a standing vehicle's fix can matter
# A fix matters to the matching of its own period and of the next, whose fixes may come late; and those to the street.
FIX_SLOTS = int(2 * PERIOD_S + MAX_DELAY_S) // SLOT_S + STREET_SLOTS
IMPOSSIBLE = ("impossibly fast", TOO_SLOW)
CACHE_MB = 384  # of the matcher's paths, at most. A day of a city's fleet fills it, so memory is flat from then on
BOOKKEEPING = ("slot", "hash", "source")


def live_matching(model: TrainedModel) -> MatchSettings:
    """Whatever matches with these settings shares one matcher, and its paths."""
    matching = model.settings.matching
    return matching.model_copy(update={"cache_mb": min(matching.cache_mb, CACHE_MB)})


class Share(NamedTuple):
    """One source's part of a piece."""

    store: LiveStore
    evidence: Evidence
    observations: pl.DataFrame | None


class Piece(NamedTuple):
    """What came of the rows of some slots."""

    first: int
    last: int
    shares: dict[int, Share]  # by source
    rows: int
    dropped: Counter[str]
    street: Street  # as the last slot begins


class _Observed(NamedTuple):
    """The observations of one source, and the slots of what `Evidence` counts."""

    source: int
    observations: pl.DataFrame
    checked: Array
    impossible: Array


@dataclass
class _Drops(DropCounts):
    """Also keeps which rows were impossible."""

    impossible: list[Array] = field(default_factory=list)

    def add(self, reason: str, at: pl.Series, dropped: Array | pl.Series) -> None:
        super().add(reason, at, dropped)
        if reason.endswith(IMPOSSIBLE):
            self.impossible.append(np.flatnonzero(dropped))


class Pieces:
    """The rows of one kind, and the pieces that have been made of them. A slot's result is the same in any piece."""

    def __init__(self, kind: str, model: TrainedModel, keep_observations: bool) -> None:
        self.kind, self.log = kind, RowLog()
        self.made: list[Piece] = []  # in order, and apart
        self._model, self._keep_observations, self._trellis = model, keep_observations, Trellis()
        self._settings = live_matching(model)

    def add(self, rows: pl.DataFrame) -> Array:
        """Hold the new rows, discard the pieces that they change, and return their slots."""
        slots = self.log.add(rows)
        distinct = np.unique(slots)
        for run in np.split(distinct, np.flatnonzero(np.diff(distinct) > HOUR_SLOTS) + 1) if len(slots) else []:
            del self.made[self._meeting(run[0], run[-1] + FIX_SLOTS * (self.kind == "points"))]
        return slots

    def forget(self, first: int, last: int) -> Counter[str]:
        """Let go of these slots. Returns what had been dropped in them."""
        self.log.forget(first, last)
        gone = [piece for piece in self.between(first, last) if first <= piece.first and piece.last <= last]
        if gone:
            del self.made[self._meeting(gone[0].first, gone[-1].last)]
        return sum((piece.dropped for piece in gone), Counter())

    def strays(self) -> dict[int, int]:
        """The number of rows in each hour that is far from the rest, and that no snapshot has used."""
        counts = self.log.counts()
        hours = stray_hours(counts)
        return {hour: counts[hour] for hour in hours if not self.between(hour * HOUR_SLOTS, (hour + 1) * HOUR_SLOTS)}

    def between(self, first: float, last: float) -> list[Piece]:
        return self.made[self._meeting(first, last)]

    def make(self, first: int, last: int) -> int | None:
        """Make the pieces that these slots lack. Returns the first slot that had none."""
        held = self.between(first, last) if first <= last else []
        ends, starts = [first - 1, *(piece.last for piece in held)], [*(piece.first for piece in held), last + 1]
        gaps = [(end + 1, start - 1) for end, start in zip(ends, starts, strict=True) if start - end > 1]
        for gap in gaps:
            for start, stop in pairwise(self._cuts(*gap)):
                piece = self._piece(start, stop - 1)
                self.made.insert(self._meeting(start, start).start, piece)
        return gaps[0][0] if gaps else None

    def _meeting(self, first: float, last: float) -> slice:
        return slice(
            bisect_left(self.made, first, key=lambda piece: piece.last),
            bisect_right(self.made, last, key=lambda piece: piece.first),
        )

    def _cuts(self, first: int, last: int) -> list[int]:
        """Long pieces are quicker to make. The newest are short, since more rows are likely to come for them."""
        counts = self.log.counts(first, last)
        hours = np.array([*counts], np.int64)
        cuts = (HOUR_SLOTS * hours[np.diff(np.cumsum([*counts.values()]) // PIECE_ROWS, prepend=0) > 0]).tolist()
        if first < last and counts:
            newest = self.log.between(hours[-1] * HOUR_SLOTS, last)["slot"].to_numpy().max(initial=first)
            cuts += [int(newest) - HOUR_SLOTS, int(newest)]
        return sorted({first, last + 1, *(cut for cut in cuts if cut > first)})

    def _piece(self, first: int, last: int) -> Piece:
        drops, street, rows = _Drops(), Street.empty(), self.log.between(first, last)
        if self.kind == "points":
            observed, street = self._follow(first, last, rows, drops)
        else:
            observed = list(self._observe(rows, drops))
        shares = {each.source: self._share(each) for each in observed}
        return Piece(first, last, shares, rows.height, drops.counts, street)

    def _observe(self, rows: pl.DataFrame, drops: _Drops) -> Iterator[_Observed]:
        """Trips and feed rows are each judged alone."""
        model = self._model
        observe, time = (observe_trips, "depart_at") if self.kind == "trips" else (observe_feed, "timestamp")
        for source in rows["source"].unique() if rows.height else []:
            own = rows.filter(rows["source"] == source).sort(time, maintain_order=True)
            plain, drops.impossible = own.drop(BOOKKEEPING), [np.zeros(0, np.int64)]
            found = observe(plain, model.network, on_free_flow(model.router), model.settings.matching, drops)
            found = found.filter(too_slow=False).drop("too_slow") if self.kind == "trips" else found
            impossible = own["slot"].to_numpy()[np.concatenate(drops.impossible)]
            yield _Observed(source, found, np.r_[_slots(found), impossible], impossible)

    def _follow(self, first: int, last: int, own: pl.DataFrame, drops: DropCounts) -> tuple[list[_Observed], Street]:
        """Match these slots' `own` fixes, after the earlier ones of their periods."""
        settings, before = self._settings, self.between(first - 1, first - 1)
        street, start = (before[0].street, first) if before else (Street.empty(), first - STREET_SLOTS)
        after, until = (start - 1.0) * SLOT_S, last * float(SLOT_S)
        if not (new := own if before else self.log.between(start, last)).height:
            return [], street.at(until)
        oldest = max(new["timestamp"].to_numpy().min(), after - MAX_DELAY_S)
        since = oldest // PERIOD_S * PERIOD_S - warm_up_s(settings)
        rows = self.log.between(int(since // SLOT_S), last)
        rows = rows.filter((rows["timestamp"] >= since) | (rows["slot"] >= start))
        fixes = sort_fixes(rows.drop("hash"), DropCounts())
        slot, source = fixes["slot"].to_numpy(), fixes["source"].to_numpy()
        drops.counts += Counter({"points: duplicate time": own.height - int((slot >= first).sum())})
        drops.since = np.nextafter((first - 1.0) * SLOT_S, np.inf)
        trellis = self._trellis if 2 * new.height < rows.height or rows.height < PIECE_ROWS // 3 else None
        found = follow_fixes(fixes.drop("slot", "source"), self._model.network, settings, drops, street, after, trellis)
        observed = []
        for code in np.unique(source[slot >= first]).tolist():
            sent = (source == code) & (slot >= first)
            steps, jumps = (slot[some[sent[some]]] for some in (found.steps, found.jumps))
            observed.append(_Observed(code, found.observations.filter(sent[found.row]), steps, jumps))
        return observed, found.street.at(until)

    def _share(self, observed: _Observed) -> Share:
        _, observations, checked, impossible = observed
        store = self._model.live_store(observations)
        evidence = Evidence.of(
            store.series, self._congestion(store.series), self._erratic, _slots(observations), checked, impossible
        )
        return Share(store, evidence, observations if self._keep_observations else None)

    @cached_property
    def _erratic(self) -> Array:
        traffic = self._model.estimator.traffic
        if not isinstance(traffic, ForecastTraffic) or not traffic.history:
            return np.zeros(len(traffic.graph.fed), bool)
        return traffic.history.usual_band().numpy() > TWOFOLD

    @inference()
    def _congestion(self, series: LiveSeries) -> Array:
        """As `Evidence` takes it. Models of format 1 do not know what is usual at a node."""
        traffic = self._model.estimator.traffic
        if not isinstance(traffic, ForecastTraffic) or not traffic.history or not len(series.slot):
            return np.zeros((len(series.slot), len(SHIFTS_H)), np.float32)
        slots, row = np.unique(series.slot, return_inverse=True)
        shifted = traffic.calendar.moments((slots[:, None] + HOUR_SLOTS * SHIFTS_H).ravel())
        moments, column = np.unique(shifted, return_inverse=True)
        pace = traffic.history.usual_pace(torch.zeros(1, dtype=torch.int64), torch.from_numpy(moments).long()[None])
        usual = pace[:, 0].numpy()[series.node[:, None], column.reshape(len(slots), -1)[row]]
        return usual - usual.min(1, keepdims=True)


def _slots(observations: pl.DataFrame) -> Array:
    return first_slot_after(observations["known_at"].to_numpy())
