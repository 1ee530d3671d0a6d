"""Regroups a stream of rows on disk, so that one group at a time is in memory, as a job for `Mapper`."""

import io
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import polars as pl

# Like `map`: applies a function to jobs and yields the results in order. Jobs are made only as they are asked for.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass
class DiskPartitions:
    """Frames filed under keys."""

    file: IO[bytes]
    extents: dict[Hashable, list[tuple[int, int]]] = field(default_factory=dict)  # each frame's start and size

    def add(self, key: Hashable, frame: pl.DataFrame) -> None:
        frame.write_ipc(packed := io.BytesIO(), compression="lz4")
        start = self.file.seek(0, io.SEEK_END)
        self.extents.setdefault(key, []).append((start, self.file.write(packed.getbuffer())))

    def pop(self, key: Hashable) -> pl.DataFrame:
        """Everything added under a key, in order. Columns that some frames lack are null there."""
        frames = []
        for start, size in self.extents.pop(key):
            self.file.seek(start)
            frames.append(pl.read_ipc(self.file.read(size)))
        return pl.concat(frames, how="diagonal_relaxed", rechunk=True)


@contextmanager
def disk_partitions() -> Iterator[DiskPartitions]:
    """A spill in `TMPDIR`. Its file has no name, so the system frees it even if the process is killed."""
    with tempfile.TemporaryFile(prefix="roadeta-") as file:
        yield DiskPartitions(file)
