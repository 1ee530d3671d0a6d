"""Training, as a list of named stages. Each takes what has been learned so far, and returns it with its own part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from roadeta.core.calendar import SLOT_S
from roadeta.core.observations import Day
from roadeta.core.outcome import Progress, silent
from roadeta.core.settings import Settings
from roadeta.history.features import FOLDS
from roadeta.history.fit import passes_of
from roadeta.history.season import Season, fit_season
from roadeta.inference.calibration import Method
from roadeta.inference.planning import Planning
from roadeta.inference.trained import TrainedModel
from roadeta.live.inputs import OFFSETS
from roadeta.roads.network import Network
from roadeta.roads.routing.router import Router
from roadeta.training import schedule
from roadeta.training.calibrate import calibrate
from roadeta.training.initialise import can_inherit, first_state, within_reach
from roadeta.training.job import Job, Log, Result, RoadData, RouteData, Stage, TrafficData
from roadeta.training.loop import train_loop
from roadeta.training.node_history import count_node_history
from roadeta.training.replay import replay, sample_routes, summarise_routes
from roadeta.training.route_choice import learn_costs
from roadeta.training.split import first_slot
from roadeta.training.state import State

RunLoop = Callable[[Job, Log, Progress], Result]

# A warm start, and the refit, take this share of the steps at this share of the learning rate.
WARM_STEPS, REFIT_STEPS, GENTLE_RATE = 0.2, 0.25, 0.4
# If the segments stage peaks within this share of its steps, yet after so many passes over the data, it is run this
# often in all and the weights are averaged.
EARLY_SHARE, EARLY_PASSES, SHORT_RUNS = 0.6, 3, 4
MOST_SEASON_DRIVES = 500_000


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
    """Train on these days. A `warm_start` lends its weights and supersegments, if its format and settings allow."""
    days, rng = sorted(days, key=lambda day: day.date), np.random.default_rng(settings.seed)
    progress("examples and history", 0, 0)
    state, parent = first_state(days, network, settings, warm_start if can_inherit(warm_start, settings) else None, rng)
    trainer = Trainer(settings, parent, rng, run_loop, log, progress)
    if parent is None:
        state = trainer.fit_clock(state)
    state, planning = trainer.freeze_planner(state, router)
    state = trainer.calibrate(trainer.fit_routes(trainer.fit_traffic(trainer.fit_segments(state))), planning)

    since, until = _period(days)
    if parent:
        since, until = min(since, parent.seen_since), max(until, parent.seen_until)

    def model(state: State, until: float) -> TrainedModel:
        coverage = passes_of(state.dataset.learned(state.dataset.sums()), network)[0].astype(np.float32)
        parts = state.estimator(FOLDS), planning, state.dataset.attributes, settings, state.graph_inputs.supersegment
        return TrainedModel(*parts, coverage, since, until)

    start = state.dataset.split.validation_from
    earlier = sum(first_slot(day, state.dataset.timetable.calendar.zone) <= start for day in days)
    held_out = model(state, start * SLOT_S - 1e-3)
    final = model(trainer.refit(state), until) if settings.training.refit else replace(held_out, seen_until=until)
    metrics = {f"{name}/best_step": float(stage.steps) for name, stage in state.finished.items()}
    metrics["calibration/spread"] = float(state.calibration.spread[Method.LEARNED].mean())
    dropped = {"trips: an implausible duration for the route": state.dataset.implausible}
    return Fitted(final, held_out, metrics, days[max(earlier - 1, 0) :], {why: n for why, n in dropped.items() if n})


@dataclass(frozen=True)
class Trainer:
    """The stages, and what they all run with."""

    settings: Settings
    parent: TrainedModel | None
    rng: np.random.Generator
    run_loop: RunLoop
    log: Log
    progress: Progress

    def fit_clock(self, state: State) -> State:
        """The clock and the route head, on history's own estimates. It gives the costly next stage a good start."""
        data = _road_data(state)
        return self._run(state, schedule.clock_stage(data.spans.drives, data.trips.drives, self.settings), data)

    def freeze_planner(self, state: State, router: Router) -> tuple[State, Planning]:
        """Fix the costs that will serve, plan every trip with them, and take the seasons out of the durations."""
        self.progress("planner", 0, 0)
        dataset = state.dataset
        costs = learn_costs(state.estimator(FOLDS), router, dataset.attributes.default_codes, dataset.driven, self.rng)
        planning = Planning(router, costs, dataset.timetable.calendar, dataset.timetable.typical_s)
        dataset = dataset.replanned(planning)
        shape = within_reach(state.shape, dataset.learned(dataset.trips()), router.network)
        state = self._with_season(replace(state, dataset=dataset, shape=shape))
        is_stale = dataset.leans_on_plans or state.dataset.season.log_factor.any()
        return state.recounted() if is_stale else state, planning

    def fit_segments(self, state: State) -> State:
        """Road encoder and clock, on the sums over spans. The route head joins in, on given and planned trips."""
        data = _road_data(state)
        stage = schedule.segments_stage(
            data.spans.drives, data.trips.drives, len(data.graph_inputs.turns), self.settings
        )
        fitted = self._run(state, stage, data)
        best = fitted.finished[stage.name].steps
        passes = best * stage.spans / max(data.spans.drives.size, 1)
        if self.parent or passes < EARLY_PASSES or best >= stage.steps * EARLY_SHARE:
            return fitted
        # The data ran out before the budget did. Runs from one start differ mostly in the noise that they fit.
        runs = [fitted.weights]
        for again in range(1, SHORT_RUNS):
            name, seed = f"{stage.name} run {again + 1}", stage.seed + 1000 * again
            runs.append(self._run(state, replace(stage, name=name, steps=best * 4 // 3, seed=seed), data).weights)
        weights = {name: np.mean([run[name] for run in runs], axis=0) for name in state.weights}
        # The refit leaves the averaged road encoder alone, since further steps would fit noise.
        finished = fitted.finished | {stage.name: replace(stage, trains=["clock", "head"], steps=best)}
        return replace(fitted, weights=weights, finished=finished)

    def fit_traffic(self, state: State, stage: Stage | None = None) -> State:
        """The forecaster, on every node's own future and on the routes that follow each snapshot."""
        self.progress("live series", 0, 0)
        dataset, replayed = state.dataset, replay(state.days, state.dataset, state.estimator)
        history = count_node_history(state.live_graph, replayed, dataset, state.gnn, state.roads, state.history.floor_s)
        snapshots, trips = np.unique(replayed.store.series.slot), dataset.examples(dataset.trips())
        if not len(snapshots) or not trips.drives.size or (folds := dataset.folds(snapshots))[0] == FOLDS:
            return replace(state, node_history=history, store=replayed.store)
        routes = sample_routes(trips, snapshots[0], state.estimator, self.rng)
        moments = dataset.timetable.calendar.moments((snapshots[:, None] + OFFSETS).ravel()).reshape(-1, len(OFFSETS))
        data = TrafficData(
            state.live_graph, history, replayed.store.series, replayed.labels, snapshots, folds, moments, routes
        )
        state = replace(state, node_history=history, store=replayed.store)
        return self._run(state, stage or schedule.traffic_stage(data, state.shape, self.settings), data)

    def fit_routes(self, state: State, stage: Stage | None = None) -> State:
        """The heads, with and without live traffic, so that they do not put one day's jam down to the clock."""
        self.progress("route sums", 0, 0)
        if not (trips := state.dataset.examples(state.dataset.trips())).drives.size:
            return state
        data = summarise_routes(trips, state.store.series, state.estimator, self.rng)
        return (
            self._run(state, stage or schedule.routes_stage(len(data.trips.weight), self.settings), data)
            if data.learned
            else state
        )

    def calibrate(self, state: State, planning: Planning) -> State:
        self.progress("calibration", 0, 0)
        earlier = self.parent.estimator.calibration if self.parent else None
        return replace(state, calibration=calibrate(state, planning, earlier, self.rng))

    def refit(self, state: State) -> State:
        """Count the validation days into the history, and briefly go through the stages again with them."""
        self.progress("refit", 0, 0)
        state = self._with_season(replace(state, dataset=replace(state.dataset, refitting=True))).recounted()

        def again(name: str) -> Stage:
            stage = state.finished[name]
            rate = min(self.settings.training.learning_rate, 2 * stage.learning_rate) * GENTLE_RATE
            steps = round(stage.steps * REFIT_STEPS)
            return replace(stage, name=f"{name} refit", steps=steps, learning_rate=rate, seed=stage.seed + 1)

        state = self._run(state, again("segments"), _road_data(state))
        if "traffic" in state.finished:
            state = self.fit_traffic(state, again("traffic"))
        if "routes" not in state.finished:
            return state
        routes, trips = again("routes"), state.dataset.planned.size
        if routes.steps and trips >= schedule.AMPLE_TRIPS and not self.parent:  # too many for the heads to overfit
            routes = replace(routes, steps=schedule.routes_stage(trips, self.settings).steps * 2 // 3)
        return self.fit_routes(state, routes)

    def _with_season(self, state: State) -> State:
        drives = state.dataset.learned(state.dataset.sums())
        drives = drives.take(np.sort(self.rng.permutation(drives.size)[:MOST_SEASON_DRIVES]))
        usual_s = replace(state.estimator(FOLDS), season=Season.none()).drive_times(drives).mean_s
        surprise = np.log((drives.duration_s + 30) / (usual_s + 30)).clip(-0.7, 0.7)
        earlier = self.parent.estimator.season if self.parent else Season.none()
        season = fit_season(drives.snapshot, drives.moment[drives.ptr[:-1]], surprise, earlier)
        return replace(state, dataset=replace(state.dataset, season=season))

    def _run(self, state: State, stage: Stage, data: RoadData | TrafficData | RouteData) -> State:
        if self.parent and not state.dataset.refitting:
            steps = max(round(stage.steps * WARM_STEPS), 1)
            stage = replace(stage, steps=steps, learning_rate=stage.learning_rate * GENTLE_RATE)
        if not stage.steps:
            return state
        weights, best = self.run_loop(Job(stage, state.shape, state.weights, data), self.log, self.progress)
        return replace(state, weights=weights, finished=state.finished | {stage.name: replace(stage, steps=best)})


def _road_data(state: State) -> RoadData:
    dataset = state.dataset
    spans, trips = (dataset.examples(dataset.out_of_season(drives)) for drives in (dataset.sums(), dataset.trips()))
    return RoadData(state.graph_inputs, state.history, spans, trips)


def _period(days: Sequence[Day]) -> tuple[float, float]:
    """From the start of the first observation to the end of the last."""
    tables = [table.select("start_at", "duration_s", "source") for day in days for table in (day.labels(), day.trips())]
    end_at = pl.col("start_at") + pl.when(pl.col("source") == "feed").then(0).otherwise("duration_s")
    return pl.concat(tables).select(pl.col("start_at").min(), end_at=end_at.max()).collect().row(0)
