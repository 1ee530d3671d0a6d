from datetime import timedelta

import polars as pl
import pytest

import roadeta
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.workflows.evaluate import evaluate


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
    assert 'id="map"' in (tmp_path / "r.html").read_text()
    assert {"hour", "distance", "horizon", "roads"} < set(pl.read_csv(tmp_path / "slices.csv")["slice"])


def test_without_data_it_names_the_flags(model):
    with pytest.raises(InputError, match="--trips, --points or --feed"):
        roadeta.evaluate(model=model)


def test_a_report_must_be_named_as_a_page(model, town, tmp_path):
    with pytest.raises(InputError, match=r"\.html"):
        roadeta.evaluate(model=model, trips=town.test_trips, report=tmp_path / "errors.csv")


def test_a_trip_that_was_very_slow_is_judged_and_the_error_given_both_ways(model, town):
    trips = town.truth.with_columns(pl.col("duration_s") + 7200 * (pl.int_range(pl.len()) < 3))
    errors_s = (roadeta.score(trips.drop("duration_s"), model=model)["eta_s"] - trips["duration_s"]).abs()
    outcome = evaluate(Settings(model=model, trips=trips))
    assert error_s(outcome.frame) == pytest.approx(errors_s.mean(), abs=0.02)
    (note,) = (note for note in outcome.notes if "too slow" in note)
    assert f"Without those 3 it is {errors_s[3:].mean():.1f} s" in note


def test_own_etas_are_compared_as_seconds_minutes_or_arrival_times(model, town, tmp_path):
    promised_s = pl.col("duration_s").round() + 150
    arrival = pl.col("depart_at") + pl.duration(seconds=promised_s)
    local = arrival.dt.convert_time_zone(town.timezone).dt.strftime("%Y-%m-%d %H:%M:%S%.f")
    forms = {
        "ours": promised_s,
        "ours_min": promised_s / 60,
        "at": arrival,
        "local": local,
        "unix": arrival.dt.epoch("ms"),
    }
    outcome = evaluate(
        Settings(model=model, trips=town.truth.with_columns(**forms), compare=list(forms), out=tmp_path / "slices.csv")
    )
    assert outcome.frame["method"].to_list()[:6] == ["model", *forms]
    assert outcome.frame["mae_s"][1:6].to_list() == pytest.approx([150] * 5, abs=0.5)
    assert any(note.startswith("roadeta is better than ours:") and "95% interval" in note for note in outcome.notes)
    slices = pl.read_csv(tmp_path / "slices.csv")
    assert slices.filter(method="ours")["slice", "value", "rows"].equals(
        slices.filter(method="model")["slice", "value", "rows"]
    )


def test_trips_without_an_own_eta_are_left_out_of_every_method(model, town):
    """The promises are perfect, and missing for the long trips, which are the hard ones."""
    is_short = pl.col("duration_s") < pl.median("duration_s")
    gaps = pl.Series(["", "0", "-1", "soon"]).gather(pl.int_range(len(town.truth), eager=True) % 4)
    trips = town.truth.with_columns(
        promised=pl.when(is_short).then(pl.col("duration_s").cast(pl.String)).otherwise(gaps)
    )
    outcome, short = evaluate(Settings(model=model, trips=trips, compare="promised")), trips.filter(is_short)
    assert outcome.frame["rows"].unique().to_list() == [len(short)]
    assert error_s(outcome.frame) == pytest.approx(error_s(roadeta.evaluate(model=model, trips=short)), abs=0.02)
    said = " ".join(outcome.notes)
    for fact in ("is worse than promised", f"{len(trips) - len(short)} rows left out of every method", "'soon'"):
        assert fact in said


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "No trip log has"), ("minutes_left", "times the true"), ("history", "our methods")]
)
def test_a_column_that_cannot_be_compared_is_refused(model, town, name, cause):
    trips = town.truth.head(30).with_columns(minutes_left=pl.col("duration_s") / 60, history="duration_s")
    with pytest.raises(InputError, match=cause):
        roadeta.evaluate(model=model, trips=trips, compare=name)
