import json
import shutil
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import osmnx
import pytest
import shapely

from roadeta.core.errors import InputError, RoadetaError
from roadeta.core.settings import Settings, home
from roadeta.roads.download import WAY_FILTERS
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
UNLIMITED = "Connected as: 1\nCurrent time: now\nAnnounced endpoint: none\nRate limit: 0\nCurrently running queries:\n"
TOO_BUSY = "<html><p><strong>Error</strong>: runtime error: The server is probably too busy.</p></html>"


class Mock(BaseHTTPRequestHandler):
    """Overpass and Nominatim, which know one town."""

    def do_GET(self):
        is_status = self.path.endswith("/status")
        self.answer(UNLIMITED if is_status else json.dumps([PLACE] * ("Town" in self.path)))

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(*next(self.server.first_answers, (self.server.overpass_answer, self.server.overpass_code)))

    def answer(self, text, code=200):
        self.server.requests += 1
        self.server.agents.add(self.headers["User-Agent"])
        self.send_response(code)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("roadeta.roads.download.WAITS_S", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        server.requests, server.overpass_code, server.overpass_answer = 0, 200, json.dumps({"elements": ELEMENTS})
        server.first_answers, server.agents = iter([]), set()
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


def test_the_caller_s_osmnx_settings_and_resolver_are_left_alone(server):
    before = dict(vars(osmnx.settings)), socket.getaddrinfo
    download(server, bbox=BOX)
    assert (vars(osmnx.settings), socket.getaddrinfo) == before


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


@pytest.mark.parametrize(
    ("code", "answer", "cause", "tries"),
    [
        (500, "Out of order", "500: Out of order", 1),
        (200, "<html><h1>Sign in to this network</h1></html>", "200: Sign in to this network", 1),
        (200, TOO_BUSY, "too busy", 3),
        (429, "", "too busy", 3),
        (504, "", "too busy", 3),
    ],
)
def test_a_failing_server_is_soon_given_up_on_and_not_blamed_on_the_input(server, code, answer, cause, tries):
    server.overpass_code, server.overpass_answer = code, answer
    with pytest.raises(RoadetaError, match=f"download failed .*{cause}") as failure:
        download(server, bbox=BOX)
    assert not isinstance(failure.value, InputError)
    assert server.requests == tries


def test_a_server_that_is_busy_for_a_while_is_waited_for_aloud(server, caplog):
    server.first_answers = iter([("", 429), (TOO_BUSY, 200)])
    assert download(server, bbox=BOX).segment_count
    assert caplog.text.count("busy") == 2


def test_a_download_that_failed_goes_on_from_where_it_was(server):
    server.first_answers = iter([(server.overpass_answer, 200), ("Out of order", 500)])
    with pytest.raises(RoadetaError):
        download(server, bbox=BOX)
    download(server, bbox=BOX)
    assert server.requests == len(WAY_FILTERS) + 1


def test_damaged_answers_are_downloaded_again(server):
    whole = outline(download(server, bbox=BOX))
    shutil.rmtree(home() / "cache" / "networks")
    for file in home().glob("cache/osmnx/*/[!.]*.json"):
        file.write_text(file.read_text().replace('"20"', '"90"'))
    assert outline(download(server, bbox=BOX)) == whole
    assert server.requests == 2 * len(WAY_FILTERS)


def test_only_the_named_server_is_asked_and_under_our_own_name(server, monkeypatch):
    def unresolved(host):
        assert osmnx.settings.doh_url_template is None  # so the test fails before osmnx can ask anyone else
        raise socket.gaierror

    monkeypatch.setattr(socket, "gethostbyname", unresolved)
    download(server, place="Town")
    assert [agent.split()[0] for agent in server.agents] == ["roadeta"]


def test_an_answer_that_the_server_cut_short_is_refused(server):
    server.overpass_answer = json.dumps({"elements": ELEMENTS[:-1], "remark": "runtime error: Query timed out"})
    with pytest.raises(RoadetaError, match="timed out"):
        download(server, bbox=BOX)
