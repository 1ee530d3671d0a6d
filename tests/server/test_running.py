import json
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection

import pytest

import roadeta
from roadeta.core.errors import InputError
from tests.server.conftest import CLOCK, Client, as_json, eventually, serving
from tests.services import free_ports


@pytest.fixture
def process(trained, tmp_path):
    """`roadeta serve` itself, with its port and a client."""
    trained.save(tmp_path / "model")
    (port,) = free_ports(1)
    flags = ["--model", tmp_path / "model", "--record", tmp_path / "record", "--port", str(port), "--clock", CLOCK]
    with subprocess.Popen([sys.executable, "-m", "roadeta", "serve", *flags]) as server:
        try:
            with Client(f"http://127.0.0.1:{port}") as client:
                yield server, port, client.wait_until_ready(lambda: server.poll() is None)
        finally:
            server.kill()


def test_what_was_acknowledged_survives_a_kill(process, trained, fixes, roadblock, tmp_path):
    (server, _, client), (query, closure) = process, roadblock
    client.sent("PUT", "/closures/parade", closure)
    client.sent("POST", "/live", as_json(fixes))
    before = client.etas(query)
    server.kill()
    server.wait()
    with serving(trained, record=tmp_path / "record") as again:
        assert again.metric("roadeta_live_rows_total") == fixes.height
        assert again.etas(query) == pytest.approx(before, abs=0.01)


def test_sigterm_lets_a_request_that_has_begun_end(process, roadblock):
    (server, port, client), body = process, json.dumps(roadblock[0]).encode()
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/eta", body[:10], {"content-length": str(len(body))})
    client.get("/ready")  # by when the server has read the other request's start
    server.send_signal(signal.SIGTERM)

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port))

    eventually(is_closed)
    connection.send(body[10:])
    assert json.load(connection.getresponse())[0]["status"] == "ok"
    assert server.wait() == 0


@pytest.mark.parametrize(("flags", "cause"), [({}, "--model"), ({"model": "fleet"}, "No model is named")])
def test_a_server_that_cannot_start_says_why(flags, cause):
    with pytest.raises(InputError, match=cause):
        roadeta.serve(port=0, **flags)
