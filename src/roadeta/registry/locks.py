"""Locks between processes that share a `home()`. The system releases one when its process dies."""

from hashlib import sha256

from filelock import BaseFileLock, FileLock

from roadeta.core.settings import home


def lock(*subject: str) -> BaseFileLock:
    """The lock on a subject, for a `with` statement, which waits for it."""
    return FileLock(home() / "locks" / sha256(repr(subject).encode()).hexdigest()[:16])
