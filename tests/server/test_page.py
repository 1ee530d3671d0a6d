"""The map, in Chromium, on a server that needs its token. Every street's name holds markup."""

import base64
import gzip
import re

import numpy as np
import pytest
from playwright.sync_api import Expect

from roadeta.inference.trained import TrainedModel
from roadeta.scoring.predictor import Predictor
from tests.report.conftest import browser, markup  # noqa: F401
from tests.server.conftest import serving

TOKEN = "the token of this test"
DESK = {"viewport": {"width": 1240, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
A, B = (0.3, 0.4), (0.7, 0.6)  # shares of the map's width and height

expect = Expect()
expect.set_options(timeout=120_000)  # a first question may compile kernels


@pytest.fixture(scope="module")
def guarded(trained, town, markup, tmp_path_factory):
    trained.save(folder := tmp_path_factory.mktemp("marked"))
    model = TrainedModel.load(folder)
    segments = range(model.network.segment_count)
    model.network.name.scatter(segments, [f"Road {segment}. {markup}" for segment in segments])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_TOKEN", TOKEN)
        with serving(model, live=town.live) as client:
            patch.undo()
            client.headers["Authorization"] = f"Bearer {TOKEN}"
            yield client


@pytest.fixture
def visit(browser, guarded):
    """Opens the map. No script may fail, and nothing may be asked of another host."""
    pages, asked = [], []

    def open_map(screen=DESK, token=TOKEN):
        pages.append(page := browser.new_page(**screen, timezone_id="Asia/Tokyo"))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(guarded.url)
        sign_in(page, token)
        if token == TOKEN:
            expect(page.locator("canvas[data-ready]")).to_be_visible()
        return page

    yield open_map
    errors = [error for page in pages for error in page.page_errors()]
    for page in pages:
        page.close()
    guarded.delete("/closures")
    assert errors == []
    assert [url for url in asked if not url.startswith(guarded.url) or "token" in url] == []


def sign_in(page, token):
    page.fill("#token", token)
    page.keyboard.press("Enter")


def pick(page, *shares, by="click"):
    canvas = page.locator("canvas")
    box = canvas.bounding_box()
    for x, y in shares:
        getattr(canvas, by)(position={"x": x * box["width"], "y": y * box["height"]})


def trip(page, by="click"):
    """The query that two picks make, and its answer."""
    with page.expect_response("**/eta?*", timeout=120_000) as waiting:
        pick(page, A, B, by=by)
    expect(page.locator("#parts")).to_be_visible()
    return waiting.value.request.post_data_json[0], waiting.value.json()[0]


def seconds(text):
    minutes, rest = re.fullmatch(r"(?:(\d+)(?:\smin\s|:))?(\d+)(?:\ss)?", text).groups(0)
    return 60 * int(minutes) + int(rest)


def picture(page):
    return page.locator("canvas").evaluate("(canvas) => canvas.toDataURL()")


def unpack_kmh(packed):
    return np.frombuffer(gzip.decompress(base64.b64decode(packed["gzip"])), packed["type"]) / 10


def test_the_speeds_are_those_of_forecast_with_and_without_live_data(guarded, trained, town):
    shown, predictor = guarded.get("/map/speeds").json(), Predictor(trained)
    for name, live in [("speeds", town.live), ("usual", [])]:
        forecast = predictor.forecast(at=shown["now"], live=live)
        assert unpack_kmh(shown[name]) == pytest.approx(forecast["speed_kmh"].to_numpy(), abs=0.11)
    assert shown["speeds"] != shown["usual"]


def test_only_the_files_are_open_without_the_token_and_only_those_listed(guarded):
    def status(path):
        return guarded.get(path, headers={"Authorization": None}).status_code

    assert [status(path) for path in ("/", "/map/static/road_map.js", "/map/roads", "/map/speeds")] == [
        200,
        200,
        401,
        401,
    ]
    assert [status(f"/map/static/{name}") for name in ("report.html", "..%2Ffiles.py", "..%2Froads")] == [404] * 3
    assert "frame-ancestors 'none'" in guarded.get("/").headers["content-security-policy"]


def test_a_wrong_token_is_asked_for_again_and_the_right_one_is_remembered(visit):
    page = visit(token="a guess")
    expect(page.locator("#refused")).to_be_visible()
    sign_in(page, TOKEN)
    expect(page.locator("canvas[data-ready]")).to_be_visible()
    page.reload()
    expect(page.locator("#clock")).to_have_text(re.compile(r"7 Jun.* 08:"))  # the town's time, not the browser's


def test_two_clicks_give_the_route_its_range_and_its_parts_with_names_as_text(visit, markup):
    page = visit()
    speeds = picture(page)
    query, eta = trip(page)
    assert query["origin_lat"] > query["dest_lat"] and query["origin_lon"] < query["dest_lon"]
    assert seconds(page.inner_text("#eta")) == pytest.approx(eta["eta_s"], abs=0.5)
    ends = re.search(r"take (.*) to (.*)\.", page.inner_text("#range")).groups()
    assert list(map(seconds, ends)) == pytest.approx([eta["p10_s"], eta["p90_s"]], abs=0.5)
    assert seconds(page.inner_text("tfoot td:last-child")) == pytest.approx(eta["mean_s"], abs=0.6)
    assert markup in page.inner_text("tbody .road th")
    assert (page.locator("img").count(), page.title()) == (0, "roadeta")
    assert picture(page) != speeds


def test_a_drawn_area_closes_its_roads_until_it_is_removed(visit, guarded):
    page = visit()
    trip(page)
    before = page.inner_text("tfoot td >> nth=0")
    page.click("text=Close an area")
    pick(page, (0.42, 0.3), (0.58, 0.3), (0.58, 0.7), (0.42, 0.7))
    page.click("#save")
    expect(page.locator("tfoot td >> nth=0")).not_to_have_text(before)
    assert 0 < (unpack_kmh(guarded.get("/map/speeds").json()["speeds"]) == 0).mean() < 0.5
    page.click("text=Remove")
    expect(page.locator("tfoot td >> nth=0")).to_have_text(before)
    assert guarded.get("/closures").json() == []


def test_a_phone_gets_a_route_and_slows_a_road_by_taps_and_nothing_is_wider_than_it(visit, guarded):
    page = visit(PHONE)
    trip(page, by="tap")
    expect(page.locator("#eta")).to_be_in_viewport()
    page.tap("text=Close a road")
    pick(page, (0.45, 0.5), (0.55, 0.5), by="tap")
    page.fill("#slowed", "3")
    page.tap("#save")
    expect(page.locator("#closures")).to_contain_text("Slowed to 3 km/h until Fri 7 Jun, 09:")
    assert guarded.get("/closures").json()[0]["geometry"].startswith("LINESTRING")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
