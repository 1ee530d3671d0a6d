import os

import numpy as np
import pytest

from benchmarks.osrm_peer import Osrm
from benchmarks.serve_rig import osrm_server
from roadeta.server.osrm.options import BY_SERVICE
from tests.server.conftest import Client
from tests.server.osrm_calls import origins, url

# `A`, `B` and `C` stand for places in the town. OSRM's server gives these codes too.
AS_OSRM = {
    "/route/v1/car": "InvalidUrl",
    "/route/v2/car/A;B": "InvalidVersion",
    "/routes/v1/car/A;B": "InvalidService",
    "/route/v1/car/a,b": "InvalidQuery",
    "/route/v1/car/A;B?colour=red": "InvalidQuery",
    "/route/v1/car/A;B?steps=1": "InvalidQuery",
    "/route/v1/car/A;B?bearings=40;": "InvalidQuery",
    "/route/v1/car/A;B?sources=0": "InvalidQuery",
    "/route/v1/car/A": "InvalidOptions",
    "/route/v1/car/polyline(a)": "InvalidOptions",
    "/route/v1/car/A;B?radiuses=1": "InvalidOptions",
    "/route/v1/car/A;B?bearings=400,10;": "InvalidOptions",
    "/route/v1/car/A;B;C?waypoints=0;5": "InvalidOptions",
    "/route/v1/car/A;B;C?waypoints=0;1": "InvalidValue",
    "/route/v1/car/A;200,3": "InvalidValue",
    "/route/v1/car/A;B?exclude=hills": "InvalidValue",
    "/route/v1/car/A;1,1?radiuses=;100": "NoSegment",
    "/table/v1/car/A": "InvalidOptions",
    "/table/v1/car/A;B?sources=2": "InvalidOptions",
    "/table/v1/car/A;B?scale_factor=0": "InvalidOptions",
    "/nearest/v1/car/A?number=0": "InvalidOptions",
    "/nearest/v1/car/1,1?radiuses=100": "NoSegment",
    "/match/v1/car/A;B?timestamps=5": "InvalidOptions",
    "/match/v1/car/A;B?timestamps=5;1": "InvalidValue",
    "/match/v1/car/1,1;1,2": "NoSegment",
}
OUR_OWN = {
    "/trip/v1/car/A;B": "InvalidService",
    "/route/v1/car/A;B.flatbuffers": "InvalidValue",
    "/route/v1/car/A;B?exclude=toll": "InvalidValue",
    "/route/v1/car/A;B?approaches=curb;curb": "InvalidValue",
    "/route/v1/car/A;B?hints=KSoKADRY;": "InvalidValue",
    "/route/v1/car/A;B?snapping=any": "InvalidValue",
    "/route/v1/car/A;B;C?continue_straight=true": "InvalidValue",
    "/route/v1/car/A;B?depart_at=soon": "InvalidValue",
    "/route/v1/car/A;B?vehicle_type=tram": "InvalidValue",
    "/match/v1/car/A;B?gaps=ignore": "InvalidValue",
    "/match/v1/car/A;B?bearings=0,10;0,10": "InvalidValue",
    "/nearest/v1/car/A;B": "InvalidOptions",
}
ODD = ["", "0", "1", "-1", "1e999", "1e-999", "9999999999", "nan", "true", "all", "unlimited", "360,180", "0,0", "%ff"]
ODD += ["1970-01-01T00:00Z", "2099-12-31T23:59Z", "9999-01-01", "duration,duration", "full", "geojson", "snapped"]


def outcomes(client, paths, morning):
    named = {letter: f"{lon},{lat}" for letter, (lon, lat) in zip("ABC", origins(morning), strict=False)}
    places = (path.partition("?") for path in paths)
    responses = (client.get(before.translate(str.maketrans(named)) + mark + query) for before, mark, query in places)
    return {path: (each.status_code, each.json()["code"]) for path, each in zip(paths, responses, strict=True)}


@pytest.mark.parametrize("codes", [AS_OSRM, OUR_OWN])
def test_a_refusal_has_its_code(client, morning, codes):
    assert outcomes(client, codes, morning) == {path: (400, code) for path, code in codes.items()}


@pytest.mark.skipif("ROADETA_OSRM_PYTHON" not in os.environ, reason="ROADETA_OSRM_PYTHON names no OSRM")
def test_osrm_gives_the_same_codes(town, morning, tmp_path, monkeypatch):
    monkeypatch.setenv("ROADETA_OSRM_MAPS", str(tmp_path))
    peer = Osrm.contracted("town", town.map, excludable=False)
    with (
        osrm_server(peer, url("nearest", origins(morning)[:1], number=1)) as server,
        Client(f"http://127.0.0.1:{server.port}") as osrm,
    ):
        assert outcomes(osrm, AS_OSRM, morning) == {path: (400, code) for path, code in AS_OSRM.items()}


def test_too_much_gets_413(client):
    many = client.server.service.settings.server.max_coordinates + 1
    paths = [url("route", [(1, 1)] * many), url("table", [(1, 1)] * 2, sources=";".join("0" * many))]
    for response in map(client.get, [*paths, url("nearest", [(1, 1)], number=101)]):
        assert (response.status_code, response.json()["code"]) == (413, "TooBig")


@pytest.mark.parametrize("service", BY_SERVICE)
def test_odd_values_get_an_answer_or_a_refusal(client, morning, service):
    random, statuses = np.random.default_rng(0), set()
    places = [*origins(morning)[:2], origins(morning)[0], (180, 90), (-180, -90)]
    for name in BY_SERVICE[service]:
        for value in ODD:
            count = 1 if service == "nearest" else random.integers(2, 4)
            chosen = [places[row] for row in random.choice(5, count, p=[0.32, 0.32, 0.32, 0.02, 0.02])]
            text = ";".join([value] * (count if name in ("bearings", "radiuses", "timestamps") else 1))
            statuses.add(status := client.get(path := url(service, chosen, **{name: text})).status_code)
            assert status < 500, path
    assert {200, 400} <= statuses
