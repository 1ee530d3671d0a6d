import shutil

import pytest
from playwright.sync_api import sync_playwright

from roadeta.inference.trained import TrainedModel
from roadeta.report.html import write_report

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def markup():
    return '</script><img src=x onerror="document.title=1"> & Söhne'


@pytest.fixture(scope="session")
def report(trained, assessment, markup, tmp_path_factory):
    """Segments are named `Road 0.` and so on. Those names, a reason for dropping and the title hold markup."""
    folder = tmp_path_factory.mktemp("report")
    trained.save(folder)
    model = TrainedModel.load(folder)
    segments = range(model.network.segment_count)
    model.network.name.scatter(segments, [f"Road {segment}. {markup}" for segment in segments])
    dropped = {markup: 1234, "points: parked": 5678, "live points: duplicate time": 9}
    extras = {"read": {"points": 90_000}, "notes": [markup], "title": markup, "with_places": True}
    write_report(folder / "report.html", assessment, model, dropped, **extras)
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser:
        yield browser


@pytest.fixture(scope="module")
def screens(browser):
    """A tab takes longer to open than a page to load, so the tests share two."""
    return {
        "desk": browser.new_page(viewport={"width": 1240, "height": 800}),
        "phone": browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True),
    }


@pytest.fixture
def visit(screens):
    """Opens a file, and waits for its map if it has one. No script may fail."""

    def open_file(path, screen="desk"):
        page = screens[screen]
        page.goto("about:blank")  # so that the place scrolled to is forgotten
        page.goto(path.as_uri())
        if page.locator("#map").count():
            page.wait_for_selector("canvas[data-ready]")
        return page

    yield open_file
    assert [error for page in screens.values() for error in page.page_errors()] == []
    screens["desk"].set_viewport_size({"width": 1240, "height": 800})
    screens["desk"].emulate_media(media="null")


@pytest.fixture
def page(visit, report):
    return visit(report)


@pytest.fixture
def phone(visit, report):
    return visit(report, "phone")
