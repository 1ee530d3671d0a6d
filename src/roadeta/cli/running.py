"""Runs a command, and turns what came of it into messages and an exit code."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from threading import Timer
from types import FrameType
from typing import TYPE_CHECKING, Any

import typer

from roadeta.api import workflow
from roadeta.core.errors import InputError, disk_fault, explain

if TYPE_CHECKING:
    from roadeta.core.outcome import Outcome, Progress
    from roadeta.core.settings import Settings

FAILED, WRONG_INPUT, NEEDS_ATTENTION = 1, 2, 3


_signals: list[int] = []  # those that asked us to stop


def run_command(
    command: str, flags: dict[str, Any], *, needs_out: bool = False, shows_progress: bool = True, **options: Any
) -> None:
    """`flags` fill the settings, and `options` go to the workflow as they are."""

    def work(settings: "Settings", progress: "Progress") -> "Outcome":
        if needs_out and settings.out is None:
            raise InputError(f"{command} needs a file to write: give --out.")
        return workflow(command)(settings, progress, **options)

    run(command, work, flags, shows_progress=shows_progress)


def run(
    command: str,
    work: Callable[["Settings", "Progress"], "Outcome"],
    flags: dict[str, Any],
    *,
    shows_progress: bool = True,
) -> None:
    from roadeta.cli import display
    from roadeta.core.outcome import silent
    from roadeta.tables.guard import guarded_settings

    try:
        settings = guarded_settings(
            command, **{flag: value for flag, value in flags.items() if value not in (None, [])}
        )
        with display.showing_progress() if shows_progress else nullcontext(silent) as progress:
            outcome = work(settings, progress)
    except BaseException as error:
        if _signals:  # native code that was interrupted raises whatever it likes
            display.show_error("Interrupted. Nothing unfinished was kept.")
            raise typer.Exit(128 + _signals[0]) from None
        if (message := explain(error)) is None:
            raise
        display.show_error(message)
        if disk_fault(error):
            sys.unraisablehook = lambda _: None  # a half-written zip fails again when it is collected
        raise typer.Exit(WRONG_INPUT if isinstance(error, InputError) else FAILED) from None
    display.show(outcome)
    if outcome.needs_attention:
        raise typer.Exit(NEEDS_ATTENTION)


def stop_cleanly_on_signals() -> None:
    """Treat every request to stop as Ctrl-C: its exception unwinds, and so removes, each unfinished write."""

    def stop(number: int, frame: FrameType | None) -> None:
        _signals.append(number)
        raise KeyboardInterrupt

    def stop_again(ignored: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finaliser, and the run would go on."""
        if _signals and ignored.exc_type is KeyboardInterrupt:
            Timer(0.05, os.kill, (os.getpid(), _signals[-1])).start()
        else:
            sys.__unraisablehook__(ignored)

    sys.unraisablehook = stop_again
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
