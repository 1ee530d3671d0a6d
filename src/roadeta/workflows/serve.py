"""`roadeta serve`: ETAs over HTTP."""

import polars as pl

from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.server.running import Server


def serve(settings: Settings, progress: Progress = silent) -> Outcome:
    """Returns once it has been told to stop, and has answered the requests that had begun."""
    Server(settings).run()
    return Outcome(pl.DataFrame(), ["Stopped."])
