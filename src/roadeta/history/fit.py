"""Counts drives into a `History`."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from roadeta.core.arrays import Array, compact, owners
from roadeta.core.calendar import BANDS, MOMENT_BAND, MOMENT_HOUR
from roadeta.core.threads import map_blocks
from roadeta.history.features import AREA, FOLDS, IN_BAND, OWN, SEGMENT_FEATURES, TURN_FEATURES, History
from roadeta.history.floor import floor_seconds
from roadeta.history.regression import Effects, Level, Regression, misfit
from roadeta.roads.network import Network
from roadeta.roads.timed_paths import TimedPaths

SEGMENT, TURN, START, FINISH = range(4)  # the sorts of place, in the order in which they are numbered
# Of a place of each sort that usually takes so many seconds. Longer ones average over more, and deviate less.
OWN_DEVIATION, OWN_S = np.array([0.42, 0.6, 0.14, 0.14]), np.array([10, 4, 20, 20])
END_S = 15.0  # what starting or finishing a trip takes, before any data
CONTEXTS = len(BANDS) + 1  # typical vehicles in each band, and the others at any time
PRIOR_S = 300.0  # an average is drawn towards zero as if by this much driving
# Many iterations where the data is small and its paths are long; few where it is large, and settles soon.
STEP_BUDGET, ITERATIONS = 100_000_000, (25, 40)
TRUST = (1.0, 0.7, 0.5, 0.35)


def guess_turn_s(network: Network) -> Array:
    """Seconds lost at each turn, before any data."""
    choice = np.diff(network.turn_ptr)[network.turn_from] > 2
    controlled = (network.signals + network.stop_signs)[network.turn_from] > 0
    bend = np.abs(network.turn_angle) / 90
    return (0.5 + choice + 3 * controlled + 3 * bend + 15 * network.turn_is_u).astype(np.float32)


def passes_of(drives: TimedPaths, network: Network) -> tuple[Array, Array]:
    """How often each segment was driven, and each turn taken on a route that we did not plan."""
    observed = (drives.turn >= 0) & ~drives.planned[owners(drives.ptr)]
    turns = np.bincount(drives.turn[observed], minlength=network.turn_count)
    return np.bincount(drives.segment, drives.fraction, network.segment_count), turns


def build_history(
    network: Network,
    supersegment: Array,
    drives: TimedPaths,
    fold: Array,
    typical: Array,
    whole: Array,
    *,
    tune: bool = True,
) -> History:
    """`typical` marks the drives with the attribute values that are most asked about, and `whole` the whole trips."""
    places = _Places(network, supersegment)
    moment = drives.moment[drives.ptr[:-1]]
    used, passes = places.visited(drives, whole)
    pace, prior_s = places.priors(used, passes, drives.duration_s, MOMENT_HOUR[moment] * 2 + typical)
    observed_s, context = (
        (drives.duration_s / pace).astype(np.float32),
        np.where(typical, MOMENT_BAND[moment], len(BANDS)),
    )
    columns = passes.indices + np.repeat((context * len(used)).astype(np.int32), np.diff(passes.indptr))
    exposure = csr_array(
        (passes.data * prior_s[used][passes.indices], columns, passes.indptr), (drives.size, CONTEXTS * len(used))
    )
    levels, floor_s = places.levels(prior_s, used, passes), floor_seconds(network, drives)
    floor = np.pad(floor_s, (0, len(prior_s) - len(floor_s)))[used] / prior_s[used]
    fits = _fit_folds(exposure, observed_s, fold, levels, used, floor, tune)

    segments = np.zeros((FOLDS + 1, network.segment_count, SEGMENT_FEATURES), np.float16)
    turns = np.zeros((FOLDS + 1, network.turn_count, TURN_FEATURES), np.float16)
    prior_total_s = exposure @ np.ones(exposure.shape[1], np.float32)
    for left_out in range(FOLDS + 1):
        weight, effects = (fold != left_out).astype(np.float32), fits.get(left_out, fits[FOLDS])
        seen = _residuals(exposure, weight, observed_s, exposure @ effects.ratios, prior_total_s)
        count = passes.T @ weight / max(weight.mean(), 0.01)
        segments[left_out], turns[left_out] = places.features(levels, used, effects, count, seen)
    segment_s, turn_s, _, _ = places.split(prior_s)
    return History(floor_s, segment_s, turn_s, prior_s[places.first[START:]] * whole.any(), segments, turns)


def _fit_folds(
    exposure: Any, observed_s: Array, fold: Array, levels: dict[str, Level], used: Array, floor: Array, tune: bool
) -> dict[int, Effects]:
    """With `tune`, narrow the priors, the finest most, for as long as that predicts the left-out folds better."""
    iterations = int(np.clip(STEP_BUDGET // exposure.nnz, *ITERATIONS))
    best_loss = np.inf
    for trust in TRUST if tune and iterations == ITERATIONS[1] else TRUST[:1]:
        narrowed = {
            name: level.at(used, trust**2 if name in ("approach", "own") else trust) for name, level in levels.items()
        }
        regression = Regression(exposure, observed_s, narrowed, CONTEXTS, floor)
        fits = _fit_without(np.unique(fold).tolist(), regression, fold, iterations)
        loss = sum(misfit(exposure @ fit.ratios, observed_s)[0][fold == out].sum() for out, fit in fits.items())
        if loss >= best_loss:
            break
        best_loss, best_fits, best = loss, fits, regression
    return best_fits | {FOLDS: best.fit(np.ones(len(fold), bool), iterations)}


def _fit_without(folds: list[int], regression: Regression, fold: Array, iterations: int) -> dict[int, Effects]:
    """One fit for each fold that is left out, on every core."""
    fits = map_blocks(lambda index, _: regression.fit(fold != folds[index], iterations), len(folds), 1)
    return dict(zip(folds, fits, strict=True))


class _Places:
    """Every segment, turn, start and finish of a map, numbered in that order."""

    def __init__(self, network: Network, supersegment: Array) -> None:
        self.network, self.supersegment = network, supersegment
        every = np.arange(network.segment_count)
        self.segment = np.concatenate([every, network.turn_from, every, every])
        sizes = [len(every), network.turn_count, len(every), len(every)]
        self.sort, self.first = np.repeat(np.arange(4), sizes), np.cumsum([0, *sizes[:-1]])
        side = np.digitize(network.turn_angle, [-30, 30]) + 3 * (network.signals[network.turn_from] > 0)
        self.kind = np.concatenate([8 + network.road_class.astype(int), 2 + side, 0 * every, 0 * every + 1])

    def split(self, values: Array) -> list[Array]:
        return np.split(values, self.first[1:])

    def visited(self, drives: TimedPaths, whole: Array) -> tuple[Array, Any]:
        """The places in use, and sparse [drives, used]: how often each drive passes each."""
        first, last = drives.ptr[:-1], drives.ptr[1:] - 1
        place = np.column_stack([drives.segment, drives.turn + np.int32(self.first[TURN])])
        count = np.column_stack([drives.fraction, np.ones_like(drives.fraction)])
        place[first, 1], count[first, 1] = np.where(whole, self.first[START], 0) + drives.segment[first], whole
        after = 2 * drives.ptr[1:][whole]
        place = np.insert(place.ravel(), after, self.first[FINISH] + drives.segment[last[whole]])
        used, column = compact(place, len(self.sort))
        ptr = (2 * drives.ptr + np.r_[0, np.cumsum(whole)]).astype(np.int32)
        return used, csr_array(
            (np.insert(count.ravel(), after, 1), column.astype(np.int32), ptr), (drives.size, len(used))
        )

    def priors(self, used: Array, passes: Any, observed_s: Array, hour: Array) -> tuple[Array, Array]:
        """A factor for each drive's hour, near 1 on average, and each place's seconds from its kind alone."""
        ends_s = np.full(2 * self.network.segment_count, END_S, np.float32)
        guess_s = np.concatenate([self.network.free_flow_s, guess_turn_s(self.network), ends_s])
        kinds = csr_array((guess_s[used], self.kind[used], np.arange(len(used) + 1)), (len(used), self.kind.max() + 1))
        per_kind = passes @ kinds
        overall, strength_s = observed_s.sum() / per_kind.sum(), 3 * PRIOR_S
        by_kind = np.full(per_kind.shape[1], overall, np.float32)
        for _ in range(10):  # expectation-maximisation
            expected_s = np.maximum(per_kind @ by_kind, 0.1)
            by_hour = (np.bincount(hour, observed_s) + strength_s) / (np.bincount(hour, expected_s) + strength_s)
            pace = by_hour[hour] / np.average(by_hour[hour], weights=expected_s)
            shared_s = by_kind * (per_kind.T @ (observed_s / pace / expected_s).astype(np.float32))
            by_kind = ((shared_s + strength_s * overall) / (per_kind.sum(0) + strength_s)).astype(np.float32)
        return pace, (guess_s * by_kind[self.kind]).astype(np.float32)

    def levels(self, prior_s: Array, used: Array, passes: Any) -> dict[str, Level]:
        x, y = (
            along[self.segment]
            for along in self.network.project(*self.network.locate(np.arange(len(self.supersegment)), 0.5))
        )

        def cells(side_m: float) -> Array:
            return np.unique(x // side_m * 1e6 + y // side_m, return_inverse=True)[1]

        ends = np.where(self.sort >= START, self.sort, 0)
        doublings = np.zeros(len(self.sort), int)
        doublings[used] = np.log2(1 + passes.sum(0))
        own = OWN_DEVIATION[self.sort] * (OWN_S[self.sort] / (prior_s + 1)) ** 0.2
        return {
            "kind": Level(self.kind, 0.3, 0.1),
            "district": Level(4 * cells(1000) + ends, np.where(ends, 0.2, 0.05), 0.05),
            "block": Level(4 * cells(240) + ends, 0.15),
            "supersegment": Level(4 * self.supersegment[self.segment] + ends, np.where(ends, 0.08, 0.12), 0.1),
            "popularity": Level(4 * doublings + self.sort, 0.1),
            "approach": Level(4 * self.segment + ends, np.where(ends, 0.01, 0.15)),  # a segment, and the turns off it
            "own": Level(np.arange(len(self.sort)), own),
        }

    def features(
        self, levels: dict[str, Level], used: Array, effects: Effects, count: Array, seen: Array
    ) -> tuple[Array, Array]:
        """Of segments, and of turns. A place that was not used has the effects of its groups that were."""
        spread = {name: level.spread(used, effects.by_level[name]) for name, level in levels.items()}
        in_context = sum(levels[name].spread(used, values) for name, values in effects.by_context.items())
        table = np.zeros((len(self.sort), IN_BAND.stop + 2), np.float32)
        table[:, AREA] = spread["kind"] + spread["district"] + spread["block"] + spread["popularity"]
        table[:, OWN] = spread["supersegment"] + spread["approach"] + spread["own"]
        table[:, IN_BAND.start : -1] = in_context
        table[used, -1] = np.log1p(count) / 4
        roads, turns, starts, finishes = self.split(table)

        passes = np.expm1(4 * turns[:, -1])
        share = passes / (np.bincount(self.network.turn_from, passes, len(roads))[self.network.turn_from] + 1)
        residuals = np.zeros((len(roads), seen.shape[1]), np.float32)
        residuals[used[used < len(roads)]] = seen[used < len(roads)]
        ends = [end[:, AREA] + end[:, OWN] for end in (starts, finishes)]
        return np.column_stack([roads, self.split(spread["supersegment"])[SEGMENT], *ends, residuals]), np.column_stack(
            [turns, share]
        )


def _residuals(exposure: Any, weight: Array, observed_s: Array, usual_s: Array, prior_s: Array) -> Array:
    """[used, features]: how the drives over each place differ from the usual: by context, in sign and in size."""
    slack_s = 0.2 * (usual_s + observed_s) + 1
    error = 1.4 * (observed_s - usual_s) / (usual_s + slack_s)
    against_prior = np.log((observed_s + slack_s) / (prior_s + slack_s))
    values = np.column_stack([np.ones_like(error), error, np.tanh(5 * error), np.abs(error), against_prior])
    sums = (exposure.T @ (weight[:, None] * values)).reshape(CONTEXTS, -1, values.shape[1])
    overall = sums.sum(0)
    by_context = sums[..., 1] / (sums[..., 0] + PRIOR_S)
    return 2 * np.column_stack([by_context.T, overall[:, 2:] / (overall[:, :1] + PRIOR_S)])
