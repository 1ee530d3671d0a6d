"""What the model must beat: speed limits, history, history with live speeds, and boosted trees.

They answer `route_times` as the model does, and owe it nothing but its supersegments: where a route must be planned,
they take the quickest one at the speed limits.
"""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.metrics import QUANTILE_COLUMNS
from roadeta.core.observations import Day
from roadeta.evaluation import trees
from roadeta.evaluation.averages import HistoricalAverages, timed
from roadeta.evaluation.cases import IS_FEED, IS_LOGGED_TRIP, as_trips, cases_of, live_of, sample_sources
from roadeta.evaluation.recent import RecentSpeeds, faded
from roadeta.history.features import FOLDS
from roadeta.history.usual import fit_usual_times
from roadeta.inference.estimator import Trips
from roadeta.inference.history import GROUPS, SIZES_S, HistoryTimes, group_of, scaled
from roadeta.inference.trained import TrainedModel
from roadeta.roads.network import Network
from roadeta.tables.times import parse_time

# What keeps a fit to seconds, however much data there is.
MOST_STEPS = 2_000_000  # for history, of fix-to-fix observations and feed rows, and again of logged trips
MOST_CASES = 60_000  # of each source, for everything else

LEADS_S = (0, 0, 0, 900, 900, 1800, 3600, 86_400)  # how far ahead training cases are asked about, in turn
FEWEST_PER_SIZE = 100


class Times(Protocol):
    """What every estimator answers, in seconds for each trip."""

    @property
    def mean_s(self) -> Array: ...

    def quantile(self, q: float, /) -> Array: ...


class Guess(NamedTuple):
    mean_s: Array
    quantiles_s: Array  # [trips, 3]: p10, p50 and p90. The outer two are NaN where there is no range

    def quantile(self, q: float, /) -> Array:
        """Each side of the median is taken as log-normal."""
        low, median, high = self.quantiles_s.T
        if q == 0.5:
            return median
        return median * ((low if q < 0.5 else high) / median) ** abs(
            NormalDist().inv_cdf(q) / NormalDist().inv_cdf(0.9)
        )


class Baseline(Protocol):
    def route_times(self, trips: Trips, evidence: RecentSpeeds) -> Times: ...


@dataclass(frozen=True)
class SpeedLimits:
    network: Network

    def route_times(self, trips: Trips, evidence: RecentSpeeds) -> Guess:
        seconds = trips.paths.total(self.network.free_flow_s)
        return Guess(seconds, seconds[:, None] * [np.nan, 1, np.nan])


@dataclass(frozen=True)
class Averages:
    """History, moved by live speeds unless their weights are zero, and scaled by how such answers turned out."""

    live_weights: Array  # [signals]
    ratios: Array  # [GROUPS, SIZES_S, 4]: of true to expected time: its mean, p10, p50 and p90

    @classmethod
    def fit(cls, cases: "_Cases", live_weights: Array) -> "Averages":
        expected_s = cases.usual_s * np.exp(faded(cases.signals, cases.horizon_s) @ live_weights)
        size, ratio = np.abs(np.log(expected_s[:, None] / SIZES_S)).argmin(1), cases.duration_s / expected_s
        ratios = np.empty((GROUPS, len(SIZES_S), 4))
        for group, index in np.ndindex(ratios.shape[:2]):
            # A size with too few cases borrows those of the nearest sizes, and then of the nearest group.
            distance = np.abs(size - index) + 100 * np.abs(cases.group - group)
            like = distance <= np.sort(distance)[:FEWEST_PER_SIZE][-1]
            mean = np.average(ratio[like], weights=expected_s[like])
            ratios[group, index] = mean, *np.quantile(ratio[like], list(QUANTILE_COLUMNS))
        return cls(live_weights, ratios)

    def route_times(self, trips: Trips, evidence: RecentSpeeds) -> Guess:
        expected_s = evidence.history.seconds(trips)
        if self.live_weights.any():
            expected_s *= np.exp(faded(evidence.signals(trips), trips.depart_at - trips.as_of) @ self.live_weights)
        seconds = scaled(expected_s, group_of(trips.planned, trips.under_way), self.ratios)
        return Guess(seconds[:, 0], seconds[:, 1:])


@dataclass(frozen=True)
class Trees:
    network: Network
    models: list[str]
    ratios: Array  # as of `Averages`, for the mean over the median

    def route_times(self, trips: Trips, evidence: RecentSpeeds) -> Guess:
        usual_s, calendar = evidence.history.seconds(trips), evidence.history.model.planning.calendar
        features = trees.tree_features(self.network, calendar, trips, usual_s, evidence.signals(trips))
        quantiles_s = trees.predict_trees(self.models, features, usual_s)
        mean_s, _, median_s, _ = scaled(usual_s, group_of(trips.planned, trips.under_way), self.ratios).T
        return Guess(quantiles_s[:, 1] * mean_s / median_s, quantiles_s)


@dataclass(frozen=True)
class Baselines:
    """The baselines that were fitted on a model's training days."""

    model: TrainedModel
    history: HistoricalAverages
    averages: Averages
    live_averages: Averages
    tree_models: list[str]  # empty without LightGBM, or with too few cases

    @property
    def estimators(self) -> dict[str, Baseline]:
        network = self.model.network
        found: dict[str, Baseline] = {
            "speed_limits": SpeedLimits(network),
            "history": self.averages,
            "history_live": self.live_averages,
        }
        if self.tree_models and trees.has_lightgbm():
            found["trees"] = Trees(network, self.tree_models, self.live_averages.ratios)
        return found

    def evidence(self, observations: pl.DataFrame | None) -> RecentSpeeds:
        return _recent(self.model, self.history, observations)

    def to_arrays(self) -> dict[str, Array]:
        """Plain arrays, for the model to carry."""
        return {
            **self.history.usual.places._asdict(),
            **self.history.usual.pace._asdict(),
            "ratios": self.averages.ratios,
            "live_ratios": self.live_averages.ratios,
            "live_weights": self.live_averages.live_weights,
            "trees": np.frombuffer(zlib.compress(json.dumps(self.tree_models).encode()), np.uint8).copy(),
        }

    @classmethod
    def from_arrays(cls, model: TrainedModel, arrays: Mapping[str, Array]) -> "Baselines":
        return cls(
            model,
            HistoricalAverages(model, HistoryTimes.of(arrays).usual),
            Averages(np.zeros_like(arrays["live_weights"]), arrays["ratios"]),
            Averages(arrays["live_weights"], arrays["live_ratios"]),
            json.loads(zlib.decompress(arrays["trees"].tobytes())),
        )


class _Cases(NamedTuple):
    """Training cases, each described by a history that has not seen it."""

    duration_s: Array
    usual_s: Array
    horizon_s: Array
    group: Array
    signals: Array
    features: Array


def fit_baselines(model: TrainedModel, days: Sequence[Day]) -> Baselines:
    """Fit on as much of these days as the model has seen.

    Each half of the days gives a history, whose errors on the other half teach the baselines how to use it.
    """
    seen = pl.col("start_at") <= model.seen_until
    days = [day for day in days if parse_time(day.date, model.zone) <= model.seen_until]
    histories = _fit_histories(model, pl.concat(_history_rows(days, seen), how="diagonal"))
    cases = _Cases(*map(np.concatenate, zip(*_describe_cases(model, days, seen, histories), strict=True)))

    error = np.clip(np.log(cases.duration_s / cases.usual_s), -1, 1)
    weight = np.sqrt(cases.usual_s)
    signals = faded(cases.signals, cases.horizon_s)
    live_weights = np.linalg.lstsq(signals * weight[:, None], (error - np.median(error)) * weight)[0]
    with_trees = trees.has_lightgbm() and len(error) >= trees.FEWEST_ROWS
    return Baselines(
        model,
        histories[FOLDS],
        Averages.fit(cases, np.zeros_like(live_weights)),
        Averages.fit(cases, live_weights),
        trees.fit_trees(cases.features, cases.usual_s, cases.duration_s, model.settings.seed) if with_trees else [],
    )


def _half(day: int, days: int) -> pl.Expr:
    """Alternate days, or alternate stretches of twenty minutes if there is only one."""
    return (pl.lit(day) if days > 1 else pl.col("start_at") // 1200).cast(pl.Int64).alias("half") % 2


def _history_rows(days: Sequence[Day], seen: pl.Expr) -> Iterator[pl.DataFrame]:
    for index, day in enumerate(days):
        for source in (day.labels(), day.trips().filter(IS_LOGGED_TRIP)):
            rows = source.filter(seen).with_columns(_half(index, len(days))).collect()
            steps = max(int(rows["segments"].list.len().sum()), 1)
            yield rows.sample(int(np.ceil(len(rows) * min(MOST_STEPS / len(days) / steps, 1))), seed=0)


def _fit_histories(model: TrainedModel, rows: pl.DataFrame) -> dict[int, HistoricalAverages]:
    """One without each half, and under `FOLDS` one with both."""
    drives = timed(as_trips(rows, model), model)._replace(duration_s=rows["duration_s"].cast(pl.Float32).to_numpy())
    area, typical = _areas(model, rows.filter(IS_FEED)), model.codes.typical(drives.attributes)
    values = 1 + max([1, *map(len, model.attributes.values())])
    versions = fit_usual_times(
        model.network, model.supersegment, area, drives, rows["half"].to_numpy(), typical, values
    )
    return {version: HistoricalAverages(model, usual) for version, usual in versions.items()}


def _areas(model: TrainedModel, feed_rows: pl.DataFrame) -> Array:
    """GPS probes are sparse, so they pool by supersegment. A segment that a feed covers stands alone."""
    area = model.supersegment.astype(np.int64)
    fed = feed_rows["segments"].explode().drop_nulls().unique().sort().to_numpy()
    area[fed] = area.max() + 1 + np.arange(len(fed))
    return area


def _describe_cases(
    model: TrainedModel, days: Sequence[Day], seen: pl.Expr, without: Mapping[int, HistoricalAverages]
) -> Iterator[_Cases]:
    for index, day in enumerate(days):
        cases = sample_sources(cases_of(day).filter(seen).collect(), -(-MOST_CASES // len(days)))
        observations = live_of([day]).collect()
        for (half,), rows in cases.with_columns(_half(index, len(days))).group_by("half", maintain_order=True):
            history = without.get(half, without[FOLDS])
            trips = as_trips(rows, model, np.resize(LEADS_S, len(rows)))
            usual_s, signals = history.seconds(trips), _recent(model, history, observations).signals(trips)
            features = trees.tree_features(model.network, model.planning.calendar, trips, usual_s, signals)
            horizon_s = trips.depart_at - trips.as_of
            yield _Cases(
                rows["duration_s"].to_numpy(),
                usual_s,
                horizon_s,
                group_of(trips.planned, trips.under_way),
                signals,
                features,
            )


def _recent(model: TrainedModel, history: HistoricalAverages, observations: pl.DataFrame | None) -> RecentSpeeds:
    if observations is None or observations["standing"].all():
        return RecentSpeeds.nothing(history)
    observations = observations.filter(~pl.col("standing"))
    duration_s, known_at = (observations[name].to_numpy() for name in ("duration_s", "known_at"))
    return RecentSpeeds.of(history, as_trips(observations, model), duration_s, known_at)
