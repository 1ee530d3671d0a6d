"""From the name, `models:/` URI or folder of a model to the model."""

import logging
import re
import shutil
from hashlib import sha256
from pathlib import Path

from roadeta.core.errors import InputError
from roadeta.core.settings import home
from roadeta.model.trained import TrainedModel
from roadeta.registry import embedded
from roadeta.registry.folder import read_model
from roadeta.registry.locks import lock
from roadeta.tables.write import atomic_path

_URI = re.compile(r"models:/(?P<name>[^/]+)(?:@(?P<alias>[\w-]+)|/(?P<number>\d+|latest))/?")
_DOWNLOADS_KEPT = 8

log = logging.getLogger(__name__)


def load_model(reference: str | Path) -> TrainedModel:
    """Load a name's champion, the version at a `models:/` URI, or an exported folder."""
    return read_model(model_folder(reference))


def model_folder(reference: str | Path) -> Path:
    """The local folder of a model. An alias is looked up once, so a promotion cannot mix two versions."""
    text = str(reference)
    if text.startswith("models:"):
        if not (uri := _URI.fullmatch(text)):
            raise InputError(f"{text} is not a model URI. Write models:/NAME/VERSION or models:/NAME@ALIAS.")
        return _registered_folder(uri["name"], uri["alias"] or uri["number"])
    folder = Path(text).expanduser()
    if isinstance(reference, Path) or folder.name != text:
        if not folder.is_dir():
            raise InputError(f"There is no model folder {text}. `roadeta models export NAME DIR` writes one.")
        return folder
    # A bare word is a name first: a project often has a data folder or an old export that is called the same.
    if folder.is_dir() and embedded.in_use():
        return embedded.aliased_folder(text, "champion") or folder
    try:
        return _registered_folder(text, "champion")
    except InputError:
        if folder.is_dir():
            return folder
        raise


def _registered_folder(name: str, which: str) -> Path:
    if folder := embedded.aliased_folder(name, which):
        return folder
    embedded.require(name)
    return _fetch(name, which)


def _fetch(name: str, which: str) -> Path:
    """Ask MLflow for a version. While its server is down, the last answer to the same question stands."""
    from roadeta.registry.store import UnreachableError
    from roadeta.registry.versions import open_registry

    cache = home() / "cache" / "models"
    last_answer = cache / f"{sha256(repr((embedded.tracking_uri(), name, which)).encode()).hexdigest()[:16]}.txt"
    try:
        with open_registry(name) as registry:
            version = registry.find(which)
            if embedded.in_use() and (folder := embedded.run_model(version.run_id)):
                return folder
            folder = cache / sha256(version.source.encode()).hexdigest()[:16]
            with lock("downloads"):
                if not folder.exists():
                    _make_room(cache)
                    registry.download(version, folder)
    except UnreachableError as error:
        if not (last_answer.exists() and (folder := cache / last_answer.read_text()).exists()):
            raise
        log.warning("%s Meanwhile, using the version of '%s' that was last loaded here.", error, name)
        return folder
    if not last_answer.exists() or last_answer.read_text() != folder.name:
        with atomic_path(last_answer) as draft:
            draft.write_text(folder.name)
    return folder


def _make_room(cache: Path) -> None:
    """Remove all but the latest downloads, so that a scorer's disk does not fill with nightly versions."""
    cache.mkdir(parents=True, exist_ok=True)
    downloads = sorted((path for path in cache.iterdir() if path.is_dir()), key=lambda path: path.stat().st_mtime)
    for folder in downloads[:-_DOWNLOADS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)
