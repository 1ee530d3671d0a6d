"""`roadeta models`: list, promote, roll back and export registered versions."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from roadeta.core.checksums import CHECKSUMS
from roadeta.core.outcome import Outcome
from roadeta.registry import embedded
from roadeta.registry.models import model_folder
from roadeta.registry.store import connect
from roadeta.registry.versions import HOLD, Registry, Version, names, open_registry
from roadeta.tables.write import atomic_path

_FIGURES = ("mae_s", "bad_pct", "coverage_pct")
_TEXTS = ("seen_since", "seen_until", "gate")
_SCHEMA = pl.Schema(
    {
        "name": pl.String(),
        "version": pl.Int64(),
        "alias": pl.String(),
        "created_at": pl.Datetime("us", "UTC"),
        **dict.fromkeys(_FIGURES, pl.Float64()),
        **dict.fromkeys(_TEXTS, pl.String()),
    }
)


def list_models(name: str | None = None) -> Outcome:
    """Every version of a name, or of all names, with its error on held-out data and the period that it learned from."""
    if name is not None:
        with _existing(name) as registry:
            return _listing([registry])
    if embedded.is_missing():
        return _listing([])
    with connect() as client:
        return _listing([Registry(client, known) for known in names(client)])


def promote(name: str, version: int | str) -> Outcome:
    """Make a version the champion, and let `retrain` promote again if a rollback had stopped it."""
    with _existing(name) as registry:
        champion = registry.promote(version)
    return Outcome(_frame(name, [champion]), [f"Version {champion.number} is now the champion of '{name}'."])


def rollback(name: str) -> Outcome:
    """Bring back the champion before this one."""
    with _existing(name) as registry:
        champion = registry.roll_back()
    notes = [f"Version {champion.number} is the champion of '{name}' again.", hold_note(name)]
    return Outcome(_frame(name, [champion]), notes)


def export(name: str, folder: str | Path) -> Outcome:
    """Copy a name's champion, or the version at a `models:/` URI, to a folder that needs no registry."""
    source = model_folder(name)
    with atomic_path(folder) as draft:
        shutil.copytree(source, draft, ignore=shutil.ignore_patterns("__pycache__", CHECKSUMS))
    return Outcome(pl.DataFrame({"name": name, "folder": str(folder)}), [f"Exported '{name}' to {folder}."])


def hold_note(name: str) -> str:
    """What a hold means, and how it ends."""
    return f"`retrain` will not promote a version of '{name}' until the next `roadeta models promote`."


@contextmanager
def _existing(name: str) -> Iterator[Registry]:
    embedded.require(name)
    with open_registry(name) as registry:
        registry.find("latest")
        yield registry


def _listing(registries: list[Registry]) -> Outcome:
    frame = pl.concat([_frame("", []), *(_frame(registry.name, registry.versions()) for registry in registries)])
    if frame.is_empty():
        return Outcome(frame, ["No model is registered yet. `roadeta train` registers one."])
    return Outcome(frame, [hold_note(each.name) for each in registries if HOLD in each.tags()], show_frame=True)


def _frame(name: str, versions: list[Version]) -> pl.DataFrame:
    rows = [
        (
            name,
            version.number,
            ", ".join(version.aliases) or None,
            datetime.fromtimestamp(round(version.created_at), UTC),
            *(float(version.tags[figure]) if figure in version.tags else None for figure in _FIGURES),
            *map(version.tags.get, _TEXTS),
        )
        for version in versions
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")
