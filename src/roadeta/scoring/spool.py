"""Frames that wait their turn to be written, in a file that has no name and so outlives no run."""

import tempfile
from collections.abc import Iterator
from typing import IO, Self

import polars as pl


class Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._sizes: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._file:
            self._file.close()

    def add(self, frame: pl.DataFrame) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes.append(self._file.write(frame.write_ipc(None).getbuffer()))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        if file := self._file:
            file.seek(0)
            yield from (pl.read_ipc(file.read(size)) for size in self._sizes)
