"""A real case's training jobs, without the training."""

from dataclasses import replace
from pathlib import Path

from benchmarks.harness import ATTRIBUTES, CASES
from roadeta.core.outcome import silent
from roadeta.core.settings import Settings
from roadeta.core.settings.load import load_settings
from roadeta.history.features import FOLDS
from roadeta.training.job import Job, Result, RoadData, TrafficData
from roadeta.training.stages import fit_model
from roadeta.workflows.train import prepare


def settings_of(data: Path, case: str, **more: object) -> Settings:
    inputs = {name: data / case / file for name, file in CASES[case].items()}
    return load_settings(**inputs, attribute=ATTRIBUTES.get(case), **more)


def without_validation(data):
    if isinstance(data, RoadData):
        spans, trips = (examples._replace(fold=examples.fold % FOLDS) for examples in (data.spans, data.trips))
        return data._replace(spans=spans, trips=trips)
    if isinstance(data, TrafficData):
        return data._replace(fold=data.fold % FOLDS)
    return data._replace(learned=len(data.trips.weight))


def jobs_of(data: Path, case: str, steps: int) -> dict[str, Job]:
    """By stage, each cut to so many steps and without validation data, so that it runs them all and does no more."""
    settings, jobs = settings_of(data, case, training={"refit": False}), {}

    def keep(job, log, progress):
        jobs[job.stage.name] = job._replace(stage=replace(job.stage, steps=steps), data=without_validation(job.data))
        return Result(job.weights, 0)

    router, days, _, _ = prepare(settings, silent, map)
    fit_model(days, router.network, router, settings, run_loop=keep)
    return jobs
