import json
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import osmnx
import pytest
import shapely

from roadeta.core.errors import InputError, RoadetaError
from roadeta.core.settings import Settings
from roadeta.roads.sources import load_network
from tests.ascii_map import ascii_network, node_id, positions, segment_names

TOWN = """
    A-B-C-D
      |   |
    G-F---E  X-Y
"""
WAYS = {
    "ABCDE": {"highway": "residential", "maxspeed:forward": "20"},
    "BF": {"highway": "service", "oneway": "-1", "access": "private"},
    "GFE": {"highway": "motorway"},
    "XY": {"highway": "residential"},
}
BOX = (13.39, 52.49, 13.43, 52.51)
ELEMENTS = [{"type": "node", "id": node_id(n), "lat": lat, "lon": lon} for n, (lat, lon) in positions(TOWN).items()] + [
    {"type": "way", "id": number, "nodes": list(map(node_id, name)), "tags": tags}
    for number, (name, tags) in enumerate(WAYS.items())
]
PLACE = {
    "geojson": shapely.geometry.mapping(shapely.box(*BOX)),
    "boundingbox": [BOX[1], BOX[3], BOX[0], BOX[2]],
    **{"lat": 52.5, "lon": 13.4, "importance": 1},
}


class Mock(BaseHTTPRequestHandler):
    """Overpass and Nominatim, which know one town."""

    def do_GET(self):
        is_status = self.path.endswith("/status")
        self.answer("\n\n\n\n2 slots available now." if is_status else json.dumps([PLACE] * ("Town" in self.path)))

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(self.server.overpass_answer, self.server.overpass_code)

    def answer(self, text, code=200):
        self.server.requests += 1
        self.send_response(code)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(socket, "getaddrinfo", socket.getaddrinfo)  # osmnx replaces it
    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        server.requests, server.overpass_code, server.overpass_answer = 0, 200, json.dumps({"elements": ELEMENTS})
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def download(server, roads=None, **area):
    url = f"http://127.0.0.1:{server.server_port}"
    return load_network(Settings(**area, roads={"overpass_url": url, "nominatim_url": url, **(roads or {})}))


def outline(network):
    return sorted(zip(segment_names(network), network.speed_kmh, network.end_only, strict=True))


@pytest.mark.parametrize("area", [{"bbox": BOX}, {"place": "Town"}])
def test_a_download_obeys_the_same_rules_as_a_file(server, area):
    assert outline(download(server, **area)) == outline(ascii_network(TOWN, WAYS))


def test_an_area_is_downloaded_once_whatever_the_vehicle(server):
    download(server, bbox=BOX)
    asked = server.requests
    download(server, bbox=BOX)
    download(server, {"height_m": 4}, bbox=BOX)
    assert server.requests == asked > 0


def test_the_caller_s_osmnx_settings_are_left_alone(server):
    before = dict(vars(osmnx.settings))
    download(server, bbox=BOX)
    assert vars(osmnx.settings) == before


@pytest.mark.parametrize(
    ("area", "message"),
    [
        ({"bbox": (13.43, 52.49, 13.39, 52.51)}, "W,S,E,N"),
        ({"bbox": (0, 40, 20, 60)}, "extract"),
        ({"bbox": (3.0, 3.0, 3.01, 3.01)}, "no roads"),
        ({"place": "Atlantis"}, "No place 'Atlantis'"),
    ],
)
def test_an_area_that_cannot_be_downloaded_is_refused(server, area, message):
    with pytest.raises(InputError, match=message):
        download(server, **area)


def test_a_failing_server_is_not_blamed_on_the_input(server):
    server.overpass_code, server.overpass_answer = 500, "Out of order"
    with pytest.raises(RoadetaError, match="download failed") as failure:
        download(server, bbox=BOX)
    assert not isinstance(failure.value, InputError)


def test_an_answer_that_the_server_cut_short_is_refused(server):
    server.overpass_answer = json.dumps({"elements": ELEMENTS[:-1], "remark": "runtime error: Query timed out"})
    with pytest.raises(RoadetaError, match="timed out"):
        download(server, bbox=BOX)
