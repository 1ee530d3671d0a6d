import html
import re
from dataclasses import replace

import polars as pl
import pytest

from roadeta.matching.own_etas import eta_column
from roadeta.report.html import write_report

TRUE_S = pl.col("duration_s")
OUR_ERROR_S = (pl.col("eta_s") - TRUE_S).abs().filter(pl.col("method") == "model").first().over("row", "horizon")


@pytest.fixture
def compared(trained, assessment, tmp_path):
    """The report's words, for columns of the user's ETAs whose errors are given."""

    def words(errors_s, where=True):
        answers = assessment.answers.filter(where, pl.col("horizon").is_null(), ~pl.col("derived"))
        answers = answers.with_columns((TRUE_S + error_s).alias(eta_column(name)) for name, error_s in errors_s.items())
        write_report(tmp_path / "report.html", replace(assessment, answers=answers).comparing(errors_s), trained, {})
        body = (tmp_path / "report.html").read_text().partition("</header>")[2]
        return " ".join(html.unescape(re.sub("<[^>]*>", "", body.replace("</t", " </t"))).split())

    return words


def test_it_leads_with_the_column_that_is_hardest_to_beat_whose_name_stays_text(compared, assessment, markup):
    text = compared({"rough": 4 * OUR_ERROR_S, markup: 2 * OUR_ERROR_S})
    assert text.startswith("roadeta’s ETAs have 50% less error than your best")
    assert f"and your “{markup}” by {2 * assessment.mae_s:.1f} seconds" in text
    assert text.count("Söhne") == text.count(markup)
    gain, low, high = map(float, re.search(r"is (\S+) s closer .*? between (\S+) and (\S+) s", text).groups())
    assert low < gain == round(assessment.mae_s, 1) < high


def test_it_says_when_theirs_are_better(compared):
    assert compared({"promised": 0.75 * OUR_ERROR_S}).startswith("Your ETAs have 25% less error than roadeta’s")


def test_a_gain_that_may_be_chance_is_not_claimed(compared):
    by_turns = pl.when(pl.col("start_at") // 900 % 2 == 0).then(OUR_ERROR_S * 1.9).otherwise(OUR_ERROR_S * 0.15)
    assert compared({"promised": by_turns}).startswith("roadeta’s ETAs and yours are too close to tell")


def test_one_hour_of_trips_proves_nothing(compared):
    assert compared({"promised": 2 * OUR_ERROR_S}, pl.col("hour") == "08").startswith("Too little data")


def test_each_group_has_its_own_verdict(compared):
    text = compared({"promised": OUR_ERROR_S * pl.when(distance="under 1 km").then(0.5).otherwise(2)})
    assert re.search(r"under 1 km yours \d.* 1–2 km roadeta \d", text)
