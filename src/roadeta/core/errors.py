"""The errors that roadeta raises on purpose, and plain words for the failures of a disk."""

import re

_PLACES = "roadeta writes to its outputs, to ROADETA_HOME (by default ./.roadeta) and to TMPDIR"
# Polars, GDAL, SQLite and Numba each have exceptions of their own, so these go by the text.
_DISK_FAULTS = {
    r"No space left on device|Disk quota exceeded|database or disk is full": (
        f"The disk is full. {_PLACES}: make room, or move the one that lacks it."
    ),
    r"Read-only file system|readonly database|Permission denied": (
        f"A folder or file may not be used. {_PLACES}: allow that, or move the one that is read-only."
    ),
    r"no locator available": "Compiled code cannot be kept. Set NUMBA_CACHE_DIR to a folder that may be written.",
}


class RoadetaError(Exception):
    """A failure with a message meant for the user. The command line exits with 1."""


class InputError(RoadetaError, ValueError):
    """The input or settings are wrong. The message names the cause and the fix. The command line exits with 2."""


def explain(error: BaseException) -> str | None:
    """What to tell the user of a failure, or None for a bug, which keeps its traceback."""
    if isinstance(error, RoadetaError):
        return str(error)
    return disk_fault(error) or (str(error) if isinstance(error, OSError) else None)


def disk_fault(error: BaseException | None) -> str | None:
    """The cause and the fix, if a full or read-only disk lies behind an error."""
    while error is not None:
        for pattern, advice in _DISK_FAULTS.items():
            if found := re.search(pattern, str(error)):
                file = getattr(error, "filename", None)
                return f"{advice} ({found[0]}{f': {file}' if file else ''})"
        error = error.__cause__ or error.__context__
    return None
