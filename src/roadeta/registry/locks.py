"""Locks between processes that share a `home()`. The system releases one when its process dies."""

import json
from hashlib import sha256

from filelock import BaseFileLock, FileLock

from roadeta.core.settings import home


def lock(*subject: str) -> BaseFileLock:
    """The lock on a subject, for a `with` statement, which waits for it."""
    return FileLock(home() / "locks" / digest(*subject))


def digest(*values: object) -> str:
    """A short hash that is safe as a file's name or a tag, and gives away nothing."""
    return sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]
