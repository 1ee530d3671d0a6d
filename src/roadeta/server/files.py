"""Follows the files of `live` and `closures` as they land, grow or are replaced."""

import glob
import logging
import os
from pathlib import Path
from typing import NamedTuple

from roadeta.core.errors import InputError
from roadeta.core.settings import Settings, Source
from roadeta.core.settings.section import as_list
from roadeta.server.repeats import row_keys
from roadeta.server.state import State
from roadeta.tables.files import TEXT, is_name, is_s3, list_files, s3
from roadeta.tables.read import detect_kind, read_table

log = logging.getLogger(__name__)


class Stamp(NamedTuple):
    """It changes whenever its file does."""

    changed_at: float
    content: object


class LiveFiles:
    """One source of `live`. Its first look refuses what `score` would, but for a folder that is still empty."""

    def __init__(self, source: Source, name: str, state: State, settings: Settings) -> None:
        self._source, self._name, self._state, self._settings = source, name, state, settings
        self._listed: dict[str, Stamp] = {}  # at the last look
        self._read: dict[str, Stamp] = {}
        self._taken: dict[str, tuple[int, int]] = {}  # the number of each file's rows, and their checksum
        self._own = Path(settings.record).expanduser().resolve() if settings.record else None
        if not is_name(source):
            for frame in as_list(source):
                self._take(frame, detect_kind(frame, settings))
        elif (errors := self._look(is_first=True)) and not self._taken:
            raise errors[0]

    def look(self) -> None:
        if is_name(self._source):
            self._look(is_first=False)

    def _look(self, *, is_first: bool) -> list[InputError]:
        listed, errors = stamps(self._source), []
        newest = min(self._state.served.now(), max((stamp.changed_at for stamp in listed.values()), default=0))
        for file, stamp in listed.items():
            is_settled = is_first or self._listed.get(file) == stamp
            if self._read.get(file) == stamp or not (is_settled or _ends_a_line(file)):
                continue
            self._read[file] = stamp
            if self._own and Path(file).resolve().is_relative_to(self._own):
                continue  # those rows were taken when they were posted
            try:
                kind = detect_kind(file, self._settings)
                if newest - stamp.changed_at < self._state.reach_s(kind):
                    self._take(file, kind)
            except InputError as error:
                errors.append(error)
                log.warning("Set aside the live file %s until it changes. %s", file, error)
                if is_s3(file) and error.__cause__ and "Cannot reach" in str(error):
                    del self._read[file]
        self._listed = listed
        for gone in self._read.keys() - listed.keys():
            del self._read[gone]
            self._taken.pop(gone, None)
        return errors

    def _take(self, part: Source, kind: str) -> None:
        """Of a file that has only grown, the new rows."""
        served = self._state.served
        reading = self._settings, served.zone, list(served.model.attributes)
        frame = read_table(part, kind, *reading, allow_empty=True, centre=served.model.network.centre).frame
        if is_name(part):
            keys, (count, checksum) = row_keys(frame), self._taken.get(part, (0, 0))
            self._taken[part] = frame.height, int(keys.sum())
            frame = frame[count:] if int(keys[:count].sum()) == checksum else frame
        if frame.height:
            self._state.take(kind, frame, self._name)


class ClosuresFile:
    """A version of it that cannot be used leaves the last one in force."""

    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._settings = state, settings
        self._read: object = None
        self.look()

    def look(self) -> None:
        sources = as_list(self._settings.closures)
        listed = [stamps(source) for source in sources if is_name(source)]
        if sources and listed != self._read:
            filed = read_table(sources, "closures", self._settings, self._state.served.zone).frame
            self._state.change_closures(lambda book: book.refiled(filed))
            self._read = listed


def stamps(source: str | Path) -> dict[str, Stamp]:
    """The files that a name stands for. A folder, pattern or prefix may have none yet."""
    name = os.fspath(source)
    if is_s3(name):
        with s3(name) as store:
            entries = store.glob(name, detail=True) if glob.has_magic(name) else store.find(name, detail=True)
        found = {f"s3://{key}": entry for key, entry in entries.items()}
        files = [file for file in _listed(name, may_be_empty=True) if file in found]
        return {file: Stamp(found[file]["LastModified"].timestamp(), found[file]["ETag"]) for file in files}
    stamped = {}
    for file in _listed(name, may_be_empty=glob.has_magic(name) or Path(name).expanduser().is_dir()):
        if Path(file).exists():  # or it has just been moved away
            status = Path(file).stat()
            stamped[file] = Stamp(status.st_mtime, (status.st_ino, status.st_size))
    return stamped


def _listed(name: str, *, may_be_empty: bool) -> list[str]:
    try:
        return list_files(name)
    except InputError as error:
        if may_be_empty and not error.__cause__:
            return []
        raise


def _ends_a_line(file: str) -> bool:
    """Half a line of text can pass for a row, with a wrong number in it. Half a file of another format cannot."""
    if is_s3(file) or not file.lower().endswith(TEXT):
        return True
    with Path(file).open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - 1, 0))
        return stream.read(1) == b"\n"
