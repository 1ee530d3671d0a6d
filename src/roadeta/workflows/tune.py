"""`roadeta tune`: train with several settings, and write the best as a config for `train`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import yaml

from roadeta.cluster.compute import computing
from roadeta.core.errors import InputError, RoadetaError
from roadeta.core.observations import Day
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.scratch import scratch_folder
from roadeta.core.settings import INPUTS, OUTPUTS, Settings
from roadeta.core.settings.load import load_settings
from roadeta.evaluation.assess import assess
from roadeta.registry.tracking import training_run
from roadeta.roads.routing.router import Router
from roadeta.tables.files import is_name, is_s3
from roadeta.tables.write import atomic_path, check_out
from roadeta.training.job import Job, Log, Result
from roadeta.training.loop import train_loop
from roadeta.training.stages import fit_model
from roadeta.training.worker import Worker
from roadeta.workflows.train import prepare

if TYPE_CHECKING:
    from roadeta.cluster.tune import Record

# These decide what a trial is judged on, so trials that differed in them could not be compared.
FIXED = ("training.validation_share", "training.refit")


def tune(settings: Settings, progress: Progress = silent) -> Outcome:
    """The frame has a row for each trial, best first. Trial 0 has the settings as they were given."""
    out = settings.out or f"{settings.name}-tuned.yaml"
    check_out(out, (".yaml", ".yml"))
    choices = draw_choices(settings)
    candidates, records = [with_choice(settings, choice) for choice in choices], list["Record"]()
    with computing(settings.model_copy(update={"ray": settings.ray or "local"}), trains=True) as compute:
        from roadeta.cluster.tune import search

        router, days, intake, notes = prepare(settings, progress, compute.run)
        with training_run(settings, "tune") as run:
            run.log_data(days, intake.tally.dropped)

            def ended(record: "Record") -> None:
                records.append(record)
                progress("Trials", len(records), len(choices))
                with run.child(candidates[record.number], f"trial {record.number}") as child:
                    for step, losses in record.checks:
                        child.log(losses, step)
                    child.log(record.figures)
                    child.tag({"status": _status(record)})

            progress("Trials", 0, len(choices))
            assert compute.cluster
            search(compute.cluster, Attempt.of(days, router, candidates), len(choices), ended)
            if not (finished := [record for record in records if record.figures]):
                error = next(record.error for record in records if record.error)
                raise error if isinstance(error, InputError) else RoadetaError(f"No trial finished: {error}")
            best = min(finished, key=lambda record: (record.figures["mae_s"], record.number))
            run.log(best.figures | {"best_trial": best.number})
    notes += intake.tally.sentences() + write_config(candidates[best.number], out)
    notes += [f"Trial {record.number} failed: {record.error}" for record in records if record.error]
    notes.append(f"Trial {best.number} did best on the validation days. To use it: roadeta train --config {out}")
    return Outcome(_table(records, choices), notes, show_frame=True, needs_attention=bool(intake.faults))


def draw_choices(settings: Settings) -> list[dict[str, Any]]:
    """The given values, then distinct random combinations from `cluster.search`: `settings.trials` at most."""
    space: dict[str, list[Any]] = {}
    for key, values in settings.cluster.search.items():
        if not key.startswith(("gnn.", "training.")) or key in FIXED:
            raise InputError(
                f"cluster.search cannot vary {key}: only what is under gnn and training, bar {' and '.join(FIXED)}."
            )
        space[key] = list(dict.fromkeys(_value(with_choice(settings, {key: value}), key) for value in values))
    given = tuple(_value(settings, key) for key in space)
    is_among = all(value in values for value, values in zip(given, space.values(), strict=True))
    count = min(settings.trials, math.prod(map(len, space.values())) + (not is_among))
    rng, drawn = np.random.default_rng(settings.seed), {given: None}
    while len(drawn) < count:
        drawn[tuple(values[rng.integers(len(values))] for values in space.values())] = None
    return [dict(zip(space, values, strict=True)) for values in drawn]


def with_choice(settings: Settings, choice: Mapping[str, Any]) -> Settings:
    sections = settings.model_dump(include={"gnn", "training"}, exclude_unset=True)
    for key, value in choice.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    checked = load_settings(**sections)
    return settings.model_copy(update={"gnn": checked.gnn, "training": checked.training})


def write_config(settings: Settings, out: str | Path) -> list[str]:
    """Paths are made absolute, since a config's are relative to its own folder. Returns notes on what is missing."""
    config, notes = dict[str, Any](), []
    for key in INPUTS:
        given = getattr(settings, key)
        sources = given if isinstance(given, list) else [] if given is None else [given]
        if not all(map(is_name, sources)):
            notes.append(f"The config lacks `{key}`, which was given as a frame.")
        elif sources:
            names = [str(name if is_s3(name) else Path(name).expanduser().absolute()) for name in sources]
            config[key] = names if isinstance(given, list) else names[0]
    left_out = dict.fromkeys((*INPUTS, *OUTPUTS, "trials"), True) | {"cluster": {"search"}}
    config |= settings.model_dump(mode="json", exclude=left_out, exclude_unset=True)
    with atomic_path(out) as draft:
        draft.write_text(yaml.safe_dump({key: value for key, value in config.items() if value != {}}, sort_keys=False))
    return notes


@dataclass(frozen=True)
class Attempt:
    """Runs any of the trials, on a worker that shares no disk with the driver."""

    days: list[tuple[Day, dict[str, bytes]]]  # each with its files
    router: Router
    candidates: list[Settings]

    @classmethod
    def of(cls, days: list[Day], router: Router, candidates: list[Settings]) -> "Attempt":
        files = [(day, {file.name: file.read_bytes() for file in day.folder.iterdir()}) for day in days]
        return cls(files, router, [given.model_copy(update=dict.fromkeys(INPUTS)) for given in candidates])

    def __call__(self, number: int, watch: Log) -> dict[str, float]:
        """Train without the refit, and judge on the validation days. Its segment losses can stop it early."""
        settings = with_choice(self.candidates[number], {"training.refit": False})
        worker, unwatched = Worker.here(settings.gpu, settings.cluster.mixed_precision), {"segments": watch}

        def run_loop(job: Job, log: Log, progress: Progress) -> Result:
            return train_loop(job, unwatched.pop(job.stage.name, log), progress, worker)

        with scratch_folder() as scratch:
            days = [_unpack(day, files, Path(scratch)) for day, files in self.days]
            fitted = fit_model(days, self.router.network, self.router, settings, run_loop=run_loop)
            earlier = days[: len(days) - len(fitted.validation)] or days
            return assess(fitted.held_out, fitted.validation, earlier, quick=True).metrics


def _unpack(day: Day, files: dict[str, bytes], scratch: Path) -> Day:
    folder = scratch / day.date.isoformat()
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return replace(day, folder=folder)


def _value(settings: Settings, key: str) -> Any:
    section, _, name = key.partition(".")
    return getattr(getattr(settings, section), name)


def _status(record: "Record") -> str:
    return "failed" if record.error else "finished" if record.figures else "stopped early"


def _table(records: list["Record"], choices: list[dict[str, Any]]) -> pl.DataFrame:
    rows = [
        {"trial": record.number, "status": _status(record), "mae_s": record.figures.get("mae_s")}
        | choices[record.number]
        for record in records
    ]
    return pl.DataFrame(rows, infer_schema_length=None).sort("mae_s", "trial", nulls_last=True)
