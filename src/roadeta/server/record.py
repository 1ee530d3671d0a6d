"""The folder of `--record`: posted rows and given ETAs as a file of JSON Lines a day, and the posted closures."""

import io
import logging
import mmap
import os
import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl
from filelock import FileLock, Timeout
from pydantic_core import from_json, to_json

from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS, attribute_column
from roadeta.server.closure_book import ClosureBook
from roadeta.server.served import Served
from roadeta.tables.read import LIVE_KINDS
from roadeta.tables.times import local
from roadeta.tables.write import atomic_path

POSTED = "posted"  # the source of rows that name none
SOURCE_NAME = r"[a-z0-9_-]{1,40}"
MOST_PROMISES = 200_000
SAME_TRIP_S = 3600  # ids come round again, so a promise is for a trip that leaves this close to when it was to
_DAILY = re.compile(rf"(?P<day>\d{{4}}-\d\d-\d\d)(\.(?P<source>{SOURCE_NAME}))?\.jsonl")
_ASKED = (*ENDS, "lat", "lon", "vehicle_id", "en_route")
_NOT_KEPT = ("geometry", "explain", "arrive_at")  # the last would pass for the true arrival
_CLOSURE_FILES = {"lifted": ".lifted.parquet", "posted": "closures.parquet"}
# Text that would make the reader take a whole file for a map layer, or for one in another encoding.
_ESCAPES = {b'"FeatureCollection"': rb'"\u0046eatureCollection"', "\ufffd".encode(): rb"\ufffd"}

log = logging.getLogger(__name__)


class Promise(NamedTuple):
    depart_at: float
    promised_s: float
    as_of: float


class Record:
    """One server writes to a folder at a time. Threads can share it."""

    def __init__(self, folder: str | Path) -> None:
        if "://" in str(folder):
            raise InputError(f"Cannot record to {folder}, since files there cannot be appended to. Give a folder.")
        self.folder, self._promises, self._lock = Path(folder).expanduser(), OrderedDict[str, Promise](), Lock()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._owner = FileLock(self.folder / ".lock", blocking=False, thread_local=False)
        try:
            self._owner.acquire()
        except Timeout:
            raise InputError(f"Another server records to {folder}. Give each its own folder.") from None
        for table in (*LIVE_KINDS, "etas"):
            for _, _, file in self._files(table):
                _drop_torn_line(file)
        for _, _, file in self._files("etas")[-2:]:
            with file.open("rb") as lines:
                self._promise(map(from_json, lines))

    def close(self) -> None:
        self._owner.release()

    def keep_rows(self, kind: str, frame: pl.DataFrame, source: str, zone: str) -> None:
        """Rows as they were read, under the day on which they were known. They are on the disk once this returns."""
        frame = _under_own_names(self._with_promises(frame) if kind == "trips" else frame)
        for day, rows in _by_day(frame, zone):
            rows.write_ndjson(lines := io.BytesIO())
            name = f"{day}.jsonl" if source == POSTED else f"{day}.{source}.jsonl"
            _append(self.folder / kind / name, lines.getvalue(), durably=True)

    def recent_rows(self, kind: str, now: float, reach_s: float) -> Iterator[tuple[str, Path]]:
        """The sources and files, oldest first, that reach so far back from the last of them that is not after now."""
        files, today = self._files(kind), date.fromtimestamp(now) + timedelta(days=1)
        last = max((day for day, _, _ in files if day <= today), default=today)
        first = last - timedelta(days=1, seconds=reach_s)
        return ((source, file) for day, source, file in files if day >= first and file.stat().st_size)

    def keep_etas(self, asked: pl.DataFrame, answers: Sequence[dict[str, Any]], ids: list[Any], served: Served) -> None:
        """The `id` of each asked row is its position among the answers and the callers' ids."""
        now, attributes = served.now(), {attribute_column(name): name for name in served.model.attributes}
        names = [name for name in ("id", *_ASKED, *attributes) if name in asked]
        rows = []
        for row in asked[names].to_dicts():
            answer, given = answers[row["id"]], ids[row["id"]]
            row = {attributes.get(name, name): cell for name, cell in row.items()}
            row |= {name: cell for name, cell in answer.items() if name not in _NOT_KEPT}
            row |= {name: cell.timestamp() for name, cell in row.items() if isinstance(cell, datetime)}
            row |= {name: str(row[name]) for name in ("route_id",) if name in row}
            rows.append(row | {"id": None if given is None else str(given), "asked_at": round(now, 3)})
        file = self.folder / "etas" / f"{datetime.fromtimestamp(now, ZoneInfo(served.zone)).date()}.jsonl"
        with self._lock:
            self._promise(rows)
            try:
                _append(file, b"".join(to_json(row, inf_nan_mode="null") + b"\n" for row in rows), durably=False)
            except OSError as error:  # a full disk is no reason to withhold an ETA
                log.warning("ETAs are not being recorded: %s", error)

    def closures(self) -> ClosureBook:
        files = {part: self.folder / name for part, name in _CLOSURE_FILES.items()}
        return ClosureBook(**{part: pl.read_parquet(file, glob=False) for part, file in files.items() if file.exists()})

    def keep_closures(self, book: ClosureBook) -> None:
        for part, name in _CLOSURE_FILES.items():
            getattr(book, part).write_parquet(content := io.BytesIO())
            with atomic_path(self.folder / name) as draft:
                _append(draft, content.getvalue(), durably=True)

    def _files(self, table: str) -> list[tuple[date, str, Path]]:
        named = ((_DAILY.fullmatch(file.name), file) for file in (self.folder / table).glob("*.jsonl"))
        return sorted((date.fromisoformat(name["day"]), name["source"] or POSTED, file) for name, file in named if name)

    def _promise(self, etas: Iterator[dict[str, Any]] | list[dict[str, Any]]) -> None:
        """A trip is held to the last ETA that it was given before it left."""
        for eta in etas:
            if eta["id"] is not None and eta["status"] == "ok" and not eta.get("en_route") and "route_id" not in eta:
                self._promises.pop(eta["id"], None)
                self._promises[eta["id"]] = Promise(eta["depart_at"], eta["eta_s"], eta["as_of"])
                if len(self._promises) > MOST_PROMISES:
                    self._promises.popitem(last=False)

    def _with_promises(self, trips: pl.DataFrame) -> pl.DataFrame:
        """With `promised_s`, and the `as_of` of that ETA, so that `evaluate` asks when the caller did."""
        trips = trips.with_columns(id=pl.col("id").cast(pl.String) if "id" in trips else pl.lit(None, pl.String))
        with self._lock:
            found = [self._promises.get(name, (None, None, None)) for name in trips["id"]]
        promises = pl.DataFrame(found, dict.fromkeys(Promise._fields, pl.Float64), orient="row")
        is_same = (pl.col("depart_at") - trips["depart_at"]).abs() <= SAME_TRIP_S
        _, promised_s, as_of = promises.select(pl.when(is_same).then(pl.all()))
        return trips.with_columns(promised_s, trips["as_of"].fill_null(as_of) if "as_of" in trips else as_of)


def _by_day(frame: pl.DataFrame, zone: str) -> list[tuple[date, pl.DataFrame]]:
    known_at = frame["known_at"].to_numpy()
    first, last = (datetime.fromtimestamp(at, ZoneInfo(zone)).date() for at in (known_at.min(), known_at.max()))
    if first == last:
        return [(first, frame)]
    days = frame.with_columns(_day=local(pl.col("known_at"), zone).dt.date())
    return [(day, rows) for (day,), rows in days.partition_by("_day", as_dict=True, include_key=False).items()]


def _under_own_names(frame: pl.DataFrame) -> pl.DataFrame:
    prefix = attribute_column("")
    return pl.DataFrame({cells.name.removeprefix(prefix): cells for cells in frame})


def _append(file: Path, content: bytes, *, durably: bool) -> None:
    """All of it or, on a full disk, none."""
    for text, escaped in _ESCAPES.items() if file.suffix == ".jsonl" else ():
        content = content.replace(text, escaped)
    file.parent.mkdir(exist_ok=True)
    with file.open("ab", buffering=0) as stream:
        size, left = stream.tell(), memoryview(content)
        try:
            while left:
                left = left[stream.write(left) :]
            if durably:
                os.fsync(stream.fileno())
        except OSError:
            stream.truncate(size)
            raise


def _drop_torn_line(file: Path) -> None:
    """A server that was killed as it wrote has not acknowledged that line, and the next must not join on to it."""
    if size := file.stat().st_size:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            whole = content.rfind(b"\n") + 1
        if whole < size:
            os.truncate(file, whole)
