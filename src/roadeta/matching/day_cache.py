"""Observed days on disk, a folder each. It is changed only under its lock, which a killed process releases."""

import json
import shutil
import time
import zlib
from contextlib import suppress
from datetime import date
from pathlib import Path

from filelock import FileLock

from roadeta.core.observations import Day
from roadeta.matching.days import Observed
from roadeta.tables.write import atomic_path

UNUSED_DAYS = 30  # a day that no run has asked for in this long is deleted
_FACTS, _CHECKSUM = "day.json", "checksum"


def is_cached(folder: Path) -> bool:
    """Whether a day is there and undamaged. Asking counts as using it."""
    with suppress(OSError):
        if (folder / _CHECKSUM).read_bytes() == _checksum(folder):
            (folder / _FACTS).touch()
            return True
    return False


def save_day(folder: Path, observed: Observed, counts: dict[str, int]) -> None:
    """The folder appears whole or not at all, also when another process is making the same day."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        if is_cached(folder):
            return
        shutil.rmtree(folder, ignore_errors=True)
        with atomic_path(folder) as draft:
            draft.mkdir()
            for name in ("labels", "live", "trips", "derived", "slow"):
                getattr(observed, name).write_parquet(draft / f"{name}.parquet", compression="lz4", statistics=False)
            (draft / _FACTS).write_text(json.dumps({"counts": counts, "dropped": observed.dropped}))
            (draft / _CHECKSUM).write_bytes(_checksum(draft))


def load_day(folder: Path) -> Day:
    day, fingerprint, _ = folder.name.split("_")
    return Day(date.fromisoformat(day), fingerprint, folder, **json.loads((folder / _FACTS).read_text()))


def tidy(cache: Path) -> None:
    """Delete the days that are long unused, and the unfinished ones that a killed run left."""
    if not cache.exists():
        return
    with FileLock(cache / "lock"):
        for folder in filter(Path.is_dir, list(cache.iterdir())):
            facts = folder / _FACTS
            if not facts.exists() or time.time() - facts.stat().st_mtime > UNUSED_DAYS * 86_400:
                shutil.rmtree(folder)


def _checksum(folder: Path) -> bytes:
    files = sorted(file for file in folder.iterdir() if file.name == _FACTS or file.suffix == ".parquet")
    return "".join(f"{zlib.crc32(file.read_bytes()):08x} {file.name}\n" for file in files).encode()
