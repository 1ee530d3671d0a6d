from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from roadeta.server.endpoints import matrix
from tests.server.conftest import as_json, eventually, serving

PLACE = {"lat": 52.6, "lon": 10.1}


@pytest.fixture(scope="module")
def small(trained):
    limits = {"max_body_mb": 0.01, "max_rows": 2, "max_live_rows": 2, "max_coordinates": 70, "max_pairs": 4000}
    with serving(trained, server=limits | {"max_queue": 2}) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "body", "setting"),
    [
        ("/eta", {"data": " " * 20_000}, "max_body_mb"),
        ("/eta", {"data": iter([b" " * 8_000] * 2)}, "max_body_mb"),
        ("/eta", {"json": [{}] * 3}, "max_rows"),
        ("/live", {"json": [{}] * 3}, "max_live_rows"),
        ("/matrix", {"json": {"places": [PLACE] * 71}}, "max_coordinates"),
        ("/matrix", {"json": {"places": [PLACE] * 70}}, "max_pairs"),
    ],
)
def test_past_a_limit_it_says_which(small, path, body, setting):
    response = small.post(path, **body)
    assert response.status_code == 413
    assert setting in response.json()["message"]


def test_a_large_matrix_stalls_nobody_and_a_full_queue_refuses(small, morning, monkeypatch):
    begun, may_end, fill = Event(), Event(), matrix.fill_matrix
    monkeypatch.setattr(matrix, "fill_matrix", lambda *given: (begun.set(), may_end.wait(), fill(*given))[-1])
    with ThreadPoolExecutor() as pool:
        try:
            large = [pool.submit(small.post, "/matrix", json={"places": [PLACE] * 60})]
            begun.wait()
            assert small.etas(as_json(morning.head(1)), "status") == ["ok"]
            large.append(pool.submit(small.post, "/matrix", json={"places": [PLACE] * 60}))
            eventually(lambda: small.server._app._queue == 2)
            assert small.post("/eta", json=[]).status_code == 503
            assert small.get("/ready").ok
        finally:
            may_end.set()
    assert [len(each.result().json()) for each in large] == [3600, 3600]
    assert small.metric("roadeta_request_seconds_count", endpoint="/eta", status="503") == 1


def test_a_wrong_path_or_method_is_told_so(client):
    assert client.get("/eta/1").status_code == 404
    assert client.get("/eta").headers["allow"] == "POST"
