"""Training, as a list of named stages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY
from roadeta.core.observations import Day
from roadeta.core.outcome import Progress, silent
from roadeta.core.settings import Settings
from roadeta.history.features import FOLDS
from roadeta.history.fit import passes_of
from roadeta.inference.estimator import Estimator, LiveStore
from roadeta.inference.observations import live_events
from roadeta.inference.planning import Planning
from roadeta.inference.trained import TrainedModel
from roadeta.live.graph import build_live_graph
from roadeta.live.series import join_series
from roadeta.roads.network import Network
from roadeta.roads.routing.router import Router
from roadeta.training import schedule
from roadeta.training.calibrate import calibrate
from roadeta.training.dataset import Dataset
from roadeta.training.initialise import can_inherit, first_weights, lay_out, within_reach
from roadeta.training.job import Job, LiveLog, Log, Result, Stage
from roadeta.training.loop import frozen_gnn, train_loop
from roadeta.training.route_choice import learn_costs
from roadeta.training.sampler import RoadSampler
from roadeta.training.split import first_slot

RunLoop = Callable[[Job, Log, Progress], Result]

# A warm start, and the refit, take this share of the steps at this share of the learning rate.
WARM_STEPS, REFIT_STEPS, GENTLE_RATE = 0.2, 0.25, 0.4
# If the segments stage peaks within this share of its steps, yet after so many passes over the data, it is run this
# often in all and the weights are averaged.
EARLY_SHARE, EARLY_PASSES, SHORT_RUNS = 0.6, 3, 4
# The traffic stage learns from the latest days, up to so many observations and node-slots; a warm start from fewer.
MOST_LIVE_ROWS, MOST_NODE_SLOTS = 8_000_000, 15_000_000


class Fitted(NamedTuple):
    model: TrainedModel
    held_out: TrainedModel  # before the refit: it has not learned from `validation`
    metrics: dict[str, float]
    validation: list[Day]
    dropped: dict[str, int]


def no_log(metrics: Mapping[str, float], step: int) -> None:
    """A `Log` that keeps nothing."""


def fit_model(
    days: Sequence[Day],
    network: Network,
    router: Router,
    settings: Settings,
    *,
    warm_start: TrainedModel | None = None,
    run_loop: RunLoop = train_loop,
    log: Log = no_log,
    progress: Progress = silent,
) -> Fitted:
    """Train on these days. A `warm_start` lends its weights and supersegments, if its settings allow."""
    parent = warm_start if warm_start and can_inherit(warm_start, settings) else None
    progress("examples and history", 0, 0)
    training = Training(sorted(days, key=lambda day: day.date), router, settings, parent, run_loop, log, progress)
    if parent is None:
        training.fit_clock()
    training.freeze_planner()
    training.fit_segments()
    training.fit_traffic()
    training.fit_routes()
    training.calibrate()
    model = training.model()
    held_out = replace(model, seen_until=training.dataset.split.validation_from * SLOT_S - 1e-3)
    validation = training.validation_days()
    if settings.training.refit:
        training.refit()
        model = training.model()
    dropped = {"trips: an implausible duration for the route": training.dataset.implausible}
    return Fitted(model, held_out, training.metrics, validation, {reason: n for reason, n in dropped.items() if n})


@dataclass
class Training:
    """The state that the stages hand on."""

    days: Sequence[Day]
    router: Router
    settings: Settings
    parent: TrainedModel | None
    run_loop: RunLoop
    log: Log
    progress: Progress
    metrics: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.network, self.rng = self.router.network, np.random.default_rng(self.settings.seed)
        self.dataset = Dataset.of(self.days, self.network, self.settings, self.parent, self.rng)
        if self.parent and self.parent.network.fingerprint == self.network.fingerprint:
            self.dataset = self.dataset.replanned(self.parent.planning)
        self.graph_inputs, self.shape = lay_out(self.dataset, len(self.days), self.settings.gnn, self.parent)
        self.weights = first_weights(self.shape, self.graph_inputs, self.dataset, self.settings.seed, self.parent)
        self.count_history()
        seen_s = self.coverage * self.history.segment_prior_s
        nodes = self.settings.gnn.traffic_nodes
        self.watch = build_live_graph(
            self.network, self.graph_inputs.supersegment, seen_s, self.dataset.fed, self.turn_counts, nodes
        )
        self.live: LiveLog | None = None
        self.spread = np.ones((2, 2))
        self.finished: dict[str, Stage] = {}  # each with the number of steps that was best

    def count_history(self) -> None:
        sums = self.dataset.learned(self.dataset.sums())
        self.coverage, self.turn_counts = passes_of(sums, self.network)
        self.history = self.dataset.history(self.graph_inputs.supersegment)

    def fit_clock(self) -> None:
        """The clock and the route head, on history's own estimates. It gives the costly next stage a good start."""
        self.run(schedule.clock_stage(self.dataset.sums(), self.dataset.trips(), self.settings))

    def fit_segments(self) -> None:
        """Road encoder and clock, on the sums over spans. The route head joins in, on given and planned trips."""
        stage = schedule.segments_stage(
            self.dataset.sums(), self.dataset.trips(), self.network.turn_count, self.settings
        )
        start, best = self.weights, self.run(stage)
        passes = best * stage.spans / max(self.dataset.sums().size, 1)
        if self.parent or passes < EARLY_PASSES or best >= stage.steps * EARLY_SHARE:
            return
        # The data ran out before the budget did. Runs from one start differ mostly in the noise that they fit.
        runs = [self.weights]
        for again in range(1, SHORT_RUNS):
            self.weights = start
            name, seed = f"{stage.name} run {again + 1}", stage.seed + 1000 * again
            self.run(replace(stage, name=name, steps=best * 4 // 3, seed=seed))
            runs.append(self.weights)
        self.weights = {name: np.mean([run[name] for run in runs], axis=0) for name in start}
        # The refit leaves the averaged road encoder alone, since further steps would fit noise.
        self.finished[stage.name] = replace(stage, trains=["clock", "head"], steps=best)

    def freeze_planner(self) -> None:
        """Fix the costs that will serve, and plan every trip with them."""
        self.progress("planner", 0, 0)
        dataset = self.dataset
        costs = learn_costs(self.estimator(), self.router, dataset.attributes.default_codes, dataset.driven, self.rng)
        self.planning = Planning(self.router, costs, dataset.timetable.calendar)
        self.dataset = dataset.replanned(self.planning)
        self.shape = within_reach(self.shape, self.dataset.learned(self.dataset.trips()), self.network)
        if self.dataset.leans_on_plans:
            self.count_history()

    def fit_traffic(self) -> None:
        """The live parts alone."""
        self.progress("live features", 0, 0)
        estimator, zone = cache(self.estimator), self.dataset.timetable.calendar.zone
        events, rows, nodes, share = [], 0, len(self.watch.segment), WARM_STEPS if self.parent else 1
        last = first_slot(self.days[-1], zone) + SLOTS_PER_DAY + 24
        for day in reversed(self.days):
            first = first_slot(day, zone)
            seen = day.live().collect()
            seen = day.trips().filter(source="trips").collect() if seen.is_empty() else seen
            version = int(self.dataset.versions(np.array([first]))[0])
            events.append(live_events(seen, estimator(version), self.dataset.attributes))
            rows += len(seen)
            enough = max(rows / MOST_LIVE_ROWS, (last - first) * nodes / MOST_NODE_SLOTS) > share
            if enough and len(events) > 2 * len(self.validation_days()):
                break
        moments = self.dataset.timetable.calendar.moments(np.arange(first, last))
        self.live = LiveLog(self.watch, join_series(events), np.array(first), moments)
        drives, slots = (self.dataset.sums(), self.dataset.trips()), len(events) * SLOTS_PER_DAY
        self.run(schedule.traffic_stage(*drives, nodes, slots, self.settings, fed=bool(self.dataset.fed.any())))

    def fit_routes(self) -> None:
        """The route head, with and without live traffic, so that it does not put one day's jam down to the clock."""
        self.run(schedule.routes_stage(self.dataset.trips(), self.settings))

    def calibrate(self) -> None:
        self.progress("calibration", 0, 0)
        trips = self.dataset.trips()
        wanted = self.dataset.split.validates(trips.snapshot) & self.dataset.attributes.typical(trips.attributes)
        store = LiveStore(self.live.events) if self.live else LiveStore()
        self.spread = calibrate(self.estimator(), trips.where(wanted), store, self.rng)
        self.metrics["calibration/spread"] = float(self.spread.mean())

    def refit(self) -> None:
        """Count the validation days into the history, and briefly go through the stages again with them."""
        self.progress("refit", 0, 0)
        self.dataset = replace(self.dataset, refitting=True)
        self.count_history()
        for stage in (self.finished[name] for name in ("segments", "traffic", "routes") if name in self.finished):
            steps, rate = round(stage.steps * REFIT_STEPS), self.settings.training.learning_rate * GENTLE_RATE
            self.run(replace(stage, name=f"{stage.name} refit", steps=steps, learning_rate=rate, seed=stage.seed + 1))

    def run(self, stage: Stage) -> int:
        """Returns the step that validated best."""
        if self.parent and not self.dataset.refitting:
            steps = max(round(stage.steps * WARM_STEPS), 1)
            stage = replace(stage, steps=steps, learning_rate=stage.learning_rate * GENTLE_RATE)
        if not stage.steps or not stage.spans + stage.trips:
            return 0
        sums, trips = self.dataset.sums(), self.dataset.trips()
        lessons = [self.dataset.lessons(drives) for drives in (sums if stage.spans else sums.take(np.arange(0)), trips)]
        live = self.live if "live_head" in stage.trains else None
        job = Job(stage, self.shape, self.weights, self.graph_inputs, self.history, lessons[0], lessons[1], live)
        self.weights, best = self.run_loop(job, self.log, self.progress)
        if not self.dataset.refitting:
            self.finished[stage.name] = replace(stage, steps=best)
            self.metrics[f"{stage.name}/best_step"] = best
        return best

    def validation_days(self) -> list[Day]:
        zone, start = self.dataset.timetable.calendar.zone, self.dataset.split.validation_from
        earlier = sum(first_slot(day, zone) <= start for day in self.days)
        return list(self.days[max(earlier - 1, 0) :])

    def estimator(self, version: int = FOLDS) -> Estimator:
        gnn = frozen_gnn(self.shape, self.weights)
        roads = RoadSampler(self.graph_inputs, self.history, self.shape.blocks).encode(gnn, version)
        return Estimator(gnn, roads, self.dataset.timetable, self.watch, self.spread)

    def model(self) -> TrainedModel:
        since, until = _period(self.days)
        if self.parent:
            since, until = min(since, self.parent.seen_since), max(until, self.parent.seen_until)
        parts = self.estimator(), self.planning, self.dataset.attributes, self.settings, self.graph_inputs.supersegment
        return TrainedModel(*parts, self.coverage.astype(np.float32), since, until)


def _period(days: Sequence[Day]) -> tuple[float, float]:
    """From the start of the first observation to the end of the last."""
    tables = [table.select("start_at", "duration_s", "source") for day in days for table in (day.labels(), day.trips())]
    end_at = pl.col("start_at") + pl.when(pl.col("source") == "feed").then(0).otherwise("duration_s")
    return pl.concat(tables).select(pl.col("start_at").min(), end_at=end_at.max()).collect().row(0)
