import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from roadeta.report.html import write_report

A4_PIXELS = 703  # across, inside the margins
BOXES = "elements => elements.map((element) => element.getBoundingClientRect())"
TEXT_BOXES = """(plot) => [...plot.querySelectorAll("span")].map((label) => {
    const range = new Range();
    range.selectNodeContents(label);
    return range.getBoundingClientRect();
})"""


def test_it_holds_no_vehicle_and_no_position(report, town):
    text = re.sub(r"[A-Za-z0-9+/=]{40,}", "", report.read_text())  # but for the packed roads
    fixes = pl.read_parquet(town.live)
    assert not any(vehicle in text for vehicle in fixes["vehicle_id"].unique())
    assert not any(f"{lat:.4f}" in text for lat in fixes["lat"])


def test_unless_places_are_asked_for_it_does_not_depend_on_where_the_fleet_drove(trained, assessment, tmp_path):
    one_street = 500 * (np.arange(trained.network.segment_count) == 7).astype(np.float32)
    write_report(tmp_path / "fleet.html", assessment, trained, {})
    write_report(tmp_path / "van.html", assessment, replace(trained, coverage=one_street), {})
    text = (tmp_path / "van.html").read_text()
    assert text == (tmp_path / "fleet.html").read_text()
    assert "<script" not in text
    assert not any(name in text for name in [*trained.network.name.drop_nulls().unique(), "truck"])


def test_an_attribute_with_a_value_for_each_driver_is_not_listed(trained, assessment, report, tmp_path):
    codes = type(trained.codes)({"vehicle_type": ["car", "truck", *"abcdefghijk"]}, trained.default_attributes)
    write_report(tmp_path / "report.html", assessment, replace(trained, codes=codes), {}, with_places=True)
    assert ">truck<" in report.read_text()
    assert ">truck<" not in (tmp_path / "report.html").read_text()


def test_a_handful_of_rows_still_gives_a_report(trained, assessment, tmp_path):
    few = replace(assessment, answers=assessment.answers.filter(pl.col("row") < 2))
    write_report(tmp_path / "report.html", few, trained, {})
    assert "Too few rows to chart" in (tmp_path / "report.html").read_text()


def test_a_missing_baseline_goes_unmentioned(trained, assessment, visit, tmp_path):
    without = replace(assessment, answers=assessment.answers.filter(pl.col("method") != "trees"))
    write_report(tmp_path / "report.html", without, trained, {})
    assert not re.search("trees|install|extra", visit(tmp_path / "report.html").inner_text("body"), re.IGNORECASE)


def test_it_requests_nothing(page, report):
    urls = [request.url for request in page.requests()]  # those of earlier tests in this tab come first
    assert urls[-1] == report.as_uri()


def test_it_starts_with_the_answer(page, assessment):
    metrics = assessment.metrics
    assert f"{metrics['mae_s']:.0f}" in page.inner_text("h1")
    assert page.locator(".cards b").all_inner_texts() == [
        f"{100 * (1 - metrics['mae_s'] / metrics['speed_limits/mae_s']):.0f}%",
        f"{abs(100 * (1 - metrics['mae_s'] / metrics['history/mae_s'])):.0f}%",
        f"{metrics['coverage_pct']:.0f}%",
    ]


def test_its_terms_are_explained_where_they_are_used(page):
    assert "Eight arrivals in ten should fall inside" in page.inner_text("#answer")
    roads = page.locator("details", has=page.get_by_role("rowheader", name="well driven")).inner_text()
    assert "under 10 times" in roads
    assert "well driven if under 5% of its length" in roads
    assert not re.search(r"\bp\d0\b|quantile|baselines", page.inner_text("body"))


def test_dropped_rows_are_grouped_by_source_and_explained(page, markup):
    assert [" ".join(text.split()) for text in page.locator("#dropped tbody").all_inner_texts()] == [
        "GPS positions parked The vehicle was not driving. Every log has these. 5,678 of 90,000",
        f"Other rows {markup} 1,234",
        "GPS positions, live duplicate time Sent more than once. One copy was used. 9",
    ]
    assert markup in page.title()
    assert markup in page.inner_text("#answer")
    assert page.locator("img").count() == 0


def test_it_prints_its_bars_and_keys_without_being_told_to_print_backgrounds(page):
    assert len(page.pdf(print_background=False)) == len(page.pdf(print_background=True))


def test_it_prints_every_row_and_column(page):
    assert page.locator("td:visible").count() < page.locator("td").count()
    page.set_viewport_size({"width": A4_PIXELS, "height": 1000})
    page.emulate_media(media="print")
    assert page.locator("td:visible").count() == page.locator("td").count()
    assert max(box["right"] for box in page.locator("td").evaluate_all(BOXES)) <= A4_PIXELS


def test_it_fits_a_phone(phone):
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


def test_on_a_phone_chart_labels_are_full_size_and_apart(trained, assessment, visit, tmp_path):
    lengths = assessment.answers["distance"].dtype
    spread = pl.Series(lengths.categories, dtype=lengths).gather(assessment.answers["row"] % len(lengths.categories))
    answers = assessment.answers.with_columns(distance=spread)
    write_report(tmp_path / "report.html", replace(assessment, answers=answers), trained, {})
    plots = visit(tmp_path / "report.html", "phone").locator(".plot").all()
    assert len(plots) == 4
    for boxes in (plot.evaluate(TEXT_BOXES) for plot in plots):
        assert all(box["height"] >= 12 and box["left"] >= 0 and box["right"] <= 390 for box in boxes)
        assert not any(overlap(*pair) for pair in combinations(boxes, 2))


def overlap(one, other):
    return all(
        one[low] < other[high] and other[low] < one[high] for low, high in (("left", "right"), ("top", "bottom"))
    )
