"""`GET`, `PUT` and `DELETE` on `/closures` and `/closures/ID`."""

import polars as pl
import shapely

from roadeta.matching.closures import MAX_CLOSURES
from roadeta.scoring.etas import time_column
from roadeta.server.closure_book import NO_CLOSURES, ClosureBook
from roadeta.server.http import HttpError, Request, Response, invalid, json_response, parse_json
from roadeta.server.rows import Row, frame_of, header_of, read_frame, wanted, with_now
from roadeta.server.served import Served
from roadeta.server.service import Service


async def get(service: Service, request: Request) -> Response:
    name, book = _name(request), service.state.closures
    return await service.run(lambda served: _shown(book, name, served))


async def put(service: Service, request: Request) -> Response:
    """One closure is added or replaced. A list replaces them all."""
    name, body = _name(request), await request.body()

    def change(served: Served) -> Response:
        given = parse_json(body)
        rows = [given] if name and isinstance(given, dict) else given
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows) or (name and len(rows) != 1):
            raise invalid("PUT /closures/ID takes one object, and PUT /closures a list of them.")
        frame = _read([row | {"id": name} for row in rows] if name else rows, served)
        frame = frame.with_columns(id=pl.lit(name)) if name else frame
        return _shown(service.state.change_closures(lambda book: book.without(name).adding(frame)), name, served)

    return await service.run(change, heavy=name is None)


async def delete(service: Service, request: Request) -> Response:
    """Gives what was removed."""
    name = _name(request)

    def change(served: Served) -> Response:
        removed = _shown(service.state.closures, name, served)
        service.state.change_closures(lambda book: book.without(name))
        return removed

    return await service.run(change)


def _name(request: Request) -> str | None:
    if request.query:
        raise invalid("Closures take no parameters. One is named by its path, as in /closures/ID.")
    if request.path == "/closures/":  # as from a script whose variable is unset, which must not lift them all
        raise invalid("The closure's id is empty. All of them are at /closures.")
    return request.path.removeprefix("/closures")[1:] or None


def _read(rows: list[Row], served: Served) -> pl.DataFrame:
    """None is ever dropped, since its road would then count as open."""
    if not rows:
        return NO_CLOSURES
    if len(rows) > MAX_CLOSURES:
        raise HttpError(413, "TooBig", f"There are over {MAX_CLOSURES:,} closures, the limit. Leave out the past ones.")
    looked_for = wanted(served, "closures")
    with_now(rows, "closures", looked_for.find(header_of(rows)), served.now())
    return read_frame(frame_of(rows, looked_for), "closures", served).frame


def _shown(book: ClosureBook, name: str | None, served: Served) -> Response:
    frame = book.rows if name is None else book.rows.filter(pl.col("id") == name)
    if name is not None and not frame.height:
        raise HttpError(404, "NotFound", f"There is no closure {name!r}. GET /closures lists them.")
    shapes = shapely.to_wkt(shapely.from_wkb(frame["geometry"].to_numpy()), rounding_precision=7)
    times = (time_column(time, frame[time].to_numpy(), served.zone) for time in ("start_at", "end_at"))
    rows = frame.with_columns(pl.Series("geometry", shapes.tolist(), pl.String), *times).to_dicts()
    return json_response(rows if name is None else rows[0])
