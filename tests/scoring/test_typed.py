import numpy as np
import polars as pl
import pytest

from roadeta.core.arrays import row_sums
from roadeta.core.observations import ENDS
from roadeta.core.settings import Settings
from roadeta.core.status import Status, status_names
from roadeta.scoring.scorer import Scorer
from roadeta.scoring.typed import cells, journeys, step_seconds

ATTRIBUTE = "vehicle_type=truck"


@pytest.fixture(scope="module")
def noon(town):
    return town.test_start + 12 * 3600.0


@pytest.fixture(scope="module")
def scorer(predictor, town, noon):
    return Scorer(predictor.model, Settings(attribute=[ATTRIBUTE]), predictor.watch(town.live), noon)


def test_journeys_are_the_rows_of_score(predictor, scorer, queries, noon):
    ends, at = queries.head(40).select(ENDS).to_numpy(writable=True), noon + 700.0 * np.arange(40)[::-1]
    ends[3, :2], ends[5, 2:], at[7] = 0, ends[5, :2], np.nan
    asked = pl.DataFrame(ends, list(ENDS), orient="row").with_columns(depart_at=at).with_row_index("id")
    etas, found = (
        predictor.score(asked, live=scorer.live, as_of=noon, attribute=ATTRIBUTE),
        journeys(scorer, ends, at),
    )
    answers, paths = found.answers, found.trips.paths
    assert status_names(answers.status).equals(etas["status"]) and etas["status"].n_unique() == 3
    numbers = np.column_stack([answers.times.mean_s, answers.times.quantile(0.9), answers.distance_m])
    np.testing.assert_allclose(numbers, etas.select("mean_s", "p90_s", "distance_m"), atol=0.01)

    ok = answers.status == Status.OK
    np.testing.assert_allclose(paths.total(scorer.model.network.length_m)[ok], answers.distance_m[ok])
    road_s, moves = row_sums(step_seconds(scorer.model, found), paths.ptr), answers.distance_m > 0
    assert 0.6 < np.median(road_s[moves] / answers.times.mean_s[moves]) < 1.1 and not road_s[~moves].any()


def test_cells_are_the_rows_of_a_matrix(predictor, scorer, queries, noon):
    places = queries.head(7).select("id", lat="dest_lat", lon="dest_lon")
    table = predictor.matrix(places[:3], to=places, at=noon, live=scorer.live, attribute=ATTRIBUTE)
    position = places.select("lat", "lon").to_numpy()
    np.testing.assert_allclose(cells(scorer, position[:3], position, noon).mean_s.ravel(), table["mean_s"], atol=0.01)
