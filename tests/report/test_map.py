import json
import re
from importlib.resources import files

import numpy as np
import pytest
from playwright.sync_api import expect

from roadeta.report.packing import pack_roads
from tests.ascii_map import ascii_network

# The width of the box around everything that differs from the canvas's corner, in the page's pixels.
DRAWN_WIDTH = """(canvas) => {
    const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    let left = canvas.width, right = 0;
    pixels.forEach((pixel, index) => {
        if (pixel === pixels[0]) return;
        left = Math.min(left, index % canvas.width);
        right = Math.max(right, index % canvas.width);
    });
    return (right - left) / devicePixelRatio;
}"""


def drawn_width(page):
    return page.locator("canvas").evaluate(DRAWN_WIDTH)


def picture(page):
    return page.evaluate("document.querySelector('canvas').toDataURL()")


def centre(page):
    page.locator("canvas").scroll_into_view_if_needed()
    box = page.locator("canvas").bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def next_frame(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def touch(page, *fingers):
    """Each finger goes from one pixel to another, as the browser's own input and not as events made by a script."""
    session = page.context.new_cdp_session(page)
    for share in np.linspace(0, 1, 5):
        points = [dict(zip("xy", start + share * (end - start), strict=True)) for start, end in fingers]
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if share else "touchStart", "touchPoints": points}
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    next_frame(page)


def test_each_control_changes_the_picture_and_its_caption(page):
    page.fill("#hour", "3")
    seen = [(picture(page), page.inner_text("#caption"))]
    page.fill("#hour", "8")
    seen.append((picture(page), page.inner_text("#caption")))
    for button in ("Sunday", "Delay", "Data"):
        page.get_by_role("button", name=button).click()
        seen.append((picture(page), page.inner_text("#caption")))
    pictures, captions = zip(*seen, strict=True)
    assert len(set(pictures)) == 5
    words = ("speeds on a Wednesday at 03:30", "Wednesday at 08:30", "Sunday at 08:30", "longer", "How often")
    assert all(word in caption for word, caption in zip(words, captions, strict=True))
    expect(page.locator("#hour")).to_be_disabled()


def test_the_legends_bounds_sit_where_two_bands_meet(page):
    for button, count in (("Speed", 6), ("Delay", 6), ("Data", 2)):
        page.get_by_role("button", name=button).click()
        bands, bounds = (
            page.locator(f"#bands {part}").evaluate_all("all => all.map((one) => one.getBoundingClientRect())")
            for part in "ib"
        )
        assert len(bounds) == count
        assert [box["x"] + box["width"] / 2 for box in bounds] == pytest.approx([b["right"] for b in bands[:-1]], abs=1)


def test_a_street_is_found_by_name_and_its_tip_follows_the_hour(page, trained, markup):
    busiest = trained.coverage.argmax()
    page.fill("#search", f"road {busiest}.")
    page.keyboard.press("Enter")
    assert page.inner_text(".tip b") == f"Road {busiest}. {markup}"
    assert page.locator("img").count() == 0
    speeds = []
    for hour in ("3", "8"):
        page.fill("#hour", hour)
        speeds.append(int(re.search(rf"(\d+) km/h on Wednesday at 0{hour}:30", page.inner_text(".tip"))[1]))
    assert speeds[0] > speeds[1]


def test_streets_can_be_read_by_keyboard_alone_and_focus_shows(page):
    for tag in [*["BUTTON"] * 5, "INPUT", "CANVAS"]:
        page.keyboard.press("Tab")
        focused = page.locator(":focus")
        assert focused.evaluate("(element) => element.tagName") == tag
        expect(focused).to_have_css("outline-style", "solid")
        expect(focused).to_have_css("outline-offset", "-3px")  # inside, where the map's frame cannot clip it
    names = set()
    for key in ("ArrowLeft", "ArrowUp", "ArrowRight"):
        page.keyboard.press(key)
        names.add(page.get_by_role("status").locator("b:visible").inner_text())
    assert len(names) == 3
    page.keyboard.press("Escape")
    expect(page.locator(".tip")).to_be_hidden()


def test_a_resize_keeps_the_zoom(page):
    whole = drawn_width(page)
    page.get_by_role("button", name="Zoom out").click()
    zoomed = drawn_width(page)
    assert zoomed == pytest.approx(whole / 1.6, rel=0.03)
    page.set_viewport_size({"width": 800, "height": 600})
    next_frame(page)
    assert page.evaluate("document.querySelector('canvas').width") == 760
    assert drawn_width(page) == pytest.approx(zoomed, rel=0.03)


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(page):
    whole = drawn_width(page)
    page.mouse.move(*centre(page))
    page.mouse.wheel(0, 100)
    page.wait_for_function("() => scrollY === 100")
    assert drawn_width(page) == pytest.approx(whole, abs=5)
    page.keyboard.down("Control")
    page.mouse.wheel(0, 100)
    page.keyboard.up("Control")
    next_frame(page)
    assert drawn_width(page) < 0.8 * whole


def test_two_fingers_zoom_the_map_and_one_scrolls_the_page(phone):
    expect(phone.get_by_text("Two fingers")).to_be_visible()
    middle, whole, scrolled = centre(phone), drawn_width(phone), phone.evaluate("scrollY")
    touch(phone, *((middle + side, middle + side / 2) for side in np.array([[40, 100], [-40, -100]])))
    assert drawn_width(phone) == pytest.approx(whole / 2, rel=0.05)
    assert phone.evaluate("[scrollY, visualViewport.scale]") == [scrolled, 1]
    touch(phone, (middle, middle - [0, 120]))
    phone.wait_for_function(f"() => scrollY > {scrolled + 60}")


@pytest.mark.parametrize(("slip", "is_tap"), [(8, True), (60, False)])
def test_a_finger_that_slips_a_little_still_taps(phone, slip, is_tap):
    middle = centre(phone)
    touch(phone, (middle, middle + np.array([slip, 0])))
    assert phone.locator(".tip").is_visible() == is_tap


def test_the_map_works_in_a_page_of_its_own_and_says_what_was_picked(visit, tmp_path):
    network = ascii_network(
        "A---B\n\nC---D", {"AB": {"name": "North", "oneway": "yes"}, "DC": {"oneway": "yes"}, "BD": {}, "CA": {}}
    )
    style, script = (
        (files("roadeta.report") / "page" / f"road_map.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    (tmp_path / "map.html").write_text(
        f"""<meta charset="utf-8"><style>{style}</style><div id="map" style="width: 400px; height: 400px"></div>
        <script type="module">{script}
        const roads = await Roads.unpack({json.dumps(pack_roads(network, np.arange(network.segment_count)))});
        const map = new RoadMap(document.getElementById("map"), roads);
        map.paint({{ label: "", colours: ["red"], band: () => 0, isDim: () => false, describe: () => "Open" }});
        map.onPick = (picked) => {{ window.picked = picked; }};
        document.querySelector("canvas").dataset.ready = "true";
        </script>""",
        "utf-8",
    )
    page = visit(tmp_path / "map.html")
    page.mouse.click(*centre(page) - [0, 90])  # 100 m, at nine tenths of the width for 400 m
    picked = page.evaluate("picked")
    assert network.name[picked["road"]] == "North"
    assert [picked["east"], picked["north"]] == pytest.approx(
        [(network.shape_x.min() + network.shape_x.max()) / 2, network.shape_y.max()], abs=2
    )
    assert page.inner_text(".tip") == "North\nHeading east\nOpen"
