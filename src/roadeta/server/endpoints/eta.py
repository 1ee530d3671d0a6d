"""`POST /eta`: queries or stops in, the rows of `score` out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from roadeta.core.errors import InputError
from roadeta.core.observations import ENDS
from roadeta.scoring.scorer import Scored, Scorer
from roadeta.server.flags import ETA_FLAGS, Flags, flags_of
from roadeta.server.http import Request, Response, json_response, parse_json, plainly
from roadeta.server.record import Record
from roadeta.server.rows import Row, are_plain, frame_of, header_of, read_apart, read_frame, rows_in, wanted, with_now
from roadeta.server.served import Served
from roadeta.server.service import Service
from roadeta.tables.shapes import as_wkt

BATCHED_BYTES, LIGHT_BYTES = 10_000, 100_000  # about 60 and 600 queries
UNREADABLE = "unreadable"  # the status of a row that the reader refused
PLAIN_COLUMNS = frozenset({*ENDS, "depart_at", "as_of", "id", "vehicle_id", "en_route", "heading"})


async def eta(service: Service, request: Request) -> Response:
    flags, body = flags_of(request, ETA_FLAGS, service.current), await request.body()

    def parsed() -> tuple[Ask, list[Row]]:
        rows = rows_in(parse_json(body), "queries or stops", service.settings.server.max_rows, "max_rows")
        return Ask(flags, header_of(rows), service.record), rows

    def alone(served: Served) -> Response:
        ask, rows = parsed()
        return json_response(_unless_refused(*ask(served, [rows])))

    if len(body) <= BATCHED_BYTES and not flags.explain:
        ask, rows = parsed()
        if are_plain(rows, PLAIN_COLUMNS, service.current):
            return json_response(await service.batched(ask, rows))
    return await service.run(alone, heavy=len(body) > (BATCHED_BYTES if flags.explain else LIGHT_BYTES))


@dataclass(frozen=True)
class Ask:
    """Answers the rows of requests that have the same flags and columns, as one table."""

    flags: Flags
    header: tuple[str, ...]
    record: Record | None

    def __call__(self, served: Served, requests: list[list[Row]]) -> Sequence[list[Row] | InputError]:
        if not (rows := [dict(row) for request in requests for row in request]) and not self.header:
            return [[] for _ in requests]
        scorer, kind = self.flags.scorer(served), self._kind(served)
        found = wanted(served, kind).find(self.header)
        ids = [row.get(found.get("id", "id")) for row in rows]
        asked, scored, refused = self._score(served, scorer, kind, rows, found)
        answers: list[Row] = [{"status": UNREADABLE, "notes": cause} for cause in refused]
        for answer in _as_rows(scored):
            answers[answer["id"]] = answer
        if self.record and scored:
            self.record.keep_etas(asked, answers, ids, served)
        numbers = (number for request in requests for number in range(len(request)))
        for answer, given, number in zip(answers, ids, numbers, strict=True):
            answer["id"] = number if given is None else given
        each = iter(answers)
        return [_or_cause(list(islice(each, len(request)))) for request in requests]

    def _kind(self, served: Served) -> str:
        return "route_stops" if "sequence" in wanted(served, "route_stops").find(self.header) else "queries"

    def _score(
        self, served: Served, scorer: Scorer, kind: str, rows: list[Row], found: dict[str, str]
    ) -> tuple[pl.DataFrame, Scored | None, list[str | None]]:
        """The rows as they were read, with their positions as ids; their ETAs; and why each row was not read."""
        now, groups = served.now(), dict[Any, list[Row]]()
        with_now(rows, kind, found, now)
        id_name, depart_name = found.get("id", "id"), found.get("depart_at", "depart_at")
        for position, row in enumerate(rows):
            row[id_name] = position
            groups.setdefault(position if kind == "queries" else str(row.get(found.get("route_id", ""))), []).append(
                row
            )
        times = [found[name] for name in ("depart_at", "arrive_by", "date", "time_of_day") if name in found]
        for group in groups.values():
            if all(row.get(name) is None for row in group for name in times):
                for row in group:
                    row[depart_name] = now

        looked_for, header = wanted(served, kind), header_of(rows)
        looked_for.require(header, "The request")
        tables, refused = read_apart(
            list(groups.values()),
            lambda some: read_frame(
                frame_of([row for group in some for row in group], looked_for, header), kind, served, scorer.zone
            ),
        )
        causes: list[str | None] = [None] * len(rows)
        for some, error in refused:
            for row in (row for group in some for row in group):
                causes[row[id_name]] = plainly(error)
        if not tables:
            return pl.DataFrame(), None, causes
        asked = tables[0].frame if len(tables) == 1 else pl.concat([t.frame for t in tables], how="diagonal_relaxed")
        return asked, scorer.queries(asked) if kind == "queries" else scorer.stops(asked), causes


def _as_rows(scored: Scored | None) -> list[Row]:
    if scored is None:
        return []
    frame = scored.frame
    rows = (frame.with_columns(geometry=as_wkt(frame["geometry"])) if "geometry" in frame else frame).to_dicts()
    if scored.parts is not None:
        parts = scored.parts.drop("route_id", "sequence", strict=False).rows_by_key("id", named=True)
        rows = [row | {"explain": parts.get(row["id"], [])} for row in rows]
    return rows


def _or_cause(answers: list[Row]) -> list[Row] | InputError:
    """A request of which nothing could be read is refused."""
    is_lost = answers and all(answer["status"] == UNREADABLE for answer in answers)
    return InputError(answers[0]["notes"]) if is_lost else answers


def _unless_refused(result: list[Row] | InputError) -> list[Row]:
    if isinstance(result, InputError):
        raise result
    return result
