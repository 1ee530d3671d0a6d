"""The period that `since` and `until` name."""

from math import inf

from roadeta.core.settings import Settings, Time
from roadeta.tables.times import parse_time


def period(settings: Settings, local_zone: str) -> tuple[float, float]:
    """In Unix seconds. A date starts a local day, and a time with no offset is read as those of the inputs are."""

    def read(value: Time) -> float:
        is_date = ":" not in str(value) and parse_time(value, "UTC") % 86_400 == 0
        return parse_time(value, local_zone if is_date else settings.timezone or local_zone)

    since, until = settings.since, settings.until
    return -inf if since is None else read(since), inf if until is None else read(until)
