def test_it_is_ready(client):
    assert client.get("/ready").json()["ready"]
