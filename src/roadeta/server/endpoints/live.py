"""`POST /live`: points, trips or feed rows, as they happen."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from roadeta.core.errors import InputError
from roadeta.matching.live_points import MAX_DELAY_S
from roadeta.server.http import Request, Response, invalid, json_response, parse_json, plainly
from roadeta.server.record import POSTED, SOURCE_NAME
from roadeta.server.rows import Row, are_plain, frame_of, header_of, read_apart, read_frame, rows_in, wanted
from roadeta.server.served import Served
from roadeta.server.service import Service
from roadeta.server.state import State
from roadeta.tables.read import Table, detect_kind

BATCHED_BYTES = 30_000  # about 250 fixes
PLAIN_COLUMNS = frozenset({"vehicle_id", "trip_id", "timestamp", "known_at", "lat", "lon", "heading", "speed_kmh"})
TIMES = ("timestamp", "depart_at", "arrive_at", "known_at")
MOST_HEADERS = 16  # so many of a request's commonest sets of names are told apart by kind


async def live(service: Service, request: Request) -> Response:
    given = dict(request.parameters())
    if not re.fullmatch(SOURCE_NAME, source := given.pop("source", POSTED)) or given:
        raise invalid("The only parameter is source: up to 40 small letters, digits, - or _.")
    body, arrived_at = await request.body(), service.now()

    def parsed() -> list[Row]:
        return rows_in(parse_json(body), "rows", service.settings.server.max_live_rows, "max_live_rows")

    post = _Post(service.state, source)
    if len(body) <= BATCHED_BYTES and (rows := parsed()) and are_plain(rows, PLAIN_COLUMNS, service.current):
        return await service.in_turn(replace(post, header=header_of(rows)), (rows, arrived_at))
    return await service.in_turn(lambda served, _: [post.alone(served, parsed(), arrived_at)], None)


@dataclass(frozen=True)
class _Post:
    """Takes the fixes of requests that have the same source and columns as one table, with one write to the disk."""

    state: State
    source: str
    header: tuple[str, ...] = ()

    def __call__(self, served: Served, requests: list[tuple[list[Row], float]]) -> list[Response | Exception]:
        if len(requests) > 1 and self._take_whole(
            served, [row for rows, _ in requests for row in rows], requests[-1][1]
        ):
            return [json_response({"taken": len(rows), "dropped": {}, "notes": []}) for rows, _ in requests]
        return [self._or_cause(served, *request) for request in requests]

    def alone(self, served: Served, rows: list[Row], arrived_at: float) -> Response:
        groups = _by_kind(rows, served).items()
        tables = [(kind, table) for kind, some in groups for table in _read_kind(some, kind, served, arrived_at)]
        taken, dropped, notes = 0, Counter[str](), list[str]()
        for kind, table in tables:  # all were read first, so that a request that is refused adds nothing
            added = self.state.post(kind, table.frame, self.source, arrived_at)
            taken, dropped = taken + added.taken, dropped + table.dropped + added.dropped
            notes += map(plainly, table.notes)
        return json_response({"taken": taken, "dropped": dropped, "notes": list(dict.fromkeys(notes))})

    def _take_whole(self, served: Served, rows: list[Row], arrived_at: float) -> bool:
        """Only if every fix is sound, fresh and new. Otherwise each caller must be told about its own."""
        table, *more = _read_kind(rows, "points", served, arrived_at)
        if more or table.notes or table.frame.height < len(rows) or not self.state.are_all_new(table.frame):
            return False
        if np.abs(table.frame["timestamp"].to_numpy() - arrived_at).max() > MAX_DELAY_S:
            return False
        self.state.post("points", table.frame, self.source, arrived_at)
        return True

    def _or_cause(self, served: Served, rows: list[Row], arrived_at: float) -> Response | Exception:
        """A batch that raised would be tried again, and the rows that it had taken would then be called repeats."""
        try:
            return self.alone(served, rows, arrived_at)
        except Exception as error:
            return error


def _read_kind(rows: list[Row], kind: str, served: Served, arrived_at: float) -> list[Table]:
    looked_for, header = wanted(served, kind), header_of(rows)
    found = looked_for.find(header)
    if kind == "points" and not found.keys() & {"vehicle_id", "trip_id"}:
        raise invalid("Points need a vehicle_id, or those of different vehicles would be joined into one drive.")

    def read(some: list[Row]) -> Table:
        frame = frame_of(some, looked_for, header)
        times = [frame[found[name]] for name in TIMES if name in found and found[name] in frame]
        changes = [cells.replace("now", repr(arrived_at)) for cells in times if cells.dtype == pl.String]
        frame = frame.with_columns(changes) if changes else frame
        if "known_at" not in found:  # or the reader would work out a feed's from its interval
            frame = frame.hstack([pl.Series("known_at", np.full(frame.height, arrived_at))])
        return read_frame(frame, kind, served)

    tables, refused = read_apart(rows, read)
    if not tables:
        raise refused[0][1]
    return tables + [
        Table(pl.DataFrame(), Counter({f"{kind}: unreadable": len(some)}), [str(error)]) for some, error in refused
    ]


def _by_kind(rows: list[Row], served: Served) -> dict[str, list[Row]]:
    """A row that fits no kind goes with the commonest, whose reader says what it lacks."""
    headers, kinds, errors = list(map(tuple, rows)), {}, []
    for header, _ in Counter(headers).most_common(MOST_HEADERS):
        try:
            names = header_of([dict.fromkeys(header)])
            kinds[header] = detect_kind(pl.DataFrame(schema=dict.fromkeys(names, pl.String)), served.settings)
        except InputError as error:
            errors.append(error)
    if not kinds and errors:
        raise errors[0]
    if len(set(kinds.values())) <= 1:
        return dict.fromkeys(kinds.values(), rows)
    groups, commonest = dict[str, list[Row]](), next(iter(kinds.values()))
    for header, row in zip(headers, rows, strict=True):
        groups.setdefault(kinds.get(header, commonest), []).append(row)
    return groups
