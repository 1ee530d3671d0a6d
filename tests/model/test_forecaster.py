from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from roadeta.core.calendar import SLOT_S, SLOTS_PER_DAY
from roadeta.scoring.answers import Questions, answer
from roadeta.scoring.predictor import Predictor
from tests import freeway
from tests.freeway import FREE_KMH, LENGTH_M, LINKS, TEST_START

NOW = TEST_START + timedelta(hours=12)


@pytest.fixture(scope="module")
def predictors(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(tmp_path_factory.mktemp("freeway")))
        return {layer: Predictor(freeway.train(layer=layer)) for layer in ("gcn", "none")}


def error_kmh(predictor, *, with_live=True):
    """On the test day, ten minutes ahead, for the links that have several after them."""
    speeds = freeway.speeds_kmh()
    rows = freeway.feed(speeds).filter(pl.col("timestamp") >= TEST_START, pl.col("link_id") < LINKS - 3)
    queries = rows.select(depart_at="timestamp", links=pl.concat_list("link_id")).with_row_index("id")
    etas = predictor.score(queries, lead=10, live=freeway.feed(speeds) if with_live else None)
    return (3.6 * LENGTH_M / etas["eta_s"] - rows["speed_kmh"]).abs().mean()


def steady(**slow_kmh):
    """A day's feed up to NOW, in which some links have been slow for the last half hour."""
    speeds = np.full((SLOTS_PER_DAY + 1, LINKS), FREE_KMH)
    for name, kmh in slow_kmh.items():
        speeds[-6:, int(name.removeprefix("link"))] = kmh
    return freeway.feed(speeds, NOW - timedelta(days=1))


def ask(predictor, links, live, depart_at=NOW):
    return predictor.score(pl.DataFrame({"id": [1], "links": [links], "depart_at": [depart_at]}), live=live, as_of=NOW)


def test_live_data_halves_the_error(predictors):
    assert error_kmh(predictors["gcn"]) < error_kmh(predictors["gcn"], with_live=False) / 2


def test_messages_foresee_a_jam_that_is_coming_upstream(predictors):
    assert error_kmh(predictors["gcn"]) < 0.7 * error_kmh(predictors["none"])


def test_a_jam_worse_than_any_in_training_is_believed(predictors):
    (eta_s,) = ask(predictors["gcn"], [5], steady(link5=10))["eta_s"]
    assert eta_s == pytest.approx(3.6 * LENGTH_M / 10, rel=0.25)


def test_a_road_is_timed_for_when_the_vehicle_reaches_it(predictors):
    predictor, live = predictors["gcn"], steady(link4=5, link5=35)
    estimator, at, cars = predictor.model.estimator, NOW.timestamp(), np.zeros(0, np.int32)
    store = predictor.watch(live).store(np.array([at]), np.array([at]))
    segment = predictor.model.network.link_id.to_list().index

    def sum_s(*links):
        questions = Questions(pl.DataFrame({"links": [links]}), np.array([at]), np.array([at]), cars[None])
        return answer(predictor.model, questions, store).times.sum_s[0]

    first_s = sum_s("4")
    assert first_s > 2 * SLOT_S
    turn_s = estimator.road_times(at, at, cars, store)[1][predictor.model.network.turn_ptr[segment("4")]]
    times = at, at + first_s + turn_s
    now_s, then_s = (estimator.road_times(when, at, cars, store)[0][segment("5")] for when in times)
    second_s = sum_s("4", "5") - first_s - turn_s
    assert abs(second_s - then_s) < abs(second_s - now_s) / 2


def test_a_sensor_that_reports_an_impossible_speed_makes_no_impossible_road(predictors):
    speeds = predictors["gcn"].forecast(at=NOW, live=steady(link5=175), horizon=[0, 15])["speed_kmh"]
    assert FREE_KMH * 0.9 < speeds.max() < 140
