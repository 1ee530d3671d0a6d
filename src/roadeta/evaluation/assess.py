"""Asks the model and the baselines about trips and feed rows whose times are known, as they would be asked in use."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from roadeta.core.arrays import Array
from roadeta.core.errors import InputError
from roadeta.core.metrics import QUANTILE_COLUMNS
from roadeta.core.observations import ENDS, Day, attribute_column
from roadeta.core.outcome import Progress, silent
from roadeta.core.status import Status
from roadeta.evaluation.assessment import CALIBRATION_LEVELS, HORIZONS, MODEL, NO_LIVE_DATA, Assessment
from roadeta.evaluation.baselines import Baselines, Times, fit_baselines
from roadeta.evaluation.cases import IS_FEED, as_trips, cases_of, live_of, sample_sources
from roadeta.evaluation.choice import CANDIDATES, choose_methods
from roadeta.evaluation.shared_plans import sharing_plans
from roadeta.evaluation.slices import slice_labels
from roadeta.inference.calibration import kinds_of
from roadeta.inference.estimator import RouteTimes, Trips
from roadeta.inference.trained import TrainedModel
from roadeta.live.store import LiveStore
from roadeta.scoring.answers import Questions, answer
from roadeta.tables.times import local

FEED_LEAD_S = 900.0  # a trip is asked about as it departs; a feed's next row is hardly a forecast
HORIZON_CASES = 2000  # of each source, asked about again at every horizon
DERIVED_CASES = 6000  # of each source and kind
TRAINED_ON = "left out: the model trained on that time"
NO_ROUTE = "left out: the model's planner found no route"

_IS_GIVEN = ~pl.col("derived") & pl.col("horizon").is_null()


def assess(
    model: TrainedModel,
    test_days: Sequence[Day],
    train_days: Sequence[Day] = (),
    *,
    live: pl.LazyFrame | None = None,
    lead_s: float | None = None,
    attributes: Mapping[str, str] = {},
    max_rows: int | None = 20_000,
    quick: bool = False,
    choose: bool = False,
    progress: Progress = silent,
) -> Assessment:
    """Judge the model on at most `max_rows` of each source in `test_days`.

    Rows from the time that the model trained on are left out. In a training, `test_days` are its validation days, and
    the baselines are fitted on `train_days`; otherwise they are those that the model carries. `live` observations
    default to the days' own. `attributes` fill in for rows that have none. `quick` judges the model alone.
    With `choose`, each kind of question gets its best method, which the result names and has been answered by.
    """
    days = list({day.date: day for day in (*train_days, *test_days)}.values())
    baselines = None if quick else _baselines(model, days if train_days else [])
    candidates = {MODEL: model}
    if choose and baselines:
        carrying = replace(model, baselines=baselines.to_arrays())
        candidates = {name: carrying.answering_by(method) for method, name in CANDIDATES.items()}
    live = live_of(days[-len(test_days) - 1 :]) if live is None else live
    filled = [pl.col(attribute_column(name)).fill_null(value) for name, value in attributes.items()]
    is_unseen = (pl.col("start_at") > model.seen_until) | (pl.col("known_at") < model.seen_since)
    left_out, answers, had_live_data = Counter[str](), [], False
    for done, day in enumerate(test_days):
        progress("Judging ETAs", done, len(test_days))
        everything = cases_of(day, with_slow=True).with_columns(filled).collect()
        cases = everything.filter(is_unseen)
        left_out[TRAINED_ON] += 0 if train_days else everything.filter(~is_unseen, ~pl.col("derived")).height
        most = -(-max_rows // len(test_days)) if max_rows else len(cases)
        cases = sample_sources(cases, most, -(-DERIVED_CASES // len(test_days)))
        if cases["derived"].all():
            continue
        horizon_cases = 0 if quick else -(-HORIZON_CASES // len(test_days))
        questions = _questions(cases.with_row_index("row"), model, lead_s, horizon_cases)
        as_of = (questions["start_at"] - questions["lead_s"]).to_numpy()
        observations = live.filter(
            pl.col("known_at").is_between(as_of.min() - model.live_window_s, as_of.max())
        ).collect()
        had_live_data |= not observations.is_empty()
        for (is_blind,), asked in questions.group_by(pl.col("horizon").eq_missing(NO_LIVE_DATA), maintain_order=True):
            answers += (found := _answers(asked, candidates, baselines, None if is_blind else observations))
            left_out[NO_ROUTE] += len(asked.filter(_IS_GIVEN)) - len(found[0].filter(_IS_GIVEN))

    if not any(len(frame.filter(_IS_GIVEN)) for frame in answers):
        raise InputError(_nothing_to_judge(model, left_out))
    methods, table = model.estimator.calibration.method, pl.concat(answers, how="diagonal_relaxed")
    if len(candidates) > 1:
        methods, table = choose_methods(table)
    return Assessment(
        table.sort("start_at", "row", "horizon", maintain_order=True),
        methods=methods,
        zone=model.zone,
        left_out=+left_out,
        had_live_data=had_live_data,
        is_validation=bool(train_days),
    )


def _baselines(model: TrainedModel, train_days: Sequence[Day]) -> Baselines:
    return fit_baselines(model, train_days) if train_days else Baselines.from_arrays(model, model.baselines)


def _questions(cases: pl.DataFrame, model: TrainedModel, lead_s: float | None, horizon_cases: int) -> pl.DataFrame:
    """Every case with a null `horizon`, and then a sample of them once for each horizon."""
    cases = cases.with_columns(slice_labels(cases, model))
    stated_s = (pl.col("start_at") - pl.col("as_of")).clip(0)
    usual_lead_s = pl.coalesce(pl.lit(lead_s, pl.Float64), stated_s, (IS_FEED & ~pl.col("derived")) * FEED_LEAD_S)
    horizons = pl.DataFrame(
        {"horizon": list(HORIZONS), "lead_s": list(HORIZONS.values())},
        schema={"horizon": pl.Enum(list(HORIZONS)), "lead_s": pl.Float64},
    )
    again = sample_sources(cases, horizon_cases, 0).join(horizons, how="cross", maintain_order="left")
    return pl.concat([cases.with_columns(lead_s=usual_lead_s), again], how="diagonal")


def _answers(
    questions: pl.DataFrame,
    candidates: Mapping[str, TrainedModel],
    baselines: Baselines | None,
    observations: pl.DataFrame | None,
) -> list[pl.DataFrame]:
    """A frame for each method, with a row for each question that the model has a route for."""
    model = candidates[MODEL]
    trips, store = as_trips(questions, model, questions["lead_s"].to_numpy()), model.live_store(observations)
    own = {name: _model_times(each, trips, store) for name, each in sharing_plans(candidates).items()}
    times: dict[str, Times] = {name: found for name, (found, _) in own.items()}
    if baselines:
        evidence = baselines.evidence(observations)
        times |= {name: baseline.route_times(trips, evidence) for name, baseline in baselines.estimators.items()}

    facts = questions.drop("segments", "start_fraction", "end_fraction", "vehicle_key", *ENDS)
    facts = facts.with_columns(asked_as=kinds_of(model.estimator.timed(trips, store)))
    frames, has_route = [], own[MODEL][1]
    for method, found in times.items():
        seconds = {"mean_s": found.mean_s} | {name: found.quantile(q) for q, name in QUANTILE_COLUMNS.items()}
        columns = [pl.Series(name, values, pl.Float64).fill_nan(None) for name, values in seconds.items()]
        if method in candidates:
            quantiles_s = np.column_stack([found.quantile(q) for q in CALIBRATION_LEVELS])
            columns.append(pl.Series("quantiles_below", (quantiles_s < facts["duration_s"].to_numpy()[:, None]).sum(1)))
        frames.append(facts.with_columns(*columns, method=pl.lit(method)).filter(has_route))
    return frames


def _model_times(model: TrainedModel, trips: Trips, store: LiveStore) -> tuple[RouteTimes, Array]:
    """The ETAs that `score` gives, and which trips have a route. Those between two ends are put to scoring itself."""
    routes = pl.DataFrame(trips.ends, list(ENDS), orient="row").with_columns(
        en_route=trips.under_way, vehicle_key=trips.vehicle_key
    )
    depart_at = np.where(trips.planned, trips.depart_at, np.nan)  # scoring passes over a row with no time
    found = answer(model, Questions(routes, depart_at, trips.as_of, trips.attributes), store)
    if len(given := np.flatnonzero(~trips.planned)):
        found.times.put(given, model.route_times(trips.take(given), store))
    return found.times, ~trips.planned | (found.status == Status.OK)


def _nothing_to_judge(model: TrainedModel, left_out: Counter[str]) -> str:
    if not left_out[TRAINED_ON]:
        return "Nothing to evaluate: the data holds no whole trip or feed row on the model's map."
    until = pl.select(local(pl.lit(model.seen_until), model.zone)).item()
    return (
        f"Nothing to evaluate: the model trained on the time of all {left_out[TRAINED_ON]:,} rows. "
        f"Give data from after {until:%Y-%m-%d %H:%M %Z}."
    )
