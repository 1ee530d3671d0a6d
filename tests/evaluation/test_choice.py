from copy import deepcopy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from roadeta.evaluation.assess import assess
from roadeta.inference.calibration import Kind, Method
from roadeta.scoring.predictor import Predictor


def spoilt(model, **changes):
    return replace(model, estimator=replace(model.estimator, **changes))


@pytest.fixture(scope="module")
def slow_roads(trained):
    """Every road takes twice as long as it should."""
    segment = trained.estimator.roads.segment.clone()
    segment[:, 0] += np.log(2)
    return spoilt(trained, roads=trained.estimator.roads._replace(segment=segment))


def test_every_kind_of_question_is_judged_and_only_the_input_counts_overall(assessment):
    kinds = assessment.slices.filter(slice="kind", method="model")
    assert {"planned_trips", "under_way", "gps_trips"} <= set(kinds["value"])
    assert assessment.metrics["rows"] < kinds["rows"].sum() and "under_way" not in assessment.rows["kind"]
    assert any(note.startswith("Trips under way: ") for note in assessment.notes)


def test_a_harmful_correction_gives_way(trained, later_days):
    gnn = deepcopy(trained.estimator.gnn)
    gnn.head.out.bias[0] += 2
    judged = assess(spoilt(trained, gnn=gnn), later_days, choose=True)
    assert Method.LEARNED not in judged.methods[[Kind.PLANNED, Kind.UNDER_WAY]]
    assert judged.metrics["mae_s"] < 1.05 * judged.metrics["history/mae_s"]


def test_history_answers_where_it_beats_the_network(slow_roads, later_days, town):
    assert assess(slow_roads, later_days).loses_to_history
    judged = assess(slow_roads, later_days, choose=True)
    assert judged.methods[Kind.PLANNED] == Method.HISTORY and "History answers these" in " ".join(judged.notes)
    predictor, queries = Predictor(slow_roads.answering_by(judged.methods)), pl.read_parquet(town.queries)
    error_s = (predictor.score(queries)["eta_s"] - town.truth["duration_s"]).abs().mean()
    assert error_s < 1.1 * judged.metrics["planned_trips/history/mae_s"]

    places = queries.head(2).select("id", lat="origin_lat", lon="origin_lon")
    to = queries.head(2).select("id", lat="dest_lat", lon="dest_lon")
    table = predictor.matrix(places, to=to, at=queries["depart_at"][0], attribute="vehicle_type=car")
    first = queries.head(1).with_columns(vehicle_type=pl.lit("car"))
    assert table["mean_s"][0] == pytest.approx(predictor.score(first)["mean_s"][0])
