"""Temporary folders that a later run removes, if the process that made one was killed."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roadeta.core.errors import RoadetaError

_FULL_BYTES = 1 << 20
_LOCK = ".roadeta-lock"  # held while its folder is in use. It also tells our folders from a user's own `roadeta-data`


@contextmanager
def scratch_folder(parent: str | Path | None = None, prefix: str = "roadeta-") -> Iterator[Path]:
    """A private, empty folder under `parent`, or else under `TMPDIR`. Abandoned ones there are removed first."""
    parent = Path(parent or tempfile.gettempdir())
    for lock in parent.glob(f"{prefix}*/{_LOCK}"):
        with suppress(OSError), lock.open("r+") as abandoned:
            fcntl.flock(abandoned, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system lets go when a process dies
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as outer,
        Path(outer, "new").open("w") as held,
    ):
        with suppress(OSError):  # some network file systems have no locks, and there the folder is never swept
            fcntl.flock(held, fcntl.LOCK_EX)
            Path(held.name).rename(Path(outer, _LOCK))  # only now, or it could be taken for an abandoned one
        (folder := Path(outer, "in")).mkdir()
        try:
            yield folder
        except Exception as error:
            # On a full disk, GDAL for one says only that a table is missing.
            disk = shutil.disk_usage(folder)
            if isinstance(error, RoadetaError) or disk.free > _FULL_BYTES or not disk.total:
                raise
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(parent)) from error
