from datetime import timedelta

import polars as pl
import pytest

import roadeta
from roadeta.core.errors import InputError


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    trained.save(folder := tmp_path_factory.mktemp("model"))
    return folder


def error_s(table):
    return table.filter(method="model")["mae_s"].item()


def scored_error_s(etas, town):
    return (etas["eta_s"] - town.truth["duration_s"]).abs().mean()


@pytest.mark.parametrize(("with_live", "lead"), [(False, None), (True, None), (True, 45)])
def test_it_judges_the_etas_that_score_gives(model, town, with_live, lead):
    asking = {"model": model, "live": town.live if with_live else None, "lead": lead}
    expected = scored_error_s(roadeta.score(town.queries, **asking), town)
    assert error_s(roadeta.evaluate(trips=town.test_trips, **asking)) == pytest.approx(expected, abs=0.02)


def test_a_trip_is_asked_about_at_its_own_as_of(model, town):
    trips = town.truth.with_columns(as_of=pl.col("depart_at") - timedelta(hours=2))
    expected = scored_error_s(roadeta.score(trips.drop("duration_s"), model=model, live=town.live), town)
    assert error_s(roadeta.evaluate(model=model, trips=trips, live=town.live)) == pytest.approx(expected, abs=0.02)


def test_an_attribute_can_be_given_for_trips_that_lack_it(model, town):
    trucks = town.truth.filter(vehicle_type="truck")
    given = roadeta.evaluate(model=model, trips=trucks.drop("vehicle_type"), attribute="vehicle_type=truck")
    assert given.equals(roadeta.evaluate(model=model, trips=trucks))


def test_it_writes_the_report_and_the_slices(model, town, tmp_path):
    table = roadeta.evaluate(model=model, points=town.live, report=tmp_path / "r.html", out=tmp_path / "slices.csv")
    assert f"{error_s(table):.1f} s" in (tmp_path / "r.html").read_text()
    assert {"hour", "distance", "horizon", "roads"} < set(pl.read_csv(tmp_path / "slices.csv")["slice"])


def test_without_data_it_names_the_flags(model):
    with pytest.raises(InputError, match="--trips, --points or --feed"):
        roadeta.evaluate(model=model)


def test_a_report_must_be_named_as_a_page(model, town, tmp_path):
    with pytest.raises(InputError, match=r"\.html"):
        roadeta.evaluate(model=model, trips=town.test_trips, report=tmp_path / "errors.csv")
