import polars as pl
import pytest

from tests.server.conftest import eventually, serving


def test_a_closure_counts_as_in_score_until_it_is_deleted(serve, predictor, roadblock):
    client, (query, closure) = serve(), roadblock
    usual = client.etas(query)
    stored = client.sent("PUT", "/closures/parade 1", closure | {"end_at": "2024-06-07 12:00"})
    assert (stored["id"], stored["end_at"]) == ("parade 1", "2024-06-07T12:00:00+02:00")
    expected = predictor.score(pl.DataFrame(query), closures=pl.DataFrame(closure))["eta_s"].to_list()
    assert usual != client.etas(query) == pytest.approx(expected, abs=0.01)

    assert client.sent("PUT", "/closures", client.sent("GET", "/closures")) == [stored]
    assert client.delete("/closures/").status_code == 400
    assert client.sent("DELETE", "/closures/parade 1") == stored
    assert client.etas(query) == usual
    assert client.delete("/closures/parade 1").status_code == 404


@pytest.mark.parametrize(
    ("closure", "cause"),
    [
        ({"geometry": "LINESTRING (1 1, 1 1.001)"}, "No road matches"),
        ({"geometry": "closures.geojson"}, "cannot be read"),
        ({"link_id": "1", "start_at": "now", "end_at": "2024-06-07 07:00"}, "does not end after it starts"),
    ],
)
def test_a_closure_that_cannot_be_used_changes_nothing(client, closure, cause):
    assert cause in client.put("/closures/bad", json=closure).json()["message"]
    assert client.sent("GET", "/closures") == []


def test_the_file_is_followed_and_a_broken_one_leaves_the_last_in_force(serve, roadblock, tmp_path):
    file, (query, closure) = tmp_path / "closures.csv", roadblock
    file.write_text("id,geometry\n")
    client = serve(closures=file, server={"poll_s": 0.02})
    usual = client.etas(query)
    pl.DataFrame(closure).write_csv(file)
    eventually(lambda: client.etas(query) != usual)
    file.write_text("id,geometry\nnew,nowhere\n")
    eventually(lambda: client.metric("roadeta_chore_failing", chore="closures file"))
    assert client.etas(query) != usual


def test_a_restart_keeps_what_was_put_and_what_was_lifted(trained, roadblock, tmp_path):
    flags = {"record": tmp_path, "closures": pl.DataFrame([roadblock[1] | {"id": name} for name in ("a", "b")])}
    with serving(trained, **flags) as client:
        client.sent("DELETE", "/closures/a")
        client.sent("PUT", "/closures/c", roadblock[1])
    with serving(trained, **flags) as client:
        assert [closure["id"] for closure in client.sent("GET", "/closures")] == ["b", "c"]
