"""Says what was understood of the inputs of a training, and what looks wrong, before any long work."""

from collections import Counter, deque

import polars as pl

from roadeta.checks.columns import about_unused
from roadeta.checks.findings import Finding, about_attributes, about_renames, about_table
from roadeta.checks.screen import Screen
from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.matching.drop_counts import Tally
from roadeta.roads.network import Network
from roadeta.roads.place import calendar_of, zone_of
from roadeta.roads.routing.router import Router
from roadeta.roads.sources import load_network
from roadeta.tables.sample import Sample, take_sample
from roadeta.workflows.intake import take_in_all
from roadeta.workflows.observe import screened_rows

DRIVING = ("points", "trips", "feed")
MOST_MATCHED_ROWS = 1_000_000  # more would take longer than a first look should


def check(settings: Settings, progress: Progress = silent) -> Outcome:
    _require_data(settings)
    progress("Reading the map", 0, 0)
    network = load_network(settings)
    findings, samples = _findings(settings, network, progress)
    for sample in samples:
        zone = settings.timezone or zone_of(network, settings)
        findings += about_unused(getattr(settings, sample.kind), sample.kind, network, settings, zone)
    findings += _about_days(samples, network, settings, progress)
    warnings = sum(finding.level == "warning" for finding in findings)
    notes = [
        *(_sentence(finding) for finding in sorted(findings, key=lambda finding: finding.level == "warning")),
        f"Training can go ahead, but read the {'warning' if warnings == 1 else 'warnings'} first."
        if warnings
        else "Nothing looks wrong.",
    ]
    return Outcome(pl.DataFrame(findings, schema=Finding._fields, orient="row"), notes)


def inspect(settings: Settings, network: Network) -> list[str]:
    """The warnings that a sample gives. What would make a training fail or learn nonsense raises `InputError`."""
    _require_data(settings)
    return [_sentence(finding) for finding in _findings(settings, network, silent)[0] if finding.level == "warning"]


def _require_data(settings: Settings) -> None:
    if not any(getattr(settings, kind) for kind in DRIVING):
        raise InputError("There is no data to learn from. Give --points, --trips or --feed.")


def _findings(settings: Settings, network: Network, progress: Progress) -> tuple[list[Finding], list[Sample]]:
    calendar = calendar_of(network, settings)
    zone, origin = calendar.zone, "as you set" if settings.timezone else "the map's"
    findings = [
        Finding("map", "info", f"{network.segment_count:,} segments, {network.length_m.sum() / 1000:,.0f} km in all."),
        Finding("map", "info", calendar.describe()),
        Finding("map", "info", f"Times without an offset are read in {settings.timezone or zone}, {origin}."),
        *about_renames(settings),
    ]
    sources = {kind: getattr(settings, kind) for kind in DRIVING if getattr(settings, kind)}
    if settings.stops is not None:
        sources["stops"] = settings.stops
    samples = {}
    for kind, source in sources.items():
        progress(f"Checking the {kind}", 0, 0)
        samples[kind] = take_sample(source, kind, settings, zone, network.centre)
        findings += about_table(samples[kind], network, settings, zone)
    driving = [samples[kind] for kind in DRIVING if kind in samples]
    findings += about_attributes(driving, settings.attribute)
    if errors := [_sentence(finding) for finding in findings if finding.level == "error"]:
        raise InputError("\n".join(errors))
    return findings, driving


def _about_days(samples: list[Sample], network: Network, settings: Settings, progress: Progress) -> list[Finding]:
    """What `train` would find in the dates and the days, as far as that is quick. Matched days are kept for it."""
    if not all(sample.is_whole for sample in samples):
        return [Finding("days", "info", "There are too many rows to check dates and days here. `train` does so.")]
    if sum(sample.rows for sample in samples) > MOST_MATCHED_ROWS:
        screen, tally = Screen(network, settings, zone_of(network, settings)), Tally()
        deque(screened_rows(screen, tally, progress), maxlen=0)
        screen.verdict(tally)
        skipped = "There are too many rows to match here, so only `train` compares the days with each other."
        return [*_about_tally(tally, samples), Finding("days", "info", skipped)]
    try:
        return _about_tally(take_in_all(settings, Router.build(network, settings.routing), progress).tally, samples)
    except InputError as error:
        return [Finding("days", "warning", str(error))]


def _about_tally(tally: Tally, samples: list[Sample]) -> list[Finding]:
    """The rows that the reader drops have had their findings."""
    told = {reason for sample in samples for reason in sample.dropped}
    dropped = Counter({reason: count for reason, count in tally.dropped.items() if reason not in told})
    counts = [Finding("days", "info", sentence) for sentence in Tally(tally.read, dropped).sentences("Training drops")]
    return counts + [Finding("days", "warning", note) for note in tally.notes]


def _sentence(finding: Finding) -> str:
    return f"{'Warning: ' if finding.level == 'warning' else ''}{finding.input}: {finding.finding}"
