"""The days that a night's retraining may use: whole, inside the window, readable, and sound by the data checks."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from roadeta.checks.days import Fault, check_days
from roadeta.core.errors import InputError
from roadeta.core.observations import SOURCE, Day
from roadeta.core.outcome import Progress
from roadeta.core.settings import Settings
from roadeta.matching.days import is_known
from roadeta.matching.disk_partitions import Mapper
from roadeta.registry.locks import digest
from roadeta.registry.versions import Registry
from roadeta.roads.place import calendar_of
from roadeta.roads.routing.router import Router
from roadeta.tables.period import period
from roadeta.tables.read import list_parts
from roadeta.tables.times import parse_time
from roadeta.workflows.observe import observe_days

SPILL_S = 3900  # a day's file may run on into the next by an hour and a little
_DAY_TAG, _FILE_TAG = "set_aside.", "unreadable."


@dataclass(frozen=True)
class Intake:
    """What was found."""

    settings: Settings  # with the period and the files that were read
    days: list[Day]  # the good ones, in order
    dropped: Counter[str]
    faults: dict[date, list[Fault]]
    unreadable: dict[str, str]  # why, by file


def take_in(
    settings: Settings, router: Router, known: dict[date, str], progress: Progress, run: Mapper = map
) -> Intake:
    """Observe and check the window's days. `known` holds the fingerprints of those that the champion has used."""
    network = router.network
    calendar = calendar_of(network, settings)
    zone = calendar.zone
    read = _in_period(settings, zone, max(known, default=None))
    unreadable: dict[str, str] = {}
    while True:
        try:
            days, dropped = observe_days(read, network, router, progress, run)
            break
        except InputError as error:
            read, file = _without_culprit(read, error, len(unreadable))
            unreadable[file] = str(error)

    if days and settings.until is None and _has_only_begun(days[-1], zone, settings.timezone or "UTC"):
        days.pop()
    days = [day for day in days if (days[-1].date - day.date).days < settings.nightly.window_days]
    progress("Checking days", 0, 0)
    trusted = {day.date for day in days if is_known(day.fingerprint, known.get(day.date), by_rows_alone=True)}
    faults = check_days(days, trusted, network, calendar, settings.nightly)
    return Intake(read, [day for day in days if day.date not in faults], dropped, faults, unreadable)


def record_faults(intake: Intake, registry: Registry) -> tuple[list[str], bool]:
    """Tag the name with what is set aside. Returns notes on it, and whether any of it is news."""
    before, notes = registry.tags(), []
    now: dict[str, str] = {}
    for day, faults in intake.faults.items():
        key, messages = f"{_DAY_TAG}{day}", " ".join(fault.message for fault in faults)
        if all(fault.check in before.get(key, "").partition(" | ")[0] for fault in faults):
            notes.append(f"{day} is still set aside.")
        else:
            now[key] = f"{', '.join(fault.check for fault in faults)} | {messages}"
            notes.append(f"Set aside {day}. {messages} If the day is real, add it to nightly.accept.")
    # A file's name can be a vehicle's id, so the registry gets only its hash.
    files = {f"{_FILE_TAG}{digest(file)}": file for file in intake.unreadable}
    for key, file in files.items():
        notes.append(f"Set aside the file {file}. {intake.unreadable[file]}")
        if key not in before:
            now[key] = "a file could not be read"

    mended = {f"{_DAY_TAG}{day.date}" for day in intake.days} | {key for key in before if key.startswith(_FILE_TAG)}
    for key in mended.intersection(before).difference(files):
        registry.set_tag(key, None)
    for key, value in now.items():
        registry.set_tag(key, value)
    return notes, bool(now)


def _in_period(settings: Settings, zone: str, last_known: date | None) -> Settings:
    """End at the last midnight, and start early enough for the window, whose end only the data can tell."""
    start, end = period(settings, zone)
    today = datetime.fromtimestamp(min(time.time(), end), ZoneInfo(zone)).date()
    since = settings.since
    if last_known:
        earliest = parse_time(min(today, last_known) - timedelta(days=settings.nightly.window_days + 2), zone)
        since = earliest if start < earliest else since
    return settings.model_copy(update={"since": since, "until": today})


def _without_culprit(settings: Settings, error: InputError, removed: int) -> tuple[Settings, str]:
    """Leave out the file that an error names. If no file of its source can be read, the error stands."""
    for source in SOURCE.categories:
        parts = list_parts(given) if (given := getattr(settings, source)) else []
        named = [part for part in parts if isinstance(part, str) and part in str(error)]
        if named and len(parts) > removed + 1:
            file = max(named, key=len)
            return settings.model_copy(update={source: [part for part in parts if part is not file]}), file
    raise error


def _has_only_begun(day: Day, zone: str, log_zone: str) -> bool:
    """Whether the log's last day is the tail of the file before it, or stops where a day of another zone does."""
    starts = pl.concat([day.labels().select("start_at"), day.trips().select("start_at")])
    last = starts.max().collect().item()
    if last is None:
        return False
    midnight, next_midnight = parse_time(day.date, zone), parse_time(day.date + timedelta(days=1), zone)
    clocks = (datetime.fromtimestamp(last, ZoneInfo(other)) for other in ("UTC", log_zone))
    is_cut = any(-(60 * (60 * clock.hour + clock.minute) + clock.second) % 86_400 <= 900 for clock in clocks)
    return last - midnight < SPILL_S or (is_cut and next_midnight - last > 3 * 3600)
