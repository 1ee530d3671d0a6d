import re
import shutil
from dataclasses import replace

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from roadeta.inference.trained import TrainedModel
from roadeta.report.html import write_report

MARKUP = '</script><img src=x onerror="document.title=1"> & Söhne'
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PAINTED_PIXELS = """() => {
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((value, index) => index % 4 === 3 && value > 0).length;
}"""


@pytest.fixture(scope="module")
def report(trained, assessment, tmp_path_factory):
    """Every street, a reason for dropping and the title are markup."""
    folder = tmp_path_factory.mktemp("report")
    trained.save(folder)
    model = TrainedModel.load(folder)
    model.network.name.scatter(range(model.network.segment_count), MARKUP)
    write_report(folder / "report.html", assessment, model, {MARKUP: 1234}, title=MARKUP)
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, report):
    page = browser.new_page(viewport={"width": 1240, "height": 800})
    page.goto(report.as_uri())
    page.wait_for_selector("canvas[data-ready]")
    yield page
    assert page.page_errors() == []
    page.close()


def picture(page):
    return page.evaluate("document.querySelector('canvas').toDataURL()")


def test_it_holds_no_vehicle_and_no_position(report, town):
    text = re.sub(r"[A-Za-z0-9+/=]{40,}", "", report.read_text())  # but for the packed roads
    fixes = pl.read_parquet(town.live)
    assert not any(vehicle in text for vehicle in fixes["vehicle_id"].unique())
    assert not any(f"{lat:.4f}" in text for lat in fixes["lat"])


def test_an_attribute_with_a_value_for_each_driver_is_not_listed(trained, assessment, report, tmp_path):
    codes = type(trained.codes)({"vehicle_type": ["car", "truck", *"abcdefghijk"]}, trained.default_attributes)
    write_report(tmp_path / "report.html", assessment, replace(trained, codes=codes), {})
    assert "truck" in report.read_text()
    assert "truck" not in (tmp_path / "report.html").read_text()


def test_a_handful_of_rows_still_gives_a_report(trained, assessment, tmp_path):
    few = replace(assessment, answers=assessment.answers.filter(pl.col("row") < 2))
    write_report(tmp_path / "report.html", few, trained, {})
    assert "Too few rows to chart" in (tmp_path / "report.html").read_text()


def test_it_requests_nothing(page, report):
    assert [request.url for request in page.requests()] == [report.as_uri()]


def test_it_starts_with_the_answer(page, assessment):
    metrics = assessment.metrics
    assert f"{metrics['mae_s']:.0f}" in page.inner_text("h1")
    assert page.locator(".cards b").all_inner_texts() == [
        f"{100 * (1 - metrics['mae_s'] / metrics['speed_limits/mae_s']):.0f}%",
        f"{abs(100 * (1 - metrics['mae_s'] / metrics['history/mae_s'])):.0f}%",
        f"{metrics['coverage_pct']:.0f}%",
    ]


def test_the_map_draws_roads_and_zooms(page):
    whole = page.evaluate(PAINTED_PIXELS)
    page.click("#zoom-out")
    assert 0 < page.evaluate(PAINTED_PIXELS) < 0.8 * whole


def test_each_control_changes_the_map(page):
    pictures = [picture(page)]
    page.fill("#hour", "3")
    pictures.append(picture(page))
    page.fill("#hour", "8")
    for button in ("Sunday", "Delay", "Data"):
        page.get_by_role("button", name=button).click()
        pictures.append(picture(page))
    assert len(set(pictures)) == len(pictures)


def test_names_stay_text(page):
    box = page.locator("canvas").bounding_box()
    for across in range(0, 100, 8):
        page.mouse.move(box["x"] + box["width"] / 2 + across, box["y"] + box["height"] / 2)
    assert page.text_content("#tip b") == MARKUP
    assert page.locator("#dropped tr").first.inner_text() == f"{MARKUP}\t1,234"
    assert MARKUP in page.title()
    assert page.locator("img").count() == 0


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
