"""Shows progress, results and errors. Everything is printed as plain text, so users' names are never markup."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from roadeta.core.outcome import Outcome, Progress

_LOG_EVERY_S = 15
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these


def show(outcome: Outcome) -> None:
    console = Console()
    if outcome.show_frame and outcome.frame.height:
        # In a pipe or a log, no width is known and nothing should be cut.
        (console if console.is_terminal else Console(width=400)).print(_table(outcome.frame))
    for note in outcome.notes:
        console.print(_text(note), soft_wrap=True)


def show_error(message: str) -> None:
    Console(stderr=True).print(Text.assemble(("Error: ", "bold red"), _text(message)), soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line now and then, so that a log shows where a long run is."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Log().update
        return
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Starting", total=None)

        def update(work: str, done: int, total: int) -> None:
            nonlocal task
            if _text(work).plain != bar.tasks[0].description:
                bar.remove_task(task)
                task = bar.add_task(_text(work).plain, total=None)
            bar.update(task, completed=done, total=total or None)

        yield update


class _Log:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def update(self, work: str, done: int, total: int) -> None:
        if time.monotonic() - self._last >= _LOG_EVERY_S:
            self._last = time.monotonic()
            print(_text(work).plain + (f": {done:,} of {total:,}" if total else ""), file=sys.stderr)


def _text(words: str) -> Text:
    printable = _CONTROL.sub(lambda found: repr(found[0])[1:-1], words)
    encoding = sys.stdout.encoding or "utf-8"
    return Text(printable.encode(encoding, "backslashreplace").decode(encoding))


def _table(frame: pl.DataFrame) -> Table:
    columns = [
        Column(_text(name), justify="right" if dtype.is_numeric() else "left", overflow="fold")
        for name, dtype in frame.schema.items()
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in frame.with_columns(pl.selectors.datetime().dt.to_string("%Y-%m-%d %H:%M")).iter_rows():
        table.add_row(*(_text(_cell(value)) for value in row))
    return table


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "" if value is None else str(value)
