"""What the past says about each segment and turn, as features.

Only sums over paths are observed, so times are shared out by expectation-maximisation. Its fixed point makes a road's
time the total spent on it over the number of passes, however the fixes fell. Every figure comes in one version per
fold, which leaves that fold's days out, and a last version that has them all. All features of an unseen road are zero.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from roadeta.core.arrays import Array, compact, owners
from roadeta.traffic.clock import BANDS, MOMENT_BAND, MOMENT_HOUR
from roadeta.traffic.drives import Drives

if TYPE_CHECKING:
    from roadeta.roads.network import Network

FOLDS = 5
# A road is drawn towards its class as if it had been driven for this long at the class's pace.
PRIOR_S = 100.0
SEGMENT_FEATURES = 9 + len(BANDS)
TURN_FEATURES = 3
# Passes over the data: many where it is small and its paths are long, few where it is large and settles at once.
STEP_BUDGET, PASSES = 60_000_000, (6, 40)


class History(NamedTuple):
    segment_prior_s: Array  # [segments]: the usual seconds of a road of this kind and length
    turn_prior_s: Array  # [turns]
    segments: Array  # [FOLDS + 1, segments, SEGMENT_FEATURES]; the first is the log of usual over prior seconds
    turns: Array  # [FOLDS + 1, turns, TURN_FEATURES]; likewise


def guess_turn_s(network: "Network") -> Array:
    """Seconds lost at each turn, before any data."""
    choice = np.diff(network.turn_ptr)[network.turn_from] > 2
    controlled = (network.signals + network.stop_signs)[network.turn_from] > 0
    bend = np.abs(network.turn_angle) / 90
    return (0.5 + choice + 3 * controlled + 3 * bend + 15 * network.turn_is_u).astype(np.float32)


def build_history(network: "Network", supersegment: Array, drives: Drives, fold: Array, typical: Array) -> History:
    """`fold` is each drive's; `typical` marks those with the attribute values that are most asked about."""
    count = network.segment_count
    guess_s = np.concatenate([network.free_flow_s, guess_turn_s(network)])
    used, exposure = _exposure(drives, guess_s, count)
    moment, observed_s = drives.moment[drives.ptr[:-1]], drives.duration_s
    kind = _kinds(network)
    pace, by_kind = _fit_pace_and_kinds(exposure, kind[used], observed_s, MOMENT_HOUR[moment] * 2 + typical, kind.max())
    prior_s = (guess_s * by_kind[kind]).astype(np.float32)
    exposure.data *= by_kind[kind[used]].astype(np.float32)[exposure.indices]

    weight = np.where(typical, 1, 0.3)[:, None] * (fold[:, None] != np.arange(FOLDS + 1))
    weight, paced_s = weight.astype(np.float32), (observed_s / pace).astype(np.float32)
    ratio, seen_s = _share_out(exposure, weight, paced_s)
    passes = seen_s / prior_s[used, None] * (weight[:, -1].sum() / np.maximum(weight.sum(0), 1))

    segments = np.zeros((FOLDS + 1, count, SEGMENT_FEATURES), np.float32)
    turns = np.zeros((FOLDS + 1, network.turn_count, TURN_FEATURES), np.float32)
    split = np.searchsorted(used, count)
    roads, turned = used[:split], used[split:] - count
    groups = np.column_stack([np.eye(len(BANDS), dtype=bool)[MOMENT_BAND[moment]], typical, ~typical])
    on_roads, prior_total_s = exposure[:, :split].T, exposure @ np.ones(len(used), np.float32)
    for version, (ratios, seen, count_of) in enumerate(zip(ratio.T, seen_s.T, passes.T, strict=True)):
        excess = np.bincount(supersegment[roads], (seen * (ratios - 1))[:split], supersegment.max() + 1)
        pooled = np.log1p(excess / (np.bincount(supersegment[roads], seen[:split], len(excess)) + PRIOR_S))
        segments[version, :, 1] = pooled[supersegment]
        segments[version, roads, 0] = np.log(ratios[:split])
        segments[version, roads, 2] = np.log1p(count_of[:split]) / 4
        segments[version, roads, 3] = (seen / (seen + 5 * PRIOR_S))[:split]
        segments[version, roads, 4:] = _residuals(
            on_roads, weight[:, version], groups, paced_s, exposure @ ratios, prior_total_s
        )
        leaving = np.bincount(network.turn_from[turned], count_of[split:], count)[network.turn_from[turned]]
        share = count_of[split:] / (leaving + 1)
        turns[version, turned] = np.column_stack([np.log(ratios[split:]), np.log1p(count_of[split:]) / 4, share])
    return History(prior_s[:count], prior_s[count:], segments, turns)


def _exposure(drives: Drives, guess_s: Array, segment_count: int) -> tuple[Array, Any]:
    """The segments and turns (numbered after them) in use, and a sparse [drives, used] of seconds spent on each."""
    from scipy.sparse import csr_array

    turning = drives.turn >= 0
    column = np.column_stack([drives.segment, np.where(turning, drives.turn + segment_count, drives.segment)]).ravel()
    seconds = guess_s[column] * np.column_stack([drives.fraction, turning]).ravel()
    used, column = compact(column, len(guess_s))
    shape = (drives.size, len(used))
    return used, csr_array(
        (seconds.astype(np.float32), column.astype(np.int32), (2 * drives.ptr).astype(np.int32)), shape
    )


def _kinds(network: "Network") -> Array:
    """A number for each segment's class, then for each turn's kind: left, ahead or right, at a signal or not."""
    side = np.digitize(network.turn_angle, [-30, 30])
    return np.concatenate([6 + network.road_class.astype(int), 3 * (network.signals[network.turn_from] > 0) + side])


def _fit_pace_and_kinds(
    exposure: Any, kind: Array, observed_s: Array, hour: Array, last_kind: int
) -> tuple[Array, Array]:
    """A factor for each drive's hour, near 1 on average, and one for each kind of segment and turn."""
    per_kind = exposure @ np.eye(last_kind + 1, dtype=np.float32)[kind]
    overall = observed_s.sum() / per_kind.sum()
    by_kind, pace, prior_s = np.full(last_kind + 1, overall, np.float32), np.ones(len(hour)), 10 * PRIOR_S
    for _ in range(10):
        expected_s = np.maximum(per_kind @ by_kind, 0.1)
        by_hour = (np.bincount(hour, observed_s) + prior_s) / (np.bincount(hour, expected_s) + prior_s)
        pace = by_hour[hour] / np.average(by_hour[hour], weights=expected_s)
        shared_s = by_kind * ((observed_s / pace / expected_s).astype(np.float32) @ per_kind)
        by_kind = ((shared_s + prior_s * overall) / (per_kind.sum(0) + prior_s)).astype(np.float32)
    return pace, by_kind


def _share_out(exposure: Any, weight: Array, observed_s: Array) -> tuple[Array, Array]:
    """[used, versions]: usual over prior seconds, and the prior seconds for which each was seen."""
    seen_s = exposure.T @ weight
    ratio = np.ones_like(seen_s)
    for _ in range(np.clip(STEP_BUDGET // exposure.nnz, *PASSES)):
        surprise = weight * observed_s[:, None] / np.maximum(exposure @ ratio, 0.1)
        ratio = (ratio * (exposure.T @ surprise) + PRIOR_S) / (seen_s + PRIOR_S)
    return ratio, seen_s


def _residuals(on_roads: Any, weight: Array, groups: Array, observed_s: Array, usual_s: Array, prior_s: Array) -> Array:
    """[roads, features]: how the drives over each road differ from the usual: by group, in sign and in size."""
    slack_s = 0.2 * (usual_s + observed_s) + 1
    error = 1.4 * (observed_s - usual_s) / (usual_s + slack_s)
    against_prior = np.log((observed_s + slack_s) / (prior_s + slack_s))
    shape = np.column_stack([np.tanh(5 * error), np.abs(error), against_prior])
    within = np.column_stack([groups, np.ones(shape.shape, bool)]) * weight[:, None]
    values = np.column_stack([np.broadcast_to(error[:, None], groups.shape), shape])
    return 2 * (on_roads @ (within * values)) / (on_roads @ within + 3 * PRIOR_S)


def passes_of(drives: Drives, segment_count: int, turn_count: int) -> tuple[Array, Array]:
    """How often each segment was driven, and each turn taken on a route that we did not plan."""
    observed = (drives.turn >= 0) & ~drives.planned[owners(drives.ptr)]
    return np.bincount(drives.segment, drives.fraction, segment_count), np.bincount(
        drives.turn[observed], None, turn_count
    )
