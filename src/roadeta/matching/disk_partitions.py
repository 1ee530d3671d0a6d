"""Regroups a stream of rows on disk, so that one group at a time is in memory, as a job for `Mapper`."""

import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

# Like `map`: applies a function to jobs and yields the results in order. Jobs are made only as they are asked for.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass
class DiskPartitions:
    """Frames filed under keys."""

    folder: Path
    files: dict[Hashable, list[Path]] = field(default_factory=dict)
    written: int = 0

    def add(self, key: Hashable, frame: pl.DataFrame) -> None:
        path = self.folder / f"{self.written}.arrow"
        frame.write_ipc(path, compression="lz4")
        self.files.setdefault(key, []).append(path)
        self.written += 1

    def pop(self, key: Hashable) -> pl.DataFrame:
        """Everything added under a key, in order. Columns that some frames lack are null there."""
        paths = self.files.pop(key)
        frame = pl.concat([pl.read_ipc(path.read_bytes()) for path in paths], how="diagonal_relaxed", rechunk=True)
        for path in paths:
            path.unlink()
        return frame


@contextmanager
def disk_partitions() -> Iterator[DiskPartitions]:
    """A spill in a private temporary folder, which `TMPDIR` places."""
    with tempfile.TemporaryDirectory(prefix="roadeta-") as folder:
        yield DiskPartitions(Path(folder))
