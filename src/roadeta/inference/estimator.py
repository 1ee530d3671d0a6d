"""Asks the GNN about routes and roads. A row's answer never depends on the other rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from roadeta.core.arrays import Array, compact, ranges
from roadeta.core.calendar import MOMENT_FEATURES, MOMENTS, SLOT_S, slot_of
from roadeta.core.paths import Paths
from roadeta.history.floor import above_floor
from roadeta.history.season import Season
from roadeta.inference.calibration import Calibration, Method, kinds_of, towards_sum
from roadeta.inference.mode import inference
from roadeta.inference.route_clock import (
    DRIVING_S,
    MOST_LOG_FACTOR,
    SECONDS,
    SLOT_MS,
    TURN_S,
    USUAL_S,
    RoadTables,
    Slots,
    Steps,
    drive,
    sum_width,
)
from roadeta.inference.served_roads import FINISH, SMOOTH_START, START, timetabled
from roadeta.inference.traffic import ForecastTraffic, Traffic
from roadeta.live.series import REACH_SLOTS
from roadeta.live.store import LiveStore
from roadeta.model.batch import distinct_rows
from roadeta.model.decoder import Clocks, seconds
from roadeta.model.features import MAP_SECONDS, METRES
from roadeta.model.forecaster import FACTOR, knot_shares
from roadeta.model.gnn import Gnn, Summary
from roadeta.model.road_encoder import EncodedRoads
from roadeta.model.route_head import MEDIAN, SCORES, End, Pair, Sums
from roadeta.model.shape import TURN_RANK
from roadeta.roads.timed_paths import TimedPaths, Timetable

# Work is cut into pieces that stay in the processor's cache, and whose forecasts take little memory.
STEPS_AT_ONCE, NODE_STATES_AT_ONCE = 80_000, 100_000
KEPT_CLOCKS, KEPT_CLOCK_ROWS = 256, 128  # questions about now ask the clock the same few things again and again
MOST_PACE = 0.35  # the log of the most that a vehicle's own pace changes its times
NO_FORECASTS = np.zeros((0, 0, 0, 0), np.float32)

T = TypeVar("T")


class Trips(NamedTuple):
    """Questions, with their paths. The model is asked about no empty one."""

    paths: Paths
    depart_at: Array
    as_of: Array
    attributes: Array  # int32 [trips, attributes]
    planned: Array  # bool
    ends: Array  # [trips, 4]: origin lat and lon, destination lat and lon. Read only where planned
    snap_m: Array
    under_way: Array  # bool
    vehicle_key: Array

    @classmethod
    def joined(cls, parts: Sequence["Trips"]) -> "Trips":
        paths, *columns = zip(*parts, strict=True)
        return cls(Paths.joined(paths), *map(np.concatenate, columns))

    def take(self, rows: Array) -> "Trips":
        """`rows` ascend."""
        return (
            self if len(rows) == len(self.as_of) else Trips(self.paths.take(rows), *(part[rows] for part in self[1:]))
        )


class RouteTimes(NamedTuple):
    mean_s: Array
    sum_s: Array  # of the segments' and turns' means, before the route head
    log_quantiles: Array  # [trips, len(SCORES)]: of each quantile over `sum_s`
    live: Array  # bool: live data had a say
    paced: Array  # bool: so had the vehicle's own pace
    corrected: Array  # 0 to 1: how far the sum may be corrected

    @classmethod
    def blank(cls, count: int) -> "RouteTimes":
        mean_s, sum_s = np.full((2, count), np.nan)
        live, paced = np.zeros((2, count), bool)
        return cls(mean_s, sum_s, np.zeros((count, len(SCORES))), live, paced, np.zeros(count))

    def take(self, rows: Array | slice) -> "RouteTimes":
        return RouteTimes(*(column[rows] for column in self))

    def put(self, rows: Array, times: "RouteTimes") -> None:
        for column, values in zip(self, times, strict=True):
            column[rows] = values

    def delayed(self, seconds: Array) -> "RouteTimes":
        """With these seconds added to every outcome."""
        sum_s = self.sum_s + seconds
        quantiles_s = self.sum_s[:, None] * np.exp(self.log_quantiles) + seconds[:, None]
        return self._replace(
            mean_s=self.mean_s + seconds, sum_s=sum_s, log_quantiles=np.log(quantiles_s / sum_s[:, None])
        )

    def blend(self, other: "RouteTimes", share: Array) -> "RouteTimes":
        """That share of the way to the other times."""
        mean_s, sum_s = (own + share * (theirs - own) for own, theirs in zip(self[:2], other[:2], strict=True))
        own, theirs = (times.log_quantiles + np.log(times.sum_s / sum_s)[:, None] for times in (self, other))
        return self._replace(mean_s=mean_s, sum_s=sum_s, log_quantiles=own + share[:, None] * (theirs - own))

    def quantile(self, level: float) -> Array:
        """Seconds. Between the head's own quantiles, and beyond them, the distribution is piecewise log-normal."""
        score = NormalDist().inv_cdf(level)
        low = min(max(sum(known <= score for known in SCORES) - 1, 0), len(SCORES) - 2)
        share = (score - SCORES[low]) / (SCORES[low + 1] - SCORES[low])
        return self.sum_s * np.exp((1 - share) * self.log_quantiles[:, low] + share * self.log_quantiles[:, low + 1])


class Departures(NamedTuple):
    """[paths]: when each is started, by what, and in which traffic."""

    depart_at: Array
    attributes: Array
    snapshot: Array
    store: LiveStore | None  # None if live data has no say


def has_a_say(snapshot: Array, depart_at: Array) -> Array:
    return slot_of(depart_at) - snapshot < REACH_SLOTS


@dataclass(frozen=True, eq=False)
class Estimator:
    gnn: Gnn
    roads: EncodedRoads
    timetable: Timetable
    season: Season
    traffic: Traffic
    calibration: Calibration
    _clocks: dict[tuple[bytes, bytes], tuple[Array, Array]] = field(default_factory=dict, init=False)

    def timed(self, trips: Trips, store: LiveStore) -> TimedPaths:
        drives = self.timetable.drives(trips.paths, trips.depart_at, store.snapshots(trips.as_of), trips.attributes)
        drives = drives._replace(under_way=trips.under_way, vehicle_key=trips.vehicle_key)
        return (
            self.timetable.as_planned(drives, trips.planned, trips.ends, trips.snap_m)
            if trips.planned.any()
            else drives
        )

    @inference()
    def drive_times(self, drives: TimedPaths, store: LiveStore | None = None) -> RouteTimes:
        """A kind of question that history answers gets the plain sum here."""
        times, kind, gnn = RouteTimes.blank(drives.size), kinds_of(drives), self.gnn
        is_learned = self.calibration.method[kind] == Method.LEARNED
        for rows, summary in self.summaries(drives, store):
            pair, times.corrected[rows] = self.trust(summary.sums, summary.pair, kind[rows])
            output, sum_s = gnn.read(summary._replace(pair=pair)), summary.driving_s + gnn.head.ends_seconds(pair)
            if (corrected := times.corrected[rows] * is_learned[rows]).min() < 1:
                output = towards_sum(output, sum_s, torch.from_numpy(corrected).float())
            for column, values in zip(times[:3], gnn.answer(output, sum_s, summary.live), strict=True):
                column[rows] = values.numpy()
            times.live[rows] = summary.live is not None
        times.live[~has_a_say(drives.snapshot, drives.depart_at)] = False
        ahead = drives.depart_at / SLOT_S - drives.snapshot
        spread = self.calibration.spreads(kind, times.corrected * is_learned, times.live, ahead)[:, None]
        median, pace = (
            times.log_quantiles[:, MEDIAN, None],
            self.pace(drives.vehicle_key, drives.snapshot, ahead, store),
        )
        log_quantiles = median + spread * (times.log_quantiles - median)
        return RouteTimes(
            times.mean_s * pace, times.sum_s * pace, log_quantiles, times.live, pace != 1, times.corrected
        )

    def trust(self, sums: Sums, pair: Pair, kind: Array) -> tuple[Pair, Array]:
        """The pair as the route head is asked about it, and how far the sum may be corrected."""
        facts = sums.facts.numpy()
        known_share = 1 - np.minimum(facts[:, MAP_SECONDS] / (sums.usual_s.numpy() + 1e-3), 1)
        under_way, corrected = self.calibration.trust(kind, facts[:, METRES], pair.under_way.numpy(), known_share)
        return pair._replace(under_way=torch.from_numpy(under_way).float()), corrected

    def pace(self, vehicle_key: Array, snapshot: Array, ahead: Array, store: LiveStore | None) -> Array:
        """The factor on each vehicle's times, `ahead` slots after the snapshot. It fades out with the forecast."""
        if store is None or not vehicle_key.any():
            return np.ones(len(vehicle_key))
        log_pace = store.paces.features(vehicle_key, snapshot) @ self.calibration.pace_weights
        return np.exp(log_pace.clip(-MOST_PACE, MOST_PACE) * np.clip(1 - (ahead / REACH_SLOTS) ** 2, 0, 1))

    def summaries(self, drives: TimedPaths, store: LiveStore | None) -> Iterator[tuple[Array, Summary]]:
        """Some of the drives at a time, with their rows. They come in order of snapshot, so that each is met once."""
        for rows, part, own_store in self._parts(drives, store):
            yield rows, self._summarise(part, own_store)

    def _parts(
        self, drives: TimedPaths, store: LiveStore | None
    ) -> Iterator[tuple[Array, TimedPaths, LiveStore | None]]:
        live = has_a_say(drives.snapshot, drives.depart_at) & bool(store and len(store.series.slot))
        key = np.where(live, drives.snapshot, -1)
        # One pass serves a few drives, even if live data has no say in some: past its reach a forecast is all zeros.
        shared = key[live] if isinstance(self.traffic, ForecastTraffic) else key
        if 0 < drives.ptr[-1] < STEPS_AT_ONCE and (shared == shared[:1]).all():
            yield np.arange(drives.size), drives, store if live.any() else None
            return
        order = np.argsort(key, kind="stable")
        snapshots = np.cumsum(np.diff(key[order], prepend=-1) != 0) - 1
        by_snapshots = snapshots // (1 + NODE_STATES_AT_ONCE // len(self.traffic.graph.fed))
        by_steps = np.cumsum(np.diff(drives.ptr)[order]) // STEPS_AT_ONCE
        for rows in np.split(order, np.flatnonzero(np.diff(by_snapshots + by_steps)) + 1) if drives.size else []:
            yield rows, drives.take(rows), store if live[rows[0]] else None

    @inference()
    def step_times(self, drives: TimedPaths, store: LiveStore | None = None) -> Array:
        """[steps]: the seconds of each, with the turn before it. Without live data: the season's usual ones."""
        step_s = np.empty(len(drives.segment), np.float32)
        nothing = np.zeros((len(self.tables.node), 0), np.float32)
        tables = self.tables._replace(facts=nothing, state=nothing)
        if store is None:
            self._drive(drives, tables, None, step_s)
            return step_s
        for rows, part, own_store in self._parts(drives, store):
            self._drive(part, tables, own_store, own_s := np.empty(len(part.segment), np.float32))
            step_s[ranges(drives.ptr[rows], drives.ptr[rows + 1])[1]] = own_s
        return step_s

    def ends_times(self, drives: TimedPaths) -> tuple[Array, Array]:
        """The seconds that starting each adds, and finishing it."""
        first, last = drives.ptr[:-1], drives.ptr[1:] - 1
        ends_s, season = self.roads.ends_s.numpy(), self.season.factor(slot_of(drives.depart_at), drives.moment[first])
        start_s = ends_s[drives.segment[first], np.where(drives.planned, SMOOTH_START, START)] * ~drives.under_way
        return start_s * season, ends_s[drives.segment[last], FINISH] * season

    @inference()
    def road_times(self, at: float, as_of: float, attributes: Array, store: LiveStore) -> tuple[Array, Array]:
        """The mean seconds of every segment and every turn, for a vehicle that gets there at `at`."""
        slot, snapshot = slot_of(np.array([at])), store.snapshots(np.array([as_of]))
        moment = self.timetable.calendar.moments(slot)
        segment_s, turn_s = self.usual_times(moment, attributes)
        factor = np.repeat(self.season.factor(slot, moment), len(segment_s))
        if (ahead := max(int((slot - snapshot)[0]), 0)) < REACH_SLOTS:
            knot, share = (values[ahead] for values in self._knot_shares)
            states = self.traffic.forecasts(store, snapshot, attributes[None])[0][0, :, knot : knot + 2, FACTOR]
            by_node = np.exp(np.minimum(states @ [1 - share, share], MOST_LOG_FACTOR))
            factor *= np.append(by_node, 1)[self.tables.node]
        return np.maximum(segment_s * factor, self.tables.floor_s), turn_s * factor[self.timetable.network.turn_to]

    @inference()
    def usual_times(self, moments: Array, attributes: Array) -> tuple[Array, Array]:
        """The usual seconds of every segment and every turn, over these moments and all seasons."""
        mix = self.clocks(moments, np.tile(attributes, (len(moments), 1))).mix.mean(0)
        segment_s = above_floor(seconds(self.roads.segment, mix), self.roads.floor_s)
        return segment_s.numpy(), seconds(self.roads.turn, mix[: 1 + TURN_RANK]).numpy()

    def clocks(self, moments: Array, attributes: Array) -> Clocks:
        return self.gnn.clock(torch.from_numpy(MOMENT_FEATURES[moments]), torch.tensor(attributes, dtype=torch.int64))

    def on_the_clock(
        self, departures: Departures, typical_s: Array, attempt: Callable[[Slots, Tensor], tuple[Array, T]]
    ) -> T:
        """Call `attempt` with the slots that these paths will meet, and the clock's states at their departures.

        It returns when each ended, and its result. If that was later than was provided for, it is called again.
        """
        count, first = 2 + (2 * typical_s // SLOT_S).astype(np.int64), slot_of(departures.depart_at)
        elapsed = (departures.depart_at / SLOT_S - first).astype(np.float32)[:, None]
        combinations, combination = distinct_rows(departures.attributes)
        forecasts, forecast = NO_FORECASTS, np.zeros(len(count), np.int64)
        ahead = np.minimum(np.maximum(first - departures.snapshot, 0), REACH_SLOTS)
        if departures.store is not None:
            snapshot = np.where(ahead < REACH_SLOTS, departures.snapshot, departures.snapshot[ahead.argmin()])
            forecasts, forecast = self.traffic.forecasts(departures.store, snapshot, departures.attributes)
        while True:
            ptr, slots = ranges(first, first + count)
            moments = self.timetable.calendar.moments(slots)
            distinct, clock = compact(combination.repeat(count) * MOMENTS + moments, len(combinations) * MOMENTS)
            mix, state = self._kept_clocks(distinct, combinations)
            season = self.season.factor(slots, moments)
            met = Slots(ptr[:-1], count, forecast, ahead, clock, season, mix, forecasts, *self._knot_shares)
            now, soon = state[clock[met.first]], state[clock[met.first + 1]]
            end_ms, result = attempt(met, torch.from_numpy(now + elapsed * (soon - now)))
            if (end_ms < count * SLOT_MS).all():
                return result
            count = np.where(end_ms < count * SLOT_MS, count, 2 * (end_ms // SLOT_MS))

    @cached_property
    def tables(self) -> RoadTables:
        arrays = {name: getattr(self.roads, name).contiguous().numpy() for name in RoadTables._fields[:-2]}
        graph, is_timetabled = self.traffic.graph, timetabled(self.timetable.network)
        return RoadTables(**arrays, node=np.where(is_timetabled, -1, graph.node), fed=graph.fed[graph.node])

    @cached_property
    def tables_for_mean(self) -> RoadTables:
        """With the state as the mean alone reads it, for a matrix."""
        return self.tables._replace(state=self.gnn.head.for_mean(self.roads.state).detach().numpy())

    def _kept_clocks(self, clocks: Array, combinations: Array) -> tuple[Array, Array]:
        """The mix and the state of each of these: a moment, plus `MOMENTS` times a row of `combinations`."""
        if (found := self._clocks.get(key := (clocks.tobytes(), combinations.tobytes()))) is None:
            mix, state = self.clocks(clocks % MOMENTS, combinations[clocks // MOMENTS])
            found = mix.numpy(), state.numpy()
            if len(self._clocks) >= KEPT_CLOCKS:
                self._clocks.clear()
            if len(clocks) <= KEPT_CLOCK_ROWS:
                self._clocks[key] = found
        return found

    def _drive(
        self, drives: TimedPaths, tables: RoadTables, store: LiveStore | None, step_s: Array
    ) -> tuple[Array, Tensor]:
        """The sums along each, and the clock's state at its departure."""
        steps = Steps(drives.ptr, drives.segment, drives.turn, drives.fraction)

        def attempt(slots: Slots, clock: Tensor) -> tuple[Array, tuple[Array, Tensor]]:
            now_ms = (drives.depart_at % SLOT_S * 1000).astype(np.int64)
            sums = np.zeros((drives.size, sum_width(tables, slots)), np.float32)
            drive(tables, steps, slots, np.arange(drives.size, dtype=np.int32), now_ms, sums, step_s)
            return now_ms, (sums, clock)

        departures = Departures(drives.depart_at, drives.attributes, drives.snapshot, store)
        return self.on_the_clock(departures, drives.total(self.timetable.typical_s), attempt)

    def _summarise(self, drives: TimedPaths, store: LiveStore | None) -> Summary:
        columns, clock = self._drive(drives, self.tables, store, np.zeros(0, np.float32))
        sums, driving_s, live = split_sums(columns, self.tables)
        first, last = drives.segment[drives.ptr[:-1]], drives.segment[drives.ptr[1:] - 1]
        state, km, seconds = self.tables.state, drives.ends, np.add(*self.ends_times(drives))
        pair = seconds, km[:, 2:] - km[:, :2], drives.planned, drives.snap_m, drives.under_way
        return Summary(
            sums,
            Pair(*(torch.from_numpy(values.astype(np.float32)) for values in pair)),
            End(torch.from_numpy(state[first]), torch.from_numpy(km[:, :2])),
            End(torch.from_numpy(state[last]), torch.from_numpy(km[:, 2:])),
            clock,
            driving_s,
            live,
        )

    @cached_property
    def _knot_shares(self) -> tuple[Array, Array]:
        knot, share = knot_shares(torch.arange(REACH_SLOTS + 1), torch.tensor(self.traffic.knots))
        return knot.numpy(), share.numpy()


def split_sums(columns: Array, tables: RoadTables) -> tuple[Sums, Tensor, Tensor | None]:
    """What `drive` added up, as a `Summary`'s `sums`, `driving_s` and `live`."""
    state_at = SECONDS + tables.facts.shape[1]
    live_at = state_at + tables.state.shape[1]
    # The head works on narrow parts a column at a time, which is quickest if each column is contiguous.
    narrow = np.ascontiguousarray(columns[:, :state_at].T)
    sums = Sums(
        *map(torch.from_numpy, (narrow[USUAL_S], narrow[TURN_S], narrow[SECONDS:].T, columns[:, state_at:live_at]))
    )
    live = (np.ascontiguousarray(columns[:, live_at:].T) / (narrow[DRIVING_S] + 1e-3)).T
    return sums, torch.from_numpy(narrow[DRIVING_S]), torch.from_numpy(live) if live.size else None
