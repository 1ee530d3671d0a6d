"""How a workflow tells its caller what is happening, and what came of it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

# Called with the name of the work, how much of it is done, and how much there is (0 if unknown).
Progress = Callable[[str, int, int], None]


def silent(work: str, done: int, total: int) -> None:
    """A `Progress` that shows nothing."""


@dataclass
class Outcome:
    """The result of a command."""

    frame: pl.DataFrame  # what the Python function returns
    notes: list[str] = field(default_factory=list)  # the summary, in plain sentences
    show_frame: bool = False  # the frame is a short table, for the command line to print
    needs_attention: bool = False  # done and written, but a person should look

    def logged(self) -> pl.DataFrame:
        """The frame, for a Python caller. The summary goes to the `roadeta` logger."""
        for note in self.notes:
            logging.getLogger("roadeta").log(logging.WARNING if self.needs_attention else logging.INFO, "%s", note)
        return self.frame
