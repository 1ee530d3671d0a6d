import numpy as np

from roadeta.core.calendar import SLOTS_PER_DAY, Calendar
from roadeta.history.season import Season, fit_season

CALENDAR, FIRST_SLOT = Calendar("UTC", ""), 19_000 * SLOTS_PER_DAY


def year_and_trend(day):
    return 0.06 * np.sin(2 * np.pi * day / 365.25) + 0.05 * day / 365.25


def fit(first_day, days, level, earlier=None):
    rng = np.random.default_rng(days)
    slots = first_day * SLOTS_PER_DAY + rng.integers(days * SLOTS_PER_DAY, size=100 * days)
    day = slots // SLOTS_PER_DAY
    surprise = level(day) + rng.normal(0, 0.02, day.max() + 1)[day] + rng.normal(0, 0.25, len(day))
    return fit_season(FIRST_SLOT + slots, CALENDAR.moments(FIRST_SLOT + slots), surprise, earlier or Season.none())


def daily(season, days):
    slots = FIRST_SLOT + np.add.outer(days * SLOTS_PER_DAY, np.arange(SLOTS_PER_DAY)).ravel()
    return np.log(season.factor(slots, CALENDAR.moments(slots))).reshape(len(days), -1).mean(1)


def test_two_years_foretell_the_next_quarter():
    ahead = np.arange(730, 820)
    expected = year_and_trend(ahead) - year_and_trend(np.arange(730)).mean()
    assert np.abs(daily(fit(0, 730, year_and_trend), ahead) - expected).mean() < np.abs(expected).mean() / 4


def test_noise_makes_next_to_no_season_and_a_short_log_none():
    assert np.abs(daily(fit(0, 400, np.zeros_like), np.arange(400, 500))).max() < 0.015
    assert not daily(fit(0, 40, lambda day: day / 100), np.arange(40, 50)).any()


def test_a_trend_levels_off():
    season = fit(0, 400, lambda day: 0.1 * day / 365)
    assert np.abs(daily(season, np.array([4000, 40_000]))).max() < 0.25


def test_a_short_window_keeps_the_seasons_that_its_parent_learned():
    parent, ahead = fit(0, 730, year_and_trend), np.array([735, 820])
    child = fit(645, 90, lambda day: year_and_trend(day) - 0.2, parent)
    np.testing.assert_allclose(np.diff(daily(child, ahead)), np.diff(year_and_trend(ahead)), atol=0.025)
