"""`POST /live`: points, trips or feed rows, as they happen."""

import re
from collections import Counter
from collections.abc import Iterator

import polars as pl

from roadeta.core.errors import InputError
from roadeta.server.http import Request, Response, invalid, json_response, parse_json, plainly
from roadeta.server.record import POSTED, SOURCE_NAME
from roadeta.server.rows import Row, frame_of, header_of, read_apart, read_frame, rows_in, wanted
from roadeta.server.served import Served
from roadeta.server.service import Service
from roadeta.tables.read import Table, detect_kind

MOST_HEADERS = 16  # so many of a request's commonest sets of names are told apart by kind


async def live(service: Service, request: Request) -> Response:
    given = dict(request.parameters())
    if not re.fullmatch(SOURCE_NAME, source := given.pop("source", POSTED)) or given:
        raise invalid("The only parameter is source: up to 40 small letters, digits, - or _.")
    body, arrived_at = await request.body(), service.now()

    def take(served: Served) -> Response:
        rows = rows_in(parse_json(body), "rows", service.settings.server.max_live_rows, "max_live_rows")
        taken, dropped, notes = 0, Counter[str](), list[str]()
        for kind, table in list(_read(rows, served, arrived_at)):  # a request that is refused adds nothing
            added = service.state.post(kind, table.frame, source, arrived_at)
            taken, dropped = taken + added.taken, dropped + table.dropped + added.dropped
            notes += map(plainly, table.notes)
        return json_response({"taken": taken, "dropped": dropped, "notes": list(dict.fromkeys(notes))})

    return await service.in_turn(take)


def _read(rows: list[Row], served: Served, arrived_at: float) -> Iterator[tuple[str, Table]]:
    for kind, some in _by_kind(rows, served).items():
        for table in _read_kind(some, kind, served, arrived_at):
            yield kind, table


def _read_kind(rows: list[Row], kind: str, served: Served, arrived_at: float) -> list[Table]:
    looked_for, header = wanted(served, kind), header_of(rows)
    found, defaults = looked_for.find(header), []
    if "known_at" not in found:  # or the reader would work out a feed's from its interval
        defaults.append(pl.lit(arrived_at).alias("known_at"))
    if kind == "points" and not found.keys() & {"vehicle_id", "trip_id"}:
        raise invalid("Points need a vehicle_id, or those of different vehicles would be joined into one drive.")

    def read(some: list[Row]) -> Table:
        frame = frame_of(some, looked_for, header)
        return read_frame(frame.with_columns(defaults) if defaults else frame, kind, served)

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
