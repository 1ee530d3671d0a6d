import pytest

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings
from roadeta.server.guard import Guard

TOKEN = "0123456789abcdef"


def test_beyond_loopback_it_needs_a_token_or_a_trusted_network(monkeypatch):
    with pytest.raises(InputError, match="ROADETA_TOKEN"):
        Guard(Settings(host="0.0.0.0"))
    Guard(Settings(host="0.0.0.0", server={"trusted_network": True}))
    monkeypatch.setenv("ROADETA_TOKEN", "short")
    with pytest.raises(InputError, match="too easy"):
        Guard(Settings(host="0.0.0.0"))
    monkeypatch.setenv("ROADETA_TOKEN", TOKEN)
    Guard(Settings(host="0.0.0.0"))


@pytest.mark.parametrize(
    "headers", [{"origin": "https://other.example"}, {"origin": "null"}, {"host": "other.example:5000"}]
)
def test_a_foreign_page_or_host_cannot_post(client, headers):
    response = client.post("/live", json=[], headers=headers)
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers
    assert client.post("/live", json=[], headers={"origin": client.url}).ok


def test_with_a_token_only_its_holders_and_listed_pages_are_answered(serve, monkeypatch):
    monkeypatch.setenv("ROADETA_TOKEN", TOKEN)
    client, page = serve(server={"origins": "https://app.example"}), {"origin": "https://app.example"}
    for path in ("/closures", "/metrics", "/map/roads", "/nearest/v1/car/10.1,52.6", f"/closures?token={TOKEN}x"):
        assert client.get(path).status_code == 401
    assert client.get("/closures", params={"token": TOKEN}).ok
    assert "authorization" in client.options("/eta", headers=page).headers["access-control-allow-headers"]
    response = client.get("/closures", headers=page | {"authorization": f"Bearer {TOKEN}"})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, page["origin"])
