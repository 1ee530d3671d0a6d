from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from roadeta.core.settings.nightly import NightlySettings
from roadeta.evaluation.assessment import MODEL, Assessment
from roadeta.evaluation.gate import decide

Z_90 = 1.2816


def answers(rows=6000, *, bias_s=0.0, noise_s=5, width=1.0, seed=0):
    """A model of trips that take 600 ± 100 s. `bias_s` may be a function of each row's number."""
    number = np.arange(rows)
    bias_s = bias_s(number) if callable(bias_s) else bias_s
    eta_s = 600 + bias_s + np.random.default_rng(seed + 1).normal(0, noise_s, rows)
    frame = pl.DataFrame(
        {
            "start_at": number * 86_400 / rows,
            "duration_s": np.random.default_rng(0).normal(600, 100, rows),
            "eta_s": eta_s,
            "p10_s": eta_s - 100 * Z_90 * width,
            "p90_s": eta_s + 100 * Z_90 * width,
            "hour": number * 24 // rows,
            "attribute:driver": [f"id{value}" for value in number % 20],
        }
    )
    same = {"source": "trips", "method": MODEL, "horizon": None, "kind": "", "distance": "", "roads": ""}
    same |= {"planned": True, "under_way": False, "derived": False, "slow": False}
    return Assessment(
        frame.with_columns(**{k: pl.lit(v) for k, v in same.items()}), np.zeros(4), "UTC", Counter(), False, False
    )


def objections(challenger, champion=None, **settings):
    return decide(
        challenger, champion or answers(len(challenger.rows), seed=99), NightlySettings(**settings)
    ).objections


@pytest.mark.parametrize("seed", range(5))
def test_an_equally_good_challenger_passes(seed):
    assert objections(answers(seed=seed)) == []


def test_one_that_is_two_percent_worse_fails():
    decision = decide(answers(bias_s=20), answers(seed=99), NightlySettings())
    assert decision.figures["worse_pct_low"] < 2 < decision.figures["worse_pct_high"]
    assert "worse overall" in decision.objections[0]


def test_one_that_is_better_overall_but_worse_in_an_hour_fails():
    challenger = answers(bias_s=lambda row: 120 * (row // 250 == 8))
    (objection,) = objections(challenger, answers(bias_s=45, seed=99))
    assert objection.endswith("in the slice hour 8")


def test_a_slice_under_200_rows_has_no_vote():
    challenger = answers(2400, bias_s=lambda row: 120 * (row // 100 == 8))
    assert objections(challenger, answers(2400, bias_s=45, seed=99)) == []


def test_an_objection_does_not_name_a_driver():
    (objection,) = objections(answers(bias_s=lambda row: 120 * (row % 20 == 3)), answers(bias_s=45, seed=99))
    assert "driver" in objection
    assert "id3" not in objection


@pytest.mark.parametrize("width", [0.6, 1.6])
def test_a_range_that_is_too_narrow_or_too_wide_fails(width):
    (objection,) = objections(answers(width=width))
    assert "range held" in objection


def test_a_range_that_is_off_but_better_than_the_champions_passes():
    assert objections(answers(width=0.6), answers(width=0.5, seed=99)) == []


def test_a_day_too_small_to_tell_them_apart_fails():
    (objection,) = objections(answers(30, noise_s=60), answers(30, noise_s=60, seed=1), max_worse_pct=100)
    assert "could be" in objection


def test_one_that_answers_fewer_rows_fails():
    whole = answers()
    (objection,) = objections(replace(whole, answers=whole.answers.head(4800)), whole)
    assert "answers only 80%" in objection


def test_one_that_answers_with_no_number_fails():
    assert objections(answers(bias_s=lambda row: np.where(row == 5, np.nan, 0)))


def test_slightly_worse_nights_do_not_add_up():
    def after(nights):  # each is about 0.7% worse than the one before
        return answers(bias_s=12 * nights**0.5, noise_s=0)

    settings = NightlySettings()
    assert not any(decide(after(night + 1), after(night), settings).objections for night in range(3))
    assert decide(after(1), after(0), settings).keeps_reference
    (objection,) = decide(after(3), after(2), settings, reference=after(0)).objections
    assert objection.startswith("against the reference")


def test_losses_in_a_slice_do_not_add_up():
    def off_at_eight(by_s):
        return answers(bias_s=lambda row: by_s * (row // 250 == 8), noise_s=0)

    decision = decide(off_at_eight(81), off_at_eight(80), NightlySettings(max_worse_pct=5), reference=off_at_eight(0))
    (objection,) = decision.objections
    assert objection.startswith("against the reference")
    assert objection.endswith("in the slice hour 8")


@pytest.mark.parametrize("seed", range(3))
def test_chance_neither_objects_nor_moves_the_reference(seed):
    decision = decide(answers(seed=seed), answers(seed=98), NightlySettings(), reference=answers(seed=99))
    assert (decision.objections, decision.keeps_reference) == ([], True)


def test_one_that_clearly_beats_the_reference_takes_its_place():
    decision = decide(answers(), answers(seed=98), NightlySettings(), reference=answers(bias_s=45, seed=99))
    assert (decision.objections, decision.keeps_reference) == ([], False)


def test_the_reference_does_not_keep_a_clearly_worse_champion_in_service():
    decision = decide(answers(bias_s=30), answers(bias_s=80, seed=98), NightlySettings(), reference=answers(seed=99))
    assert (decision.objections, decision.keeps_reference) == ([], True)


def test_one_that_fails_is_its_own_reference_if_promoted_by_hand():
    assert not decide(answers(bias_s=45), answers(seed=99), NightlySettings()).keeps_reference


def test_a_meter_left_on_for_weeks_counts_but_hides_no_loss():
    is_slow = pl.int_range(pl.len()) == 0
    challenger, champion = (
        replace(judged, answers=judged.answers.with_columns(pl.col("duration_s") + is_slow * 3e6, slow=is_slow))
        for judged in (answers(bias_s=20), answers(seed=99))
    )
    decision = decide(challenger, champion, NightlySettings())
    assert decision.figures["mae_s"] - decision.figures["mae_s_without_slow"] == pytest.approx(3e6 / 6000, rel=0.01)
    assert "worse overall" in decision.objections[0]
