import polars as pl

from roadeta.cli import display
from roadeta.core.outcome import Outcome

NAME = "[red]x[/bold] :smile:"


def test_users_text_is_never_markup(capsys):
    display.show(Outcome(pl.DataFrame({NAME: [NAME]}), [NAME], show_frame=True))
    assert capsys.readouterr().out.count(NAME) == 3


def test_a_terminal_shows_the_work_in_hand(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with display.showing_progress() as progress:
        progress("Reading", 0, 0)
        progress(NAME, 1, 2)
    shown = capsys.readouterr().err
    assert NAME in shown
    assert "50%" in shown
