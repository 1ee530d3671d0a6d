"""Trials on Ray Tune, of which the unpromising ones stop early."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from roadeta.cluster.session import Cluster
from roadeta.core.scratch import scratch_folder
from roadeta.training.job import Log

# At its third check, its sixth and its twelfth, a trial goes on only if it is in the better half of those so far.
FIRST_RUNG, RUNGS = 3, 3

# Given a trial's number and a `Log` for each check's losses, returns the trial's final figures.
Attempt = Callable[[int, Log], dict[str, float]]


@dataclass
class Record:
    """What a trial has reported."""

    number: int
    checks: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)  # none if it was stopped, or failed
    error: BaseException | None = None


def search(cluster: Cluster, attempt: Attempt, trials: int, ended: Callable[[Record], None]) -> None:
    """Run `cluster.workers` trials at a time. `ended` is called in this process."""
    resources: dict[str, float] = {"cpu": cluster.cpus, "gpu": cluster.gpus}
    trial = tune.with_resources(tune.with_parameters(_trial, packed=pickle.dumps(attempt, protocol=5)), resources)
    scheduler = ASHAScheduler(
        "checks", "loss", "min", max_t=FIRST_RUNG * 2**RUNGS - 1, grace_period=FIRST_RUNG, reduction_factor=2
    )
    # The storage is for Tune's own records, and no trial needs to reach it. Tune prints a banner even when silenced.
    with scratch_folder() as storage, redirect_stdout(StringIO()):
        tune.Tuner(
            trial,
            param_space={"number": tune.grid_search(list(range(trials)))},
            tune_config=tune.TuneConfig(scheduler=scheduler, max_concurrent_trials=cluster.workers, reuse_actors=True),
            run_config=tune.RunConfig(
                name="roadeta",
                storage_path=str(storage),
                failure_config=tune.FailureConfig(max_failures=cluster.retries),
                callbacks=[_Announcer(ended)],
                verbose=0,
            ),
        ).fit()


def _trial(config: dict[str, int], packed: bytes) -> None:
    record = Record(config["number"])

    def report() -> None:
        loss = sum(record.checks[-1][1].values()) if record.checks else 0.0
        tune.report({"checks": len(record.checks), "loss": loss, "record": record})

    def watch(losses: Mapping[str, float], step: int) -> None:
        record.checks.append((step, dict(losses)))
        report()

    record.figures = pickle.loads(packed)(record.number, watch)
    report()


class _Announcer(tune.Callback):
    def __init__(self, ended: Callable[[Record], None]) -> None:
        self.ended = ended

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune saves its configuration, for a restoring that we never ask for, and `ended` may hold a connection."""
        return tune.Callback, ()

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.ended(trial.last_result["record"])

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        error = trial.get_pickled_error()
        self.ended(Record(trial.config["number"], error=getattr(error, "cause", error)))
