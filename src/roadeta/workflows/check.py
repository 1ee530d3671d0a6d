"""Says what was understood of the inputs of a training, and what looks wrong, before any long work."""

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.outcome import Outcome, Progress, silent
from roadeta.core.settings import Settings
from roadeta.matching.findings import Finding, about_attributes, about_renames, about_table
from roadeta.roads.network import Network
from roadeta.roads.place import calendar_of
from roadeta.roads.sources import load_network
from roadeta.tables.sample import take_sample

DRIVING = ("points", "trips", "feed")


def check(settings: Settings, progress: Progress = silent) -> Outcome:
    _require_data(settings)
    progress("Reading the map", 0, 0)
    findings = _findings(settings, load_network(settings), progress)
    warnings = sum(finding.level == "warning" for finding in findings)
    notes = [
        *(_sentence(finding) for finding in sorted(findings, key=lambda finding: finding.level == "warning")),
        f"Training can go ahead, but read the {'warning' if warnings == 1 else 'warnings'} first."
        if warnings
        else "Nothing looks wrong.",
    ]
    return Outcome(pl.DataFrame(findings, schema=Finding._fields, orient="row"), notes)


def inspect(settings: Settings, network: Network) -> list[str]:
    """The warnings of `check`. What would make a training fail or learn nonsense raises `InputError`."""
    _require_data(settings)
    return [_sentence(finding) for finding in _findings(settings, network, silent) if finding.level == "warning"]


def _require_data(settings: Settings) -> None:
    if not any(getattr(settings, kind) for kind in DRIVING):
        raise InputError("There is no data to learn from. Give --points, --trips or --feed.")


def _findings(settings: Settings, network: Network, progress: Progress) -> list[Finding]:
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
        samples[kind] = take_sample(source, kind, settings, zone)
        findings += about_table(samples[kind], network, settings, zone)
    findings += about_attributes([samples[kind] for kind in DRIVING if kind in samples], settings.attribute)
    if errors := [_sentence(finding) for finding in findings if finding.level == "error"]:
        raise InputError("\n".join(errors))
    return findings


def _sentence(finding: Finding) -> str:
    return f"{'Warning: ' if finding.level == 'warning' else ''}{finding.input}: {finding.finding}"
