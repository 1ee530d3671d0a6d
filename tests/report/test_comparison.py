import re
from dataclasses import replace

import polars as pl
import pytest

from roadeta.matching.own_etas import eta_column
from roadeta.report.html import write_report

TRUE_S = pl.col("duration_s")
OUR_ERROR_S = (pl.col("eta_s") - TRUE_S).abs().filter(pl.col("method") == "model").first().over("row", "horizon")


@pytest.fixture
def compared(trained, assessment, visit, tmp_path):
    """The report's page, for columns of the user's ETAs whose errors are given."""

    def open_report(errors_s, where=True):
        answers = assessment.answers.filter(where, pl.col("horizon").is_null(), ~pl.col("derived"))
        answers = answers.with_columns((TRUE_S + error_s).alias(eta_column(name)) for name, error_s in errors_s.items())
        write_report(tmp_path / "report.html", replace(assessment, answers=answers).comparing(errors_s), trained, {})
        return visit(tmp_path / "report.html")

    return open_report


def test_it_leads_with_the_column_that_is_hardest_to_beat_whose_name_stays_text(compared, assessment, markup):
    page = compared({"rough": 4 * OUR_ERROR_S, markup: 2 * OUR_ERROR_S})
    assert page.inner_text("h1") == "roadeta’s ETAs have 50% less error than yours"
    finding = page.locator(".finding").first.inner_text()
    assert f"your “{markup}”" in finding
    gain, low, high = map(float, re.search(r"is (\S+)\ss closer.* (\S+) and (\S+)\ss", finding).groups())
    assert low < gain == round(assessment.mae_s, 1) < high
    assert page.locator("img").count() == 0


def test_it_says_when_theirs_are_better(compared):
    assert compared({"promised": 0.75 * OUR_ERROR_S}).inner_text("h1") == "Your ETAs have 25% less error than roadeta’s"


def test_a_gain_that_may_be_chance_is_not_claimed(compared):
    by_turns = pl.when(pl.col("start_at") // 900 % 2 == 0).then(OUR_ERROR_S * 1.9).otherwise(OUR_ERROR_S * 0.15)
    assert "too close to tell" in compared({"promised": by_turns}).inner_text("h1")


def test_one_hour_of_trips_proves_nothing(compared):
    assert "Too little data" in compared({"promised": 2 * OUR_ERROR_S}, pl.col("hour") == "08").inner_text("h1")


def test_each_group_has_its_own_verdict(compared):
    page = compared({"promised": OUR_ERROR_S * pl.when(distance="under 1 km").then(0.5).otherwise(2)})
    verdicts = [page.locator(".compared tr", has_text=group).locator(".verdict") for group in ("under 1 km", "1–2 km")]
    assert [cell.inner_text() for cell in verdicts] == ["yours", "roadeta"]
