"""Reads the columns of a trip log that hold the user's own ETAs, as seconds or as arrival times."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.observations import attribute_column
from roadeta.core.settings import Settings
from roadeta.tables import cells
from roadeta.tables.spelling import Spelling
from roadeta.tables.times import EARLIEST_NUMBER, read_times

_IN_MINUTES = re.compile(r"(^|[\W_])min(s|utes)?\W*$", re.IGNORECASE)


def eta_column(name: str) -> str:
    """The column of a day's trips that holds these ETAs, in seconds."""
    return f"eta:{name}"


def with_own_etas(trips: pl.DataFrame, settings: Settings, zone: str, notes: list[str]) -> pl.DataFrame:
    """The `compare` columns, which were read as attributes, become `eta_column`s. A cell with no ETA is null."""
    given = [name for name in settings.compare if attribute_column(name) in trips]
    etas = [
        _seconds(trips[attribute_column(name)].alias(name), trips["depart_at"], settings, zone, notes) for name in given
    ]
    return trips.drop(attribute_column(name) for name in given if name not in settings.attribute).with_columns(etas)


def require_own_etas(names: Sequence[str], found: set[str]) -> None:
    """`found` are the columns of all the trips that were read."""
    for name in names:
        if eta_column(name) not in found:
            raise InputError(f"No trip log has a column called {name!r}. --compare names a column of --trips.")


def _seconds(text: pl.Series, depart_at: pl.Series, settings: Settings, zone: str, notes: list[str]) -> pl.Series:
    spelling = Spelling(settings, lambda: iter([("time", text), ("seconds", text)]))
    try:
        number = cells.seconds(text, spelling.mark_for)
        is_time = number.is_null() | (number >= EARLIEST_NUMBER)
        in_zone = "UTC" if text.name.lower().endswith("utc") else zone
        arrive_at = read_times(text.set(~is_time, None), in_zone, spelling.order_for)
    except InputError as error:
        raise InputError(f"Column {text.name!r}: {error}.") from error
    lost = text.filter(is_time & pl.Series(np.isnan(arrive_at)) & ~text.str.to_lowercase().is_in(cells.BLANKS))
    topic = f"Column {text.name!r}: some cells cannot be read"
    if len(lost) and not any(note.startswith(topic) for note in notes):
        notes.append(f"{topic}, the first being {lost[0][:60]!r}.")
    # Exports write 0, -1 or 1970 for no ETA. A promise that had passed by the departure is still a promise.
    duration_s = number.to_numpy() * (60 if _IN_MINUTES.search(text.name) else 1)
    until_arrival_s = np.where(arrive_at >= EARLIEST_NUMBER, arrive_at - depart_at.to_numpy(), np.nan)
    seconds = np.where(is_time, until_arrival_s, np.where(duration_s > 0, duration_s, np.nan))
    return pl.Series(eta_column(text.name), seconds, nan_to_null=True)
