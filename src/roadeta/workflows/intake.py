"""The days that a training may use: whole, inside the window, readable, and sound by the data checks."""

import time
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from roadeta.checks.days import Fault, check_days
from roadeta.core.observations import Day
from roadeta.core.outcome import Progress
from roadeta.core.settings import Settings
from roadeta.matching.days import is_known
from roadeta.matching.disk_partitions import Mapper
from roadeta.matching.drop_counts import Tally
from roadeta.registry.locks import digest
from roadeta.registry.versions import Registry
from roadeta.roads.network import Network
from roadeta.roads.place import calendar_of
from roadeta.roads.routing.router import Router
from roadeta.tables.period import period
from roadeta.tables.times import parse_time
from roadeta.workflows.observe import observe_days

SPILL_S = 3900  # a day's file may run on into the next by an hour and a little
MOST_NAMED_DAYS = 5
SET_ASIDE = "on a day that was set aside"
_DAY_TAG, _FILE_TAG = "set_aside.", "unreadable."


@dataclass(frozen=True)
class Intake:
    """What was found."""

    settings: Settings  # with the period that was read
    days: list[Day]  # the good ones, in order
    tally: Tally
    faults: dict[date, list[Fault]]


def take_in_all(settings: Settings, router: Router, progress: Progress, run: Mapper = map) -> Intake:
    """Observe and check every day. Nobody watches a long log day by day, so only days that mislead are set aside."""
    days, _ = observe_days(settings, router.network, router, progress, run, tally := Tally())
    progress("Checking days", 0, 0)
    faults, unusual = misleading_days(days, router.network, settings)
    tally.drop_days((day for day in days if day.date in faults), SET_ASIDE)
    tally.notes += [*unusual, *(_set_aside(day, found) for day, found in faults.items())]
    return Intake(settings, [day for day in days if day.date not in faults], tally, faults)


def misleading_days(days: list[Day], network: Network, settings: Settings) -> tuple[dict[date, list[Fault]], list[str]]:
    """The days whose rows cannot be right, and notes on those that are only incomplete or unusual."""
    found = check_days(days, (), network, calendar_of(network, settings), settings.nightly, strict=False)
    wrong = {day: faults for day, faults in found.items() if any(fault.misleads for fault in faults)}
    notes = [f"{day} is unusual, but is used. {messages_of(found[day])}" for day in found if day not in wrong]
    if len(notes) > MOST_NAMED_DAYS:
        notes[MOST_NAMED_DAYS - 1 :] = [
            f"{len(notes) - MOST_NAMED_DAYS + 1:,} later days are unusual too, and are used."
        ]
    return wrong, notes


def messages_of(faults: list[Fault]) -> str:
    return " ".join(fault.message for fault in faults)


def take_in(
    settings: Settings, router: Router, known: dict[date, str], progress: Progress, run: Mapper = map
) -> Intake:
    """Observe and check a night's window. `known` holds the fingerprints of those that the champion has used."""
    network = router.network
    calendar = calendar_of(network, settings)
    zone = calendar.zone
    read = _in_period(settings, zone, max(known, default=None))
    days, _ = observe_days(read, network, router, progress, run, tally := Tally())
    if days and settings.until is None and _has_only_begun(days[-1], zone, settings.timezone or "UTC"):
        tally.drop_days([days.pop()], "on a day that is not over")
    too_old = [day for day in days if (days[-1].date - day.date).days >= settings.nightly.window_days]
    tally.drop_days(too_old, "before the window")
    days = days[len(too_old) :]
    progress("Checking days", 0, 0)
    trusted = {day.date for day in days if is_known(day.fingerprint, known.get(day.date), by_rows_alone=True)}
    faults = check_days(days, trusted, network, calendar, settings.nightly)
    tally.drop_days((day for day in days if day.date in faults), SET_ASIDE)
    return Intake(read, [day for day in days if day.date not in faults], tally, faults)


def record_faults(intake: Intake, registry: Registry) -> tuple[list[str], bool]:
    """Tag the name with what is set aside. Returns notes on it, and whether any of it is news."""
    before, notes = registry.tags(), []
    now: dict[str, str] = {}
    for day, faults in intake.faults.items():
        key = f"{_DAY_TAG}{day}"
        if all(fault.check in before.get(key, "").partition(" | ")[0] for fault in faults):
            notes.append(f"{day} is still set aside.")
        else:
            now[key] = f"{', '.join(fault.check for fault in faults)} | {messages_of(faults)}"
            notes.append(_set_aside(day, faults))
    # A file's name can be a vehicle's id, so the registry gets only its hash.
    files = {f"{_FILE_TAG}{digest(file)}" for file in intake.tally.unreadable}
    now |= dict.fromkeys(files - before.keys(), "a file could not be read")

    mended = {f"{_DAY_TAG}{day.date}" for day in intake.days} | {key for key in before if key.startswith(_FILE_TAG)}
    for key in mended.intersection(before).difference(files):
        registry.set_tag(key, None)
    for key, value in now.items():
        registry.set_tag(key, value)
    return notes, bool(now)


def _set_aside(day: date, faults: list[Fault]) -> str:
    return f"Set aside {day}. {messages_of(faults)} If the day is real, add it to nightly.accept."


def _in_period(settings: Settings, zone: str, last_known: date | None) -> Settings:
    """End at the last midnight, and start early enough for the window, whose end only the data can tell."""
    start, end = period(settings, zone)
    today = datetime.fromtimestamp(min(time.time(), end), ZoneInfo(zone)).date()
    since = settings.since
    if last_known:
        earliest = parse_time(min(today, last_known) - timedelta(days=settings.nightly.window_days + 2), zone)
        since = earliest if start < earliest else since
    return settings.model_copy(update={"since": since, "until": today})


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
