"""Scores tables that have been read, under one set of settings: when each row is asked, and what to say about it."""

import time
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from roadeta.core.settings import INPUTS, Settings
from roadeta.core.status import Status
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.matching.nodes import ROUNDED_IDS, looks_rounded
from roadeta.scoring.answers import Questions, answer
from roadeta.scoring.attributes import common_codes, given_values, row_attributes
from roadeta.scoring.closures import with_closures
from roadeta.scoring.conditions import stated_as_of
from roadeta.scoring.deadlines import latest_departures
from roadeta.scoring.details import Details
from roadeta.scoring.etas import (
    Estimates,
    count_statuses,
    deadline_level,
    eta_table,
    range_levels,
    row_note,
    time_column,
)
from roadeta.scoring.live import STALE_S, LiveSources
from roadeta.scoring.stops import UNREACHED, Itineraries, drive_itineraries

UNSTATED = "a past arrive_by with live data needs an as_of"
LONGEST_DRIVE_S = 86_400
UNDRIVEN_SHARE = 0.5
OLD_S = 92 * 86_400  # a season
DOUBTS = {
    "undriven": "most of the route was never driven in training",
    "old": "the model's data is over three months old by then",
}


class Scored(NamedTuple):
    frame: pl.DataFrame
    counts: Counter[str]  # rows by status and by remark. Those of several chunks add up
    parts: pl.DataFrame | None  # for `--explain`


class Scorer:
    """Give several scorers the same `now`, and they give the same answers."""

    def __init__(
        self,
        model: TrainedModel,
        settings: Settings,
        live: LiveSources,
        now: float | None = None,
        *,
        explained: bool = False,
    ) -> None:
        self.model, self.settings, self.live = with_closures(model, settings), settings, live
        self.explained = explained or settings.explain is not None
        self.zone = settings.timezone or model.zone
        self._now = time.time() if now is None else now
        self._as_of = stated_as_of(settings, self.zone)
        self._values = given_values(model, settings)
        self._levels = range_levels(settings)

    def __getstate__(self) -> dict[str, object]:
        """A copy for another process reads no input: `prepare` must have seen all that it will be asked."""
        return vars(self) | {"settings": self.settings.model_copy(update=dict.fromkeys(INPUTS))}

    @property
    def common_codes(self) -> Array:
        """int32 [attributes]: the values that the settings give, or else the commonest."""
        return common_codes(self.model, self._values)

    def as_of(self, depart_at: Array) -> Array:
        """The time whose live data these departures use, if their rows state none."""
        return np.minimum(self._as_of_for(depart_at, np.full(len(depart_at), np.nan)), depart_at)

    def prepare(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Match all the live data that these queries or stops could use, and return them."""
        depart_at, arrive_by, stated = (_numbers(frame, name) for name in ("depart_at", "arrive_by", "as_of"))
        self.live.store(np.minimum(self._as_of_for(depart_at, stated), depart_at), depart_at)
        bounds = arrive_by - np.array([[2 * LONGEST_DRIVE_S], [0]])  # `_meet` looks two drives back
        as_of = np.minimum(self._as_of_for(bounds, stated), bounds).ravel()
        self.live.store(as_of, as_of)
        return frame

    def queries(self, frame: pl.DataFrame) -> Scored:
        """ETAs for a table of the kind `queries`, or for any chunk of one."""
        attributes, pooled = row_attributes(self.model, frame, self._values)
        readable = ~frame["bad_time"].to_numpy()
        depart_at, arrive_by = (
            np.where(readable, _numbers(frame, name), np.nan) for name in ("depart_at", "arrive_by")
        )
        stated = _numbers(frame, "as_of")
        questions = Questions(frame, depart_at, self._as_of_for(depart_at, stated), attributes)
        deadline = np.isnan(depart_at) & ~np.isnan(arrive_by)
        notes = []
        if deadline.any():
            # Its departure, and so its default as_of, would depend on the live data that the as_of selects.
            unstated = deadline & (arrive_by < self._now) & np.isnan(stated) & self._needs_stated_as_of()
            if unstated.all():
                raise InputError(f"Cannot score these queries: {UNSTATED}. Add that column, --as-of or --lead.")
            rows = np.flatnonzero(deadline & ~unstated)
            depart_at[rows], questions.as_of[rows] = self._meet(questions.take(rows), arrive_by[rows], stated[rows])
            notes += row_note(unstated, UNSTATED)
            notes += row_note(deadline & (depart_at < questions.as_of), "too late: it had to leave before as_of")

        store = self.live.store(np.minimum(questions.as_of, depart_at), depart_at)
        details = self._details(store)
        status, distance_m, snap_m, undriven_m, times = answer(
            self.model, questions, store, details.add if details else None
        )
        depart_at[deadline & (status != Status.OK)] = np.nan
        quantiles = {level: times.quantile(level) for level in (0.5, *self._levels)}
        found = Estimates(
            status,
            quantiles,
            times.mean_s,
            depart_at,
            questions.as_of,
            distance_m,
            snap_m,
            undriven_m,
            times.live,
            times.paced,
        )
        notes += self._swap_notes(frame, status, *ENDS[:2])
        notes += row_note(looks_rounded(frame, status, self.model.network), ROUNDED_IDS)
        counts = self._counts(found, attributes, store)
        counts["arrive_by"] = int(np.count_nonzero(deadline))
        return _scored(self._table([frame["id"]], found, pooled + notes), counts, [frame["id"]], details)

    def stops(self, frame: pl.DataFrame) -> Scored:
        """ETAs for a table of the kind `route_stops`, which must hold whole routes."""
        attributes, pooled = row_attributes(self.model, frame, self._values)
        plan = Itineraries.of(frame)
        as_of = self._as_of_for(plan.depart_at, _numbers(frame, "as_of")[plan.first_row])
        store = self.live.store(np.minimum(as_of, plan.depart_at), plan.depart_at)
        details = self._details(store)
        visits = drive_itineraries(self.model, plan, as_of, attributes, store, self._levels, details)

        sequence = frame["sequence"]
        whole = (sequence == sequence.round()).all()
        keys = [frame["route_id"], sequence.cast(pl.Int64, strict=False) if whole else sequence]
        keys += [frame["id"]] if "id" in frame else []
        found = visits.estimates
        notes = row_note(plan.unordered, "its route lacks a route_id, or a sequence number is missing or repeated")
        notes += row_note(visits.cut_off, "an earlier stop could not be answered")
        notes += row_note(np.isin(found.status, UNREACHED), "give this stop's travel_s to carry on from it")
        notes += row_note(visits.went_back, "the last stop is off the map: this leg retraces its travel_s first")
        notes += self._swap_notes(frame, found.status, "lat", "lon")
        table = self._table(keys, found, pooled + notes).with_columns(
            pl.Series("wait_s", visits.wait_s, nan_to_null=True),
            time_column("leave_at", visits.leave_at, self.zone),
        )
        return _scored(table, self._counts(found, attributes, store), keys, details)

    def _details(self, store: LiveStore) -> Details | None:
        wanted = {"geometry": self.settings.geometry, "explained": self.explained}
        return Details(self.model, store, **wanted) if any(wanted.values()) else None

    def _as_of_for(self, depart_at: Array, stated: Array) -> Array:
        """Where a row's own `as_of` and a flag disagree, the earlier holds, since it can leak nothing."""
        if self._as_of is not None:
            return np.fmin(stated, self._as_of)
        default = np.minimum(depart_at - 60 * (self.settings.lead or 0), self._now)
        return np.where(np.isnan(stated), default, stated) if self.settings.lead is None else np.fmin(stated, default)

    def _needs_stated_as_of(self) -> bool:
        return self.live.given and self._as_of is None and self.settings.lead is None

    def _meet(self, questions: Questions, arrive_by: Array, stated: Array) -> tuple[Array, Array]:
        """The departure and `as_of` for each deadline. A default `as_of` goes by the departure that history gives."""
        level = deadline_level(self.settings)

        def solve(as_of: Array, store: LiveStore) -> Array:
            def travel_s(rows: Array, depart_at: Array) -> Array:
                asked = questions.take(rows)._replace(depart_at=depart_at, as_of=as_of[rows])
                return answer(self.model, asked, store).times.quantile(level)

            return latest_departures(arrive_by, travel_s)

        depart_at = solve(arrive_by, self.model.live_store(None))
        as_of = self._as_of_for(depart_at, stated)
        if self.live.given:
            earliest = np.minimum(as_of, 2 * depart_at - arrive_by)
            store = self.live.store(np.append(earliest, np.minimum(as_of, arrive_by)), np.tile(earliest, 2))
            depart_at = solve(as_of, store)
        return depart_at, as_of

    def _swap_notes(self, frame: pl.DataFrame, status: Array, lat: str, lon: str) -> list[pl.Series]:
        lost = (status == Status.OFF_MAP) | (status == Status.BAD_COORDINATES)
        if not lost.any():
            return []
        centre, given = self.model.network.centre, np.column_stack([_numbers(frame, lat), _numbers(frame, lon)])
        as_given, swapped = (np.abs(position - centre).max(axis=1) for position in (given, given[:, ::-1]))
        return row_note(lost & (swapped < as_given / 4), "latitude and longitude look swapped")

    def _counts(self, found: Estimates, attributes: Array, store: LiveStore) -> Counter[str]:
        ok, driven = found.status == Status.OK, found.distance_m > 0
        remarks = {"pooled": ok & (attributes == 0).any(axis=1), "seen": ok & (found.as_of < self.model.seen_until)}
        if self.live.given:
            used = np.where(ok, np.minimum(found.as_of, found.depart_at), 0)
            stale = found.live & (used - store.latest(used) > STALE_S)
            departed = ok & (found.depart_at < found.as_of)
            remarks |= {"live": found.live, "stale": stale, "history": driven & ~found.live, "departed": departed}
        else:
            remarks["no live"] = ok
        remarks |= {"paced": found.paced, **self._doubts(found)}
        counts = count_statuses(found.status)
        counts.update(store.left_out(np.minimum(found.as_of, found.depart_at)[ok], found.depart_at[ok]))
        counts.update({key: int(np.count_nonzero(rows)) for key, rows in remarks.items()})
        return counts

    def _doubts(self, found: Estimates) -> dict[str, Array]:
        """The rows whose times are more guessed than known, by the key in `DOUBTS`."""
        is_old = (found.status == Status.OK) & (found.depart_at - self.model.seen_until > OLD_S)
        return {"undriven": found.undriven_m > UNDRIVEN_SHARE * found.distance_m, "old": is_old}

    def _table(self, keys: list[pl.Series], found: Estimates, notes: list[pl.Series]) -> pl.DataFrame:
        notes = notes + [note for key, rows in self._doubts(found).items() for note in row_note(rows, DOUBTS[key])]
        return eta_table(keys, found, notes, self._levels, self.zone, self.model.version)


def _scored(table: pl.DataFrame, counts: Counter[str], keys: list[pl.Series], details: Details | None) -> Scored:
    if details and details.geometry:
        table = table.with_columns(details.lines(table.height))
    return Scored(table, counts, details.parts(keys) if details and details.explained else None)


def _numbers(frame: pl.DataFrame, name: str) -> Array:
    return frame[name].to_numpy() if name in frame else np.full(frame.height, np.nan)
