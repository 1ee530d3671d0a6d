import logging
from datetime import date

import polars as pl
import pytest

import roadeta
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings, home
from roadeta.server.record import Record
from roadeta.workflows.observe import observe_days
from tests.server.conftest import as_json, serving


def test_a_restart_after_a_torn_write_answers_as_before(trained, morning, fixes, tmp_path):
    odd = [as_json(fixes)[0] | {"vehicle_id": name} for name in ("FeatureCollection", "\ufffd")]
    with serving(trained, record=tmp_path) as client:
        client.sent("POST", "/live", odd + as_json(fixes[1:]))
        before = client.etas(as_json(morning))
    with (tmp_path / "points" / "2024-06-07.jsonl").open("a") as file:
        file.write('{"vehicle_id":"V0')
    for taken in (1, 0):
        with serving(trained, record=tmp_path) as client:
            assert client.etas(as_json(morning)) == pytest.approx(before, abs=0.1)
            assert client.sent("POST", "/live", as_json(fixes))["taken"] == taken
            before = client.etas(as_json(morning))


def test_training_reads_the_record_as_it_would_the_rows(serve, trained, town, tmp_path):
    points = pl.read_parquet(town.points).filter(pl.col("vehicle_id") < "V005").with_columns(known_at="timestamp")
    trips = pl.read_parquet(town.trips).head(50)
    client = serve(record=tmp_path)
    client.sent("POST", "/live", as_json(points) + as_json(trips))
    days = sorted(points["timestamp"].dt.date().unique())
    assert [date.fromisoformat(file.stem) for file in sorted((tmp_path / "points").iterdir())] == days

    def learned(**sources):
        found, _ = observe_days(Settings(**sources, attribute=town.attribute), trained.network, trained.router)
        columns = "start_at", "duration_s", f"attribute:{town.attribute}"
        return pl.concat(rows.select(columns) for day in found for rows in (day.labels(), day.trips())).collect()

    recorded, given = learned(points=tmp_path / "points", trips=tmp_path / "trips"), learned(points=points, trips=trips)
    assert recorded.height > 100
    assert recorded.sort(pl.all()).equals(given.sort(pl.all()))


def test_evaluate_compares_with_what_was_promised_before_a_restart(trained, town, morning, tmp_path):
    trips, record = pl.read_parquet(town.test_trips).join(morning, on="id", how="semi"), tmp_path / "record"
    with serving(trained, record=record) as client:
        promised = pl.Series(client.etas(as_json(trips.drop("duration_s"))))
        client.etas(as_json(morning.with_columns(en_route=True)))
    with serving(trained, record=record) as client:
        client.sent("POST", "/live", as_json(trips))
    trained.save(tmp_path / "model")
    errors = roadeta.evaluate(model=tmp_path / "model", trips=record / "trips", compare="promised_s")
    mae_s = errors.filter(method="promised_s")["mae_s"].item()
    assert mae_s == pytest.approx((promised - trips["duration_s"]).abs().mean(), abs=0.05)


def test_rows_that_cannot_be_recorded_are_not_acknowledged(serve, fixes, tmp_path):
    client = serve(record=tmp_path)
    (tmp_path / "points").touch()
    assert client.post("/live", json=as_json(fixes)).status_code == 503
    (tmp_path / "points").unlink()
    assert client.sent("POST", "/live", as_json(fixes))["taken"] == fixes.height


def test_two_servers_cannot_share_a_record(tmp_path):
    first = Record(tmp_path)
    with pytest.raises(InputError, match="Another server"):
        Record(tmp_path)
    first.close()


def test_without_it_nothing_of_a_request_is_written_or_logged(serve, fixes, roadblock, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    client, (query, closure) = serve(), roadblock
    client.sent("POST", "/live", as_json(fixes.with_columns(vehicle_id="secret" + pl.col("vehicle_id"))))
    client.sent("PUT", "/closures/secret", closure)
    client.etas([query[0] | {"id": "secret"}])
    client.get("/secret")
    monkeypatch.setattr("roadeta.server.endpoints.eta.header_of", lambda rows: int(rows[0]["id"]))
    assert client.post("/eta", json=[{"id": "secret"}]).status_code == 500
    assert "ValueError" in caplog.text
    assert "secret" not in caplog.text + client.get("/metrics").text
    assert not [*tmp_path.iterdir(), *home().iterdir()]
