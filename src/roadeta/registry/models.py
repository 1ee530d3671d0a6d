"""From the name, `models:/` URI or folder of a model to the model."""

import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from roadeta.core.checksums import is_intact, seal
from roadeta.core.errors import InputError
from roadeta.core.settings import home
from roadeta.inference.trained import TrainedModel
from roadeta.registry import embedded
from roadeta.registry.folder import RECORD_FILE, read_model
from roadeta.registry.locks import digest, lock
from roadeta.tables.write import atomic_path

if TYPE_CHECKING:
    from roadeta.registry.versions import Registry, Version

_URI = re.compile(r"models:/(?P<name>[^/]+)(?:@(?P<alias>[\w-]+)|/(?P<number>\d+|latest))/?")
_DOWNLOADS_KEPT = 8

log = logging.getLogger(__name__)


def load_model(reference: str | Path) -> TrainedModel:
    """Load a name's champion, the version at a `models:/` URI, or an exported folder."""
    return read_model(model_folder(reference))


def model_folder(reference: str | Path, *, or_last: bool = True) -> Path:
    """The local folder of a model. An alias is looked up once, so a promotion cannot mix two versions.

    With `or_last`, the last answer to the same question stands while the registry cannot be used.
    """
    text = str(reference)
    if text.startswith("models:"):
        if not (uri := _URI.fullmatch(text)):
            raise InputError(f"{text} is not a model URI. Write models:/NAME/VERSION or models:/NAME@ALIAS.")
        return _registered_folder(uri["name"], uri["alias"] or uri["number"], or_last)
    folder = Path(text).expanduser()
    if isinstance(reference, Path) or folder.name != text:
        if not folder.is_dir():
            raise InputError(f"There is no model folder {text}. `roadeta models export NAME DIR` writes one.")
        return folder
    # A bare word is a name first: a project often has a data folder or an old export that is called the same.
    if folder.is_dir() and embedded.indexed_aliases() is not None:
        return _indexed_folder(text, "champion") or folder
    try:
        return _registered_folder(text, "champion", or_last)
    except InputError:
        if folder.is_dir():
            return folder
        raise


def _registered_folder(name: str, which: str, or_last: bool) -> Path:
    if folder := _indexed_folder(name, which):
        return folder
    embedded.require(name)
    return _fetch(name, which, or_last)


def _indexed_folder(name: str, alias: str, *, even_stale: bool = False) -> Path | None:
    run_id = (embedded.indexed_aliases(even_stale=even_stale) or {}).get(f"{name}@{alias}")
    return embedded.run_model(run_id) if run_id else None


def version_folder(registry: "Registry", version: "Version") -> Path:
    """The local folder of a version, which is downloaded once if it is on a server."""
    if embedded.in_use() and (folder := embedded.run_model(version.run_id)):
        return folder
    folder = _cache() / digest(version.source)
    if is_intact(folder):  # so a read-only home needs no lock
        return folder
    with lock("downloads"):
        if not is_intact(folder):
            _make_room()
            with atomic_path(folder, replace_folder=True) as draft:
                registry.download(version, draft)
                seal(draft)
    return folder


def _fetch(name: str, which: str, or_last: bool) -> Path:
    """Ask MLflow for a version."""
    from roadeta.registry.store import UnavailableError
    from roadeta.registry.versions import open_registry

    last_answer = _cache() / f"{digest(embedded.tracking_uri(), name, which)}.txt"
    last = _cache() / last_answer.read_text(errors="replace") if last_answer.exists() else None
    try:
        with open_registry(name) as registry:
            folder = version_folder(registry, registry.find(which))
    except UnavailableError as error:
        last = _indexed_folder(name, which, even_stale=True) or last
        if not or_last or last is None or not (last / RECORD_FILE).exists():
            raise
        log.warning("%s Meanwhile, using the version of '%s' that was last loaded here.", error, name)
        return last
    if folder != last and not embedded.in_use():
        with suppress(OSError), atomic_path(last_answer) as draft:
            draft.write_text(folder.name)
    return folder


def _cache() -> Path:
    return home() / "cache" / "models"


def _make_room() -> None:
    """Remove all but the latest downloads, so that a scorer's disk does not fill with nightly versions."""
    downloads = sorted(_cache().glob("[!.]*/"), key=lambda path: path.stat().st_mtime)
    for folder in downloads[:-_DOWNLOADS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)
