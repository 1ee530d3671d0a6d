"""`roadeta evaluate`: a model's errors on data with known times, beside those of the baselines."""

from collections.abc import Sequence
from datetime import date, timedelta

import polars as pl

from roadeta.checks.days import Fault
from roadeta.core.errors import InputError
from roadeta.core.observations import Day
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.core.settings.calendar import CalendarSettings
from roadeta.evaluation.assess import assess
from roadeta.evaluation.assessment import HORIZONS, Assessment
from roadeta.inference.trained import TrainedModel
from roadeta.matching.drop_counts import Tally
from roadeta.matching.frames import schema_with
from roadeta.matching.logs import TOO_SLOW
from roadeta.report.html import write_report
from roadeta.scoring.attributes import given_values
from roadeta.scoring.live import LiveSources
from roadeta.tables.times import local, parse_time
from roadeta.tables.write import check_out, write_table
from roadeta.workflows.intake import messages_of, misleading_days
from roadeta.workflows.observe import observe_days
from roadeta.workflows.score import load_predictor


def evaluate(settings: Settings, progress: Progress = silent, *, title: str = "") -> Outcome:
    """The frame has a row for each method. `settings.out` gets the same figures for every slice too."""
    if not (settings.trips or settings.points or settings.feed):
        raise InputError("Give data with known times to evaluate on: --trips, --points or --feed.")
    check_out(settings.out)
    check_out(settings.report, (".html", ".htm"))
    model = load_predictor(settings, progress).model
    given = given_values(model, settings)
    as_in_training = {"matching": model.settings.matching, "routing": model.settings.routing}
    in_zone = {"calendar": CalendarSettings(zone=model.zone)}
    reading = settings.model_copy(update={**as_in_training, **in_zone, "attribute": list(model.attributes)})
    days, dropped = observe_days(reading, model.network, model.router, progress, tally=(tally := Tally()))
    del dropped[TOO_SLOW]  # they are judged
    lead_s = None if settings.lead is None else 60 * settings.lead
    live, live_notes, left_out = _read_live(reading, model, days, lead_s or 0, progress)
    assessment = assess(model, days, live=live, lead_s=lead_s, attributes=given, max_rows=None, progress=progress)
    whole, assessment = assessment, assessment.comparing(settings.compare) if settings.compare else assessment

    caveats = [*left_out]
    if len(whole.rows) > len(assessment.rows):
        caveats.append(f"On all {len(whole.rows):,} rows, with or without your ETA, the mean error is {whole.errors}.")
    caveats += _about_faults(assessment, misleading_days(days, model.network, reading)[0])
    notes = [*tally.sentences(), *live_notes, *assessment.notes, *caveats]
    if not settings.live:
        notes.append("To judge with live data too, give --live. Only what was known at the time is used.")
    if settings.out is not None:
        write_table(
            pl.concat([assessment.slices.clear(), assessment.summary, assessment.slices], how="diagonal"), settings.out
        )
        notes.append(f"Wrote {settings.out}.")
    if settings.report is not None:
        progress("Drawing the report", 0, 0)
        write_report(
            settings.report, assessment, model, dropped, read=tally.read, notes=caveats, title=title, with_places=True
        )
        notes.append(f"Report: {settings.report}")
    return Outcome(assessment.summary, notes, show_frame=True, needs_attention=bool(left_out))


def _about_faults(assessment: Assessment, faults: dict[date, list[Fault]]) -> list[str]:
    """A day that looks wrong may only have been slow, so it is judged, and the error is given both ways."""
    notes = [f"Warning: {day} fails the data checks, but is judged. {messages_of(faults[day])}" for day in faults]
    others = assessment.where(~local(pl.col("start_at"), assessment.zone).dt.date().is_in(list(faults)))
    if 0 < len(others.rows) < len(assessment.rows):
        notes.append(f"On the other days, the mean error is {others.errors}.")
    return notes


def _read_live(
    settings: Settings, model: TrainedModel, days: Sequence[Day], lead_s: float, progress: Progress
) -> tuple[pl.LazyFrame, list[str], list[str]]:
    """The live observations that a question about these days could use, notes on them, and the sources left out."""
    if not settings.live or not days:
        return schema_with(settings.attribute).to_frame().lazy(), [], []
    progress("Matching live data", 0, 0)
    since = parse_time(days[0].date, model.zone) - max(lead_s, *HORIZONS.values())
    until = parse_time(days[-1].date + timedelta(days=1), model.zone)
    live = LiveSources(model, settings, keep_observations=True)
    observations, left_out = live.observations(since, until)
    return observations.lazy(), live.notes(), left_out
