"""`roadeta retrain`: learn from what is new, and promote the result only if it is no worse."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import polars as pl

from roadeta.checks.strays import GAP_DAYS
from roadeta.cluster.compute import Compute, computing
from roadeta.core.errors import InputError
from roadeta.core.observations import Day
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import Settings
from roadeta.evaluation.assess import assess
from roadeta.evaluation.assessment import Assessment
from roadeta.evaluation.baselines import fit_baselines
from roadeta.evaluation.cases import cases_of
from roadeta.evaluation.gate import Decision, decide
from roadeta.inference.trained import TrainedModel
from roadeta.matching.days import is_known
from roadeta.registry.folder import read_fingerprints, read_model
from roadeta.registry.locks import lock
from roadeta.registry.models import version_folder
from roadeta.registry.tracking import Run, inputs_fingerprint, log_drift, start_run
from roadeta.registry.versions import HOLD, Registry, Version, open_registry
from roadeta.report.html import write_report
from roadeta.roads.place import zone_of
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.tables.times import parse_time
from roadeta.training.stages import RunLoop, fit_model
from roadeta.workflows.check import inspect
from roadeta.workflows.intake import Intake, record_faults, take_in
from roadeta.workflows.models import hold_note
from roadeta.workflows.observe import observe_days
from roadeta.workflows.train import train_on

REFERENCE = "reference"  # a tag on a version: the one that its challengers must also match, if not itself


def retrain(settings: Settings, progress: Progress = silent) -> Outcome:
    """One night. The frame has one row: the `action` taken, the new `version` if any, and the `champion`."""
    if not (settings.points or settings.trips or settings.feed):
        raise InputError("There is nothing to learn from. Give `points`, `trips` or `feed` in the config.")
    settings = settings.model_copy(update={"promote": False})  # only the gate promotes
    with computing(settings, trains=True) as compute:
        return compute.noted(_one_night(settings, compute, progress))


def _one_night(settings: Settings, compute: Compute, progress: Progress) -> Outcome:
    progress("Reading the map", 0, 0)
    router = Router.build(load_network(settings), settings.routing)
    progress("Waiting for any other retraining", 0, 0)
    with lock("retrain", settings.name), open_registry(settings.name) as registry:
        with registry.changing():
            before, champion = registry.versions(), registry.champion()
        known = read_fingerprints(version_folder(registry, champion)) if champion else {}
        intake = take_in(settings, router, known, progress, compute.run)
        real_until = _last_real_day(known, intake, is_replay=settings.until is not None)
        known = {day: fingerprint for day, fingerprint in known.items() if day <= real_until}
        if champion is None:
            action, notes = "trained", _first_training(intake, router, compute, progress)
        elif reason := _why_rest(intake, known, before):
            action, notes = "nothing", [reason, *intake.tally.sentences()]
        else:
            with compute.training() as run_loop:
                action, notes = Challenge(registry, champion, intake, router, run_loop, progress, real_until).run()
            notes += intake.tally.sentences()
        # Last, so that a run that dies before it has told anyone leaves the telling to the next.
        warnings, is_news = record_faults(intake, registry)
        added = [version.number for version in registry.versions()[len(before) :]]
        champion = registry.champion()
        row = {"action": action, "version": max(added, default=None), "champion": champion and champion.number}
    frame = pl.DataFrame([row], schema_overrides={"version": pl.Int64, "champion": pl.Int64})
    return Outcome(frame, [*notes, *warnings], needs_attention=is_news or champion is None)


def _first_training(intake: Intake, router: Router, compute: Compute, progress: Progress) -> list[str]:
    warnings = inspect(intake.settings, router.network)
    if not intake.days:
        raise InputError(f"There is no whole day of data before {intake.settings.until} to train on.")
    with compute.training() as run_loop:
        return [*warnings, *train_on(intake, router, progress, run_loop).notes]


def _last_real_day(known: dict[date, str], intake: Intake, *, is_replay: bool) -> date:
    """The champion's last day before a stray date that it took for real, or `date.max` if it has none.

    That shows when new days arrive in a long gap between its days, and the input has nothing after the gap.
    """
    latest = intake.days[-1].date if intake.days and not is_replay else date.max
    gaps = ((start, end) for start, end in pairwise(sorted(known)) if (end - start).days > GAP_DAYS)
    return next((start for start, end in gaps if start < latest < end), date.max)


def _why_rest(intake: Intake, known: dict[date, str], versions: list[Version]) -> str | None:
    """Why there is nothing to do, if so."""
    days = intake.days
    if all(is_known(day.fingerprint, known.get(day.date)) for day in days):
        return "Nothing is new."
    inputs = inputs_fingerprint(days, intake.settings)
    if tried := next((version for version in versions if version.tags.get("inputs") == inputs), None):
        return f"Nothing is new since version {tried.number}."
    if days[-1].date < max(known):
        return f"Nothing to do: the champion has seen data up to {max(known)}, later than {days[-1].date}."
    # A broken day spills over midnight into the day before, which would otherwise look corrected.
    is_tried = any(version.tags.get("last_day", "") >= days[-1].date.isoformat() for version in versions)
    if is_tried and any(day > days[-1].date for day in intake.faults):
        return "There is no new good day."
    return None


@dataclass
class Challenge:
    """Warm-starts a challenger from the champion, compares the two on the latest day, and registers it."""

    registry: Registry
    champion: Version
    intake: Intake
    router: Router
    run_loop: RunLoop
    progress: Progress
    real_until: date  # what the champion has seen after this day came from a wrong clock
    promises: list[str] = field(default_factory=list)  # notes on the user's own ETAs

    def run(self) -> tuple[str, list[str]]:
        """The action taken, and notes."""
        settings, days = self.intake.settings, self.intake.days
        parent = read_model(version_folder(self.registry, self.champion))
        if self.real_until < date.max:
            parent = replace(parent, seen_until=parse_time(self.real_until + timedelta(days=1), parent.zone))
        if settings.attribute != parent.settings.attribute:
            inspect(settings, self.router.network)  # refuses a column that no file has
        tags = {"parent": str(self.champion.number)}
        with start_run(self.registry, settings, "retrain") as run:
            if defence := self._defend(parent, run):
                reference, standard = self._reference()
                model = self._fit(days[:-1], parent, run)
                attack = assess(model, days[-1:], choose=True, progress=self.progress)
                model = model.answering_by(attack.methods)
                decision, metrics = decide(attack, defence, settings.nightly, settings.seed, standard), attack.metrics
                tags |= {"gate.day": days[-1].date.isoformat(), "gate.reference": str(reference.number)}
                if decision.keeps_reference:
                    tags[REFERENCE] = str(reference.number)
                with scratch_folder() as scratch:
                    write_report(report := Path(scratch, "report.html"), attack, model, self.intake.tally.dropped)
                    run.log_file(report)
            else:
                model, metrics = self._fit(days, parent, run), {}
                decision = Decision(["there is no day to compare on that the champion has not learned from"], {})
            tags["gate"] = f"failed: {'; '.join(decision.objections)}" if decision.objections else "passed"
            tags |= {f"gate.{name}": f"{round(figure, 2):g}" for name, figure in decision.figures.items()}
            self.progress("Registering", 0, 0)
            beats = None if decision.objections else self.champion.number
            version = run.register(model, days, metrics, tags=tags, beats=beats, once=True)
        return "promoted" if version.is_champion else "challenger", self._notes(version, decision)

    def _defend(self, parent: TrainedModel, run: Run) -> Assessment | None:
        """Judge the champion on the latest day and log its error, unless it has learned from that day."""
        if defence := self._judge(parent):
            errors = {f"champion/{name}": figure for name, figure in defence.metrics.items()}
            errors |= self._monitor(defence)
            run.log(errors)
            log_drift(self.registry, self.intake.days[-1].date, errors | {"champion/version": self.champion.number})
        return defence

    def _monitor(self, defence: Assessment) -> dict[str, float]:
        """The errors of the user's own ETAs on that day, each beside the champion's on the same trips."""
        metrics: dict[str, float] = {}
        for name in self.intake.settings.compare:
            try:
                paired = defence.comparing([name])
            except InputError as error:  # a day without promises must not cost the night
                self.promises.append(f"Not compared with {name}. {error}")
                continue
            metrics |= {key: figure for key, figure in paired.metrics.items() if key.startswith(f"{name}/")}
            metrics[f"{name}/champion_mae_s"] = paired.mae_s
            late_pct = 100 * paired.rows_of(name).select((pl.col("duration_s") > pl.col("eta_s")).mean()).item()
            metrics[f"{name}/late_pct"] = late_pct
            self.promises.append(
                f"On {self.intake.days[-1].date}, {late_pct:.0f}% of the trips arrived later than {name} said. "
                f"As version {self.champion.number}, {paired.verdicts[0]}"
            )
        return metrics

    def _reference(self) -> tuple[Version, Assessment | None]:
        """The champion's reference and its answers. If that is gone, or no longer fits the data, the champion is it."""
        if REFERENCE in self.champion.tags:
            with suppress(InputError):
                reference = self.registry.find(self.champion.tags[REFERENCE])
                if standard := self._judge(read_model(version_folder(self.registry, reference))):
                    return reference, standard
        return self.champion, None

    def _judge(self, model: TrainedModel) -> Assessment | None:
        """An earlier model's answers on the latest day, unless it has learned from that day."""
        settings, day = self.intake.settings, self.intake.days[-1]
        noon = parse_time(day.date, zone_of(self.router.network, settings)) + 43_200
        if len(self.intake.days) < 2 or model.seen_until > noon:
            return None
        if (
            model.network.fingerprint != self.router.network.fingerprint
            or model.settings.attribute != settings.attribute
        ):
            period = {"since": day.date, "until": day.date + timedelta(days=1), "attribute": model.settings.attribute}
            (day,), _ = observe_days(settings.model_copy(update=period), model.network, model.router, self.progress)
        if cases_of(day).filter(pl.col("start_at") >= model.seen_until).head(1).collect().is_empty():
            return None
        return assess(model, [day], quick=True, progress=self.progress)

    def _fit(self, days: list[Day], parent: TrainedModel, run: Run) -> TrainedModel:
        settings, router = self.intake.settings, self.router
        keeps_hours = parent.zone == zone_of(router.network, settings)
        fitted = fit_model(
            days,
            router.network,
            router,
            settings,
            warm_start=parent if keeps_hours else None,
            run_loop=self.run_loop,
            log=run.log,
            progress=self.progress,
        )
        run.log(fitted.metrics)
        run.log_data(self.intake.days, self.intake.tally.dropped + Counter(fitted.dropped))
        fitted.model.baselines = fit_baselines(fitted.model, days).to_arrays()
        return fitted.model

    def _notes(self, version: Version, decision: Decision) -> list[str]:
        name, figures, notes = self.registry.name, decision.figures, [*self.promises]
        if "mae_s" in figures:
            notes.append(
                f"Mean error on {figures['rows']:,} rows of {self.intake.days[-1].date}: {figures['mae_s']:.1f} s,"
                f" against {figures['champion_mae_s']:.1f} s for version {self.champion.number}."
            )
        if "mae_s_without_slow" in figures:
            notes.append(
                f"Without the trips that are far too slow for their routes: {figures['mae_s_without_slow']:.1f} s,"
                f" against {figures['champion_mae_s_without_slow']:.1f} s."
            )
        if version.is_champion:
            return [*notes, f"Promoted {name} version {version.number} to champion."]
        if decision.objections:
            why = f"It is not promoted: {'; '.join(decision.objections)}."
        else:
            why = hold_note(name) if HOLD in self.registry.tags() else "The champion changed while it was training."
        return [*notes, f"Registered {name} version {version.number} as the challenger. {why}"]
