import json
from datetime import timedelta
from pathlib import Path

import osmium
import polars as pl
import pytest

import roadeta
from roadeta.core.errors import InputError
from roadeta.registry.models import load_model, model_folder
from roadeta.registry.versions import open_registry
from roadeta.workflows import models
from tests.depot import NAME, Depot, aliases, day, versions

pytest_plugins = ["tests.depot"]


def doubled(rows):
    return pl.concat([rows, rows])


def cached_days(depot):
    return {folder.name for folder in (depot.home / "observations").glob("2*")}


def test_with_nothing_new_it_does_nothing(depot):
    outcome = depot.night()
    assert outcome.frame.row(0) == ("nothing", None, 1)
    assert not outcome.needs_attention


def test_a_new_day_promotes_a_version_that_was_compared_on_it_and_never_learned_from_it(depot):
    cached = cached_days(depot)
    ahead = pl.read_parquet(depot.file("points", 1)).head(15).with_columns(pl.col("timestamp") + timedelta(days=35))
    ahead.write_parquet(depot.file("points", 36))
    outcome = depot.land(3).night()
    assert (outcome.frame.row(0), outcome.needs_attention) == (("promoted", 2, 2), False)

    tags = versions()[-1].tags
    assert (tags["gate"], tags["gate.day"], tags["parent"]) == ("passed", str(day(3)), "1")
    assert float(tags["gate.mae_s"]) == pytest.approx(float(tags["mae_s"]), abs=0.1)
    assert tags["seen_until"] < f"{day(3)}T01"
    assert not any(name.startswith((str(day(0)), str(day(1)))) for name in cached_days(depot) - cached)
    assert depot.night().frame.row(0) == ("nothing", None, 2)


def test_the_errors_of_the_champion_and_of_promises_on_each_new_day_make_curves(depot):
    def promised(rows):
        return rows.with_columns(promised=pl.col("duration_s") - 100)

    depot.land(3).night()
    outcome = depot.land(4, trips=promised).night(compare="promised")
    with open_registry(NAME) as registry:
        client = registry.client
        (run,) = client.search_runs([client.get_experiment_by_name(NAME).experiment_id], "run_name = 'monitoring'")
        curve = sorted(client.get_metric_history(run.info.run_id, "champion/mae_s"), key=lambda point: point.step)
        (promises,) = client.get_metric_history(run.info.run_id, "promised/mae_s")
    assert (promises.value, promises.step) == (pytest.approx(100, abs=0.1), curve[1].step)
    assert f"On {day(4)}, 100% of the trips arrived later than promised said" in outcome.notes[0]
    assert curve[1].step - curve[0].step == 1
    compared = [float(version.tags["gate.champion_mae_s"]) for version in versions()[1:]]
    assert [point.value for point in curve] == pytest.approx(compared, abs=0.1)


def test_a_worse_challenger_is_registered_once_and_not_promoted(depot):
    depot.land(0, 1, 2, trips=lambda rows: rows.with_columns(pl.col("duration_s") * 3)).land(3)
    misled = ["nightly.max_worse_pct=1", f"nightly.accept=[{day(0)}, {day(1)}, {day(2)}, {day(3)}]"]
    assert depot.night(*misled, "promote=true").frame.row(0) == ("challenger", 2, 1)
    assert "worse overall" in versions()[-1].tags["gate"]
    assert depot.night(*misled).frame.row(0) == ("nothing", None, 1)


def test_a_bad_day_is_reported_once_and_later_nights_go_on_without_it(depot):
    outcome = depot.land(3, points=doubled).night()
    assert outcome.needs_attention
    assert f"Set aside {day(3)}. points: 50% of the rows are duplicates" in outcome.notes[-1]
    assert outcome.frame.row(0) == ("nothing", None, 1)
    assert not depot.night().needs_attention

    outcome = depot.land(4).night()
    assert outcome.frame.row(0) == ("promoted", 2, 2)
    assert not outcome.needs_attention
    assert versions()[-1].tags["seen_until"] < f"{day(3)}T01"


def test_a_bad_day_that_spills_into_the_day_before_changes_nothing(depot):
    def early(rows):
        return rows.with_columns(pl.col("timestamp") - timedelta(hours=8))

    outcome = depot.land(3, points=early).night()
    assert outcome.needs_attention
    assert aliases() == {1: ("champion",)}


@pytest.mark.parametrize("mend", ["accept", "correct"])
def test_a_day_that_was_set_aside_is_used_once_accepted_or_corrected(depot, mend):
    depot.land(3, trips=doubled).night()
    outcome = depot.night(f"nightly.accept={day(3)}") if mend == "accept" else depot.land(3).night()
    assert outcome.frame.row(0) == ("promoted", 2, 2)
    with open_registry(NAME) as registry:
        assert not registry.tags()


@pytest.mark.parametrize("kept", [0, 2000])
def test_a_file_that_cannot_be_read_is_set_aside_and_reported_once(depot, kept):
    file = depot.land(3).file("points", 3)
    file.write_bytes(file.read_bytes()[:kept])
    depot.file("trips", 3).unlink()
    outcome = depot.night()
    assert outcome.needs_attention
    assert f"Set aside the file {file}" in outcome.notes[-1]
    assert not depot.night().needs_attention


def test_a_setting_that_fits_no_file_is_an_input_error(depot):
    with pytest.raises(InputError, match="colour"):
        depot.night(attribute="colour")


def test_a_late_file_for_an_earlier_day_is_noticed(depot):
    depot.land(3).file("trips", 1).unlink()
    assert depot.night().frame.row(0) == ("promoted", 2, 2)
    assert depot.land(1).night().frame.row(0) == ("promoted", 3, 3)


def test_without_an_unseen_day_to_compare_on_there_is_no_promotion(depot):
    depot.land(1, trips=lambda rows: rows.head(-5))
    assert depot.night().frame.row(0) == ("challenger", 2, 1)
    assert "no day to compare on" in versions()[-1].tags["gate"]


def test_a_replay_never_displaces_a_champion_that_has_seen_later_data(depot):
    depot.land(0, trips=lambda rows: rows.head(-5))
    outcome = depot.night(until=day(2))
    assert outcome.frame.row(0) == ("nothing", None, 1)
    assert "has seen data up to" in outcome.notes[0]


def test_a_champion_that_took_a_stray_date_for_real_does_not_end_the_nights(depot):
    folder = model_folder(NAME)
    record, facts = folder / "roadeta.json", folder / "artifacts/trained/model.json"
    days = json.loads(record.read_text())["days"] | {str(day(40)): "stray"}
    record.write_text(json.dumps({"format": 1, "days": days}))
    stored = json.loads(facts.read_text())
    facts.write_text(json.dumps(stored | {"seen_until": stored["seen_until"] + 38 * 86_400}))
    assert depot.land(3).night().frame.row(0) == ("promoted", 2, 2)
    assert versions()[-1].tags["seen_until"] < f"{day(3)}T01"


def test_a_day_that_is_not_over_waits(depot):
    outcome = depot.land(3, 4).night(until=f"{day(4)} 11:00")
    assert not outcome.needs_attention
    assert versions()[-1].tags["gate.day"] == str(day(3))


def test_the_tail_of_a_file_past_midnight_is_not_a_truncated_day(depot):
    rows = pl.read_parquet(depot.file("trips", 2))
    past_midnight = pl.col("depart_at").dt.truncate("1d") + timedelta(days=1, minutes=5)
    pl.concat([rows, rows.head(12).with_columns(past_midnight)]).write_parquet(depot.file("trips", 2))
    outcome = depot.night()
    assert not outcome.needs_attention
    assert outcome.frame.row(0) == ("nothing", None, 1)


def test_only_the_window_less_excluded_days_is_used(depot):
    depot.land(3, 4).night("nightly.window_days=4", exclude=day(2))
    with open_registry(NAME) as registry:
        data = registry.client.download_artifacts(versions()[-1].run_id, "data.json")
    assert pl.read_json(data)["days"].struct.fields == [str(day(number)) for number in (1, 3, 4)]


def test_a_rollback_holds_promotion_until_the_next_promote(depot):
    depot.land(3).night()
    models.rollback(NAME)
    assert depot.night().frame.row(0) == ("nothing", None, 1)
    outcome = depot.land(4).night()
    assert outcome.frame.row(0) == ("challenger", 3, 1)
    assert versions()[-1].tags["gate"] == "passed"
    assert any("models promote" in note for note in outcome.notes)


def test_a_changed_map_is_matched_again_and_keeps_what_was_learned(depot):
    old = load_model(NAME)
    quiet_way = old.network.shape_way[old.network.shape_ptr[old.coverage.argmin()]]
    with osmium.SimpleWriter(depot.folder / "map.osm.pbf", overwrite=True) as writer:
        for item in osmium.FileProcessor(depot.town.map):
            if not (item.is_way() and item.id == quiet_way):
                writer.add(item)

    # With next to no learning, the challenger can be good only by what it inherits.
    outcome = depot.land(3).night("training.learning_rate=1e-9")
    assert outcome.frame.row(0) == ("promoted", 2, 2)
    assert load_model(NAME).network.segment_count < old.network.segment_count
    assert abs(float(versions()[-1].tags["gate.worse_pct"])) < 10


def test_a_first_night_on_a_feed_leaves_out_a_day_in_the_wrong_units(first_night, tmp_path):
    def in_mph(rows):
        return rows.with_columns(pl.col("travel_time_s") * 1.609)

    depot = Depot(tmp_path / "sensors", first_night.town, ["feed"]).land(0, 2, 3, 4).land(1, feed=in_mph)
    outcome = depot.night()
    assert outcome.frame.row(0) == ("trained", 1, 1)
    assert [note[:42] for note in outcome.notes if "Set aside" in note] == [f"Set aside {day(1)}. feed: speeds are 0.6"]


def test_days_with_the_first_releases_fingerprints_are_neither_new_nor_checked(depot):
    released = json.loads((Path(__file__).parents[1] / "fixtures/format1/model/roadeta.json").read_text())
    del released["days"][str(day(3))]
    (model_folder(NAME) / "roadeta.json").write_text(json.dumps(released))
    outcome = depot.land(1, trips=doubled).night()
    assert (outcome.frame.row(0), outcome.needs_attention) == (("nothing", None, 1), False)
    assert depot.land(3).night().frame.row(0) == ("promoted", 2, 2)


def test_the_python_function_returns_what_was_done(depot):
    assert roadeta.retrain(config=depot.config).to_dicts() == [{"action": "nothing", "version": None, "champion": 1}]


def test_a_champion_that_keeps_another_zone_lends_no_weights(depot, monkeypatch):
    def fit_model(*_, warm_start, **__):
        raise InputError(f"warm: {warm_start is not None}")

    monkeypatch.setattr("roadeta.workflows.retrain.fit_model", fit_model)
    for zone, is_warm in (("Europe/Berlin", True), ("Europe/London", False)):
        with pytest.raises(InputError, match=f"warm: {is_warm}"):
            depot.land(3).night(f"calendar.zone={zone}")
