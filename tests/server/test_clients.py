"""OSRM's clients, unchanged. Each is given the URL of the test's own server."""

import json
import os
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

from tests.report.conftest import browser  # noqa: F401
from tests.server.conftest import serving
from tests.server.osrm_calls import ask, origins

# VROOM keeps the interpreter's lock while it waits for the server, so it needs a process of its own.
VROOM = """
import json, sys, vroom
depot, *places = json.loads(sys.argv[2])
problem = vroom.Input(servers={"car": sys.argv[1]}, geometry=True)
problem.add_vehicle(vroom.Vehicle(0, start=depot, end=depot))
problem.add_job([vroom.Job(number, location=place) for number, place in enumerate(places)])
print(json.dumps(problem.solve(exploration_level=1, nb_threads=1).to_dict()))
"""
LEAFLET = """async ([serviceUrl, places]) => {
  document.body.innerHTML = '<div id="map" style="height: 500px"></div>';
  const waypoints = places.map(([lon, lat]) => L.latLng(lat, lon));
  const control = L.Routing.control({waypoints, router: L.Routing.osrmv1({serviceUrl})});
  const next = () => new Promise((resolve, reject) => {
    control.once("routesfound", ({routes: [route]}) => resolve(
      {...route.summary, instructions: route.instructions, stops: route.waypointIndices.length}
    ));
    control.once("routingerror", ({error}) => reject(new Error(error.message)));
  });
  const first = next();
  control.addTo(L.map("map").setView(waypoints[0], 13));
  await first;
  const again = next();  // this request carries the hints of the first answer
  control.route();
  return again;
}"""


@pytest.fixture(scope="module")
def places(morning):
    return origins(morning)[:5].round(6).tolist()


def test_routingpy_gets_directions_and_matrices(client, places, monkeypatch):
    routingpy = pytest.importorskip("routingpy")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    router = routingpy.OSRM(base_url=client.url)
    expected = ask(client, "route", places, overview="full", geometries="geojson")["routes"][0]
    direction = router.directions(places, overview="full", steps=True, annotations=True, radiuses=[100] * 5)
    assert [direction.duration, direction.distance] == pytest.approx([expected["duration"], expected["distance"]], 0.01)
    assert np.array(direction.geometry) == pytest.approx(np.array(expected["geometry"]["coordinates"]), abs=1e-5)
    assert len(router.directions(places[:2], alternatives=True, bearings=[[0, 90], [0, 90]])) == 1

    matrix, table = router.matrix(places, sources=[0, 1]), ask(client, "table", places, annotations="duration,distance")
    assert np.array(matrix.durations) == pytest.approx(np.array(table["durations"][:2]), rel=0.01)
    assert np.array(matrix.distances).shape == (2, 5)
    with pytest.raises(routingpy.exceptions.RouterApiError, match="NoSegment"):
        router.directions([places[0], [1, 1]])


@pytest.mark.skipif(not find_spec("vroom"), reason="needs pyvroom")
def test_vroom_plans_a_round_with_its_geometry(client, places):
    command = [sys.executable, "-c", VROOM, client.url.removeprefix("http://"), json.dumps(places)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    plan = json.loads(result.stdout)
    (tour,) = plan["routes"]
    expected = ask(client, "route", [step["location"] for step in tour["steps"]], overview="full")["routes"][0]
    assert (plan["summary"]["unassigned"], len(tour["steps"])) == (0, 6)
    assert [tour["duration"], tour["distance"]] == pytest.approx([expected["duration"], expected["distance"]], rel=0.05)
    assert tour["geometry"][:8] == expected["geometry"][:8]


@pytest.fixture
def site():
    """Serves Leaflet and Leaflet Routing Machine, from another origin than the server's."""
    folder = Path(os.environ.get("ROADETA_NODE_MODULES", ""))
    if not (folder / "leaflet-routing-machine").is_dir():
        pytest.skip("ROADETA_NODE_MODULES has no leaflet-routing-machine")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_leaflet_routing_machine_shows_a_route_and_its_instructions(site, browser, trained, places):
    with serving(trained, server={"origins": site}) as client, browser.new_page() as page:
        page.goto(site)
        for script in ("leaflet/dist/leaflet.js", "leaflet-routing-machine/dist/leaflet-routing-machine.js"):
            page.add_script_tag(url=f"{site}/{script}")
        shown = page.evaluate(LEAFLET, [f"{client.url}/route/v1", places[:3]])
        expected = ask(client, "route", places[:3], steps="true")["routes"][0]
        panel = page.inner_text(".leaflet-routing-alt")
        assert page.page_errors() == []
    steps = [step for leg in expected["legs"] for step in leg["steps"]]
    assert (shown["totalTime"], shown["stops"]) == (pytest.approx(expected["duration"], rel=0.01), 3)
    assert [instruction["road"] for instruction in shown["instructions"]] == [step["name"] for step in steps]
    assert all(step["name"] in panel for step in steps)
    assert panel.count("You have arrived") == 2
