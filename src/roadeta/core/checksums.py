"""Checksums of a cached folder's files. Many kinds of damage leave a file readable, with other numbers in it."""

import hashlib
import json
from pathlib import Path

CHECKSUMS = ".checksums.json"


def seal(folder: Path) -> None:
    """Record what the folder holds now."""
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != CHECKSUMS]
    (folder / CHECKSUMS).write_text(json.dumps({file.relative_to(folder).as_posix(): _sha256(file) for file in files}))


def is_intact(folder: Path) -> bool:
    """Whether the folder was sealed, and those files are as they were."""
    try:
        recorded = json.loads((folder / CHECKSUMS).read_text())
        return bool(recorded) and all(_sha256(folder / name) == recorded[name] for name in recorded)
    except (OSError, ValueError, TypeError):
        return False


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
