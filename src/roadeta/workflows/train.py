"""`roadeta train`: a map and logs in, a registered model out."""

from dataclasses import replace
from pathlib import Path

from roadeta.cluster.compute import computing
from roadeta.core.errors import InputError
from roadeta.core.observations import Day
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import Settings
from roadeta.evaluation.assess import assess
from roadeta.evaluation.baselines import fit_baselines
from roadeta.matching.disk_partitions import Mapper
from roadeta.registry.tracking import training_run
from roadeta.registry.versions import Version
from roadeta.report.html import write_report
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.tables.write import check_out
from roadeta.training.stages import RunLoop, fit_model
from roadeta.workflows.check import inspect
from roadeta.workflows.intake import Intake, take_in_all


def train(settings: Settings, progress: Progress = silent) -> Outcome:
    if settings.report:
        check_out(settings.report, None)
    with computing(settings, trains=True) as compute:
        router, _, intake, warnings = prepare(settings, progress, compute.run)
        with compute.training() as run_loop:
            outcome = train_on(intake, router, progress, run_loop)
    needs_attention = outcome.needs_attention or bool(intake.faults)
    return compute.noted(replace(outcome, notes=[*warnings, *outcome.notes], needs_attention=needs_attention))


def prepare(settings: Settings, progress: Progress, run: Mapper) -> tuple[Router, list[Day], Intake, list[str]]:
    """Check the inputs and observe their days. Also returns what became of the rows, and warnings."""
    progress("Reading the map", 0, 0)
    network = load_network(settings)
    warnings = inspect(settings, network)
    router = Router.build(network, settings.routing)
    intake = take_in_all(settings, router, progress, run)
    if intake.faults and not intake.days:
        raise InputError("\n".join(["No day passes the data checks.", *intake.tally.notes]))
    return router, intake.days, intake, warnings


def train_on(intake: Intake, router: Router, progress: Progress, run_loop: RunLoop) -> Outcome:
    """Fit a model to observed days, judge it beside the baselines on the validation days, and register it."""
    days, settings, tally = intake.days, intake.settings, intake.tally
    with training_run(settings) as run:
        fitted = fit_model(days, router.network, router, settings, run_loop=run_loop, log=run.log, progress=progress)
        model, dropped = fitted.model, tally.dropped
        dropped.update(fitted.dropped)
        run.log_data(days, dropped)
        earlier = days[: len(days) - len(fitted.validation)] or days
        assessment = assess(fitted.held_out, fitted.validation, earlier, choose=True, progress=progress)
        model, loses = model.answering_by(assessment.methods), assessment.loses_to_history
        progress("Registering", 0, 0)
        model.baselines = fit_baselines(model, days).to_arrays()
        with scratch_folder() as scratch:
            write_report(report := Path(scratch, "report.html"), assessment, model, dropped, read=tally.read)
            run.log_file(report)
        version = run.register(model, days, fitted.metrics | assessment.metrics, sound=not loses)
    notes = [*tally.sentences(), *assessment.notes]
    notes.append(model.planning.calendar.describe())
    if settings.timezone not in (None, model.zone):
        notes.append(f"Scoring reads times without an offset in {model.zone}, unless it is given --timezone too.")
    if settings.report:
        write_report(settings.report, assessment, model, dropped, read=tally.read, with_places=True)
        notes.append(f"Report: {settings.report}")
    if held_back := loses and not version.is_champion:
        notes.append("The model loses to historical averages. Check the data, or give --promote to use it anyway.")
    notes.append(_registered(settings.name, version))
    return Outcome(assessment.summary, notes, show_frame=True, needs_attention=held_back)


def _registered(name: str, version: Version) -> str:
    if version.is_champion:
        return f"Registered {name} version {version.number} as the champion."
    return (
        f"Registered {name} version {version.number} as the challenger. "
        f"To promote it: roadeta models promote {name} {version.number}"
    )
